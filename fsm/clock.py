"""Time and threads, behind a seam so that tests and the simulation can own them."""

import asyncio
import time
from collections.abc import Callable


class Clock:
    def now(self) -> float:
        """Seconds since the epoch."""
        return time.time()

    def elapsed_s(self) -> float:
        """Seconds on a clock that is never set, for deadlines."""
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def compute[T](self, work: Callable[[], T]) -> T:
        """Do work that grows with users' input, without holding up the event loop."""
        return await asyncio.to_thread(work)
