"""Writing a plan into the journal as a delivery, and having each of its machines review it."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from onceward.backend import Commits
from onceward.callers import Caller
from onceward.engine import deliveries, stored
from onceward.fsm.coordinator import Coordinator, Given
from onceward.fsm.findings import Finding
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.private import Payload
from onceward.fsm.records import FORMAT, Estimate, Operation, Proposal, new_id
from onceward.fsm.states import SUCCEEDED, State, Trigger
from onceward.fsm.values import encode, sha256
from onceward.operations.planning import Step


@dataclass(frozen=True, repr=False)
class Draft:
    """An operation before it is recorded. With no step, planning failed, and `given` says why."""

    kind: str
    given: Given
    step: Step | None = None


@dataclass(frozen=True, repr=False)
class Recorder:
    coordinator: Coordinator
    caller: Caller
    submission: stored.Submission
    request_digest: str
    commits: Commits | None

    def record(self, ledger: Ledger, drafts: Sequence[Draft], resumed: Operation | None = None) -> list[Operation]:
        """`resumed` is an operation that had no plan until now. It becomes the first."""
        is_kept = not any(map(_is_refused, drafts))  # Refused input is never stored.
        last: Operation | None = None
        for draft in drafts:
            blank = resumed if resumed and last is None else self._blank(ledger, draft.kind, last)
            operation = self._filled(ledger, blank, draft.step, is_kept)
            if blank is resumed:
                ledger.operations.attach_proposal(operation)
            else:
                ledger.operations.insert(operation)
                ledger.moves.append(operation)
            last = self.coordinator.step(ledger, operation, Trigger.REVIEW, **draft.given)
        assert last is not None, "a plan has a step"
        delivery = deliveries.keep_together(self.coordinator, ledger, last.delivery)
        for operation in delivery:
            if operation.proposal:
                deliveries.replace_older(self.coordinator, ledger, operation)
        may_run = any(each.state not in SUCCEEDED and not each.failed_for_good for each in delivery)
        if is_kept and may_run and self.commits and self.commits.upload is not None:
            ledger.uploads.save(last.delivery, self.commits.upload)
        return delivery

    def _blank(self, ledger: Ledger, kind: str, after: Operation | None) -> Operation:
        id = new_id()
        return Operation(
            format=FORMAT,
            id=id,
            kind=kind,
            delivery=after.delivery if after else id,
            after=after.id if after else None,
            scope=self.caller.scope,
            submitter=self.caller.name,
            grant=self.caller.grant_id,
            request_digest=self.request_digest,
            created_at=ledger.now,
            updated_at=ledger.now,
            state=State.SUBMITTED,
        )

    def _filled(self, ledger: Ledger, operation: Operation, step: Step | None, is_kept: bool) -> Operation:
        intent = encode(step.intent if step else None)
        proposal = self._proposal(step, intent) if step else None
        payload = (new_id() if operation.payload else operation.id) if is_kept else None
        if payload:
            ledger.payloads.save(operation.scope, payload, self._payload(step, intent, proposal), operation.id)
        return msgspec.structs.replace(operation, proposal=proposal, payload=payload, pull=step.pull if step else None)

    def _proposal(self, step: Step, intent: bytes) -> Proposal:
        binding, supersedes = step.intent.binding, self.submission.request.supersedes
        findings = tuple(finding.public() for finding in step.shown.findings)
        if supersedes:
            message = f"This supersedes {supersedes}, whose write may still land, before or after this one."
            findings += (Finding("supersedes", "note", message),)
        return Proposal(
            intent_digest=sha256(intent),
            forge=binding.forge,
            account=binding.account.name,
            target=step.target,
            repository=binding.repository.name,
            head_repository=step.head_repository,
            branch=step.branch,
            commit=step.commit,
            estimate=Estimate(requests=1, size_bytes=step.size_bytes or len(encode(step.shown.text))),
            pull=step.pull,
            source=self.submission.request.source,
            supersedes=supersedes,
            findings=findings,
            cautions=step.cautions + (("supersedes",) if supersedes else ()),
            marks=step.marks,
            race=step.race,
            ephemeral_journal=binding.journal != "lasting",
        )

    def _payload(self, step: Step | None, intent: bytes, proposal: Proposal | None) -> Payload:
        return Payload(
            format=FORMAT,
            input=msgspec.Raw(encode(self.submission)),
            intent=msgspec.Raw(intent),
            preview=msgspec.Raw(encode(step.shown if step else None)),
            estimate=proposal.estimate if proposal else Estimate(0, 0),
            prior_approval=None,
            input_ref=self.commits.ref if self.commits else None,
            correlation=step.correlation if step else None,
        )


def _is_refused(draft: Draft) -> bool:
    if draft.step is None:
        obstacle = draft.given.get("obstacle")
        return obstacle is not None and obstacle.lasting
    return any(finding.severity == "refuse" for finding in draft.step.shown.findings)
