"""Every difference between what a readback should hold and what it holds, apart from what is known to drift."""

from collections.abc import Iterator
from typing import Any

from onceward.fsm.findings import Finding, mismatch
from onceward.operations.correction.native import at, child, entries

DEPTH_MAX = 32  # Gitea's answers nest five deep.

# What drifts: it changes though nobody touched this pull request or its source. All else is compared, including
# fields that this release has never seen.
# Embedded users, repositories and milestones carry counters and times of their own, so their id stands for them.
BY_ID = frozenset(
    {"user", "assignee", "assignees", "merged_by", "resolver", "resolve_doer"}
    | {"repo", "repository"}
    | {"milestone", "old_milestone"}
)
IGNORED = frozenset(
    {
        # Counters catch up late and count other things than they say. The lists themselves are compared.
        ("pull", "comments"),
        ("pull", "review_comments"),
        ("source_issue", "comments"),
        ("ref_issue", "comments"),
        ("dependent_issue", "comments"),
        # Derived from the reviews, which are compared.
        ("pull", "requested_reviewers"),
        # Worked out in the background, and false meanwhile.
        ("pull", "mergeable"),
        # Follows every push to the base branch.
        ("base", "sha"),
    }
)

_ABSENT = sentinel("_ABSENT")


def differences(expected: object, observed: object, path: str, name: str = "", depth: int = 0) -> Iterator[Finding]:
    """Compare two values of the field called `name`."""
    if expected is _ABSENT:
        yield _added(path)
    elif observed is _ABSENT:
        yield _removed(path)
    elif depth > DEPTH_MAX:
        yield mismatch("field_malformed", f"The forge's answer nests deeper than {DEPTH_MAX} levels.", path)
    elif isinstance(expected, dict) and isinstance(observed, dict):
        for key in ("id",) if name in BY_ID and "id" in expected else expected | observed:
            if (name, key) not in IGNORED:
                old, new = expected.get(key, _ABSENT), observed.get(key, _ABSENT)
                yield from differences(old, new, child(path, key), key, depth + 1)
    elif isinstance(expected, list | tuple) and isinstance(observed, list | tuple):
        for index in range(max(len(expected), len(observed))):
            old, new = (side[index] if index < len(side) else _ABSENT for side in (expected, observed))
            yield from differences(old, new, f"{path}[{index}]", name, depth + 1)
    elif type(expected) is not type(observed) or expected != observed:  # In Python, True == 1.
        yield mismatch("changed", "This changed in a way that the correction does not allow.", path)


def list_differences(expected: object, observed: object, path: str) -> Iterator[Finding]:
    """Compare two well-formed lists by id, because Gitea gives some in random order."""
    unmatched = _by_id(expected)
    for key, (index, item) in _by_id(observed).items():
        _, old = unmatched.pop(key, (index, _ABSENT))
        yield from differences(old, item, f"{path}[{index}]")
    for index, _ in unmatched.values():
        yield _removed(f"{path}[{index}]")


def _by_id(items: object) -> dict[tuple[int | None, int], tuple[int, Any]]:
    """Each entry with its position. The null entries of a timeline have no id, so they are counted off."""
    indexed: dict[tuple[int | None, int], tuple[int, Any]] = {}
    nulls = 0
    for index, item in enumerate(entries(items)):
        nulls += item is None
        indexed[at(item, "id"), nulls if item is None else 0] = index, item
    return indexed


def _added(path: str) -> Finding:
    return mismatch("added", "This was not there before the correction.", path)


def _removed(path: str) -> Finding:
    return mismatch("removed", "This was there before the correction and is gone.", path)
