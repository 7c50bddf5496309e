"""The guards that every machine has: approval, delegation, lease, one attempt and readback."""

from onceward.fsm.approvals import approval_digest, unallowed
from onceward.fsm.facts import AnyFacts, Live
from onceward.fsm.journal.grants import Grant
from onceward.fsm.machine import condition, guard, require
from onceward.fsm.records import Approval, Proposal
from onceward.fsm.states import SUCCEEDED
from onceward.fsm.values import digest

# Review


@guard("forge_unreadable")
def plan_was_made(facts: AnyFacts) -> None:
    """The request became an intent. If not, the reason is the planner's or the provider's own."""
    if facts.planned is None and facts.obstacle:
        raise facts.obstacle
    require(facts.planned is not None, "This operation has no stored intent. Submit it again.")


@guard("input_refused", lasting=True)
def input_gate_refuses_nothing(facts: AnyFacts) -> None:
    """The input gate found nothing that no approver may allow."""
    refused = [each.message for each in facts.operation.proposed.findings if each.severity == "refuse"]
    require(not refused, " ".join(refused[:3]))


@guard("forge_unreadable")
def forge_was_read(facts: AnyFacts) -> None:
    """Every read was live, whole and understood. If not, the reason is the provider's own."""
    if facts.obstacle:
        raise facts.obstacle
    require(isinstance(facts.reading, Live), "A stored snapshot cannot stand in for a live read.")


@guard("unresolved_attempt")
def target_is_free(facts: AnyFacts) -> None:
    """No earlier attempt could still land on this target, except one that is superseded by name."""
    operation = facts.operation
    for earlier in facts.ledger.operations.unsettled(operation.proposed.target):
        can_reconcile = earlier.unsettled and (operation.grant is None or earlier.scope == operation.scope)
        require(
            not earlier.may_still_land or earlier.id == operation.proposed.supersedes,
            f"The {earlier.kind} write of operation {earlier.id} could still land here. To go on although it is not "
            f"reconciled, submit again with --supersedes {earlier.id}.",
            next=f"onceward reconcile {earlier.id}" if can_reconcile else None,
        )


@guard("not_delegated", lasting=True)
def delegation_covers_it(facts: AnyFacts) -> None:
    """A submitter's grant is neither revoked nor expired, and covers this repository, branch, kind and source."""
    if facts.operation.grant is not None:
        grant = facts.ledger.grants.get(facts.operation.grant)
        gap = grant.lapse(facts.ledger.now) or grant.gap(facts.operation.kind, facts.operation.proposed)
        require(not gap, f"The grant of {grant.name} {gap}. Ask the broker's owner for one that covers this.")


@guard("replaced", lasting=True)
def result_is_not_replaced(facts: AnyFacts) -> None:
    """No newer operation of this kind has been accepted for the same target, or found it right at another commit."""
    for newer in facts.ledger.operations.newer_than(facts.operation):
        replaced = newer.replaces(facts.operation)
        require(not replaced, f"Operation {newer.id} replaced this one.", next=f"onceward show {newer.id}")


@condition
def adoption_has_lapsed(facts: AnyFacts) -> bool:
    """The delegation no longer covers it, or a newer result replaced it."""
    return not all(facts.results.get(each.name) for each in (delegation_covers_it, result_is_not_replaced))


# Approval


def _offered(facts: AnyFacts) -> Approval:
    assert facts.approval is not None, "approval_is_for_this_intent comes first"
    return facts.approval


def _lapse(approval: Approval, facts: AnyFacts) -> str | None:
    if approval.expires_at <= facts.ledger.now:
        return "it has expired"
    if approval.grant and (lapse := facts.ledger.grants.get(approval.grant).lapse(facts.ledger.now)):
        return f"the approver's grant {lapse}"
    return None


def _require_approver(grant: Grant, kind: str, proposal: Proposal) -> None:
    require(grant.role == "approver", f"{grant.name} is a {grant.role}, not an approver. Ask one.")
    gap = grant.gap(kind, proposal)
    require(not gap, f"The grant of {grant.name} {gap}. Ask another approver.")


@guard("digest_mismatch")
def approval_is_for_this_intent(facts: AnyFacts) -> None:
    """The approval names the digest of exactly this intent, with its findings."""
    matches = facts.approval is not None and facts.approval.digest == approval_digest(facts.operation)
    require(matches, "This is not what was shown. Look at the preview again, then approve.")


@guard("approval_lapsed")
def approval_is_current(facts: AnyFacts) -> None:
    """The approval has not expired, and its approver has not lost their grant."""
    lapse = _lapse(_offered(facts), facts)
    require(not lapse, f"The approval no longer holds: {lapse}. Approve it again.")


