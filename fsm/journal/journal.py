"""Transactions on the journal, run off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from onceward.fsm.errors import JournalError
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.store import Mode, Sql, Store
from onceward.fsm.records import Operation

T = TypeVar("T")

Observer = Callable[[Operation], None]


class Journal:
    """`inline` runs transactions on the caller's thread, which makes a simulation deterministic."""

    def __init__(self, store: Store, *, inline: bool = False) -> None:
        if not store.inserts_atomically:
            raise JournalError("journal_unsafe", f"{store.description} cannot insert atomically. Use another store.")
        self.store = store
        self.observers: list[Observer] = []  # Each is told of every state that this process records.
        self._thread = None if inline else ThreadPoolExecutor(1, "onceward-journal")

    async def read(self, work: Callable[[Ledger], T]) -> T:
        return await self.transact(work, "read")

    async def transact(self, work: Callable[[Ledger], T], mode: Mode, observer: Observer | None = None) -> T:
        def in_transaction(sql: Sql) -> tuple[T, list[Operation]]:
            ledger = Ledger(sql)
            return work(ledger), ledger.moves

        if self._thread is None:
            result, moves = self.store.transact(in_transaction, mode)
        else:
            loop = asyncio.get_running_loop()
            result, moves = await loop.run_in_executor(self._thread, self.store.transact, in_transaction, mode)
        for move in moves if mode != "rehearsal" else ():
            for observe in filter(None, (*self.observers, observer)):
                observe(move)
        return result

    async def close(self) -> None:
        if self._thread is None:
            self.store.close()
        else:
            await asyncio.get_running_loop().run_in_executor(self._thread, self.store.close)
            self._thread.shutdown(wait=False)
