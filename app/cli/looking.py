"""Commands that only read the journal."""

from typing import Any

import click

from onceward.cli import flags
from onceward.cli.console import Console
from onceward.cli.flags import command, given
from onceward.fsm.states import State
lazy from onceward.cli import previews, words
lazy from onceward.cli.session import call
lazy from onceward.library import Onceward
lazy from onceward.results import Preview
lazy from onceward.terminal import visible


@command("show", "show ID", "show ID --json")
@click.argument("id")
def show(console: Console, id: str) -> int:
    """Show one operation with its history and receipt."""
    result = call(lambda forge: forge.show(id))
    console.answer(result.public(), words.detail(console.out, result.operations[0]))
    return 0


@command("list", "list --state partial", "list --pr 7 --since 2h --json")
@click.option("--state", type=click.Choice([each.value for each in State]), metavar="STATE", help="Only in this state.")
@click.option("--pr", type=flags.number, metavar="N", help="Only on this pull request.")
@click.option("--commit", metavar="COMMIT", help="Only for this commit. Its first digits will do.")
@click.option("--approver", metavar="NAME", help="Only what this approver approved.")
@click.option("--since", type=flags.moment, metavar="WHEN", help="An ISO date or time, or an age such as 2h or 7d.")
@click.option("--limit", type=flags.number, metavar="N", help="At most this many. Default: 50.")
@click.option("--before", metavar="ID", help="The next page: only what is older than this operation.")
def list_(console: Console, /, **filters: Any) -> int:
    """List operations, newest first."""
    result = call(lambda forge: forge.list(**given(**filters)))
    lines = words.table(console.out, result.operations) if result.operations else ["There are no such operations."]
    console.answer(result.public(), lines)
    return 0


@command("preview", "preview ID --patches", "preview ID --json")
@click.argument("id")
@click.option("--patches", is_flag=True, help="Add the patches of the commits.")
def preview(console: Console, id: str, patches: bool) -> int:
    """Show a delivery's content and digest to its approver.

    Pass the digest to `onceward approve --digest` to approve exactly this.
    """

    async def read(forge: Onceward) -> tuple[Preview, str | None]:
        return await forge.preview(id), await forge.backend.patches(id) if patches else None

    shown, text = call(read)
    lines = previews.preview(console.out, shown) + (["", *console.out.quoted(text, is_diff=True)] if text else [])
    console.answer(given(preview=shown, patches=text), [*lines, "", f"Digest: {visible(shown.digest)}"])
    return 0


COMMANDS = (show, list_, preview)
