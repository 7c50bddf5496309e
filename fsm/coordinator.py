"""The one coordinator. It gathers facts and announces triggers; each machine's table decides what follows."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial
from typing import Any, TypedDict, Unpack

from msgspec.structs import replace

from onceward.fsm.attempts import Answer, Permit
from onceward.fsm.definition import AnyDefinition
from onceward.fsm.entries import COORDINATOR_VERSION, Transition, receipt
from onceward.fsm.errors import JournalError, Refusal
from onceward.fsm.facts import Facts, Live
from onceward.fsm.findings import NOT_OBSERVED, Finding
from onceward.fsm.journal.leases import Lease
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.store import Mode
from onceward.fsm.records import Approval, Operation
from onceward.fsm.session import LEASE_WAIT_MAX_S, Session
from onceward.fsm.states import IN_FLIGHT, OUTCOMES, State, Trigger

PREFLIGHTS_MAX = 3  # How often one command starts over because it lost its lease.
POLL_FIRST_S, POLL_MAX_S = 0.1, 1.0
UNSENT = Answer("not_sent", "The command was interrupted first.")

type AnySession = Session[Any, Any]


class Given(TypedDict, total=False):
    """The facts that come from outside the journal."""

    actor_grant: str | None
    planned: object
    reading: Live[Any] | None
    obstacle: Refusal | None
    approval: Approval | None
    answer: Answer | None
    verdict: tuple[Finding, ...] | None
    successor: str


class Coordinator:
    def __init__(self, definitions: Mapping[str, AnyDefinition]) -> None:
        self._definitions = definitions

    def definition(self, operation: Operation) -> AnyDefinition:
        definition, (machine, coordinator) = self._definitions.get(operation.kind), operation.versions
        if definition is None or machine > definition.machine.version or coordinator > COORDINATOR_VERSION:
            message = f"Operation {operation.id} needs a newer Onceward, which may have more guards. Upgrade this one."
            raise JournalError("journal_newer", message)
        return definition

    def step(
        self, ledger: Ledger, operation: Operation, trigger: Trigger, actor: str | None = None, **given: Unpack[Given]
    ) -> Operation:
        """Fire one trigger and record where it led. No other code changes an operation's state."""
        machine = self.definition(operation).machine
        facts = Facts(ledger, operation, operation.state, actor, **given)
        machine.fire(trigger, facts)
        moved = replace(
            facts.operation,
            state=facts.state,
            versions=(machine.version, COORDINATOR_VERSION),
            updated_at=ledger.now,
            guards=facts.operation.guards | facts.results,
        )
        transition = Transition(
            machine=f"{machine.name}/{machine.version}",
            operation=moved.id,
            at=ledger.now,
            source=operation.state,
            trigger=trigger,
            target=moved.state,
            guards=facts.results,
            reason=moved.cause.code if moved.cause and moved.state in OUTCOMES else None,
            actor=actor,
        )
        moved = ledger.history.append(moved, transition)
        if moved.state in OUTCOMES:
            moved = ledger.history.append(moved, receipt(moved, transition.machine))
        ledger.operations.update(moved, operation)
        ledger.moves.append(moved)
        return moved

    async def look(self, kind: str, intent: object, reads: object) -> Given:
        """The facts for a review."""
        definition = self._definitions[kind]
        return await _gather(definition, intent, definition.observe(intent, reads))

    async def run(
        self,
        session: AnySession,
        operation: Operation,
        intent: object,
        *,
        settle_s: float,
        during_readback: Callable[[], None] | None = None,
    ) -> Operation:
        """Take an approved operation, or one that a crash left on the way, as far as it goes."""
        async with self._leaving_a_true_state(session, operation):
            for _ in range(PREFLIGHTS_MAX):
                try:
                    await session.hold(operation.proposed.target)
                except Refusal as busy:
                    if operation.state is State.APPROVED:
                        return await self._fire(session, operation, Trigger.PREFLIGHT, "durable", obstacle=busy)
                    return await self._reload(session, operation)
                operation = await self._attempt(session, await self._reload(session, operation), intent)
                if operation.state is not State.APPROVED:
                    break
                await session.release()
            if during_readback and operation.state in IN_FLIGHT:
                during_readback()
            return await self._read_back(session, operation, intent, session.clock.elapsed_s() + settle_s)

    async def reconcile(
        self, session: AnySession, operation: Operation, intent: object, *, settle_s: float, queue: bool = True
    ) -> Operation:
        """Find out, by reading only, what became of a spent attempt. The wait for the lease counts as settling."""
        try:
            await session.hold(operation.proposed.target, wait_s=LEASE_WAIT_MAX_S if queue else 0)
        except Refusal:
            return await self._reload(session, operation)  # Its holder is alive, and will record the outcome.
        async with self._leaving_a_true_state(session, operation):
            operation = await self._reload(session, operation)
            if operation.state is State.PARTIAL:
                with contextlib.suppress(Refusal):
                    operation = await self._fire(session, operation, Trigger.RECONCILE, "write")
            session.end_round()
            return await self._read_back(session, operation, intent, session.began_s + settle_s)

    async def _attempt(self, session: AnySession, operation: Operation, intent: object) -> Operation:
        """Preflight, spend and send. Any of them may end elsewhere than it aims, as the table decides."""
        definition = self.definition(operation)
        given = Given(planned=intent)  # With no reading, a `preflighted` left by a crash goes back to `approved`.
        if operation.state is State.APPROVED:
            try:
                await definition.prepare(intent, session)
            except Refusal as refusal:
                given["obstacle"] = refusal
            else:
                reads, lease = session.reads_under(operation.proposed.target)
                given = await _gather(definition, intent, definition.observe(intent, reads), lease)
            operation = await self._fire(session, operation, Trigger.PREFLIGHT, "write", **given)
        if operation.state is not State.PREFLIGHTED:
            return operation

        def spend(ledger: Ledger) -> tuple[Operation, Permit | None]:
            moved = ledger.operations.get(operation.id)
            if moved.sequence != operation.sequence:
                return moved, None
            moved = self.step(ledger, moved, Trigger.SPEND, **given)
            if moved.state is not State.ATTEMPT_CONSUMED:
                return moved, None
            self._supersede_earlier(ledger, moved)
            session.answers[_attempt_key(moved)] = UNSENT
            return moved, Permit(moved.id)

        # Journal first. A crash after this line leaves `attempt_consumed` on disk, and recovery only reads.
        # The permit leaves the transaction only if its commit is known to have reached the disk.
        spent, permit = await session.transact(spend, "durable")
        if permit is None or (before := given.get("reading")) is None:
            return spent
        session.end_round()
        del session.answers[_attempt_key(spent)]
        try:
            answer = await definition.write(intent, before.snapshot, session.outside.writer(permit))
        except Exception as error:  # Whatever it was, the write may have left. Its text could hold a token.
            answer = Answer("uncertain", f"The Writer raised {type(error).__name__}.")
        session.answers[_attempt_key(spent)] = answer
        session.end_round()
        # Losing an acknowledgement costs one more read. Losing a refusal would hold the target until it is superseded.
        mode: Mode = "write" if answer.outcome == "acknowledged" else "durable"
        return await session.transact(lambda ledger: self._answered(ledger, spent.id, answer), mode)

    def _answered(self, ledger: Ledger, id: str, answer: Answer) -> Operation:
        """An answer is about the attempt, so it counts even if another caller has reconciled since our lease lapsed."""
        operation = ledger.operations.get(id)
        if operation.state in (State.ATTEMPT_CONSUMED, State.RECONCILING, State.PARTIAL):
            with contextlib.suppress(Refusal):
                return self.step(ledger, operation, Trigger.ANSWER, answer=answer)
        return operation

    def _supersede_earlier(self, ledger: Ledger, spent: Operation) -> None:
        """From here on, what the forge shows could be this write, so it may never verify an earlier one."""
        kinds = (spent.kind, self.definition(spent).corrects)
        for earlier in ledger.operations.unsettled(spent.proposed.target):
            if earlier.id != spent.id and (earlier.kind in kinds or earlier.id == spent.proposed.supersedes):
                self.step(ledger, earlier, Trigger.SUPERSEDE, successor=spent.id)

    async def _read_back(self, session: AnySession, operation: Operation, intent: object, until_s: float) -> Operation:
        if operation.state is State.ATTEMPT_CONSUMED:  # Its sender is gone, and took the answer along.
            operation = await self._fire(session, operation, Trigger.ANSWER, "write")
        if operation.state not in (State.VERIFYING, State.RECONCILING):
            return operation
        definition, attempt = self.definition(operation), operation.attempted
        before = await session.journal.read(
            lambda ledger: ledger.snapshots.load(operation.id, attempt.before_digest, definition.snapshot_type)
        )
        pause_s = POLL_FIRST_S
        while True:
            given = await _gather(definition, intent, definition.read_back(intent, session.reads))
            if after := given.get("reading"):
                verify = partial(definition.verify, intent, before, after.snapshot)
                given["verdict"] = await session.clock.compute(verify)
            left_s = until_s - session.clock.elapsed_s()
            if left_s <= 0 or not _may_yet_verify(attempt.outcome, given.get("verdict")):
                return await self._fire(session, operation, Trigger.READ_BACK, "durable", **given)
            await session.wait(min(pause_s, left_s))
            pause_s = min(pause_s * 2, POLL_MAX_S)

    @contextlib.asynccontextmanager
    async def _leaving_a_true_state(self, session: AnySession, operation: Operation) -> AsyncIterator[None]:
        """On cancellation, leave a state that says what is known, rather than one that looks busy."""

        def abandon(ledger: Ledger) -> None:
            moved = ledger.operations.get(operation.id)
            if moved.attempt and (answer := session.answers.get(_attempt_key(moved))):
                moved = self._answered(ledger, moved.id, answer)
            elif not session.holds(ledger, moved.proposed.target):
                return
            if moved.state is State.ATTEMPT_CONSUMED:
                moved = self.step(ledger, moved, Trigger.ANSWER)
            if moved.state in IN_FLIGHT:
                interrupted = Refusal("interrupted", "The command was interrupted.")
                self.step(ledger, moved, Trigger.READ_BACK, obstacle=interrupted)

        try:
            yield
        except asyncio.CancelledError:
            with contextlib.suppress(JournalError):  # Then it is as after a crash.
                await session.transact(abandon, "durable")
            raise

    async def _fire(
        self, session: AnySession, operation: Operation, trigger: Trigger, mode: Mode, **given: Unpack[Given]
    ) -> Operation:
        """Step, unless another caller moved the operation meanwhile: our facts are about the state that we saw."""

        def fire(ledger: Ledger) -> Operation:
            current = ledger.operations.get(operation.id)
            return self.step(ledger, current, trigger, **given) if current.sequence == operation.sequence else current

        return await session.transact(fire, mode)

    async def _reload(self, session: AnySession, operation: Operation) -> Operation:
        return await session.journal.read(lambda ledger: ledger.operations.get(operation.id))


async def _gather(
    definition: AnyDefinition, intent: object, reading: Awaitable[object], lease: Lease | None = None
) -> Given:
    try:
        snapshot = await reading
    except Refusal as refusal:
        return Given(planned=intent, obstacle=refusal)
    return Given(planned=intent, reading=Live(snapshot, lease, *definition.locate(intent, snapshot)))


def _attempt_key(operation: Operation) -> tuple[str, int]:
    """With the fence, a spend that was rolled back cannot speak for another process's."""
    return operation.id, operation.attempted.fence


def _may_yet_verify(outcome: str, verdict: tuple[Finding, ...] | None) -> bool:
    """Whether reading again is worth the wait. After a lost answer the forge may be halfway through the write."""
    mismatches = {each.code for each in verdict or () if each.severity != "note"}
    if outcome == "uncertain":
        return verdict is None or bool(mismatches)
    return outcome == "acknowledged" and (verdict is None or NOT_OBSERVED in mismatches)
