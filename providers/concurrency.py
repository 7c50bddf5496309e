"""Concurrent reads whose outcome does not depend on which answer comes first."""

import asyncio
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any


def may_go_unawaited(future: asyncio.Future[Any]) -> None:
    """Keep asyncio from logging its failure. Whoever does await it still gets that."""
    future.add_done_callback(lambda done: done.cancelled() or done.exception())


if TYPE_CHECKING:
    together = asyncio.gather  # For its overloads, which give each result its own type.
else:

    async def together[T](*work: Awaitable[T]) -> list[T]:
        """As `asyncio.gather`, but of several failures it raises the first in the order given, not in time."""
        tasks = [asyncio.ensure_future(each) for each in work]
        everything = asyncio.gather(*tasks, return_exceptions=True)  # Takes the failures that nobody will await.
        may_go_unawaited(everything)
        try:
            return [await task for task in tasks]
        except asyncio.CancelledError:
            everything.cancel()
            raise
