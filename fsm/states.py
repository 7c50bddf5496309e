"""The vocabulary that all machines share."""

from enum import StrEnum


class State(StrEnum):
    SUBMITTED = "submitted"
    AWAITING_APPROVAL = "awaiting_approval"
    APPROVED = "approved"
    PREFLIGHTED = "preflighted"
    ATTEMPT_CONSUMED = "attempt_consumed"
    VERIFYING = "verifying"
    RECONCILING = "reconciling"
    VERIFIED = "verified"
    UNCHANGED = "unchanged"
    PARTIAL = "partial"
    BLOCKED = "blocked"
    DENIED = "denied"


class Trigger(StrEnum):
    """What the coordinator can announce. The table decides where each one leads."""

    REVIEW = "review"
    APPROVE = "approve"
    DENY = "deny"
    WITHDRAW = "withdraw"
    RESUME = "resume"
    VOID = "void"
    PREFLIGHT = "preflight"
    SPEND = "spend"
    ANSWER = "answer"
    READ_BACK = "read_back"
    RECONCILE = "reconcile"
    SUPERSEDE = "supersede"
    ABANDON = "abandon"


class Effect(StrEnum):
    """What is known of the write of a `partial` operation."""

    PRESENT = "present"
    NOT_OBSERVED = "not_observed"
    DIVERGED = "diverged"
    UNKNOWN = "unknown"
    REFUSED = "refused"
    NOT_SENT = "not_sent"


WAITING = frozenset({State.AWAITING_APPROVAL, State.APPROVED})
UNSPENT = WAITING | {State.PREFLIGHTED}  # A crash can leave an operation preflighted for any length of time.
IN_FLIGHT = frozenset({State.ATTEMPT_CONSUMED, State.VERIFYING, State.RECONCILING})
SUCCEEDED = frozenset({State.VERIFIED, State.UNCHANGED})
STOPPED = frozenset({State.BLOCKED, State.DENIED})
OUTCOMES = SUCCEEDED | STOPPED | {State.PARTIAL}  # Entering one of these earns a receipt.