@guard("not_permitted")
def approver_may_approve_it(facts: AnyFacts) -> None:
    """Under a grant, the approver has that role for this repository and is not the submitter."""
    approval, operation = _offered(facts), facts.operation
    if approval.grant is None:
        return  # The journal's owner, or a rule in the owner's policy.
    grant = facts.ledger.grants.get(approval.grant)
    _require_approver(grant, operation.kind, operation.proposed)
    require(grant.name != operation.submitter, "Nobody approves their own submission. Ask another approver.")


@guard("not_permitted")
def actor_may_decide_it(facts: AnyFacts) -> None:
    """Under a grant, whoever denies or abandons it is an approver for this repository, branch and kind."""
    if facts.actor_grant is not None and (proposal := facts.operation.proposal):
        _require_approver(facts.ledger.grants.get(facts.actor_grant), facts.operation.kind, proposal)


@guard("review_required")
def review_findings_are_allowed(facts: AnyFacts) -> None:
    """The approver allowed each `review` finding by name. No standing approval can."""
    approval = _offered(facts)
    missing = unallowed(facts.operation, () if approval.method == "rule" else approval.allowed)
    require(not missing, f"{len(missing)} of its findings must be allowed by name, with --allow.")


@guard("review_required")
def rule_names_each_caution(facts: AnyFacts) -> None:
    """A standing approval covers nothing that destroys or repeats, unless its rule names it."""
    approval = _offered(facts)
    uncovered = set(facts.operation.proposed.cautions) - set(approval.allowed)
    require(approval.method != "rule" or not uncovered, "No standing approval covers this. Ask an approver.")


@condition
def approval_has_lapsed(facts: AnyFacts) -> bool:
    """The approval is missing, expired, for other content, or from an approver who lost their grant."""
    approval = facts.operation.approval
    return approval is None or approval.digest != approval_digest(facts.operation) or bool(_lapse(approval, facts))


@guard("approval_lapsed")
def approval_still_holds(facts: AnyFacts) -> None:
    """The approval is still good, and the stored intent is the one that it names."""
    require(not approval_has_lapsed.check(facts), "The approval no longer holds. Approve it again.")
    intact = digest(facts.intent) == facts.operation.proposed.intent_digest
    require(intact, "The stored intent is not the approved one. Submit it again.")


@guard("cause_is_lasting")
def cause_can_pass(facts: AnyFacts) -> None:
    """What blocked it is something that can be mended, such as a token or an outage."""
    require(not facts.operation.failed_for_good, "It cannot be resumed. Submit it again.")


# Preflight and the attempt


@guard("earlier_operation_stopped")
def predecessor_succeeded(facts: AnyFacts) -> None:
    """The operation that this one builds on is verified or unchanged."""
    if facts.operation.after is not None:
        earlier = facts.ledger.operations.get(facts.operation.after)
        require(earlier.state in SUCCEEDED, f"It builds on operation {earlier.id}, which is {earlier.state}.")


@guard("lease_lost")
def lease_is_held(facts: AnyFacts) -> None:
    """This process read the forge under the target's lease, after its last write or wait, and still holds it."""
    lease = facts.reading.under if isinstance(facts.reading, Live) else None
    held = lease and lease.target == facts.operation.proposed.target and facts.ledger.leases.holds(lease)
    require(held, "The lease on the target was lost.")


@condition
def write_was_acknowledged(facts: AnyFacts) -> bool:
    """The forge said that it did the write. That proves nothing yet."""
    return facts.answer is not None and facts.answer.outcome == "acknowledged"


@guard("answer_is_recorded")
def answer_is_news(facts: AnyFacts) -> None:
    """The sender was taken for dead, and now brings the answer that its attempt lacks."""
    require(facts.answer and facts.operation.attempted.answer is None, "Its attempt already has an answer.")


# Readback


@condition
def write_may_have_left(facts: AnyFacts) -> bool:
    """The sender did not record that nothing was sent, so what the forge holds can be ours."""
    return facts.operation.attempted.outcome != "not_sent"


@condition
def readback_verifies(facts: AnyFacts) -> bool:
    """The operation's pure verifier finds no mismatch between intent, before and after."""
    return facts.verdict is not None and all(each.severity == "note" for each in facts.verdict)


@guard("outcome_is_final")
def outcome_is_not_final(facts: AnyFacts) -> None:
    """It was not refused, unsent, superseded, corrected or abandoned. No later write verifies an earlier attempt."""
    require(not facts.operation.settled, "Its outcome is final.")
