"""Approvals on offer. Whether one is good enough is for each operation's machine to say."""

from collections.abc import Callable, Sequence
from typing import Literal

from msgspec.structs import replace

from onceward.callers import Caller
from onceward.engine import stored
from onceward.fsm.approvals import approval_digest
from onceward.fsm.entries import Transition
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.records import Approval, Operation
from onceward.fsm.states import Trigger
from onceward.fsm.values import digest
from onceward.operations.policy import FORCE_OURS, Policy

type Offer = Callable[[Ledger, Operation], Approval | None]


def delivery_digest(delivery: Sequence[Operation]) -> str:
    return digest([approval_digest(operation) for operation in delivery])


def by_caller(
    policy: Policy,
    caller: Caller,
    method: Literal["yes", "terminal", "command", "page"],
    allow: Sequence[str],
    previewed: str | None = None,
) -> Offer:
    """`previewed` is the digest of the delivery as its approver saw it."""

    def offer(ledger: Ledger, operation: Operation) -> Approval:
        names = {name for finding in operation.proposed.findings for name in (finding.code, finding.name)}
        # With --yes, the one who asks with a flag is the one who approves. A later approver must name it again.
        asked = operation.proposed.cautions if method == "yes" else ()
        saw_it = previewed is None or previewed == delivery_digest(ledger.operations.of_delivery(operation.delivery))
        return Approval(
            digest=approval_digest(operation) if saw_it else previewed or "",
            approver=caller.name,
            method=method,
            at=ledger.now,
            expires_at=_expiry(policy, ledger.now),
            policy=digest(policy),
            allowed=tuple(sorted(names.intersection(allow).union(asked))),
            grant=caller.grant_id,
        )

    return offer


def promised(policy: Policy, yes: Offer, at: float) -> Offer:
    """A `--yes` given `at` a time when there was no plan. It cannot cover destroying what has been found since."""

    def offer(ledger: Ledger, operation: Operation) -> Approval | None:
        approval = None if operation.proposed.cautions else yes(ledger, operation)
        return approval and replace(approval, at=at, expires_at=_expiry(policy, at))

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
            expires_at=_expiry(policy, ledger.now),
            policy=digest(policy),
            allowed=(FORCE_OURS,) if rule.force_ours and FORCE_OURS in proposal.cautions else (),
            rule=rule.name,
        )

    return offer


def from_before(ledger: Ledger, operation: Operation) -> Approval | None:
    """The approval that a paused operation had. A rule's is not kept: the rule is asked again."""
    prior = stored.payload(ledger, operation).prior_approval
    return prior if prior and prior.method != "rule" else None


def is_promised(ledger: Ledger, operation: Operation) -> bool:
    """Whether it came with a `--yes` that had no plan to bind, and that was not voided since."""
    payload = None if operation.proposal else stored.optional_payload(ledger, operation)
    if payload is None or not stored.submission(payload).options.yes:
        return False
    entries = (link.entry() for link in ledger.history.links(operation))
    return not any(isinstance(each, Transition) and each.trigger is Trigger.VOID for each in entries)


def _expiry(policy: Policy, at: float) -> float:
    return at + policy.approval_expiry_hours * 3600
