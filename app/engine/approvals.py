"""Approvals on offer. Whether one is good enough is for each operation's machine to say."""

from collections.abc import Callable, Sequence
from typing import Literal

from onceward.callers import Caller
from onceward.engine import stored
from onceward.fsm.approvals import approval_digest
from onceward.fsm.entries import Transition
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.records import Approval, Operation
from onceward.fsm.states import Trigger
from onceward.fsm.values import digest
from onceward.operations.policy import FORCE_OURS, Policy

Offer = Callable[[Ledger, Operation], Approval | None]


def delivery_digest(delivery: Sequence[Operation]) -> str:
    return digest([approval_digest(operation) for operation in delivery])


def implied(policy: Policy, caller: Caller, operation: Operation) -> tuple[str, ...]:
    """What an owner asked for with flags at submission, it need not name again. A worker's flags only ask."""
    own = caller.grant is None and operation.grant is None and policy.approve_at_submission
    return operation.proposed.cautions if own else ()


def by_caller(
    policy: Policy, caller: Caller, method: Literal["yes", "terminal", "command", "page"], allow: Sequence[str]
) -> Offer:
    def offer(ledger: Ledger, operation: Operation) -> Approval:
        names = {name for finding in operation.proposed.findings for name in (finding.code, finding.name)}
        return Approval(
            digest=approval_digest(operation),
            approver=caller.name,
            method=method,
            at=ledger.now,
            expires_at=_expiry(policy, ledger),
            policy=digest(policy),
            allowed=tuple(sorted(names.intersection(allow).union(implied(policy, caller, operation)))),
            grant=caller.grant_id,
        )

    return offer


def by_rule(policy: Policy) -> Offer:
    def offer(ledger: Ledger, operation: Operation) -> Approval | None:
        proposal, repositories = operation.proposed, (operation.proposed.repository, operation.proposed.head_repository)
        rules = [
            rule
            for rule in policy.standing_approvals
            if all(rule.applies_to(operation.submitter, repository, proposal.branch) for repository in repositories)
            and rule.covers(operation.kind)
        ]
        rule = max(rules, key=lambda rule: rule.force_ours and FORCE_OURS in proposal.cautions, default=None)
        if rule is None:
            return None
        return Approval(
            digest=approval_digest(operation),
            approver=f"rule:{rule.name}",
            method="rule",
            at=ledger.now,
            expires_at=_expiry(policy, ledger),
            policy=digest(policy),
            allowed=(FORCE_OURS,) if rule.force_ours and FORCE_OURS in proposal.cautions else (),
            rule=rule.name,
        )

    return offer


def from_before(ledger: Ledger, operation: Operation) -> Approval | None:
    """The approval that a paused operation had. A rule's is not kept: the rule is asked again."""
    prior = stored.payload(ledger, operation).prior_approval
    return prior if prior and prior.method != "rule" else None


def is_promised(policy: Policy, ledger: Ledger, operation: Operation) -> bool:
    """Whether it came with `--yes` but had no plan for that to bind. This lasts, and is voided, as an approval is."""
    payload = None if operation.proposal else stored.optional_payload(ledger, operation)
    if payload is None or not stored.submission(payload).options.yes:
        return False
    entries = (link.entry() for link in ledger.history.links(operation))
    voided = any(isinstance(each, Transition) and each.trigger is Trigger.VOID for each in entries)
    return not voided and ledger.now - operation.created_at < policy.approval_expiry_hours * 3600


def _expiry(policy: Policy, ledger: Ledger) -> float:
    return ledger.now + policy.approval_expiry_hours * 3600
