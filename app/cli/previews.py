"""A delivery as its approver reads it. Findings follow the content, so that long text cannot scroll them away."""

from collections.abc import Sequence

lazy import pygit2

from onceward.cli.words import DIGITS_SHOWN, count, fields, findings
from onceward.operations.shown import Shown, ShownCommit
from onceward.results import Preview
from onceward.terminal import Screen, visible


def preview(screen: Screen, preview: Preview) -> list[str]:
    first = preview.operations[0].operation
    who = [("forge", preview.forge), ("repository", first.repository), ("account", preview.account)]
    lines = [screen.style("Preview", bold=True), *fields(screen, [*who, ("submitter", first.submitter)])]
    for each in preview.operations:
        label = screen.style(f"{visible(each.operation.kind):12} ", bold=True)
        lines += ["", *screen.hanging(label, each.shown.summary if each.shown else "There is no content to show.")]
        lines += _content(screen, each.shown) if each.shown else []
    found = dict.fromkeys(finding for each in preview.operations for finding in (each.shown or each.operation).findings)
    if found or preview.evidence:
        lines += ["", screen.style("Findings", bold=True), *findings(screen, found)]
    verdicts = {True: "passed on this commit", False: "has not passed on this commit"}
    return lines + fields(screen, [("evidence", f"{name} {verdicts[ok]}") for name, ok in preview.evidence.items()])


def _content(screen: Screen, shown: Shown) -> list[str]:
    lines = fields(screen, [(name.lower(), value) for name, value in shown.fields])
    lines += _commits(screen, shown.commits, "adds", None) + _commits(screen, shown.dropped, "drops", "red")
    lines += fields(screen, [("changes", count(len(shown.files), "file"))]) if shown.files else []
    for file in shown.files:
        size = f"+{file.lines_added} -{file.lines_removed}"
        lines += screen.hanging(f"    {visible(file.status):8} {size:>11}  ", file.path)
    if shown.text is not None and shown.old_text is not None:
        lines += screen.quoted(_diff(shown.old_text, shown.text) or shown.text, is_diff=shown.old_text != shown.text)
    elif shown.text:
        lines += screen.quoted(shown.text)
    return lines


def _commits(screen: Screen, commits: Sequence[ShownCommit], verb: str, color: str | None) -> list[str]:
    lines = fields(screen, [(verb, count(len(commits), "commit"))]) if commits else []
    for commit in commits:
        label = screen.style(f"    {visible(commit.oid[:DIGITS_SHOWN])} ", color or "yellow")
        lines += screen.hanging(label, f"{commit.subject} ({commit.author})", color)
    return lines


def _diff(old: str, new: str) -> str:
    """By libgit2, since `difflib` can take minutes on a long text."""
    patch = pygit2.Patch.create_from(f"{old}\n".encode(), f"{new}\n".encode(), flag=pygit2.enums.DiffOption.FORCE_TEXT)
    return "".join(hunk.header + "".join(line.origin + line.content for line in hunk.lines) for hunk in patch.hunks)
