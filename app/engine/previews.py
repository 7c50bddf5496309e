"""What an approver sees of a delivery. This is the one way in which stored content leaves the journal."""

from collections.abc import Sequence

from onceward import results
from onceward.engine import approvals, stored
from onceward.fsm.approvals import unallowed
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.store import decode
from onceward.fsm.records import Operation
from onceward.fsm.states import State
from onceward.operations.admission import passed_evidence
from onceward.operations.registry import OPERATIONS
from onceward.operations.shown import Shown
from onceward.results import OperationPreview, Preview


def of(ledger: Ledger, delivery: Sequence[Operation]) -> Preview:
    previews, evidence = [], dict[str, bool]()
    for operation in delivery:
        content = shown(ledger, operation)
        is_waiting = operation.state is State.AWAITING_APPROVAL
        needs = unallowed(operation, ()) if is_waiting else []
        previews.append(
            OperationPreview(operation=results.view(operation, delivery), shown=content, needs=tuple(needs))
        )
        if content:
            binding = stored.intent(ledger, operation, OPERATIONS[operation.kind].intent_type).binding
            passed = passed_evidence(ledger, binding, operation.proposed.commit)
            evidence |= {name: name in passed for name in (*binding.evidence, *passed)}
    first = delivery[0].proposal
    return Preview(
        digest=approvals.delivery_digest(delivery),
        forge=first.forge if first else None,
        account=first.account if first else None,
        operations=tuple(previews),
        evidence=evidence,
    )


def shown(ledger: Ledger, operation: Operation) -> Shown | None:
    payload = stored.optional_payload(ledger, operation) if operation.proposal else None
    return decode(bytes(payload.preview), Shown) if payload else None
