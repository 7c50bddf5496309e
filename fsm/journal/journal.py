"""Transactions on the journal, run off the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from onceward.fsm.errors import JournalError
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.store import Mode, Sql, Store
from onceward.fsm.records import Operation

type Observer = Callable[[Operation], None]


class Journal:
    """`inline` runs transactions on the caller's thread, which makes a simulation deterministic."""

    def __init__(self, store: Store, *, inline: bool = False) -> None:
        if not store.inserts_atomically:
            raise JournalError("journal_unsafe", f"{store.description} cannot insert atomically. Use another store.")
        self.store = store
        self.observers: list[Observer] = []  # Each is told of every state that this process records.
        self._thread = None if inline else ThreadPoolExecutor(1, "onceward-journal")

    async def read[T](self, work: Callable[[Ledger], T]) -> T:
        return await self.transact(work, "read")

    async def transact[T](self, work: Callable[[Ledger], T], mode: Mode, observer: Observer | None = None) -> T:
        def in_transaction(sql: Sql) -> tuple[T, list[Operation]]:
            ledger = Ledger(sql)
            return work(ledger), ledger.moves

        result, moves = await self._call(lambda: self.store.transact(in_transaction, mode))
        for move in moves if mode != "rehearsal" else ():
            for observe in filter(None, (*self.observers, observer)):
                observe(move)
        return result

    async def compact(self) -> None:
        """Call this after deleting private data, of which the store may still hold copies."""
        await self._call(self.store.compact)

    async def close(self) -> None:
        await self._call(self.store.close)
        if self._thread is not None:
            self._thread.shutdown(wait=False)

    async def _call[T](self, call: Callable[[], T]) -> T:
        return call() if self._thread is None else await asyncio.get_running_loop().run_in_executor(self._thread, call)
