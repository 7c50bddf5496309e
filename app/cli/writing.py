"""The six commands that write. Their flags are named as the library's arguments are, and go straight to them."""

from typing import Any

import click

from onceward.cli import flags, texts
from onceward.cli.console import Console
from onceward.cli.flags import command, given, together
lazy from onceward.cli.asking import decide
lazy from onceward.cli.session import Session
lazy from onceward.library import Onceward
lazy from onceward.results import Result


def _text(name: str, what: str) -> flags.Decorator:
    file = click.Path(readable=False)  # For completion. Reading it gives the better message.
    return together(
        click.option(f"--{name}", metavar="TEXT", help=f"{what}."),
        click.option(f"--{name}-file", type=file, help=f"The {name} from a UTF-8 file, or - for standard input."),
    )


def _renaming(text: str) -> tuple[str, str]:
    old, equals, new = text.partition("=")
    if not (old and equals and new):
        raise ValueError("Write it as OLD=NEW, such as Status=State.")
    return old, new


_body = _text("body", "The text of our section of the pull request's body")
_note = _text("note", "The free text of the handoff")
_number = click.option("--pr", type=flags.number, metavar="N", help="The pull request. Default: the branch's open one.")
_new_pr = click.option("--new-pr", is_flag=True, help="Go on although the branch's pull request was closed.")
_overwrite = click.option("--overwrite", is_flag=True, help="Replace our section even if a person has edited it.")
_correlation = click.option("--correlation", metavar="ID", help="Names the handoff. Default: one per head commit.")
_status = click.option("--status", metavar="WORD", help="The handoff's status. Default: ready-for-review.")
_pushing = together(
    click.option(
        "--force-with-lease",
        metavar="COMMIT|ours",
        help="Rewrite the branch only if the forge has it at this commit. `ours` is the last one that we pushed.",
    ),
    click.option("--no-verify", is_flag=True, help="Skip the pre-push hook."),
)
_opening = together(
    click.option("--title", required=True, help="The pull request's title."),
    _body,
    click.option("--base", metavar="BRANCH", help="The branch to merge into. Default: the repository's default."),
    click.option("--draft", is_flag=True, help="Open it as work in progress."),
    click.option("--label", "labels", multiple=True, metavar="NAME", help="Add a label. Repeatable."),
    click.option("--reviewer", "reviewers", multiple=True, metavar="USER", help="Request a review. Repeatable."),
    click.option("--assignee", "assignees", multiple=True, metavar="USER", help="Assign it. Repeatable."),
)
_common = together(
    click.option("--yes", "-y", is_flag=True, help="Approve it yourself, without being asked."),
    click.option("--dry-run", is_flag=True, help="Check and preview it. Record and send nothing."),
    click.option("--wait", is_flag=True, help="If it awaits approval, stay until it has an outcome."),
    flags.allow,
    click.option("--key", help="Return the operations recorded under this key, if there are any."),
    click.option("--supersedes", metavar="ID", help="Go on although this earlier attempt may still land."),
    click.option("--source", type=flags.number, metavar="N", help="Bind it to this issue's title and body."),
    click.option(
        "--require-evidence", multiple=True, metavar="NAME", help="Block unless it passed on this commit. Repeatable."
    ),
    click.option("--defuse", is_flag=True, help="Rewrite the text so that it closes no issue and notifies nobody."),
    click.option("--ephemeral-journal", is_flag=True, help="Accept a journal that ends with this CI job."),
    flags.repository,
    flags.branch,
    flags.patience,
)


@command(
    "deliver",
    'deliver --title "Fix the parser" --body-file pr.md',
    'deliver --title "Fix the parser" --body - --note "Handles CRLF." --yes --json',
)
@together(_opening, _note, _pushing, _new_pr, _overwrite, _correlation, _status)
@click.option("--no-comment", is_flag=True, help="On rework, post no handoff comment.")
@_common
def deliver(console: Console, /, **arguments: Any) -> int:
    """Push the branch, and open or update its pull request.

    With no open pull request it runs push and pr. With one it runs push, pr-body and comment. It stops at the first
    that is neither verified nor unchanged, and undoes nothing. Repeating it is safe.
    """
    return _submit(console, "deliver", arguments)


