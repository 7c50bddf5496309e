"""One command's dealings with the outside: the leases it holds, and which of its reads are still fresh."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, Self

from onceward.fsm.attempts import Answer, Permit
from onceward.fsm.clock import Clock
from onceward.fsm.errors import JournalError, Refusal
from onceward.fsm.journal.journal import Journal, Observer
from onceward.fsm.journal.leases import LEASE_S, Lease
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.store import Mode
from onceward.fsm.states import OUTCOMES

LEASE_WAIT_MAX_S = 120.0
LEASE_POLL_FIRST_S, LEASE_POLL_MAX_S = 0.03, 0.25
ROUND_AGE_MAX_S = 2.0  # Older reads are made again, although nothing of ours came between.


class Reads(Protocol):
    """One round of live reads, which asks each question once."""

    def close(self) -> None: ...


class Outside[R: Reads, W](Protocol):
    def reader(self) -> R: ...

    def writer(self, permit: Permit) -> W: ...


@dataclass(frozen=True)
class _Round[R: Reads]:
    reads: R
    began_s: float
    under: dict[str, Lease]  # What was held when it began.


class _NeedsSync(Exception):
    """Rolls back a transaction that must be made again as a durable one."""


class Session[R: Reads, W]:
    """Planning, a readback and the next preflight share one round of reads where that is sound.

    A round ends with each write and each wait. It serves a preflight only if it began under that target's lease.
    """

    def __init__(self, journal: Journal, outside: Outside[R, W], clock: Clock, observer: Observer | None) -> None:
        self.journal, self.outside, self.clock, self.observer = journal, outside, clock, observer
        self.began_s = clock.elapsed_s()
        # What only this process knows of a write, by operation and fence. An interrupted command still records it.
        self.answers: dict[tuple[str, int], Answer] = {}
        self._leases: dict[str, Lease] = {}
        self._round: _Round[R] | None = None
        self._renewal: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.end_round()
        if self._renewal is not None:
            self._renewal.cancel()
        await self.release()

    @property
    def reads(self) -> R:
        return self._current().reads

    def reads_under(self, target: str) -> tuple[R, Lease | None]:
        """A round that began under the lease on `target`, and that lease."""
        current = self._current()
        stale = self.clock.elapsed_s() - current.began_s > ROUND_AGE_MAX_S
        if stale or current.under.get(target) != self._leases.get(target):
            self.end_round()
            current = self._current()
        return current.reads, current.under.get(target)

    def end_round(self) -> None:
        if self._round is not None:
            self._round.reads.close()
            self._round = None

    async def transact[T](self, work: Callable[[Ledger], T], mode: Mode) -> T:
        """An outcome is always on disk before anyone hears of it, so a `write` that reaches one becomes `durable`."""

        def without_outcome(ledger: Ledger) -> T:
            result = work(ledger)
            if any(move.state in OUTCOMES for move in ledger.moves):
                raise _NeedsSync
            return result

        if mode == "write":
            with contextlib.suppress(_NeedsSync):
                return await self.journal.transact(without_outcome, mode, self.observer)
            mode = "durable"
        return await self.journal.transact(work, mode, self.observer)

    async def wait(self, seconds: float) -> None:
        self.end_round()
        await self.clock.sleep(seconds)

    async def hold(self, *targets: str, wait_s: float = LEASE_WAIT_MAX_S) -> None:
        """Queue for each target's lease. Callers name them in the order of their operations, so none deadlock."""
        queued_s, deadline = self.clock.elapsed_s(), self.began_s + wait_s
        for target in targets:
            while target not in self._leases:
                if lease := await self._acquire(target):
                    self._leases[target] = lease
                    self._renewal = self._renewal or asyncio.create_task(self._renew())
                elif self.clock.elapsed_s() >= deadline:
                    raise Refusal("lease_busy", "Another command is still working on this target. Try again later.")
                else:
                    # Each poll takes the journal's write lock, so a long wait polls less often.
                    waited_s = self.clock.elapsed_s() - queued_s
                    await self.wait(min(max(LEASE_POLL_FIRST_S, waited_s / 8), LEASE_POLL_MAX_S))

    def holds(self, ledger: Ledger, target: str) -> bool:
        return target in self._leases and ledger.leases.holds(self._leases[target])

    async def release(self) -> None:
        leases, self._leases = list(self._leases.values()), {}

        def release(ledger: Ledger) -> None:
            for lease in leases:
                ledger.leases.release(lease)

        if leases:
            with contextlib.suppress(JournalError):  # They expire by themselves.
                await self.journal.transact(release, "write")

    def _current(self) -> _Round[R]:
        if self._round is None:
            self._round = _Round(self.outside.reader(), self.clock.elapsed_s(), dict(self._leases))
        return self._round

    async def _acquire(self, target: str) -> Lease | None:
        return await self.journal.transact(lambda ledger: ledger.leases.acquire(target), "write")

    async def _renew(self) -> None:
        def renew(ledger: Ledger) -> None:
            for lease in list(self._leases.values()):
                ledger.leases.renew(lease)

        while True:
            await self.clock.sleep(LEASE_S / 4)
            with contextlib.suppress(JournalError):  # If they lapse, `lease_is_held` will say so.
                await self.journal.transact(renew, "write")
