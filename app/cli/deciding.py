"""Commands that move an operation that is already recorded."""

from collections.abc import Sequence

import click

from onceward.cli import flags
from onceward.cli.console import Console
from onceward.cli.flags import command, given
from onceward.fsm.errors import UsageError
from onceward.fsm.states import State
lazy from onceward.cli import words
lazy from onceward.cli.asking import decide
lazy from onceward.cli.session import Session, call
lazy from onceward.library import Onceward
lazy from onceward.results import OperationView, Result

QUEUE_PAGE = 200
NOTHING_WAITS = "Nothing waits for approval."


@command("approve", "approve", "approve ID --allow protected-path:CODEOWNERS", "approve ID --digest DIGEST --json")
@click.argument("id", required=False)
@flags.allow
@click.option("--accept-ordinary-patch", is_flag=True, help="The same as --allow ordinary-patch.")
@click.option("--profile", metavar="NAME", help="The same as --allow NAME, for a correction's profile.")
@click.option("--digest", help="Approve only if the content is that of the preview with this digest.")
@click.option("--yes", "-y", is_flag=True, help="At a terminal, do not preview and ask.")
@flags.patience
def approve(
    console: Console,
    id: str | None,
    allow: tuple[str, ...],
    accept_ordinary_patch: bool,
    profile: str | None,
    digest: str | None,
    yes: bool,
    timeout: float | None,
    settle: float | None,
) -> int:
    """Approve a delivery and run it. With no id, walk the queue.

    At a terminal it shows the preview and asks. Without one, it approves the delivery that is named, or else lists
    those that wait.
    """
    names = [*allow, *(["ordinary-patch"] if accept_ordinary_patch else []), *([profile] if profile else [])]
    if id is None:
        if names or yes or digest is not None:
            raise click.UsageError("These flags approve one delivery, so give its id.", click.get_current_context())
        return _walk_queue(console, timeout, settle) if console.can_ask else _list_queue(console)

    session = Session(console, timeout, id)
    if console.can_ask and not yes:
        return session.act(lambda _: decide(session, id, names, settle, digest))
    return session.act(lambda forge: forge.approve(id, allow=names, **given(digest=digest, settle=settle)))


@command("deny", 'deny ID --reason "Split this into two changes."')
@click.argument("id")
@click.option("--reason", metavar="TEXT", help="What the submitter is told.")
def deny(console: Console, id: str, reason: str | None) -> int:
    """Turn down a waiting or blocked delivery for good."""
    return Session(console).act(lambda forge: forge.deny(id, reason=reason))


@command("resume", "resume ID")
@click.argument("id")
@flags.patience
def resume(console: Console, id: str, timeout: float | None, settle: float | None) -> int:
    """Go on with a delivery that was blocked or interrupted.

    Every guard is checked again. An approval that is still good is kept, and a spent attempt is never repeated.
    """
    return Session(console, timeout, id).act(lambda forge: forge.resume(id, **given(settle=settle)))


@command("reconcile", "reconcile", "reconcile ID --settle 30")
@click.argument("id", required=False)
@flags.patience
def reconcile(console: Console, id: str | None, timeout: float | None, settle: float | None) -> int:
    """Read what became of one spent attempt, or of all.

    It sends nothing.
    """
    session = Session(console, timeout, id)
    return session.act(lambda forge: forge.reconcile(id, **given(settle=settle)), "No attempt is open.")


@command("abandon", 'abandon ID --reason "The pull request was merged without it."')
@click.argument("id")
@click.option("--reason", metavar="TEXT", help="Why, for the record.")
def abandon(console: Console, id: str, reason: str | None) -> int:
    """Stop reconciling a partial operation, for good.

    If its write could still land, a later one to the same target still takes --supersedes.
    """
    return Session(console).act(lambda forge: forge.abandon(id, reason=reason))


@command("wait", "wait ID --timeout 600 --json")
@click.argument("id")
@click.option("--timeout", type=flags.seconds, metavar="SECONDS", help="Then report it as it stands. Default: never.")
def wait(console: Console, id: str, timeout: float | None) -> int:
    """Stay until a delivery has an outcome, and report it."""
    return Session(console, id=id).act(lambda forge: forge.wait(id, timeout=timeout))


async def _queue(forge: Onceward) -> Sequence[OperationView]:
    """Every waiting operation, oldest first."""
    found: list[OperationView] = []
    while True:
        page = await forge.list(state=State.AWAITING_APPROVAL, before=found[-1].id if found else None, limit=QUEUE_PAGE)
        found += page.operations
        if len(page.operations) < QUEUE_PAGE:
            return found[::-1]


def _list_queue(console: Console) -> int:
    waiting = Result(tuple(call(_queue)))
    lines = words.table(console.out, waiting.operations) + words.next_steps(console.out, waiting.operations)
    console.answer(waiting, lines if waiting.operations else [NOTHING_WAITS])
    return waiting.exit_code


def _walk_queue(console: Console, timeout: float | None, settle: float | None) -> int:
    session, screen = Session(console, timeout), console.err

    async def walk(forge: Onceward) -> Result:
        ids = {each.delivery: each.id for each in await _queue(forge) if each.id}.values()
        operations, notices = list[OperationView](), list[str]()
        for position, id in enumerate(ids, 1):
            session.trail.end()
            screen.lines([screen.style(f"Delivery {position} of {len(ids)}", "cyan", bold=True)])
            try:
                result = await decide(session, id, settle=settle)
            except UsageError as error:  # Such as the approver's own submission, which must not hold up the rest.
                result = Result((await forge.status(id)).operations, (error.message,))
            operations += result.operations
            notices += result.notices
        return Result(tuple(operations), tuple(dict.fromkeys(notices)))

    return session.act(walk, NOTHING_WAITS)


COMMANDS = (approve, deny, resume, reconcile, abandon, wait)
