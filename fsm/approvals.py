"""What an approval binds, and what it must name."""

from collections.abc import Iterable

from onceward.fsm.records import Operation
from onceward.fsm.values import digest


def approval_digest(operation: Operation) -> str:
    """What an approval binds: the operation, its submitter, and the whole proposal with the intent's digest."""
    return digest((operation.id, operation.kind, operation.submitter, operation.proposal))


def unallowed(operation: Operation, allowed: Iterable[str]) -> list[str]:
    """The names of the `review` findings that `allowed` does not cover."""
    findings = (each for each in operation.proposed.findings if each.severity == "review")
    names = set(allowed)
    return list(dict.fromkeys(each.name for each in findings if not names & {each.code, each.name}))
