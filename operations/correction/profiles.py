"""What an edit will do to the timeline of the source issue, and which profile permits that.

Gitea keeps a `comment_ref` event there with a live copy of the comment. An edit that keeps the reference changes the
copy; one that drops it also turns the event `neutered`; one that adds it, or changes its kind, makes a new event.
"""

from onceward.operations.correction.native import at, entries
from onceward.operations.correction.records import REFERENCE_KEPT, REFERENCE_NEUTRALIZATION, STRICT, Intent, Readback
from onceward.operations.text.references import references


def required_profile(intent: Intent, before: Readback) -> str | None:
    """The profile under which this edit would verify, or None if it would under none.

    A profile permits one kind of change and demands none. So each covers an edit that `strict` does, and neither of
    the wider two covers the other's.
    """
    if intent.source in (None, intent.number) or intent.old_body == intent.new_body:
        return STRICT  # Gitea records no reference from a pull request to itself.
    recorded = [at(event, "ref_action") for event in entries(before.source_timeline) if refers_to_us(intent, event)]
    live = any(action != "neutered" for action in recorded)
    forge = str(at(before.pull, "html_url")).rsplit("/", 4)[0]  # All before /owner/name/pulls/N.
    if wanted := _actions(intent, intent.new_body, forge):
        return REFERENCE_KEPT if live and wanted == _actions(intent, intent.old_body, forge) else None
    if live:
        return REFERENCE_NEUTRALIZATION if recorded == ["none"] else None
    return REFERENCE_KEPT if recorded else STRICT  # A neutered event has a live copy too.


def refers_to_us(intent: Intent, event: object) -> bool:
    """Whether this event is a reference from the very comment, on the very pull request, that is corrected."""
    return bool(
        at(event, "type") == "comment_ref"
        and at(event, "ref_comment", "id") == intent.comment_id
        and at(event, "ref_issue", "number") == intent.number
        and at(event, "ref_issue", "repository", "id") == intent.repository_id
    )


def _actions(intent: Intent, body: str, forge: str) -> set[str]:
    """How `body` refers to the source. Gitea records one event for each issue, and a keyword outranks a plain link."""
    actions: set[str] = {
        ref.action
        for ref in references(body, forge=forge).issues
        if ref.number == intent.source and (ref.repository or intent.repository).lower() == intent.repository.lower()
    }
    return actions - {"none"} or actions
