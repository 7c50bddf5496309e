"""What callers get back. All of it is public, except a `Preview`."""

import shlex
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

import msgspec

from onceward.fsm.approvals import unallowed
from onceward.fsm.entries import Receipt, Transition
from onceward.fsm.findings import Finding
from onceward.fsm.records import Operation
from onceward.fsm.states import IN_FLIGHT, STOPPED, SUCCEEDED, Effect, State
from onceward.operations.shown import Shown

DELIVERY_STOPPED = "delivery_stopped"  # The reason of an operation that is blocked only because another one is.
ALLOWANCES_NAMED_MAX = 10


class OperationView(msgspec.Struct, frozen=True, kw_only=True):
    id: str | None  # None in a dry run, which records nothing.
    kind: str
    state: State
    reason: str | None
    message: str | None
    effect: Effect | None
    attempts: int
    atomic_client_precondition: bool
    pull: int | None
    url: str | None
    findings: tuple[Finding, ...]
    next: str | None
    final: bool  # Nothing can change it any more.
    delivery: str | None
    repository: str | None
    branch: str | None
    commit: str | None
    size_bytes: int
    submitter: str
    approver: str | None
    created_at: datetime
    # Only `show` fills these.
    history: tuple[Transition, ...] | msgspec.UnsetType = msgspec.UNSET
    receipt: Receipt | msgspec.UnsetType | None = msgspec.UNSET


class OperationPreview(msgspec.Struct, frozen=True, kw_only=True):
    operation: OperationView
    shown: Shown | None  # None if it was refused or pruned, or could not be planned.
    needs: tuple[str, ...]  # What the approver must allow by name.


class Preview(msgspec.Struct, frozen=True, kw_only=True):
    """A delivery as its approver sees it. `digest` ties an approval to exactly this."""

    digest: str
    forge: str | None
    account: str | None
    operations: tuple[OperationPreview, ...]
    evidence: dict[str, bool]  # Whether the last run under each name passed on this commit. A missing one is false.


class Result(msgspec.Struct, frozen=True, omit_defaults=True):
    operations: tuple[OperationView, ...]
    notices: tuple[str, ...] = ()
    dry_run: bool = False
    preview: Preview | None = None  # Of a dry run, for a caller who could approve it.

    @property
    def exit_code(self) -> int:
        states = {operation.state for operation in self.operations}
        if states & (IN_FLIGHT | {State.PARTIAL}):
            return 5
        if states & STOPPED:
            return 3
        if self.dry_run:
            return 4 if any(each.next for each in self.operations) else 0
        return 0 if states <= SUCCEEDED else 4

    @property
    def ok(self) -> bool:
        """Every operation is verified or unchanged, or the dry run is clean."""
        return self.exit_code == 0

    def public(self) -> Result:
        return msgspec.structs.replace(self, preview=None)


class Progress(msgspec.Struct, frozen=True):
    """An operation entered a state, or the gate has read so many commits of a long push."""

    kind: str
    state: State
    id: str | None = None
    commits_reviewed: int | None = None


def view(operation: Operation, delivery: Sequence[Operation] = ()) -> OperationView:
    """`delivery` lets the next step take the other operations into account."""
    proposal, cause = operation.proposal, operation.cause
    return OperationView(
        id=operation.id,
        kind=operation.kind,
        state=operation.state,
        reason=cause.code if cause else None,
        message=cause.message if cause else None,
        effect=operation.effect,
        attempts=int(operation.attempt is not None),
        atomic_client_precondition=proposal is not None and proposal.race is None,
        pull=operation.pull,
        url=operation.url,
        findings=(proposal.findings if proposal else ()) + operation.verdict,
        next=_next(operation, delivery or (operation,)),
        final=operation.state in SUCCEEDED or operation.failed_for_good,
        delivery=operation.delivery,
        repository=proposal.repository if proposal else None,
        branch=proposal.branch if proposal else None,
        commit=proposal.commit if proposal else None,
        size_bytes=proposal.estimate.size_bytes if proposal else 0,
        submitter=operation.submitter,
        approver=operation.approval.approver if operation.approval else None,
        created_at=datetime.fromtimestamp(operation.created_at, UTC),
    )


def outcome(delivery: Sequence[Operation], notices: Iterable[str] = ()) -> Result:
    """The operations in order, up to the one that stopped the delivery."""
    stops = (position + 1 for position, operation in enumerate(delivery) if _stops_the_delivery(operation))
    return Result(tuple(view(each, delivery) for each in delivery[: next(stops, None)]), tuple(notices))


def rehearsed(delivery: Sequence[Operation], allow: Sequence[str], preview: Preview | None) -> Result:
    """A dry run's operations have no ids, so the only next step is to add what a real run would wait for."""
    views = []
    for operation, shown in zip(delivery, outcome(delivery).operations, strict=False):
        flags = _allow_flags([operation], allow)
        views.append(msgspec.structs.replace(shown, id=None, delivery=None, next=flags.strip() or None))
    return Result(tuple(views), dry_run=True, preview=preview)


def for_worker(result: Result) -> Result:
    """One who cannot approve can only wait for it."""
    views = (
        msgspec.structs.replace(each, next=f"onceward wait {each.id}")
        if each.id and each.state is State.AWAITING_APPROVAL
        else each
        for each in result.operations
    )
    return msgspec.structs.replace(result, operations=tuple(views))


def _stops_the_delivery(operation: Operation) -> bool:
    if operation.state is State.BLOCKED:
        return operation.cause is not None and operation.cause.code != DELIVERY_STOPPED
    return operation.state is State.PARTIAL or operation.state in IN_FLIGHT


def _next(operation: Operation, delivery: Sequence[Operation]) -> str | None:
    if operation.unsettled:
        return f"onceward reconcile {operation.id}"
    if operation.cause:
        return operation.cause.next or (None if operation.failed_for_good else f"onceward resume {operation.id}")
    if operation.state is State.AWAITING_APPROVAL:
        return f"onceward approve {operation.id}{_allow_flags(delivery, ())}"
    unfinished = (each.state in (State.APPROVED, State.PREFLIGHTED) for each in delivery)
    return f"onceward resume {operation.id}" if any(unfinished) else None


def _allow_flags(operations: Sequence[Operation], allowed: Sequence[str]) -> str:
    waiting = (operation for operation in operations if operation.state is State.AWAITING_APPROVAL)
    names = dict.fromkeys(name for operation in waiting for name in unallowed(operation, allowed))
    if len(names) > ALLOWANCES_NAMED_MAX or not all(map(str.isprintable, names)):
        names = dict.fromkeys(name.partition(":")[0] for name in names)
    return "".join(f" --allow {shlex.quote(name)}" for name in names)
