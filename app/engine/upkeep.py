"""Care of the journal itself."""

from onceward.engine import approvals
from onceward.engine.engine import Engine
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.operations import Query
from onceward.fsm.records import Operation
from onceward.fsm.states import STOPPED, SUCCEEDED, UNSPENT, State, Trigger

BATCH = 500  # Operations in one transaction, so that deliveries never wait long behind it.
EVIDENCE_BATCH = 50  # Fewer, since each run may hold much output.


async def prune(engine: Engine) -> int:
    """Delete the payloads, snapshots and uploads of finished deliveries past their retention. History stays."""
    pruned, after_id, retention_s = 0, "", engine.policy.retention_days * 86400

    def batch(ledger: Ledger) -> list[Operation]:
        nonlocal pruned
        cutoff = ledger.now - retention_s
        candidates = ledger.operations.with_private_data(cutoff, after_id, BATCH)
        for operation in candidates:
            if all(_is_finished(each, cutoff) for each in ledger.operations.of_delivery(operation.delivery)):
                ledger.payloads.delete(operation.id)
                ledger.snapshots.delete(operation.id)
                ledger.uploads.delete(operation.delivery)
                pruned += 1
        return candidates

    while candidates := await engine.journal.transact(batch, "durable"):
        after_id = candidates[-1].id
    await _prune_outputs(engine, retention_s)
    await engine.journal.compact()
    return pruned


async def _prune_outputs(engine: Engine, retention_s: float) -> None:
    """A run's output is private too. The rest of its record stays, and still counts."""
    after_serial = 0

    def batch(ledger: Ledger) -> int:
        cutoff = ledger.now - retention_s
        runs = ledger.evidence.page(after_serial, EVIDENCE_BATCH)
        for serial, run in runs.items():
            if run.output is not None and run.at <= cutoff:
                citing = ledger.operations.search(Query(commit=run.commit, limit=BATCH))
                if all(_is_finished(each, cutoff) for each in citing):
                    ledger.evidence.delete_output(serial, run)
        return max(runs, default=0)

    while last_serial := await engine.journal.transact(batch, "durable"):
        after_serial = last_serial


async def void_approvals(engine: Engine, actor: str) -> int:
    """After a restore: an approval that looks unspent may have been spent in the part of the journal that was lost."""
    voided, states = 0, (*sorted(UNSPENT), State.BLOCKED)
    for state in states:
        before: str | None = None

        def batch(ledger: Ledger) -> list[Operation]:
            nonlocal voided
            found = ledger.operations.search(Query(state=state, before=before, limit=BATCH))  # noqa: B023
            for delivery in dict.fromkeys(each.delivery for each in found):  # Whole, so that none is half approved.
                for operation in ledger.operations.of_delivery(delivery):
                    approved = operation.approval or approvals.is_promised(ledger, operation)
                    if approved and operation.state in states and not operation.failed_for_good:
                        engine.coordinator.step(ledger, operation, Trigger.VOID, actor)
                        voided += 1
            return found

        while found := await engine.journal.transact(batch, "durable"):
            before = found[-1].id
    return voided


def _is_finished(operation: Operation, cutoff: float) -> bool:
    at_rest = operation.state in SUCCEEDED | STOPPED or operation.failed_for_good
    return at_rest and operation.updated_at <= cutoff
