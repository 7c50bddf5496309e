"""The life cycle that all operations share, declared once. Each operation fills in its own guards."""

from collections.abc import Sequence

from onceward.fsm import actions as do
from onceward.fsm import guards as g
from onceward.fsm.machine import Guard, Machine, Row
from onceward.fsm.states import State as S
from onceward.fsm.states import Trigger as T

type Guards = tuple[Guard, ...]


def lifecycle(
    name: str,
    version: int,
    *,
    identity: Guards,
    already_so: Guard,
    admission: Guards,
    routes: Sequence[Guards] = ((),),
    review: Guards = (),
    approval: Guards = (),
    preflight: Guards = (),
    at_attempt: Guards = (),
) -> Machine:
    """Build an operation's machine.

    identity:   who and where we are. Even `unchanged` needs these.
    already_so: the forge holds the result, so there is nothing to send.
    admission:  checked at review, so that nobody approves a sure refusal, and again at preflight.
    routes:     alternative ends to admission, of which one must hold.
    review:     checked only at review.
    approval:   what an approval of this kind needs beyond the usual.
    preflight:  checked only then, because an earlier operation or a runner may have to act first.
    at_attempt: checked once more in the transaction that spends the attempt.
    """
    read = (g.delegation_covers_it, g.forge_was_read, *identity, g.target_is_free)
    reviewed = (g.plan_was_made, g.input_gate_refuses_nothing, *read)
    needless = (*reviewed, already_so)
    admitted = (*reviewed, g.result_is_not_replaced, *admission, *review)
    adopted = (g.delegation_covers_it, g.result_is_not_replaced)
    approved = (
        *adopted,
        g.approval_is_for_this_intent,
        g.approval_is_current,
        g.approver_may_approve_it,
        *approval,
        g.review_findings_are_allowed,
        g.rule_names_each_caution,
    )
    resumable, reopenable, decided = (g.cause_can_pass,), (g.outcome_is_not_final,), (g.actor_may_decide_it,)
    approved_ahead = (*resumable, *approved)  # Kept for `resume`, which checks it again.
    fresh = (*read, g.predecessor_succeeded)
    cleared = (*fresh, g.result_is_not_replaced, *admission, *preflight)
    spendable = (g.lease_is_held, g.approval_still_holds, *adopted, g.target_is_free, *at_attempt)
    proven = (g.write_may_have_left, g.forge_was_read, g.readback_verifies)
    late = (g.answer_is_news, *reopenable)
    always = otherwise = ()

    return Machine(name, version, [
        #   source               trigger      guards                       target               records
        Row(S.SUBMITTED,         T.REVIEW,    needless,                    S.UNCHANGED,         do.record_place),
        *(Row(S.SUBMITTED,       T.REVIEW,    (*admitted, *route),         S.AWAITING_APPROVAL, do.nothing)
          for route in routes),
        Row(S.SUBMITTED,         T.REVIEW,    otherwise,                   S.BLOCKED,           do.record_cause),

        Row(S.AWAITING_APPROVAL, T.APPROVE,   approved,                    S.APPROVED,          do.record_approval),
        Row(S.AWAITING_APPROVAL, T.APPROVE,   (g.adoption_has_lapsed,),    S.BLOCKED,           do.record_cause),
        Row(S.AWAITING_APPROVAL, T.VOID,      always,                      S.AWAITING_APPROVAL, do.drop_approval),
        Row(S.AWAITING_APPROVAL, T.DENY,      decided,                     S.DENIED,            do.record_cause),
        Row(S.AWAITING_APPROVAL, T.WITHDRAW,  always,                      S.BLOCKED,           do.record_cause),

        Row(S.APPROVED,          T.PREFLIGHT, (g.approval_has_lapsed,),    S.AWAITING_APPROVAL, do.drop_approval),
        Row(S.APPROVED,          T.PREFLIGHT, (*fresh, already_so),        S.UNCHANGED,         do.record_place),
        *(Row(S.APPROVED,        T.PREFLIGHT, (*cleared, *route),          S.PREFLIGHTED,       do.nothing)
          for route in routes),
        Row(S.APPROVED,          T.PREFLIGHT, otherwise,                   S.BLOCKED,           do.record_cause),
        Row(S.APPROVED,          T.VOID,      always,                      S.AWAITING_APPROVAL, do.drop_approval),
        Row(S.APPROVED,          T.DENY,      decided,                     S.DENIED,            do.record_cause),
        Row(S.APPROVED,          T.WITHDRAW,  always,                      S.BLOCKED,           do.record_cause),

        Row(S.BLOCKED,           T.APPROVE,   approved_ahead,              S.BLOCKED,           do.keep_approval),
        Row(S.BLOCKED,           T.RESUME,    resumable,                   S.SUBMITTED,         do.clear_cause),
        Row(S.BLOCKED,           T.DENY,      (*resumable, *decided),      S.DENIED,            do.record_cause),
        Row(S.BLOCKED,           T.VOID,      always,                      S.BLOCKED,           do.drop_approval),

        Row(S.PREFLIGHTED,       T.SPEND,     spendable,                   S.ATTEMPT_CONSUMED,  do.spend_attempt),
        Row(S.PREFLIGHTED,       T.SPEND,     otherwise,                   S.APPROVED,          do.nothing),
        Row(S.PREFLIGHTED,       T.VOID,      always,                      S.AWAITING_APPROVAL, do.drop_approval),
        Row(S.PREFLIGHTED,       T.DENY,      decided,                     S.DENIED,            do.record_cause),
        Row(S.PREFLIGHTED,       T.WITHDRAW,  always,                      S.BLOCKED,           do.record_cause),

        Row(S.ATTEMPT_CONSUMED,  T.ANSWER,    (g.write_was_acknowledged,), S.VERIFYING,         do.record_answer),
        Row(S.ATTEMPT_CONSUMED,  T.ANSWER,    otherwise,                   S.RECONCILING,       do.record_answer),
        Row(S.ATTEMPT_CONSUMED,  T.SUPERSEDE, always,                      S.PARTIAL,           do.record_successor),

        Row(S.VERIFYING,         T.READ_BACK, proven,                      S.VERIFIED,          do.record_success),
        Row(S.VERIFYING,         T.READ_BACK, otherwise,                   S.PARTIAL,           do.record_partial),
        Row(S.VERIFYING,         T.SUPERSEDE, always,                      S.PARTIAL,           do.record_successor),

        Row(S.RECONCILING,       T.READ_BACK, proven,                      S.VERIFIED,          do.record_success),
        Row(S.RECONCILING,       T.READ_BACK, otherwise,                   S.PARTIAL,           do.record_partial),
        Row(S.RECONCILING,       T.ANSWER,    late,                        S.RECONCILING,       do.record_answer),
        Row(S.RECONCILING,       T.SUPERSEDE, always,                      S.PARTIAL,           do.record_successor),

        Row(S.PARTIAL,           T.RECONCILE, reopenable,                  S.RECONCILING,       do.nothing),
        Row(S.PARTIAL,           T.ANSWER,    late,                        S.RECONCILING,       do.record_answer),
        Row(S.PARTIAL,           T.SUPERSEDE, always,                      S.PARTIAL,           do.record_successor),
        Row(S.PARTIAL,           T.ABANDON,   (*reopenable, *decided),     S.PARTIAL,           do.record_abandonment),
    ])  # fmt: skip
