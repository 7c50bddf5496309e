"""All that the verifier of a correction may look at."""

from typing import Any

from onceward.fsm.values import Private
from onceward.operations.text.handoff import Migration

SCHEMA = 1
PROVIDER = "gitea"

STRICT = "strict"
REFERENCE_KEPT = "reference-kept"
REFERENCE_NEUTRALIZATION = "reference-neutralization"
PROFILES = (STRICT, REFERENCE_KEPT, REFERENCE_NEUTRALIZATION)

# The names that `Readback.complete` must hold; the second group only if the intent has a source.
PULL_COLLECTIONS = ("pull_comments", "pull_timeline", "reviews", "inline_comments")
SOURCE_COLLECTIONS = ("source_comments", "source_timeline")


class Intent(Private, frozen=True):
    """One approved edit. It has no mask of fields to overlook: only `profile` says what else may change."""

    schema: int
    provider: str
    provider_version: str
    repository: str
    repository_id: int
    number: int
    head: str  # Of the pull request now. The comment may name an earlier one.
    account_id: int
    correlation: str
    comment_id: int
    old_body: str
    new_body: str
    migration: Migration
    profile: str
    ordinary_patch: bool
    source: int | None  # The issue whose timeline is compared.


class Readback(Private, frozen=True):
    """Gitea's answers as they came. They are untyped so that a malformed one is a finding and not a failure to load."""

    provider: str
    provider_version: str
    user: Any
    pull: Any
    pull_comments: Any
    pull_timeline: Any
    reviews: Any
    inline_comments: Any  # From the id of a review, as a string, to its comments.
    source_issue: Any  # This and the next two are None without a source.
    source_comments: Any
    source_timeline: Any
    complete: tuple[str, ...]  # The collections that were proven whole.
    stored: dict[str, str]  # Digests of stored snapshots and receipts, by name. Later readbacks may add to them.
