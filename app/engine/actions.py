"""What a caller can do that moves operations."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from onceward import results
from onceward.backend import Commits, Decision, Watcher
from onceward.callers import Caller
from onceward.engine import approvals, deliveries, previews, stored
from onceward.engine.engine import Engine
from onceward.engine.intake import Intake
from onceward.engine.run import Run
from onceward.fsm.errors import Refusal, UsageError
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.records import Operation
from onceward.fsm.states import SUCCEEDED, WAITING, State, Trigger
from onceward.operations.request import SETTLE_S, Options, Request
from onceward.results import Preview, Result

REASON_CHARACTERS_MAX = 2000
RECONCILED_AT_ONCE_MAX = 8


@dataclass(frozen=True, repr=False)
class Actions:
    engine: Engine
    caller: Caller
    watcher: Watcher | None

    async def submit(self, request: Request, options: Options, commits: Commits | None) -> Result:
        transport = self.engine.forges.transport(request.worktree.remote if request.worktree else None)
        async with Run.of_submission(self.engine, transport, commits, options.settle, self.watcher).opened() as run:
            return await Intake(run, self.caller, request, options, commits).submit()

    async def preview(self, id: str) -> Preview:
        return await self.engine.journal.read(
            lambda ledger: previews.of(ledger, stored.delivery_of(ledger, self.caller, id))
        )

    async def patches(self, id: str) -> str:
        first = (await self._delivery(id))[0]
        shown = await self.engine.journal.read(lambda ledger: previews.shown(ledger, first))
        if shown is None or not shown.commits:
            return ""
        async with (await self._run(first)).opened() as run:
            try:
                return await (await run.site.clone()).patches(first.proposed.commit, shown.forge_has)
            except Refusal as refusal:
                raise UsageError(refusal.code, refusal.message) from None

    async def approve(self, id: str, decision: Decision) -> Result:
        delivery = await self._delivery(id)
        if not any(operation.state in WAITING for operation in delivery):
            return results.outcome(delivery)
        offer = approvals.by_caller(self.engine.policy, self.caller, decision.method, decision.allow, decision.digest)
        async with (await self._run(delivery[0], decision.settle)).opened() as run:
            try:
                delivery = await run.approve(delivery, offer)
            except Refusal as refusal:
                if refusal.code in ("not_permitted", "digest_mismatch"):
                    raise UsageError(refusal.code, refusal.message) from None
                return results.outcome(delivery, [refusal.message])
            return results.outcome(await run.proceed(delivery, [offer]))

    async def deny(self, id: str, reason: str | None) -> Result:
        def chosen(delivery: list[Operation]) -> list[Operation]:
            open_ = list(filter(deliveries.can_be_denied, delivery))
            if not open_ and not any(each.state is State.DENIED for each in delivery):
                raise UsageError("not_waiting", f"Nothing in this delivery is waiting. See `onceward show {id}`.")
            return open_

        return await self._decide(id, Trigger.DENY, chosen, reason or f"{self.caller.name} denied it.")

    async def abandon(self, id: str, reason: str | None) -> Result:
        def chosen(delivery: list[Operation]) -> list[Operation]:
            partial = [each for each in delivery if each.state is State.PARTIAL]
            if not partial:
                raise UsageError("not_partial", f"Nothing in this delivery is partial. See `onceward show {id}`.")
            return [each for each in partial if each.unsettled]

        return await self._decide(id, Trigger.ABANDON, chosen, reason or "")

    async def _decide(
        self, id: str, trigger: Trigger, chosen: Callable[[list[Operation]], list[Operation]], reason: str
    ) -> Result:
        if len(reason) > REASON_CHARACTERS_MAX:
            raise UsageError("too_large", f"A reason has at most {REASON_CHARACTERS_MAX} characters. Shorten it.")
        caller, coordinator = self.caller, self.engine.coordinator
        cause = Refusal("denied", reason, lasting=True)

        def decide(ledger: Ledger) -> list[Operation]:
            delivery = stored.delivery_of(ledger, caller, id)
            for each in chosen(delivery):
                coordinator.step(ledger, each, trigger, caller.name, actor_grant=caller.grant_id, obstacle=cause)
            return deliveries.keep_together(coordinator, ledger, delivery[0].delivery)

        try:
            return results.outcome(await self.engine.journal.transact(decide, "durable"))
        except Refusal as refusal:
            raise UsageError(refusal.code, refusal.message) from None

    async def resume(self, id: str, settle_s: float) -> Result:
        delivery = await self._delivery(id)
        if all(each.state in SUCCEEDED for each in delivery):
            return results.outcome(delivery)
        if any(each.failed_for_good for each in delivery):
            return results.outcome(delivery, ["It cannot be resumed. Mend the cause, and submit it again."])
        async with (await self._run(delivery[0], settle_s)).opened() as run:
            if delivery[0].proposal is None:
                return results.outcome(await self._plan_again(run, delivery[0]))
            delivery = await self._review_again(run, await run.reconcile_all(delivery))
            offers = [approvals.from_before, approvals.by_rule(self.engine.policy)]
            return results.outcome(await run.proceed(delivery, offers))

    async def reconcile(self, id: str | None, settle_s: float) -> Result:
        if id is None:
            unsettled = await self.engine.journal.read(lambda ledger: ledger.operations.unsettled())
            chosen = [each for each in unsettled if each.unsettled and self.caller.sees(each)]
        else:
            chosen = [each for each in await self._delivery(id) if each.id == id or each.unsettled]
        reconciled = await self.reconcile_each(chosen, settle_s)
        return await self.engine.journal.read(
            lambda ledger: Result(
                tuple(results.view(each, ledger.operations.of_delivery(each.delivery)) for each in reconciled)
            )
        )

    async def reconcile_each(
        self, operations: Sequence[Operation], settle_s: float, *, queue: bool = True
    ) -> list[Operation]:
        """Without `queue`, one whose lease is held is left to its holder."""
        slots = asyncio.Semaphore(RECONCILED_AT_ONCE_MAX)

        async def reconcile(operation: Operation) -> Operation:
            if not operation.unsettled:
                return operation
            async with slots, (await self._run(operation, settle_s)).opened() as run:
                return await run.reconcile(operation, queue=queue)

        return await asyncio.gather(*map(reconcile, operations))

    async def supersede(self, id: str) -> Result:
        """Submit the stored request again for its submitter, as one that supersedes this attempt. It then waits."""

        def load(ledger: Ledger) -> tuple[Caller, stored.Submission, Commits | None]:
            operation = stored.find(ledger, self.caller, id)
            return _submitter(ledger, operation), *_as_submitted(ledger, operation)

        submitter, submission, commits = await self.engine.journal.read(load)
        request = replace(submission.request, supersedes=id)
        return await Actions(self.engine, submitter, self.watcher).submit(request, Options(), commits)

    async def _review_again(self, run: Run, delivery: list[Operation]) -> list[Operation]:
        coordinator, reads = self.engine.coordinator, run.session.reads
        blocked = [operation for operation in delivery if operation.state is State.BLOCKED]
        looks = [await coordinator.look(each.kind, await run.intent(each), reads) for each in blocked]

        def review(ledger: Ledger) -> list[Operation]:
            for operation, given in zip(blocked, looks, strict=True):
                if ledger.operations.get(operation.id).sequence == operation.sequence:
                    with contextlib.suppress(Refusal):
                        resumed = coordinator.step(ledger, operation, Trigger.RESUME, self.caller.name)
                        coordinator.step(ledger, resumed, Trigger.REVIEW, **given)
            return deliveries.keep_together(coordinator, ledger, delivery[0].delivery)

        return await run.transact(review, "durable")

    async def _plan_again(self, run: Run, unplanned: Operation) -> list[Operation]:
        def load(ledger: Ledger) -> tuple[Caller, stored.Submission, Commits | None, bool]:
            yes = approvals.is_promised(ledger, unplanned)
            return _submitter(ledger, unplanned), *_as_submitted(ledger, unplanned), yes

        submitter, submission, commits, yes = await self.engine.journal.read(load)
        options = replace(submission.options, yes=yes and self.caller == submitter)
        return await Intake(run, submitter, submission.request, options, commits).plan_again(unplanned)

    async def _delivery(self, id: str) -> list[Operation]:
        return await self.engine.journal.read(lambda ledger: stored.delivery_of(ledger, self.caller, id))

    async def _run(self, operation: Operation, settle_s: float = SETTLE_S) -> Run:
        return await Run.of_stored(self.engine, operation, settle_s, self.watcher)


def _submitter(ledger: Ledger, operation: Operation) -> Caller:
    return Caller(operation.submitter, ledger.grants.get(operation.grant) if operation.grant else None)


def _as_submitted(ledger: Ledger, operation: Operation) -> tuple[stored.Submission, Commits | None]:
    payload = stored.payload(ledger, operation)
    commits = Commits(payload.input_ref, ledger.uploads.load(operation.delivery)) if payload.input_ref else None
    return stored.submission(payload), commits