@command("push", "push --yes", "push --force-with-lease ours")
@together(_pushing, _new_pr, _common)
def push(console: Console, /, **arguments: Any) -> int:
    """Move the branch on the forge to the checkout's commit."""
    return _submit(console, "push", arguments)


@command("pr", 'pr --title "Fix the parser" --body-file pr.md --label bug --reviewer ada')
@together(_opening, _new_pr, _common)
def pr(console: Console, /, **arguments: Any) -> int:
    """Open a pull request for a branch that is already pushed."""
    return _submit(console, "pr", arguments)


@command("pr-body", "pr-body --pr 7 --body-file pr.md")
@together(_number, _body, _overwrite, _common)
def pr_body(console: Console, /, **arguments: Any) -> int:
    """Replace our section of a pull request's body."""
    return _submit(console, "pr_body", arguments)


@command("comment", 'comment --pr 7 --note "Ready for another look." --source 12')
@together(_number, _note, _correlation, _status, _common)
def comment(console: Console, /, **arguments: Any) -> int:
    """Post the handoff comment, once for each correlation."""
    return _submit(console, "comment", arguments)


@command(
    "correct",
    "correct --pr 7 --correlation c-17 --relabel Status=State --accept-ordinary-patch",
    "correct --pr 7 --unlink-source --accept-ordinary-patch --profile reference-neutralization",
)
@together(_number, _correlation, _note)
@click.option("--relabel", multiple=True, type=_renaming, metavar="OLD=NEW", help="Rename a label. Up to three.")
@click.option("--unlink-source", is_flag=True, help="Write the source in backticks, so that it is no link.")
@click.option("--accept-ordinary-patch", is_flag=True, help="Ask for one edit that has no atomic precondition.")
@click.option(
    "--profile",
    metavar="NAME",
    help="What may change on the source's timeline: strict (default), reference-kept or reference-neutralization.",
)
@_common
def correct(console: Console, /, **arguments: Any) -> int:
    """Edit our handoff comment: its labels, source link or note.

    Gitea cannot make an edit depend on the comment's present text, so this is blocked without
    --accept-ordinary-patch.
    """
    return _submit(console, "correct", arguments)


def _submit(console: Console, method: str, arguments: dict[str, Any]) -> int:
    if "body" in arguments and arguments["body"] is None and arguments["body_file"] is None:
        raise click.UsageError("Missing option '--body' or '--body-file'.", click.get_current_context())
    for name in ("body", "note"):
        if name in arguments:
            arguments[name] = texts.text(console, name, arguments[name], arguments.pop(f"{name}_file"))

    session, waits = Session(console, arguments.pop("timeout")), arguments.pop("wait")

    async def submit(forge: Onceward) -> Result:
        session.trail.remark("Reading the forge")
        result: Result = await getattr(forge, method)(**given(**arguments))
        id = result.operations[0].id
        if id is None or result.exit_code != 4:
            return result
        session.follow(id)
        # Through a broker nobody approves their own submission, so there is nothing to ask.
        if console.can_ask and not arguments["yes"] and not forge.settings.broker_url:
            allow = arguments["allow"] if forge.settings.policy().approve_at_submission else ()
            result = await decide(session, id, allow, arguments["settle"])
        if waits and result.exit_code == 4:
            session.trail.end()
            console.err.lines(console.err.hanging("Waiting for an approver to run: ", f"onceward approve {id}"))
            return await forge.wait(id)
        return result

    return session.act(submit)


COMMANDS = (deliver, push, pr, pr_body, comment, correct)
