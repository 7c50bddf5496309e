"""Whether an intent is one that we can verify, and whether one readback is whole and is about that intent."""

from collections.abc import Iterator

from onceward.fsm.errors import Refusal
from onceward.fsm.findings import Finding, mismatch
from onceward.operations.correction.native import at, entries
from onceward.operations.correction.records import (
    PROFILES,
    PROVIDER,
    PULL_COLLECTIONS,
    SCHEMA,
    SOURCE_COLLECTIONS,
    Intent,
    Readback,
)
from onceward.operations.text.handoff import correlation_of, migrate, parse


def unsupported(intent: Intent) -> Iterator[Finding]:
    """Faults of the intent alone. The new body is rebuilt by the planner and never taken on trust."""
    if intent.schema != SCHEMA:
        yield mismatch("schema_unsupported", f"This release verifies schema {SCHEMA} only.", "intent.schema")
    if intent.provider != PROVIDER:
        yield mismatch("provider_unsupported", f"Only corrections on {PROVIDER} can be verified.", "intent.provider")
    if intent.profile not in PROFILES:
        yield mismatch("profile_unsupported", f"The profiles are {', '.join(PROFILES)}.", "intent.profile")
    if not intent.ordinary_patch:
        message = "Only an ordinary PATCH can be verified, and none was accepted."
        yield mismatch("capability_unsupported", message, "intent.ordinary_patch")
    try:
        handoff, planned = parse(intent.old_body), migrate(intent.old_body, intent.migration)
    except Refusal as refusal:
        field = "migration" if refusal.code == "correction_invalid" else "old_body"
        yield mismatch(refusal.code, refusal.message, f"intent.{field}")
        return
    if planned != intent.new_body:
        yield mismatch("plan_mismatch", "The migration does not turn the old body into this one.", "intent.new_body")
    if handoff.correlation != intent.correlation:
        yield mismatch("plan_mismatch", "The comment has another correlation.", "intent.correlation")
    if handoff.source not in (None, intent.source):
        yield mismatch("plan_mismatch", "The comment has another source.", "intent.source")


def unbound(intent: Intent, readback: Readback) -> Iterator[Finding]:
    """Where a well-formed readback is of another server, account, pull request, head, source or comment."""
    pull, repository = readback.pull, readback.pull["base"]["repo"]
    bindings: list[tuple[str, str, object, object]] = [
        ("provider_mismatch", "provider", readback.provider, intent.provider),
        ("provider_mismatch", "provider_version", readback.provider_version, intent.provider_version),
        ("actor_mismatch", "user.id", readback.user["id"], intent.account_id),
        ("target_mismatch", "pull.base.repo.id", repository["id"], intent.repository_id),
        ("target_mismatch", "pull.base.repo.full_name", repository["full_name"].lower(), intent.repository.lower()),
        ("target_mismatch", "pull.number", pull["number"], intent.number),
        ("head_moved", "pull.head.sha", pull["head"]["sha"], intent.head),
    ]
    if intent.source is not None:
        number, home = readback.source_issue["number"], readback.source_issue["repository"]["id"]
        bindings.append(("source_mismatch", "source_issue.number", number, intent.source))
        bindings.append(("source_mismatch", "source_issue.repository.id", home, intent.repository_id))
    if found := locate(intent, readback):
        path, comment = found
        bindings.append(("actor_mismatch", f"{path}.user.id", at(comment, "user", "id"), intent.account_id))
        bindings.append(
            ("target_mismatch", f"{path}.pull_request_url", at(comment, "pull_request_url"), pull["html_url"])
        )
    for code, path, observed, approved in bindings:
        if observed != approved:
            yield mismatch(code, "This is not what the correction was approved for.", path)
    for index, other in enumerate(readback.pull_comments):
        is_ours = other["user"]["id"] == intent.account_id and correlation_of(other["body"]) == intent.correlation
        if is_ours and other["id"] != intent.comment_id:
            message = "Another comment of ours has this correlation."
            yield mismatch("correlation_ambiguous", message, f"pull_comments[{index}]")


def incomplete(intent: Intent, readback: Readback) -> Iterator[Finding]:
    """Collections of a well-formed readback that were not proven whole, or that another one shows to have a gap."""
    for name in PULL_COLLECTIONS + (() if intent.source is None else SOURCE_COLLECTIONS):
        if name not in readback.complete:
            yield mismatch("list_incomplete", "This list was not read to its end.", name)
    for side in ("pull",) if intent.source is None else ("pull", "source"):
        comments, timeline = f"{side}_comments", f"{side}_timeline"
        listed = {comment["id"] for comment in getattr(readback, comments)}
        shown = {event["id"] for event in entries(getattr(readback, timeline)) if at(event, "type") == "comment"}
        if shown - listed:
            yield mismatch("list_incomplete", "This list lacks a comment that the timeline shows.", comments)
        if listed - shown:
            yield mismatch("list_incomplete", "This timeline lacks a comment that is listed.", timeline)
    for review in readback.reviews:
        if review["comments_count"] and str(review["id"]) not in readback.inline_comments:
            message = "The comments of this review were not read."
            yield mismatch("list_incomplete", message, f"inline_comments.{review['id']}")


def locate(intent: Intent, readback: Readback) -> tuple[str, object] | None:
    """The path of the corrected comment and the comment, in a readback of any form."""
    for index, comment in enumerate(entries(readback.pull_comments)):
        if at(comment, "id") == intent.comment_id:
            return f"pull_comments[{index}]", comment
    return None
