"""Asking the person at the terminal for an approval."""

import asyncio
import os
import sys
import termios
from collections.abc import Sequence

from onceward.cli import previews, words
from onceward.cli.flags import given
from onceward.cli.session import Session
from onceward.fsm.errors import UsageError
from onceward.fsm.states import WAITING
from onceward.results import Preview, Result
from onceward.terminal import Screen

ANSWER_BYTES_MAX = 4096
DECISIONS = ("yes", "no", "later")


async def decide(
    session: Session, id: str, allow: Sequence[str] = (), settle: float | None = None, digest: str | None = None
) -> Result:
    """Show the delivery, then approve it, deny it or leave it waiting, as the person says."""
    forge, screen = session.forge, session.console.err
    preview = await forge.preview(id)
    session.follow(id)
    if not any(each.operation.state in WAITING for each in preview.operations):
        return await forge.status(id)
    session.trail.end()
    screen.lines([*previews.preview(screen, preview), ""])
    has_commits = any(each.shown and each.shown.commits for each in preview.operations)
    if has_commits and await _ask(screen, "Show the patches?", ("yes", "no"), default="no") == "yes":
        await _show_patches(session, id)
    answer, allowed = await _answers(screen, preview, allow)
    screen.write("\n")
    if answer == "yes":
        bound = digest or preview.digest
        return await forge.approve(id, allow=allowed, digest=bound, method="terminal", **given(settle=settle))
    return await (forge.deny(id) if answer == "no" else forge.status(id))


async def _show_patches(session: Session, id: str) -> None:
    screen = session.console.err
    try:
        screen.lines([*screen.quoted(await session.forge.backend.patches(id), is_diff=True), ""])
    except UsageError as error:
        screen.lines(screen.hanging("They cannot be shown: ", error.message))


async def _answers(screen: Screen, preview: Preview, allow: Sequence[str]) -> tuple[str, list[str]]:
    """Anything but a yes to one finding is the answer for the whole delivery, which cannot run without it."""
    allowed = list(allow)
    found = {finding.name: finding for each in preview.operations for finding in each.operation.findings}
    for name in (name for each in preview.operations for name in each.needs):
        if name not in allowed and found[name].code not in allowed:
            screen.lines(words.findings(screen, [found[name]]))
            if (answer := await _ask(screen, "Allow this?", DECISIONS)) != "yes":
                return answer, allowed
            allowed.append(name)
    return await _ask(screen, "Approve and send?", DECISIONS), allowed


async def _ask(screen: Screen, question: str, choices: Sequence[str], default: str | None = None) -> str:
    offered = "/".join(choice.upper() if choice == default else choice for choice in choices)
    while True:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the question is no answer to it.
        screen.write(f"{screen.style(question, bold=True)} [{offered}] ")
        try:
            typed = (await _line()).strip().lower() or default
        except asyncio.CancelledError:
            screen.write("\n")
            raise
        for choice in choices:
            if typed in (choice, choice[0]):
                return choice


async def _line() -> str:
    """The end of input counts as Ctrl-C."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(sys.stdin)
    if not (typed := os.read(sys.stdin.fileno(), ANSWER_BYTES_MAX)):
        raise asyncio.CancelledError
    return typed.decode(errors="replace")
