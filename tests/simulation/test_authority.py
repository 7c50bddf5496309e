"""The guards on approvals, grants, leases and evidence, each asked directly about a real operation."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from onceward.callers import Caller
from onceward.engine import approvals
from onceward.fsm import guards as g
from onceward.fsm.attempts import Answer
from onceward.fsm.errors import Refusal
from onceward.fsm.facts import Facts, Live
from onceward.fsm.findings import Finding
from onceward.fsm.journal.evidence import Evidence
from onceward.fsm.journal.grants import Grant
from onceward.fsm.journal.leases import Lease
from onceward.fsm.records import Attempt, Cause
from onceward.fsm.states import State
from onceward.fsm.values import digest
from onceward.operations import admission as a
from onceward.operations.binding import Named, Snapshot
from onceward.operations.correction.machine import ordinary_patch_is_granted, profile_is_granted
from onceward.operations.policy import Policy
from onceward.operations.push.machine import lfs_objects_are_there
from onceward.operations.push.records import Branch
from support.sandboxes import submit
from support.scenes import GRANTED

REVIEW = (Finding("protected-path", "review", "Look."),)
SPENT = Attempt(at=0, fence=1, intent_digest="", before_digest="")


class Case:
    """An operation with a good approval, inside a transaction. A test changes one thing and asks one guard."""

    def __init__(self, ledger, operation):
        self.ledger, self.given = ledger, {"planned": "intent"}
        self.operation = operation
        self.propose(intent_digest=digest("intent"))

    def propose(self, **changes):
        """And approve that."""
        self.change(proposal=replace(self.operation.proposal, **changes))
        self.change(approval=approvals.by_caller(Policy(), Caller("grace"), "command", ())(self.ledger, self.operation))
        return self

    def change(self, **changes):
        self.operation = replace(self.operation, **changes)
        return self

    def approve(self, **changes):
        return self.change(approval=replace(self.operation.approval, **changes))

    def give(self, **facts):
        self.given |= facts
        return self

    def grant(self, role="approver", **terms):
        made = Grant(**{"id": "g", "name": "grace", "role": role, "expires_at": self.ledger.now + 1} | terms)
        self.ledger.grants.add(made, "token")
        return made.id

    def needing(self, *names):
        place = Named(1, self.operation.proposal.repository)
        return self.give(planned=SimpleNamespace(binding=SimpleNamespace(evidence=names, home=place, repository=place)))

    def ran(self, **changes):
        fields = dict.fromkeys(Evidence.__struct_fields__, 0) | dict.fromkeys(("tree", "output", "runner"), "")
        fields |= {"format": 1, "name": "unit", "command": (), "environment": {}, "grant": None}
        proposal = self.operation.proposal
        self.ledger.evidence.add(proposal.repository, Evidence(**fields | changes | {"commit": proposal.commit}))
        return self

    def lease(self, target=None):
        return Live(None, self.ledger.leases.acquire(target or self.operation.proposal.target))

    def holds(self, guard):
        given = {"approval": self.operation.approval} | self.given
        try:
            return guard.check(Facts(self.ledger, self.operation, self.operation.state, **given))
        except Refusal:
            return False


CASES = [
    (g.plan_was_made, False, lambda it: it.give(planned=None)),
    (g.plan_was_made, True, lambda it: it.give(obstacle=Refusal("forge_unreachable", "Down."))),
    (g.forge_was_read, False, lambda it: it.give(reading="a stored snapshot")),
    (g.input_gate_refuses_nothing, True, lambda it: it.propose(findings=REVIEW)),
    (g.input_gate_refuses_nothing, False, lambda it: it.propose(findings=(Finding("credential", "refuse", "No."),))),
    (g.delegation_covers_it, True, lambda it: it.change(grant=it.grant("worker"))),
    (g.delegation_covers_it, False, lambda it: it.change(grant=it.grant("worker", revoked_at=0))),
    (g.delegation_covers_it, False, lambda it: it.change(grant=it.grant("worker", kinds=("pr",)))),
    (g.approval_is_for_this_intent, False, lambda it: it.give(approval=None)),
    (g.approval_is_for_this_intent, False, lambda it: it.approve(digest="other")),
    (g.approval_is_current, True, lambda it: it.approve(grant=it.grant())),
    (g.approval_is_current, False, lambda it: it.approve(expires_at=it.ledger.now)),
    (g.approval_is_current, False, lambda it: it.approve(grant=it.grant(revoked_at=0))),
    (g.approver_may_approve_it, True, lambda it: it.approve(grant=it.grant())),
    (g.approver_may_approve_it, False, lambda it: it.approve(grant=it.grant("runner"))),
    (g.approver_may_approve_it, False, lambda it: it.approve(grant=it.grant(branches=("other",)))),
    (g.approver_may_approve_it, False, lambda it: it.approve(grant=it.grant(name=it.operation.submitter))),
    (g.actor_may_decide_it, True, lambda it: it.give(actor_grant=it.grant())),
    (g.actor_may_decide_it, True, lambda it: it.give(actor_grant=it.grant()).change(proposal=None)),
    (g.actor_may_decide_it, False, lambda it: it.give(actor_grant=it.grant(branches=("other",)))),
    (g.review_findings_are_allowed, False, lambda it: it.propose(findings=REVIEW)),
    (g.review_findings_are_allowed, True, lambda it: it.propose(findings=REVIEW).approve(allowed=(REVIEW[0].code,))),
    (
        g.review_findings_are_allowed,
        False,
        lambda it: it.propose(findings=REVIEW).approve(allowed=(REVIEW[0].code,), method="rule"),
    ),
    (g.rule_names_each_caution, True, lambda it: it.propose(cautions=("force",))),
    (g.rule_names_each_caution, True, lambda it: it.approve(method="rule")),
    (g.rule_names_each_caution, False, lambda it: it.propose(cautions=("force",)).approve(method="rule")),
    (g.approval_still_holds, True, lambda it: it),
    (g.approval_still_holds, False, lambda it: it.change(approval=None)),
    (g.approval_still_holds, False, lambda it: it.approve(digest="other")),
    (g.approval_still_holds, False, lambda it: it.approve(expires_at=0)),
    (g.approval_still_holds, False, lambda it: it.give(planned="another intent")),
    (g.cause_can_pass, False, lambda it: it.change(state=State.BLOCKED, cause=Cause("replaced", "", lasting=True))),
    (g.lease_is_held, True, lambda it: it.give(reading=it.lease())),
    (g.lease_is_held, False, lambda it: it.give(reading=it.lease("another target"))),
    (g.lease_is_held, False, lambda it: it.give(reading=Live(None, Lease(it.lease().under.target, 0)))),
    (g.lease_is_held, False, lambda it: it.give(reading=Live(None))),
    (g.lease_is_held, False, lambda it: it.give(reading=None)),
    (g.answer_is_news, True, lambda it: it.give(answer=Answer("refused")).change(attempt=SPENT)),
    (g.answer_is_news, False, lambda it: it.change(attempt=SPENT)),
    (
        g.answer_is_news,
        False,
        lambda it: it.give(answer=Answer("refused")).change(attempt=replace(SPENT, answer=Answer("uncertain"))),
    ),
    (g.write_may_have_left, False, lambda it: it.change(attempt=replace(SPENT, answer=Answer("not_sent")))),
    (g.readback_verifies, False, lambda it: it.give(verdict=None)),
    (g.outcome_is_not_final, False, lambda it: it.change(attempt=SPENT, superseded_by="another")),
    (g.predecessor_succeeded, False, lambda it: it.change(after=it.operation.id)),
    (a.evidence_passed, True, lambda it: it.needing("unit").ran()),
    (a.evidence_passed, False, lambda it: it.needing("unit")),
    (a.evidence_passed, False, lambda it: it.needing("unit").ran(exit_code=1)),
    (a.evidence_passed, True, lambda it: it.needing("unit").ran(grant=it.grant("runner"))),
    (a.evidence_passed, False, lambda it: it.needing("unit").ran(grant=it.grant("runner", revoked_at=0))),
    (a.evidence_passed_or_can_follow, False, lambda it: it.needing("unit")),
    (a.evidence_passed_or_can_follow, True, lambda it: it.needing("unit").change(grant=it.grant("worker"))),
    (ordinary_patch_is_granted, True, lambda it: it.approve(allowed=GRANTED)),
    (ordinary_patch_is_granted, False, lambda it: it.approve(allowed=GRANTED, method="rule")),
    (ordinary_patch_is_granted, False, lambda it: it),
    (ordinary_patch_is_granted, False, lambda it: it.give(approval=None)),
    (profile_is_granted, False, lambda it: it.propose(cautions=("reference-kept",))),
    (lfs_objects_are_there, False, lambda it: it.give(reading=Live(Snapshot(Branch(None, missing_lfs=1))))),
    (g.adoption_has_lapsed, True, lambda it: it.give(results={"delegation_covers_it": False})),
]


@pytest.mark.parametrize(("guard", "holds", "arrange"), CASES, ids=[f"{each[0].name}-{each[1]}" for each in CASES])
async def test_a_guard_holds_only_while_its_claim_is_true(box, guard, holds, arrange):
    id = (await submit(box, "push")).id

    def ask(ledger):
        return arrange(Case(ledger, ledger.operations.get(id))).holds(guard)

    assert await box.backend.engine.journal.transact(ask, "rehearsal") is holds
