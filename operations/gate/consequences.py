"""What a text will do once Gitea reads it: the issues it closes and the people it notifies."""

from collections.abc import Iterator, Sequence

from onceward.fsm.findings import Finding
from onceward.operations.gate.limits import CLOSED_ISSUES_MAX, MENTIONS_MAX, NAMED_IN_MESSAGE_MAX
from onceward.operations.text.references import References

_DEFUSE = "Put them in code spans, as --defuse does, unless that is meant."


def issue_findings(found: References, path: str, repository: str, source: int | None) -> Iterator[Finding]:
    acting = [issue for issue in found.issues if issue.action != "none"]
    own = [issue for issue in acting if not issue.is_foreign_to(repository)]
    for action in ("closes", "reopens"):
        if numbers := sorted({issue.number for issue in own if issue.action == action}):
            names = [f"#{number}" for number in numbers]
            message = f"Merging {action} {listed(names)}."
            if source is not None and numbers != [source]:
                message += f" The source issue is #{source}."
            detail = ", ".join(names) if len(names) > NAMED_IN_MESSAGE_MAX else None
            yield Finding(f"{action}-issue", "note", message, path, detail)
    if (count := len({issue.number for issue in own})) > CLOSED_ISSUES_MAX:
        yield Finding("mass-close", "review", f"Merging closes or reopens {count} issues at once.", path)
    if foreign := sorted({f"{each.repository}#{each.number}" for each in acting if each.is_foreign_to(repository)}):
        message = f"Merging closes or reopens {counted(len(foreign), 'issue')} outside this repository."
        yield Finding("closes-foreign-issue", "review", message, path, ", ".join(foreign))


def mention_findings(found: References, path: str) -> Iterator[Finding]:
    if not found.mentions:
        return
    teams = sum("/" in name for name in found.mentions)
    counts = ((len(found.mentions) - teams, "user"), (teams, "team"))
    message = f"Notifies {' and '.join(counted(count, noun) for count, noun in counts if count)}."
    detail = ", ".join(f"@{name}" for name in sorted(found.mentions))
    if len(found.mentions) > MENTIONS_MAX:
        yield Finding("mass-mention", "review", f"{message} {_DEFUSE}", path, detail)
    else:
        yield Finding("mentions", "note", message, path, detail)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def listed(names: Sequence[str]) -> str:
    rest = len(names) - NAMED_IN_MESSAGE_MAX
    return ", ".join(names[:NAMED_IN_MESSAGE_MAX]) + (f" and {rest} more" if rest > 0 else "")
