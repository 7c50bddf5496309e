"""What each row of the life cycle records, beside the new state."""

from msgspec.structs import replace

from onceward.fsm.errors import Refusal
from onceward.fsm.facts import AnyFacts
from onceward.fsm.findings import DIVERGED, NOT_OBSERVED
from onceward.fsm.records import Attempt, Cause, Operation, new_id
from onceward.fsm.states import Effect

FINDINGS_KEPT_MAX = 100


def nothing(facts: AnyFacts) -> Operation:
    return facts.operation


def record_approval(facts: AnyFacts) -> Operation:
    return replace(facts.operation, approval=facts.approval)


def record_place(facts: AnyFacts) -> Operation:
    return replace(facts.operation, pull=facts.live.pull or facts.operation.pull, url=facts.live.url)


def record_cause(facts: AnyFacts) -> Operation:
    refusal = facts.refusal or facts.obstacle
    assert refusal is not None, "nothing stops without a reason"
    operation = facts.operation if refusal.lasting else _save_pause(facts, facts.operation)
    return replace(operation, cause=Cause(refusal.code, refusal.message, refusal.lasting, refusal.next))


def keep_approval(facts: AnyFacts) -> Operation:
    return _save_pause(facts, record_approval(facts))


def drop_approval(facts: AnyFacts) -> Operation:
    return _save_pause(facts, replace(facts.operation, approval=None))


def clear_cause(facts: AnyFacts) -> Operation:
    return replace(facts.operation, cause=None, guards={})


def _save_pause(facts: AnyFacts, operation: Operation) -> Operation:
    """Payloads are write-once, so a pause saves its own, with the approval that it had by then."""
    payloads = facts.ledger.payloads
    payload = payloads.load(operation.scope, operation.payload) if operation.payload else None
    if payload is None or payload.prior_approval == operation.approval:
        return operation
    saved = new_id()
    payloads.save(operation.scope, saved, replace(payload, prior_approval=operation.approval), operation.id)
    return replace(operation, payload=saved)


def spend_attempt(facts: AnyFacts) -> Operation:
    operation, lease = facts.operation, facts.live.under
    assert lease is not None
    facts.ledger.operations.insert_attempt(operation)
    attempt = Attempt(
        at=facts.ledger.now,
        fence=lease.fence,
        intent_digest=operation.proposed.intent_digest,
        before_digest=facts.ledger.snapshots.save(operation.id, facts.seen),
    )
    return replace(operation, attempt=attempt)


def record_answer(facts: AnyFacts) -> Operation:
    return replace(facts.operation, attempt=replace(facts.operation.attempted, answer=facts.answer))


def record_success(facts: AnyFacts) -> Operation:
    return replace(_record_readback(facts), cause=None, effect=None)


def record_partial(facts: AnyFacts) -> Operation:
    operation = _record_readback(facts)
    effect = _effect(facts)
    attempt = replace(operation.attempted, seen=operation.attempted.seen or effect is Effect.PRESENT)
    return replace(
        operation, attempt=attempt, effect=effect, cause=_cause(operation.id, attempt, effect, facts.obstacle)
    )


def record_successor(facts: AnyFacts) -> Operation:
    message = f"Operation {facts.successor} has taken its place, so this one stays unverified for good."
    return replace(_closed(facts.operation, message), superseded_by=facts.successor)


def record_abandonment(facts: AnyFacts) -> Operation:
    message = f"{facts.actor} abandoned it, so it stays unverified for good. {facts.obstacle or ''}".strip()
    return replace(_closed(facts.operation, message), abandoned_by=facts.actor)


def _closed(operation: Operation, message: str) -> Operation:
    cause = Cause(operation.cause.code if operation.cause else "acknowledgement_lost", message)
    return replace(operation, effect=operation.effect or Effect.UNKNOWN, cause=cause)


def _record_readback(facts: AnyFacts) -> Operation:
    if facts.verdict is None:
        return replace(facts.operation, verdict=())
    operation = record_place(facts)
    attempt = replace(operation.attempted, after_digest=facts.ledger.snapshots.save(operation.id, facts.seen))
    return replace(operation, attempt=attempt, verdict=facts.verdict[:FINDINGS_KEPT_MAX])


def _effect(facts: AnyFacts) -> Effect:
    outcome = facts.operation.attempted.outcome
    if outcome == "not_sent":
        return Effect.NOT_SENT
    if facts.verdict is None:
        return Effect.UNKNOWN
    absent = {each.code for each in facts.verdict} & {NOT_OBSERVED, DIVERGED}
    if not absent:
        return Effect.PRESENT
    if outcome == "refused":
        return Effect.REFUSED
    return Effect.DIVERGED if DIVERGED in absent else Effect.NOT_OBSERVED


def _cause(id: str, attempt: Attempt, effect: Effect, obstacle: Refusal | None) -> Cause:
    answer = attempt.answer
    code, sending = {
        "acknowledged": ("verification_failed", "The forge acknowledged the write."),
        "uncertain": ("acknowledgement_lost", "No clear answer to the write came back."),
        "refused": ("write_refused", "The forge refused the write."),
        "not_sent": ("not_sent", "The write was not sent."),
    }[attempt.outcome]
    reading = {
        Effect.PRESENT: "It is there, but did not verify.",
        Effect.NOT_OBSERVED: "It is not there now, which does not prove that it will not land.",
        Effect.DIVERGED: "The forge holds something else now.",
        Effect.UNKNOWN: f"It could not be read back: {obstacle}",
        Effect.REFUSED: "Mend the cause and submit it again.",
        Effect.NOT_SENT: "Submit it again.",
    }[effect]
    wait = f"Try again in {answer.retry_after_s:.0f} s." if answer and answer.retry_after_s is not None else ""
    detail = f"{answer.detail.rstrip('. ')}." if answer and answer.detail else ""
    is_missing = attempt.outcome == "uncertain" and effect in (Effect.NOT_OBSERVED, Effect.DIVERGED)
    way_on = f"If it stays so, you can risk a second write with --supersedes {id}." if is_missing else ""
    return Cause(code, " ".join(filter(None, (sending, detail, reading, wait, way_on))))
