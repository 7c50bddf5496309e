"""Finding out what became of work that was cut off. It only reads the forge, and never starts a write."""

import asyncio
import contextlib
from collections.abc import Collection

from onceward.broker import telemetry
from onceward.broker.broker import Broker
from onceward.callers import Caller
from onceward.engine.actions import RECONCILED_AT_ONCE_MAX, Actions
from onceward.engine.run import RUNNABLE
from onceward.fsm.errors import OncewardError
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.operations import Query
from onceward.fsm.records import Operation
from onceward.fsm.states import IN_FLIGHT, SUCCEEDED, Effect, State, Trigger

SWEEP_EVERY_S = 2.0
AGAIN_AFTER_S_MIN = 5.0
WATCHED_S_MAX = 7 * 86400  # Each look doubles the gap to the next, so one attempt gets at most 17.
IDLE_S_MIN = 1.0  # Between its approval and its lease, a running delivery looks stranded for a moment.
COUNTED_MAX = 1000


async def keep_up(broker: Broker) -> None:
    while not broker.stopping.is_set():
        try:
            await sweep(broker)
        except OncewardError as error:
            telemetry.log("recovery_failed", error=error.code)
        except Exception as error:  # The next sweep may fare better, and nothing else would start one.
            telemetry.log_fault(error)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(broker.stopping.wait(), SWEEP_EVERY_S)


async def sweep(broker: Broker) -> None:
    engine, metrics = broker.engine, broker.metrics

    def survey(ledger: Ledger) -> tuple[list[Operation], bool]:
        held, unsettled = set(ledger.leases.held()), [each for each in ledger.operations.unsettled() if each.unsettled]
        begun = {each.delivery for state in RUNNABLE for each in _in(ledger, state)}
        metrics.waiting.set(len(_in(ledger, State.AWAITING_APPROVAL)))
        metrics.stranded.set(sum(is_stranded(ledger, delivery, held) for delivery in begun))
        metrics.unresolved.set(sum(each.may_still_land and each.state is State.PARTIAL for each in unsettled))
        due = [each for each in unsettled if each.proposed.target not in held and is_due(each, ledger.now)]
        return due, bool(_abandoned_preflights(ledger))

    def step_back(ledger: Ledger) -> None:
        for operation in _abandoned_preflights(ledger):
            engine.coordinator.step(ledger, operation, Trigger.SPEND)  # With no lease, this leads back to `approved`.

    async def reconcile(operation: Operation) -> None:
        try:
            async with slots:
                await broker.carry(actions.reconcile_each([operation], 0, queue=False))
        except OncewardError as error:  # One that cannot be read must not hold up the others.
            telemetry.log("recovery_failed", id=operation.id, error=error.code)

    actions, slots = Actions(engine, Caller("recovery"), None), asyncio.Semaphore(RECONCILED_AT_ONCE_MAX)
    due, any_abandoned = await engine.journal.read(survey)
    if any_abandoned:
        await engine.journal.transact(step_back, "write")
    await asyncio.gather(*map(reconcile, due))


def is_due(operation: Operation, now: float) -> bool:
    if operation.state in IN_FLIGHT:
        return True
    watched_s = operation.updated_at - operation.attempted.at
    may_change = operation.may_still_land or operation.effect in (Effect.UNKNOWN, Effect.NOT_OBSERVED)
    return may_change and watched_s < WATCHED_S_MAX and now - operation.updated_at >= max(AGAIN_AFTER_S_MIN, watched_s)


def is_stranded(ledger: Ledger, delivery: str, held: Collection[str]) -> bool:
    """Whether its next operation is approved, and nobody is at work on it."""
    operations = ledger.operations.of_delivery(delivery)
    ahead = next((each for each in operations if each.state not in SUCCEEDED), None)
    idle = ledger.now - max(each.updated_at for each in operations) >= IDLE_S_MIN
    return ahead is not None and ahead.state in RUNNABLE and ahead.proposed.target not in held and idle


def _abandoned_preflights(ledger: Ledger) -> list[Operation]:
    held = ledger.leases.held()
    return [each for each in _in(ledger, State.PREFLIGHTED) if each.proposed.target not in held]


def _in(ledger: Ledger, state: State) -> list[Operation]:
    return ledger.operations.search(Query(state=state, limit=COUNTED_MAX))
