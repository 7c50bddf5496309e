"""Time that passes only when there is nothing else to do, so that nobody waits for it."""

import asyncio
import heapq
import itertools
from collections.abc import Callable

from onceward.fsm.clock import Clock

EPOCH_S = 1_800_000_000.0  # Any fixed date would do.
QUIET_TURNS = 200  # Far more turns of the event loop than the engine takes between two sleeps.


class ModelClock(Clock):
    """Counts from a fixed date, and starts no thread."""

    def __init__(self) -> None:
        self._elapsed_s = 0.0

    def now(self) -> float:
        return EPOCH_S + self._elapsed_s

    def elapsed_s(self) -> float:
        return self._elapsed_s

    async def compute[T](self, work: Callable[[], T]) -> T:
        return work()


class SkippingClock(ModelClock):
    """Works on any event loop. Once nobody has begun a sleep for some turns, it skips to the end of the shortest."""

    def __init__(self) -> None:
        super().__init__()
        self._sleepers: list[tuple[float, int, asyncio.Future[None]]] = []
        self._order = itertools.count()
        self._turn: asyncio.Handle | None = None

    async def sleep(self, seconds: float) -> None:
        woken = asyncio.get_running_loop().create_future()
        heapq.heappush(self._sleepers, (self._elapsed_s + max(seconds, 0), next(self._order), woken))
        if self._turn:
            self._turn.cancel()
        self._count_down(QUIET_TURNS)
        await woken

    def advance(self, seconds: float) -> None:
        """Jump ahead at once, as for an approval that is to expire."""
        self._elapsed_s += seconds

    def _count_down(self, turns: int) -> None:
        if turns == 0:
            until_s, _, woken = heapq.heappop(self._sleepers)
            if not woken.cancelled():
                self._elapsed_s = max(self._elapsed_s, until_s)
                woken.set_result(None)
        if self._sleepers:
            self._turn = asyncio.get_running_loop().call_soon(self._count_down, turns - 1 if turns else QUIET_TURNS)


class Deadlock(RuntimeError):
    """Every task waits, and none for time to pass."""


class VirtualLoop(asyncio.BaseEventLoop):
    """An event loop with no I/O and no threads. It knows exactly when it is idle, and then moves `clock` on."""

    def __init__(self) -> None:
        super().__init__()
        self.clock = ModelClock()
        self._selector = self

    def time(self) -> float:
        return self.clock._elapsed_s

    def select(self, timeout: float | None) -> tuple[()]:
        if timeout is None:
            raise Deadlock
        self.clock._elapsed_s += timeout
        return ()

    def _process_events(self, events: object) -> None:
        pass

    def _write_to_self(self) -> None:
        pass
