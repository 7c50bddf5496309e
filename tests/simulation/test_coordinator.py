"""The order of the coordinator's steps, what it syncs, how long it reads, and how it meets other callers."""

import asyncio

import pytest
from msgspec.structs import replace

from onceward import JournalError
from onceward.engine.run import Run
from onceward.fsm.entries import COORDINATOR_VERSION, Receipt
from onceward.fsm.journal.leases import LEASE_S
from onceward.fsm.states import State
from onceward.testing import Fault
from onceward.testing.link import Link
from support.sandboxes import after_commit, cancel, crash, hold_for_long, last, only_operation, submit
from support.scenes import deliver

SETTLE_S = 10


@pytest.fixture
def steps(box, monkeypatch):
    """Each commit that moves an operation, as `mode: states`, and each write and run of reads."""
    log, journal, request = [], box.backend.engine.journal, Link.request
    transact = journal.transact

    async def logged_transact(work, mode, observer=None):
        moves = []
        result = await transact(work, mode, moves.append)
        log.extend([f"{mode}: {moves[-1].state}"] if moves else [])
        for move in moves if observer else ():
            observer(move)
        return result

    async def logged_request(link, method, path, **more):
        log.extend([] if log[-1:] == [method] else [method])
        return await request(link, method, path, **more)

    journal.transact = logged_transact
    monkeypatch.setattr(Link, "request", logged_request)
    return log


@pytest.mark.parametrize(
    ("fault", "answered", "outcome"),
    [
        (None, "write: verifying", "verified"),
        (Fault.LOST_ANSWER, "durable: reconciling", "verified"),
        (Fault.REFUSED, "durable: reconciling", "partial"),
    ],
)
async def test_the_attempt_is_synced_between_fresh_reads_and_the_write(box, steps, fault, answered, outcome):
    waiting = await submit(box, "comment", fault=fault)
    steps.clear()
    await box.approve(waiting.id)
    before = ["write: approved", "GET", "write: preflighted", "durable: attempt_consumed"]
    assert steps == [*before, "POST", answered, "GET", f"durable: {outcome}"]


async def test_the_next_preflight_shares_its_reads_with_the_last_readback(box, steps):
    assert (await deliver(box)).ok
    assert steps[steps.index("durable: verified") + 1] == "write: preflighted"


async def test_only_outcomes_have_a_reason_and_a_receipt(box):
    lost = await submit(box, "push", fault=Fault.LOST_REQUEST, yes=True)
    await box.reconcile(lost.id)
    history = last(await box.show(lost.id)).history
    assert [(each.target, each.reason) for each in history if each.reason] == [("partial", "acknowledgement_lost")] * 2
    journal = box.backend.engine.journal
    links = await journal.read(lambda ledger: ledger.history.links(ledger.operations.get(lost.id)))
    assert [each.entry().state for each in links if isinstance(each.entry(), Receipt)] == ["partial"] * 2


@pytest.mark.parametrize("newer", [{"kind": "status"}, {"versions": (1, COORDINATOR_VERSION + 1)}], ids=str)
async def test_what_a_newer_release_moved_is_left_alone(box, newer):
    waiting, engine = await submit(box, "push"), box.backend.engine
    operation = await engine.journal.read(lambda ledger: ledger.operations.get(waiting.id))
    with pytest.raises(JournalError, match="newer Onceward"):
        engine.coordinator.definition(replace(operation, **newer))


@pytest.mark.parametrize(
    ("fault", "then", "effect", "waits"),
    [
        (None, "nothing", None, False),
        (None, "a push", "present", False),
        (None, "it vanishes", "not_observed", True),
        (None, "an outage", "unknown", True),
        (Fault.LOST_ANSWER, "nothing", None, False),
        (Fault.LOST_ANSWER, "a push", "present", True),
        (Fault.LOST_ANSWER, "an outage", "unknown", True),
        (Fault.LOST_REQUEST, "nothing", "not_observed", True),
        (Fault.REFUSED, "nothing", "refused", False),
        (Fault.UNREACHABLE, "nothing", "not_sent", False),
    ],
)
async def test_it_reads_on_only_while_the_write_could_yet_verify(box, fault, then, effect, waits):
    async def meddle():
        if then == "a push":
            box.repository.commit("work")
        if then == "it vanishes":
            box.repository.pulls[0].timeline.clear()
        box.faults.reads = Fault.GARBLED if then == "an outage" else None

    waiting = await submit(box, "comment", fault=fault)
    after_commit(box, State.RECONCILING if fault else State.VERIFYING, meddle)
    began_s = box.clock.elapsed_s()
    done = last(await box.approve(waiting.id, settle=SETTLE_S))
    assert (done.effect, round(box.clock.elapsed_s() - began_s)) == (effect, SETTLE_S * waits)


async def test_a_note_is_no_reason_to_read_on(box, opened):
    async def close():
        box.repository.close(opened)

    box.checkout.commit()
    box.faults.next_writes(Fault.LOST_ANSWER)
    after_commit(box, State.RECONCILING, close)
    done = last(await box.push(yes=True, settle=SETTLE_S))
    assert (done.state, [each.code for each in done.findings]) == ("verified", ["closed-during-push"])
    assert box.clock.elapsed_s() < SETTLE_S


