"""Steps that act on a whole delivery inside one transaction."""

import contextlib
from collections.abc import Sequence

from onceward.engine.approvals import Offer
from onceward.fsm.coordinator import Coordinator
from onceward.fsm.errors import Refusal
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.records import Operation
from onceward.fsm.states import STOPPED, SUCCEEDED, UNSPENT, State, Trigger
from onceward.results import DELIVERY_STOPPED


def is_unfinished(delivery: Sequence[Operation]) -> bool:
    """Whether a repeat of its request goes on with it, rather than planning anew."""
    if any(operation.unsettled for operation in delivery):
        return True
    return _stopper(delivery) is None and any(operation.state not in SUCCEEDED for operation in delivery)


def is_waiting(delivery: Sequence[Operation]) -> bool:
    return any(operation.state is State.AWAITING_APPROVAL for operation in delivery)


def approve(coordinator: Coordinator, ledger: Ledger, delivery: str, offer: Offer) -> list[Operation]:
    """Approve every waiting operation. One `Refusal` rolls the transaction back, so that none runs alone."""
    for operation in ledger.operations.of_delivery(delivery):
        if operation.state is State.AWAITING_APPROVAL:
            approval = offer(ledger, operation)
            actor = approval.approver if approval else None
            if coordinator.step(ledger, operation, Trigger.APPROVE, actor, approval=approval).state is State.BLOCKED:
                break
    return keep_together(coordinator, ledger, delivery)


def approve_ahead(coordinator: Coordinator, ledger: Ledger, operation: Operation, offer: Offer) -> Operation:
    """Let an operation that review blocked keep the approval that came with it, if its machine takes that."""
    if operation.state is State.BLOCKED and operation.proposal and (approval := offer(ledger, operation)):
        with contextlib.suppress(Refusal):
            return coordinator.step(ledger, operation, Trigger.APPROVE, approval.approver, approval=approval)
    return operation


def can_be_denied(operation: Operation) -> bool:
    """Whether it could yet be sent."""
    return operation.state in UNSPENT or (operation.state is State.BLOCKED and not operation.failed_for_good)


def keep_together(coordinator: Coordinator, ledger: Ledger, delivery: str) -> list[Operation]:
    """If one operation has stopped or needs a new approval, so do the others that have not begun."""
    operations = ledger.operations.of_delivery(delivery)
    if stopper := _stopper(operations):
        message = f"The {stopper.kind} operation of this delivery is {stopper.state}."
        cause = Refusal(DELIVERY_STOPPED, message, lasting=stopper.failed_for_good)
        return [
            coordinator.step(ledger, each, Trigger.WITHDRAW, obstacle=cause) if each.state in UNSPENT else each
            for each in operations
        ]
    if is_waiting(operations):
        return [
            coordinator.step(ledger, each, Trigger.VOID) if each.state is State.APPROVED else each
            for each in operations
        ]
    return operations


def replace_older(coordinator: Coordinator, ledger: Ledger, newer: Operation) -> None:
    """Clear the queue of what `result_is_not_replaced` would now refuse."""
    message = f"Operation {newer.id} replaced this one."
    cause = Refusal("replaced", message, lasting=True, next=f"onceward show {newer.id}")
    for older in ledger.operations.on_target(newer.proposed.target, newer.kind, UNSPENT):
        if older.delivery != newer.delivery and newer.replaces(older):
            coordinator.step(ledger, older, Trigger.WITHDRAW, obstacle=cause)
            keep_together(coordinator, ledger, older.delivery)


def _stopper(delivery: Sequence[Operation]) -> Operation | None:
    return next((each for each in delivery if each.state in STOPPED or each.failed_for_good), None)
