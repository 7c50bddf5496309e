"""Reading `onceward.toml`. A rule that cannot do what its author meant is an error, and is never ignored."""

import difflib
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from onceward.files import read_text
from onceward.fsm.errors import UsageError
from onceward.fsm.journal.grants import branch_matches
from onceward.operations.gate.protected import DEFAULT_PROTECTED_PATHS
from onceward.operations.policy import Policy, StandingApproval, could_name_a_repository
from onceward.operations.registry import OPERATIONS
from onceward.operations.text.handoff import check_labels


def read_policy(path: Path) -> Policy:
    def invalid(problem: str) -> UsageError:
        return UsageError("policy_invalid", f"{path}: {problem}")

    try:
        table = tomllib.loads(read_text(path, "policy_invalid"))
    except (ValueError, RecursionError) as error:
        raise invalid(f"This is not valid TOML in UTF-8: {error}. Correct it.") from None
    for problem in _unknown_keys(table):
        raise invalid(problem)
    try:
        policy = msgspec.convert(table, Policy)
    except msgspec.ValidationError as error:
        what, _, where = str(error).partition(" - at `$.")
        raise invalid(f"The value of {where.rstrip('`')} is not valid: {what}. Correct it.") from None
    for problem in _mistakes(policy):
        raise invalid(problem)
    if policy.protected_paths is None:
        return policy
    # The file adds to the defaults, so that naming one path does not leave CI workflows unprotected.
    return msgspec.structs.replace(policy, protected_paths=DEFAULT_PROTECTED_PATHS + policy.protected_paths)


def _unknown_keys(table: dict[str, Any]) -> Iterator[str]:
    yield from _unknown(table, Policy.__struct_fields__, "")
    rules = table.get("standing_approvals", [])
    if not isinstance(rules, list):
        yield "standing_approvals is a list of tables. Start each with [[standing_approvals]], in double brackets."
        return
    for position, rule in enumerate(rules):
        if isinstance(rule, dict):
            yield from _unknown(rule, StandingApproval.__struct_fields__, f" in standing_approvals[{position}]")


def _unknown(table: dict[str, Any], known: Sequence[str], where: str) -> Iterator[str]:
    for key in (key for key in table if key not in known):
        if key in Policy.__struct_fields__:
            advice = "Move it above the first [[standing_approvals]]."
        elif near := difflib.get_close_matches(key.lower(), known, n=1):
            advice = f"Did you mean {near[0]!r}?"
        else:
            advice = f"The keys are {', '.join(known)}."
        yield f"The key {key!r}{where} is unknown. {advice}"


def _mistakes(policy: Policy) -> Iterator[str]:
    if policy.labels is not None:
        try:
            check_labels(policy.labels)
        except UsageError as error:
            yield f"The value of labels is not valid. {error}"
    if policy.protected_paths == ():
        yield 'protected_paths adds to the defaults, so an empty list changes nothing. Remove it, or write ["!*"].'
    yield from _odd_patterns("protected_paths", policy.protected_paths or ())
    names = set()
    for rule in policy.standing_approvals:
        where = f"of the standing approval {rule.name!r}"
        if rule.name in names:
            yield f"Two standing approvals are named {rule.name!r}, and a receipt must say which. Rename one."
        names.add(rule.name)
        for key in ("workers", "repositories", "branches", "kinds"):
            if not getattr(rule, key):
                yield f'The list {key} {where} is empty, so it would approve nothing. Fill it, or write ["*"] for any.'
            yield from _odd_patterns(f"{key} {where}", getattr(rule, key))
        for pattern in rule.kinds:
            if not any(branch_matches(kind, (pattern,)) for kind in OPERATIONS):
                yield f"The kind {pattern!r} {where} is unknown. The kinds are {', '.join(OPERATIONS)}."
        for pattern in rule.repositories:
            if not could_name_a_repository(pattern):
                yield f"The repository {pattern!r} {where} would match nothing. Write OWNER/NAME."


def _odd_patterns(where: str, patterns: Sequence[str]) -> Iterator[str]:
    for pattern in patterns:
        # In double quotes, TOML reads the Windows path "src\tools" as one with a tab.
        if not pattern.strip("!/") or pattern != pattern.strip() or not pattern.isprintable():
            yield (
                f"The pattern {pattern!r} in {where} is empty, or has a hidden character or a space at one end. "
                "Retype it, with / between folders."
            )
