"""The pure verifier of a correction.

It applies the approved edit to the earlier readback, and reports wherever the later one differs from the result.
One race is beyond it: an edit that landed between our last read and our write leaves no trace in either.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from msgspec.structs import replace

from onceward.fsm.findings import DIVERGED, NOT_OBSERVED, Finding, mismatch
from onceward.operations.correction.binding import incomplete, locate, unbound, unsupported
from onceward.operations.correction.compare import differences, list_differences
from onceward.operations.correction.native import at, child, entries, instant, malformed
from onceward.operations.correction.profiles import refers_to_us, required_profile
from onceward.operations.correction.records import REFERENCE_NEUTRALIZATION, STRICT, Intent, Readback

FINDINGS_MAX = 16  # A receipt is bounded, and the first finding already decides the outcome.


def verify(intent: Intent, before: Readback, after: Readback) -> tuple[Finding, ...]:
    """Everything that keeps this correction from being verified. Whether the edit is there at all comes first."""
    return _bounded(chain(_absence(intent, after), unsupported(intent), _mismatches(intent, before, after)))


def flaws(intent: Intent, readback: Readback) -> tuple[Finding, ...]:
    """What `verify` is sure to find if `readback` is its `before`, whatever the write does."""
    return _bounded(chain(unsupported(intent), _unsound(intent, readback), _stale(intent, readback)))


def _mismatches(intent: Intent, before: Readback, after: Readback) -> Iterator[Finding]:
    yield from _within("before", chain(_unsound(intent, before), _stale(intent, before)))
    yield from _within("after", _unsound(intent, after))
    if _is_well_formed(intent, before) and _is_well_formed(intent, after):
        yield from _differences(_expected(intent, before, after), after)


def _is_well_formed(intent: Intent, readback: Readback) -> bool:
    return not any(malformed(readback, with_source=intent.source is not None))


def _unsound(intent: Intent, readback: Readback) -> Iterable[Finding]:
    broken = list(malformed(readback, with_source=intent.source is not None))
    return broken or chain(unbound(intent, readback), incomplete(intent, readback))


def _stale(intent: Intent, before: Readback) -> Iterator[Finding]:
    """Where the earlier readback does not show the comment that the approver saw."""
    path, comment = locate(intent, before) or ("pull_comments", None)
    if comment is None:
        yield mismatch("comment_missing", "The comment to correct is not on the pull request.", path)
        return
    copies = [(path, comment)]
    for index, event in enumerate(entries(before.pull_timeline)):
        if at(event, "id") == intent.comment_id:
            copies.append((f"pull_timeline[{index}]", event))
    for index, event in enumerate(entries(before.source_timeline)):
        if refers_to_us(intent, event):
            copies.append((f"source_timeline[{index}].ref_comment", event["ref_comment"]))
    for path, copy in copies:
        if at(copy, "body") != intent.old_body:
            yield mismatch("comment_changed", "The comment is not as it was when this was planned.", f"{path}.body")


def _absence(intent: Intent, after: Readback) -> Iterator[Finding]:
    path, comment = locate(intent, after) or ("pull_comments", None)
    body = at(comment, "body")
    if body == intent.new_body:
        return
    if body == intent.old_body:
        yield mismatch(NOT_OBSERVED, "The comment still has its old body.", f"{path}.body")
    elif isinstance(body, str):
        yield mismatch(DIVERGED, "The comment has neither its old body nor the new one.", f"{path}.body")
    elif any(_unsound(intent, after)):
        yield mismatch(NOT_OBSERVED, "The comment cannot be seen in this readback.", path)
    else:
        yield mismatch(DIVERGED, "The comment is gone.", path)


def _expected(intent: Intent, before: Readback, after: Readback) -> Readback:
    """`before` as the edit should leave it. Only the server's clock is taken from `after`."""
    _, old = locate(intent, before) or ("", None)
    _, new = locate(intent, after) or ("", None)
    if at(new, "body") != intent.new_body:
        return before
    edit = {"body": intent.new_body, "updated_at": _later(at(old, "updated_at"), at(new, "updated_at"))}
    # What the edit does not explain is not permitted, whichever profile was approved.
    profile = intent.profile if required_profile(intent, before) == intent.profile else STRICT
    updated = {event["id"]: event["updated_at"] for event in entries(after.source_timeline) if event}

    def edited(item: Any) -> Any:
        return item | edit if at(item, "id") == intent.comment_id else item

    def on_source(event: Any) -> Any:
        if profile == STRICT or not refers_to_us(intent, event):
            return edited(event)  # The source may be the pull request itself.
        event = event | {"ref_comment": edited(event["ref_comment"])}
        if profile == REFERENCE_NEUTRALIZATION:
            event |= {"ref_action": "neutered", "updated_at": _later(event["updated_at"], updated.get(event["id"]))}
        return event

    return replace(
        before,
        pull_comments=[edited(comment) for comment in before.pull_comments],
        pull_timeline=[edited(event) for event in entries(before.pull_timeline)],
        source_comments=[edited(comment) for comment in entries(before.source_comments)],
        source_timeline=[on_source(event) for event in entries(before.source_timeline)],
    )


def _later(old: object, new: object) -> object:
    """The time that an edited thing should show. It may stay, as times are whole seconds, but never goes back."""
    was, now = instant(old), instant(new)
    return new if was and now and now >= was else old


def _differences(expected: Readback, after: Readback) -> Iterator[Finding]:
    for name in ("user", "pull", "source_issue"):
        yield from differences(getattr(expected, name), getattr(after, name), name, name)
    for name in ("pull_comments", "pull_timeline", "reviews", "source_comments", "source_timeline"):
        yield from list_differences(getattr(expected, name), getattr(after, name), name)
    for review_id in expected.inline_comments | after.inline_comments:
        old, new = expected.inline_comments.get(review_id), after.inline_comments.get(review_id)
        yield from list_differences(old, new, child("inline_comments", review_id))
    for name, stored in expected.stored.items():
        if after.stored.get(name) != stored:
            yield mismatch("stored_changed", "A stored snapshot or receipt changed or is gone.", child("stored", name))


def _within(side: str, findings: Iterable[Finding]) -> Iterator[Finding]:
    return (replace(finding, path=f"{side}.{finding.path}") for finding in findings)


def _bounded(findings: Iterator[Finding]) -> tuple[Finding, ...]:
    first = tuple(islice(findings, FINDINGS_MAX))
    if more := sum(1 for _ in findings):
        return (*first, mismatch("more_findings", f"Findings not listed: {more}."))
    return first