@pytest.mark.parametrize(("losses", "outcome"), [(1, ("verified", 1)), (100, ("approved", 0))])
async def test_a_lost_lease_starts_preflight_over_but_not_for_ever(box, losses, outcome):
    left = list(range(losses))

    async def stall():
        box.clock.advance(LEASE_S + 1)
        if left.pop():
            after_commit(box, State.PREFLIGHTED, stall)

    after_commit(box, State.PREFLIGHTED, stall)
    assert (last(await box.push(yes=True)).state, len(box.forge.writes)) == outcome


async def test_a_denial_between_preflight_and_the_attempt_wins(box):
    waiting = await submit(box, "push")
    after_commit(box, State.PREFLIGHTED, lambda: box.deny(waiting.id))
    assert (last(await box.approve(waiting.id)).state, box.forge.writes) == ("denied", [])


async def test_a_denial_during_the_reads_of_preflight_wins(box, monkeypatch):
    waiting, read = await submit(box, "push"), Link.read

    async def deny_then_read(link, path):
        await box.deny(waiting.id)
        return await read(link, path)

    monkeypatch.setattr(Link, "read", deny_then_read)
    assert (last(await box.approve(waiting.id)).state, box.forge.writes) == ("denied", [])


async def test_what_a_crash_left_preflighted_stays_so_while_another_holds_its_target(box):
    after_commit(box, State.PREFLIGHTED, crash)
    with pytest.raises(JournalError):
        await box.push(yes=True)
    id = (await only_operation(box)).id
    await hold_for_long(box, id)
    assert last(await box.resume(id)).state == "preflighted"


async def test_what_a_crash_left_preflighted_is_checked_again(box):
    after_commit(box, State.PREFLIGHTED, crash)
    with pytest.raises(JournalError):
        await box.push(yes=True)
    box.repository.archived = True
    assert (last(await box.push(yes=True)).reason, box.forge.writes) == ("repository_archived", [])


@pytest.mark.parametrize(
    ("state", "left"),
    [
        (State.PREFLIGHTED, ("preflighted", None)),
        (State.ATTEMPT_CONSUMED, ("partial", "not_sent")),
        (State.VERIFYING, ("partial", "unknown")),
        (State.VERIFIED, ("verified", None)),
    ],
)
async def test_a_cancelled_command_leaves_a_true_state_on_disk(box, steps, state, left):
    after_commit(box, state, cancel)
    with pytest.raises(asyncio.CancelledError):
        await asyncio.create_task(box.push(yes=True))
    operation = await only_operation(box)
    assert (operation.state, operation.effect) == left
    assert "write: partial" not in steps


@pytest.mark.parametrize(("stall_s", "left"), [(0, "partial"), (LEASE_S + 1, "attempt_consumed")])
async def test_a_command_cancelled_in_mid_write_speaks_only_while_it_holds_the_lease(box, monkeypatch, stall_s, left):
    async def stall_and_cancel(link, write):
        box.clock.advance(stall_s)
        await cancel()

    monkeypatch.setattr(Link, "send", stall_and_cancel)
    with pytest.raises(asyncio.CancelledError):
        await asyncio.create_task(box.push(yes=True))
    assert (await only_operation(box)).state == left
    assert last(await box.reconcile(settle=0)).effect == "not_observed"


@pytest.mark.parametrize("queue", [True, False])
async def test_reconciling_leaves_an_attempt_to_its_living_sender(box, queue):
    engine, found = box.backend.engine, []

    async def reconcile_meanwhile():
        (operation,) = await engine.journal.read(lambda ledger: ledger.operations.unsettled())
        async with (await Run.of_stored(engine, operation, 0, None)).opened() as run:
            found.append((await run.reconcile(operation, queue=queue)).state)

    after_commit(box, State.ATTEMPT_CONSUMED, reconcile_meanwhile)
    assert (await box.push(yes=True)).ok
    assert (found, box.clock.elapsed_s() > LEASE_S) == (["attempt_consumed"], queue)


async def test_reconciling_never_goes_by_earlier_reads_of_the_same_command(box):
    await submit(box, "comment", fault=Fault.LATE, yes=True)
    engine = box.backend.engine
    (operation,) = await engine.journal.read(lambda ledger: ledger.operations.unsettled())
    async with (await Run.of_stored(engine, operation, 0, None)).opened() as run:
        assert await run.session.reads.comments("ada/project", 1) == ()
        await box.forge.settle()
        assert (await run.reconcile(operation)).state == "verified"


async def test_an_attempt_closes_earlier_outcomes_of_its_own_kind_and_no_others(box, misreport):
    misreport("pull", title="Another title")
    unverified = last(await deliver(box))
    box.checkout.commit()
    assert (await box.push(yes=True)).ok
    assert not last(await box.status(unverified.id)).final
    box.repository.close(box.repository.pulls[0])
    await box.pr(title="Title", body="Body.", new_pr=True, yes=True)
    assert last(await box.status(unverified.id)).final


async def test_an_attempt_of_another_kind_is_closed_when_it_is_superseded_by_name(box):
    lost = await submit(box, "pr", fault=Fault.LOST_REQUEST, yes=True)
    box.checkout.commit()
    assert (await box.push(supersedes=lost.id, yes=True)).ok
    assert last(await box.status(lost.id)).final
