"""Runs a command's work against the library, and sees to a true report if it is interrupted."""

import asyncio
import signal
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import click

from onceward.cli import words
from onceward.cli.console import Console
from onceward.cli.progress import Trail
from onceward.fsm.states import OUTCOMES
from onceward.library import Onceward
from onceward.results import Progress, Result

SIGNALS = (signal.SIGINT, signal.SIGTERM)


def until_signalled[T](work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C or SIGTERM cancels the work, which may then tidy up. Another Ctrl-C ends the process at once."""
    loop = asyncio.new_event_loop()  # `asyncio.run` would wait at the end for threads that are stuck on the network.
    task = loop.create_task(work)

    def interrupt() -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        if not task.cancelling():
            task.cancel()

    for number in SIGNALS:
        loop.add_signal_handler(number, interrupt)
    try:
        return loop.run_until_complete(task)
    except asyncio.CancelledError:
        raise click.Abort from None


def call[T](work: Callable[[Onceward], Awaitable[T]]) -> T:
    """For a command that moves no operation."""

    async def opened() -> T:
        async with Onceward() as forge:
            return await work(forge)

    return until_signalled(opened())


class Session:
    """For a command that moves operations. It shows their progress, and reports where they stand in the end."""

    def __init__(self, console: Console, timeout: float | None = None, id: str | None = None) -> None:
        self.console, self.trail = console, Trail(console.err)
        self.forge = Onceward(timeout=timeout, on_progress=self._on_progress)
        self._followed: dict[str, None] = {id: None} if id else {}

    def follow(self, id: str) -> None:
        """Report this operation's delivery if the command is interrupted."""
        self._followed[id] = None

    def act(self, work: Callable[[Onceward], Awaitable[Result]], if_empty: str = "") -> int:
        result = until_signalled(self._outcome(work))
        self.console.answer(result.public(), words.outcome(self.console.out, result) or [if_empty])
        return result.exit_code

    async def _outcome(self, work: Callable[[Onceward], Awaitable[Result]]) -> Result:
        async with self.forge as forge:
            try:
                result = await work(forge)
            except asyncio.CancelledError:
                if not self._followed:
                    raise
                standing = {each.id: each for id in self._followed for each in (await forge.status(id)).operations}
                return Result(tuple(standing.values()), ("Interrupted. This is where it stands.",))
            finally:
                self.trail.end()
            for number in SIGNALS:  # Too late to stop anything, and the outcome must still be told.
                asyncio.get_running_loop().add_signal_handler(number, lambda: None)
            return result

    def _on_progress(self, progress: Progress) -> None:
        # An operation of which we see only the outcome is an older one that ours replaced or superseded.
        if progress.id and progress.state not in OUTCOMES:
            self.follow(progress.id)
        if self.console.err.is_terminal:
            self.trail.show(progress)
