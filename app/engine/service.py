"""An engine as one caller may use it. Every way in passes here, and here the caller's role is checked."""

from functools import cached_property

from msgspec.structs import replace

from onceward import results
from onceward.backend import Commits, Decision, Watcher
from onceward.callers import Caller
from onceward.checks import Check
from onceward.engine import granting, stored, upkeep
from onceward.engine.engine import Engine
from onceward.engine.granting import Terms
from onceward.fsm.entries import Receipt, Transition
from onceward.fsm.errors import UsageError
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.operations import Query
from onceward.fsm.states import OUTCOMES
from onceward.operations.evidence import EvidenceView, Report
from onceward.operations.request import Options, Request, Worktree, checked
from onceward.results import OperationView, Preview, Result
lazy from onceward.attesting import record
lazy from onceward.diagnosis import Diagnosis
lazy from onceward.engine.actions import Actions
lazy from onceward.exporting import export

WAIT_POLL_S = 0.2
LIST_LIMIT_MAX = 1000


class Service:
    def __init__(self, engine: Engine, caller: Caller, watcher: Watcher | None = None) -> None:
        self.engine, self.caller, self._watcher = engine, caller, watcher

    @cached_property
    def _actions(self) -> Actions:
        _ = self.engine.policy  # A broken one stops the command before it has begun.
        return Actions(self.engine, self.caller, self._watcher)

    async def submit(self, request: Request, options: Options, commits: Commits | None) -> Result:
        self.caller.require("submit", "worker", "approver")
        return self._told(await self._actions.submit(checked(request, Request), checked(options, Options), commits))

    async def preview(self, id: str) -> Preview:
        self.caller.require("see content", "approver")
        return await self._actions.preview(id)

    async def patches(self, id: str) -> str:
        self.caller.require("see content", "approver")
        return await self._actions.patches(id)

    async def approve(self, id: str, decision: Decision) -> Result:
        self.caller.require("approve", "approver")
        return await self._actions.approve(id, checked(decision, Decision))

    async def deny(self, id: str, reason: str | None) -> Result:
        self.caller.require("deny", "approver")
        return await self._actions.deny(id, checked(reason or "", str))

    async def abandon(self, id: str, reason: str | None) -> Result:
        self.caller.require("abandon", "approver")
        return await self._actions.abandon(id, checked(reason or "", str))

    async def resume(self, id: str, settle: float) -> Result:
        return self._told(await self._actions.resume(id, _seconds(settle)))

    async def reconcile(self, id: str | None, settle: float) -> Result:
        return await self._actions.reconcile(id, _seconds(settle))

    async def supersede(self, id: str) -> Result:
        self.caller.require("supersede", "approver")
        return await self._actions.supersede(id)

    async def status(self, id: str) -> Result:
        """The whole delivery that the operation belongs to."""
        return await self.engine.journal.read(
            lambda ledger: self._told(results.outcome(stored.delivery_of(ledger, self.caller, id)))
        )

    async def wait(self, id: str, timeout: float | None) -> Result:
        """Its status once it has an outcome, or else after `timeout` seconds."""
        clock = self.engine.clock
        deadline_s = clock.elapsed_s() + (float("inf") if timeout is None else timeout)
        while True:
            result = await self.status(id)
            if all(each.state in OUTCOMES for each in result.operations) or clock.elapsed_s() >= deadline_s:
                return result
            await clock.sleep(WAIT_POLL_S)

    async def show(self, id: str) -> Result:
        def show(ledger: Ledger) -> Result:
            operation = stored.find(ledger, self.caller, id)
            entries = [link.entry() for link in ledger.history.links(operation)]
            detail = replace(
                results.view(operation, ledger.operations.of_delivery(operation.delivery)),
                history=tuple(entry for entry in entries if isinstance(entry, Transition)),
                receipt=next((entry for entry in reversed(entries) if isinstance(entry, Receipt)), None),
            )
            return self._told(Result((detail,)))

        return await self.engine.journal.read(show)

    async def list(self, query: Query) -> Result:
        query = checked(query, Query)
        if not 1 <= query.limit <= LIST_LIMIT_MAX:
            message = f"A list holds 1 to {LIST_LIMIT_MAX} operations. For more, pass its last id as `before`."
            raise UsageError("input_invalid", message)
        scope = None if self.caller.approves else self.caller.scope

        def search(ledger: Ledger) -> Result:
            views: tuple[OperationView, ...] = ()
            page = query
            while len(views) < query.limit and (found := ledger.operations.search(page, scope)):
                views += tuple(results.view(each) for each in found if self.caller.sees(each))
                page = replace(query, before=found[-1].id)
            return self._told(Result(views[: query.limit]))

        return await self.engine.journal.read(search)

    async def identity(self) -> Caller:
        """It opens the journal too, so that a runner learns of a broken one before a long run."""
        return await self.engine.journal.read(lambda _: self.caller)

    async def record_evidence(self, report: Report) -> EvidenceView:
        report, engine = checked(report, Report), self.engine
        return await engine.journal.transact(
            lambda ledger: record(ledger, self.caller, report, engine.known_credentials()), "durable"
        )

    async def export(self, id: str) -> bytes:
        """The bundle of an operation's delivery, or of the evidence of a commit that is named in full."""
        self.caller.require("see content", "approver")
        engine = self.engine
        return await engine.journal.read(lambda ledger: export(ledger, self.caller, id, engine.known_credentials()))

    async def diagnose(self, repo: str | None, worktree: Worktree | None) -> tuple[Check, ...]:
        request = checked(Request(command="doctor", arguments={}, repo=repo, worktree=worktree), Request)
        return await Diagnosis(self.engine, self.caller, request).run()

    async def grant(self, terms: Terms) -> str:
        self.caller.require("grant")
        return await self.engine.journal.transact(lambda ledger: granting.grant(ledger, terms), "durable")

    async def revoke(self, name: str) -> None:
        self.caller.require("revoke")
        await self.engine.journal.transact(lambda ledger: granting.revoke(ledger, name), "durable")

    async def prune(self) -> int:
        self.caller.require("prune")
        return await upkeep.prune(self.engine)

    async def void_approvals(self) -> int:
        self.caller.require("void approvals")
        return await upkeep.void_approvals(self.engine, self.caller.name)

    def _told(self, result: Result) -> Result:
        return result if self.caller.approves else results.for_worker(result)


def _seconds(value: float) -> float:
    return checked({"settle": value}, Decision).settle
