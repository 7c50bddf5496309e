"""Results in plain words."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from onceward.fsm.entries import Receipt, Transition
from onceward.fsm.findings import Finding
from onceward.fsm.states import IN_FLIGHT, STOPPED, SUCCEEDED, Effect, State
from onceward.results import OperationView, Result
from onceward.terminal import Screen, visible
lazy from onceward.cli.previews import preview

DIGITS_SHOWN = 12

_UNDER_WAY = "The attempt is spent, and its outcome is not yet known."
_NOT_YET = "Nothing is sent yet."
_STATES = {
    State.SUBMITTED: _NOT_YET,
    State.AWAITING_APPROVAL: _NOT_YET,
    State.APPROVED: _NOT_YET,
    State.PREFLIGHTED: _NOT_YET,
    **dict.fromkeys(IN_FLIGHT, _UNDER_WAY),
    State.VERIFIED: "Sent once, and read back as approved.",
    State.UNCHANGED: "It is already so. Nothing was sent.",
    State.PARTIAL: "The attempt is spent, and will not be repeated.",
    State.BLOCKED: "Nothing was sent.",
    State.DENIED: "Nothing was sent.",
}
_EFFECTS = {
    Effect.PRESENT: "The write is there, but something about it did not verify.",
    Effect.NOT_OBSERVED: "The write has not been seen on the forge. It may still land.",
    Effect.DIVERGED: "The forge shows neither what was there before nor what was sent.",
    Effect.UNKNOWN: "The forge was not read back, so the write may or may not have landed.",
    Effect.REFUSED: "The forge refused the write.",
    Effect.NOT_SENT: "No byte of the write left this machine.",
}
_SEVERITY_COLORS = {"note": "cyan", "review": "yellow", "refuse": "red", "mismatch": "red"}


def outcome(screen: Screen, result: Result) -> list[str]:
    """What became of each operation, and what to run next. A dry run begins with its preview."""
    lines = []
    if result.preview:
        lines += [*preview(screen, result.preview), ""]
    for operation in result.operations:
        lines += _operation(screen, operation, dry_run=result.dry_run)
        lines += [] if result.preview else findings(screen, operation.findings)
    lines += notes(screen, result.notices)
    if result.dry_run:
        lines.append("This was a dry run: nothing was recorded or sent.")
    return lines + next_steps(screen, result.operations)


def notes(screen: Screen, notices: Iterable[str]) -> list[str]:
    return [line for notice in notices for line in screen.hanging("Note: ", notice)]


def next_steps(screen: Screen, operations: Sequence[OperationView]) -> list[str]:
    """One for each delivery, since a command takes the id of any of its operations."""
    steps: dict[str | None, str] = {}
    for operation in operations:
        if step := operation.next:
            is_retry = operation.state is State.BLOCKED and step.startswith("onceward resume")
            lead = "To try the same again, once that is mended:" if is_retry else "Next:"
            line = f"{lead if operation.delivery else 'A real run needs:'} {screen.style(visible(step), bold=True)}"
            steps.setdefault(operation.delivery, line)
    return list(steps.values())


def findings(screen: Screen, found: Iterable[Finding]) -> list[str]:
    lines = []
    for finding in found:
        label = screen.style(f"  {finding.severity:11}", _SEVERITY_COLORS[finding.severity])
        lines += screen.hanging(label, f"{finding.message} [{finding.name}]")
        lines += screen.quoted(finding.detail) if finding.detail else []
    return lines


def fields(screen: Screen, rows: Iterable[tuple[str, object]]) -> list[str]:
    """Labelled values, without those that are missing."""
    return [
        line
        for label, value in rows
        if value not in (None, "")
        for line in screen.hanging(_label(screen, label), str(value))
    ]


def table(screen: Screen, operations: Sequence[OperationView]) -> list[str]:
    rows = [["ID", "CREATED", "KIND", "STATE", "BY", "TARGET"]]
    for each in operations:
        cells = (each.id or "", _time(each.created_at)[:16], each.kind, each.state, each.submitter, _target(each))
        rows.append([visible(cell) for cell in cells])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    head, *body = ("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
    return [screen.style(head, dim=True), *body]


def detail(screen: Screen, operation: OperationView) -> list[str]:
    """One operation with its history and receipt."""
    lines = _operation(screen, operation, dry_run=False)
    lines += fields(screen, [("target", _target(operation)), ("commit", operation.commit)])
    lines += findings(screen, operation.findings)
    if operation.history:
        lines += ["", screen.style("History", bold=True)]
        lines += [line for step in operation.history for line in _transition(screen, step)]
    if operation.receipt:
        lines += ["", screen.style("Receipt", bold=True), *receipt(screen, operation.receipt)]
    return lines + next_steps(screen, [operation])


def receipt(screen: Screen, receipt: Receipt) -> list[str]:
    approval, attempt = receipt.approval, receipt.attempt
    rows = [
        ("outcome", f"{receipt.state}, by machine {receipt.machine}"),
        ("submitter", receipt.submitter),
        ("approver", approval and f"{approval.approver} ({approval.method}), {_time(approval.at)}"),
        ("allowed", approval and ", ".join(approval.allowed)),
        ("account", receipt.account),
        ("intent", receipt.intent_digest),
        ("attempt", f"1, {_time(attempt.at)}, answer: {attempt.outcome}" if attempt else "none"),
        ("guards", f"{len(receipt.guards)} checked"),
        ("atomic", "yes" if receipt.atomic_client_precondition else receipt.race and f"no: {receipt.race}"),
        ("superseded", receipt.superseded_by and f"by {receipt.superseded_by}"),
        ("abandoned", receipt.abandoned_by and f"by {receipt.abandoned_by}"),
    ]
    return fields(screen, rows)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _operation(screen: Screen, operation: OperationView, *, dry_run: bool) -> list[str]:
    state = operation.state
    mark, color = ("✓", "green") if state in SUCCEEDED else ("✗", "red") if state in STOPPED else ("!", "yellow")
    name, meaning = state.replace("_", " "), _STATES[state]
    if dry_run and state is State.AWAITING_APPROVAL:
        mark, color, name, meaning = "·", "cyan", "planned", "It would be sent once approved."
    label = screen.style(f"{screen.symbol(mark)} {visible(operation.kind):10} {name}. ", color, bold=True)
    rows = [
        ("effect", operation.effect and _EFFECTS[operation.effect]),
        ("reason", operation.reason and f"{operation.message} [{operation.reason}]"),
        ("id", operation.id),
    ]
    link = [_label(screen, "url") + visible(operation.url)] if operation.url else []  # Unfolded, to be copied whole.
    return [label + meaning, *fields(screen, rows), *link]


def _label(screen: Screen, name: str) -> str:
    return screen.style(f"  {visible(name):10} ", dim=True)


def _transition(screen: Screen, step: Transition) -> list[str]:
    # Where nothing stopped it, a false guard has only chosen between two ways on.
    untrue = [f"not {name}" for name, holds in step.guards.items() if step.reason and not holds]
    remarks = ", ".join(filter(None, [step.actor and f"by {step.actor}", step.reason, *untrue]))
    when = screen.style(_time(step.at), dim=True)
    return [line.rstrip() for line in screen.hanging(f"  {when}  {step.target:18} ", remarks)]


def _target(operation: OperationView) -> str:
    pull = f"#{operation.pull}" if operation.pull else None
    return " ".join(filter(None, [operation.repository, operation.branch, pull]))


def _time(moment: datetime | float) -> str:
    moment = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return f"{moment.astimezone():%Y-%m-%d %H:%M:%S}"
