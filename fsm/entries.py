"""The two kinds of entry in an operation's history: transitions and receipts."""

from msgspec.structs import replace

from onceward.fsm.findings import Finding
from onceward.fsm.records import FORMAT, Approval, Attempt, Operation
from onceward.fsm.states import Effect, State, Trigger
from onceward.fsm.values import Record, digest, encode

COORDINATOR_VERSION = 1
RECEIPT_BYTES_MAX = 8192


class _Entry(Record, frozen=True, kw_only=True, tag_field="entry"):
    format: int = FORMAT
    coordinator: int = COORDINATOR_VERSION
    machine: str  # Its name and version, as in `push/1`.
    operation: str
    at: float


class Transition(_Entry, frozen=True, kw_only=True, tag="transition"):
    source: State
    trigger: Trigger
    target: State
    guards: dict[str, bool]
    reason: str | None
    actor: str | None  # Who approved, denied, resumed or abandoned.


class Receipt(_Entry, frozen=True, kw_only=True, tag="receipt"):
    """An outcome, and all that led to it. Long lists are shortened to fit; `lists_digest` covers them whole."""

    state: State
    reason: str | None
    effect: Effect | None
    submitter: str
    after: str | None
    account: str | None
    target: str | None
    commit: str | None
    intent_digest: str | None
    approval: Approval | None
    attempt: Attempt | None
    superseded_by: str | None
    abandoned_by: str | None
    atomic_client_precondition: bool
    race: str | None
    ephemeral_journal: bool
    guards: dict[str, bool]
    pull: int | None
    findings: tuple[Finding, ...]
    findings_count: int
    lists_digest: str


Entry = Transition | Receipt


def receipt(operation: Operation, machine: str) -> Receipt:
    proposal, approval = operation.proposal, operation.approval
    findings = operation.verdict + (proposal.findings if proposal else ())
    allowed = approval.allowed if approval else ()
    whole = Receipt(
        machine=machine,
        operation=operation.id,
        at=operation.updated_at,
        state=operation.state,
        reason=operation.cause.code if operation.cause else None,
        effect=operation.effect,
        submitter=operation.submitter,
        after=operation.after,
        account=proposal.account if proposal else None,
        target=proposal.target if proposal else None,
        commit=proposal.commit if proposal else None,
        intent_digest=proposal.intent_digest if proposal else None,
        approval=approval,
        attempt=operation.attempt,
        superseded_by=operation.superseded_by,
        abandoned_by=operation.abandoned_by,
        atomic_client_precondition=proposal is not None and proposal.race is None,
        race=proposal.race if proposal else None,
        ephemeral_journal=proposal is not None and proposal.ephemeral_journal,
        guards=operation.guards,
        pull=operation.pull,
        findings=findings,
        findings_count=len(findings),
        lists_digest=digest((findings, allowed)),
    )
    while len(encode(whole)) > RECEIPT_BYTES_MAX:
        assert findings or allowed, "every other field has a limit"
        if findings:
            findings = findings[: len(findings) // 2]
        else:
            allowed = allowed[: len(allowed) // 2]
        whole = replace(whole, findings=findings, approval=approval and replace(approval, allowed=allowed))
    return whole
