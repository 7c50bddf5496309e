"""From a request to a recorded, reviewed delivery."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

from onceward import results
from onceward.backend import Commits
from onceward.callers import Caller
from onceward.engine import approvals, deliveries, previews, quota, stored
from onceward.engine.approvals import Offer
from onceward.engine.recording import Draft, Recorder
from onceward.engine.run import Run
from onceward.fsm.coordinator import Given
from onceward.fsm.errors import Refusal, UsageError
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.records import Operation
from onceward.fsm.states import SUCCEEDED, State, Trigger
from onceward.fsm.values import digest
from onceward.operations.binding import JournalLife
from onceward.operations.planning import Planning
from onceward.operations.registry import COMMANDS
from onceward.operations.request import Options, Request, checked
from onceward.results import Progress, Result

PROGRESS_EVERY_COMMITS = 100
KEY_IS_SPENT = "This is the result that was recorded under that key. A new try takes a new key."


class Intake:
    def __init__(self, run: Run, caller: Caller, request: Request, options: Options, commits: Commits | None) -> None:
        if request.command not in COMMANDS:
            raise UsageError("command_unknown", f"The commands are {', '.join(COMMANDS)}. Choose one of them.")
        self._run, self._engine, self._caller = run, run.engine, caller
        self._request, self._options = request, options
        self._planner = COMMANDS[request.command]
        self._arguments = checked(request.arguments, self._planner.arguments_type)
        self._planning = Planning(
            request,
            caller.name,
            run.session,
            run.site,
            self._engine.policy,
            self._engine.forges.credentials,
            self._journal_life(),
            self._gate_progress(asyncio.get_running_loop()),
        )
        self._digest = self._request_digest()
        self._recorder = Recorder(
            self._engine.coordinator, caller, stored.Submission(request, options), self._digest, commits
        )
        policy = self._engine.policy
        self._may_say_yes = caller.grant is None and policy.approve_at_submission
        says_yes = options.yes and self._may_say_yes
        self._own_offer = approvals.by_caller(policy, caller, "yes", options.allow) if says_yes else None

    async def submit(self) -> Result:
        options, journal = self._options, self._engine.journal
        if self._request.supersedes:
            await journal.read(self._check_superseded)
        if options.dry_run:
            return await self._rehearse()
        if options.key and (keyed := await journal.read(self._keyed)):
            keyed = await self._go_on(keyed)
            is_over = any(each.failed_for_good for each in keyed)
            return results.outcome(keyed, [KEY_IS_SPENT]) if is_over else self._outcome(keyed)
        if self._may_run_at_once():
            with contextlib.suppress(Refusal):  # Planning or preflight meets the same cause, and reports it.
                await self._run.session.hold(*await self._planner.start_early(self._planning))
        if earlier := await journal.transact(self._earlier, "write" if options.key else "read"):
            earlier = await self._go_on(earlier)
            if options.key or not _was_only_settled(earlier):
                return self._outcome(earlier)
        drafts = await self._draft()
        delivery, is_new = await self._run.transact(lambda ledger: self._record_once(ledger, drafts), "durable")
        return self._outcome(await (self._run.proceed(delivery, self._offers()) if is_new else self._go_on(delivery)))

    async def plan_again(self, unplanned: Operation) -> list[Operation]:
        """Resume an operation that was blocked before it had a plan. It keeps its id."""
        if self._own_offer:
            self._own_offer = approvals.promised(self._engine.policy, self._own_offer, unplanned.created_at)
        drafts = await self._draft()

        def record(ledger: Ledger) -> list[Operation]:
            current = ledger.operations.get(unplanned.id)
            if current.sequence != unplanned.sequence:
                return ledger.operations.of_delivery(current.delivery)
            resumed = self._engine.coordinator.step(ledger, current, Trigger.RESUME, self._caller.name)
            return self._record(ledger, drafts, resumed)

        return await self._run.proceed(await self._run.transact(record, "durable"), self._offers())

    async def _rehearse(self) -> Result:
        drafts = await self._draft()

        def rehearse(ledger: Ledger) -> Result:
            delivery = self._record(ledger, drafts)
            preview = previews.of(ledger, delivery) if self._caller.approves else None
            asked = (name for each in delivery if each.proposal for name in each.proposal.cautions)
            allowed = [*self._options.allow, *(asked if self._may_say_yes else ())]
            return results.rehearsed(delivery, allowed, preview)

        return await self._engine.journal.transact(rehearse, "rehearsal")

    async def _go_on(self, earlier: list[Operation]) -> list[Operation]:
        return await self._run.proceed(await self._run.reconcile_all(earlier), self._offers())

    async def _draft(self) -> list[Draft]:
        planning = self._planning
        try:
            for repository in (planning.repository, planning.home):
                if not self._caller.covers(repository):  # Before any read, which could tell it what is there.
                    message = f"The grant of {self._caller.name} does not cover {repository}. Ask for one that does."
                    raise Refusal("not_delegated", message, lasting=True)
            steps = await self._planner.plan(self._arguments, planning)
        except Refusal as refusal:
            return [Draft(self._planner.first_kind, Given(obstacle=await self._screened(refusal)))]
        if self._may_run_at_once():
            with contextlib.suppress(Refusal):
                await self._run.session.hold(*(step.target for step in steps))
        reads = self._run.session.reads
        looks = await asyncio.gather(*(self._engine.coordinator.look(step.kind, step.intent, reads) for step in steps))
        return [Draft(step.kind, given, step) for step, given in zip(steps, looks, strict=True)]

    async def _screened(self, refusal: Refusal) -> Refusal:
        """A request is kept for `resume` only if the gate would not refuse its text."""
        texts = {name: text for name, text in self._request.arguments.items() if isinstance(text, str)}
        refused = [each.message for each in await self._planning.review(**texts) if each.severity == "refuse"]
        return Refusal("input_refused", refused[0], lasting=True) if refused else refusal

    def _keyed(self, ledger: Ledger) -> list[Operation]:
        keyed = ledger.operations.keyed(self._caller.scope, self._options.key) if self._options.key else []
        if keyed and keyed[0].request_digest != self._digest:
            message = f"That key was used for other arguments or another commit, by {keyed[0].id}. Use a new key."
            raise UsageError("key_reused", message)
        return keyed

    def _earlier(self, ledger: Ledger) -> list[Operation]:
        """The delivery that this request repeats, if it has this key or is unfinished."""
        if keyed := self._keyed(ledger):
            return keyed
        last = ledger.operations.last_for_request(self._digest)
        return self._bind_key(ledger, last) if deliveries.is_unfinished(last) else []

    def _record_once(self, ledger: Ledger, drafts: Sequence[Draft]) -> tuple[list[Operation], bool]:
        if earlier := self._earlier(ledger):  # The same request was recorded while we planned.
            return earlier, False
        return self._bind_key(ledger, self._record(ledger, drafts)), True

    def _bind_key(self, ledger: Ledger, delivery: list[Operation]) -> list[Operation]:
        if self._options.key:
            ledger.operations.bind_key(self._caller.scope, self._options.key, delivery[0].delivery)
        return delivery

    def _record(self, ledger: Ledger, drafts: Sequence[Draft], resumed: Operation | None = None) -> list[Operation]:
        with quota.kept(ledger, self._caller):  # In this transaction, so that no two can both take the last place.
            delivery = self._recorder.record(ledger, drafts, resumed)
        if self._own_offer and not self._options.dry_run:
            coordinator = self._engine.coordinator
            delivery = [deliveries.approve_ahead(coordinator, ledger, each, self._own_offer) for each in delivery]
        if drafts[0].step:
            self._planning.save_hints(ledger)
        self._run.intents |= {
            each.id: draft.step.intent for each, draft in zip(delivery, drafts, strict=True) if draft.step
        }
        return delivery

    def _offers(self) -> list[Offer]:
        policy = self._engine.policy
        own = [self._own_offer] if self._own_offer else []
        return own + ([approvals.by_rule(policy)] if policy.standing_approvals else [])

    def _may_run_at_once(self) -> bool:
        worktree, rules = self._request.worktree, self._engine.policy.standing_approvals
        branch = worktree.branch if worktree else None
        by_rule = branch and any(
            rule.applies_to(self._caller.name, self._planning.repository, branch) for rule in rules
        )
        covered = all(map(self._caller.covers, (self._planning.repository, self._planning.home)))
        return bool(self._own_offer or by_rule) and covered and not self._options.dry_run

    def _outcome(self, delivery: list[Operation]) -> Result:
        ignored = (self._options.yes or self._options.allow) and deliveries.is_waiting(delivery)
        if ignored and self._caller.grant:
            return results.outcome(
                delivery, ["Through a broker, --yes and --allow approve nothing. An approver decides."]
            )
        if ignored and not self._engine.policy.approve_at_submission:
            return results.outcome(delivery, ["The policy turns off --yes and --allow at submission."])
        return results.outcome(delivery)

    def _check_superseded(self, ledger: Ledger) -> None:
        if stored.superseded(ledger, self._caller, self._request.supersedes or "").attempt is None:
            raise UsageError("nothing_to_supersede", "That operation sent nothing. Leave out --supersedes.")

    def _request_digest(self) -> str:
        """Equal for repeats of one request, whichever checkout they come from and however they are approved."""
        request, planning = self._request, self._planning
        work = request.worktree and (request.worktree.branch, request.worktree.commit)
        place = (self._run.site.url, planning.repository.lower(), planning.home.lower())
        asked = (request.command, self._arguments, request.source, request.supersedes, request.defuse)
        return digest((self._caller.scope, place, work, asked, sorted(request.require_evidence)))

    def _journal_life(self) -> JournalLife:
        if not self._engine.journal_is_ephemeral:
            return "lasting"
        return "ephemeral_accepted" if self._request.ephemeral_journal else "ephemeral"

    def _gate_progress(self, loop: asyncio.AbstractEventLoop) -> Callable[[int], None]:
        def report(commits: int) -> None:
            if (watcher := self._run.watcher) and commits % PROGRESS_EVERY_COMMITS == 0:
                loop.call_soon_threadsafe(watcher, Progress("push", State.SUBMITTED, commits_reviewed=commits))

        return report


def _was_only_settled(earlier: Sequence[Operation]) -> bool:
    """Whether its attempt is now verified but the rest of it was withdrawn meanwhile, so that a new plan is due."""
    first_open = next((each for each in earlier if each.state not in SUCCEEDED), None)
    withdrawn = ("replaced", results.DELIVERY_STOPPED)
    return first_open is not None and first_open.cause is not None and first_open.cause.code in withdrawn
