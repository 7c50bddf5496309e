"""Defects that the simulation found, each cut down to one scene."""

import asyncio
import random

import pytest

from onceward import JournalError
from onceward.fsm.journal.leases import LEASE_S
from onceward.fsm.states import State
from onceward.testing import Fault
from onceward.testing.link import Link
from onceward.testing.simulation.disk import Disk
from support.sandboxes import after_commit, cancel, crash, only_operation


@pytest.mark.parametrize(("fault", "outcome"), [(Fault.REFUSED, ("partial", "refused")), (None, ("verified", None))])
async def test_a_sender_that_stalled_past_its_lease_still_records_its_answer(box, fault, outcome):
    async def stall_while_another_reconciles():
        box.clock.advance(LEASE_S + 1)
        assert (await box.reconcile(settle=0)).operations[0].effect == "not_observed"

    after_commit(box, State.ATTEMPT_CONSUMED, stall_while_another_reconciles)
    box.faults.next_writes(fault)
    (push,) = (await box.push(yes=True)).operations
    assert (push.state, push.effect, push.final) == (*outcome, True)


async def test_a_cancellation_between_the_spend_and_the_write_does_not_hold_the_target(box):
    after_commit(box, State.ATTEMPT_CONSUMED, cancel)
    with pytest.raises(asyncio.CancelledError):
        await asyncio.create_task(box.push(yes=True))
    assert ((await only_operation(box)).effect, box.forge.writes) == ("not_sent", [])
    assert (await box.push(yes=True)).ok


async def test_a_cancellation_just_after_a_refusal_does_not_lose_it(box, monkeypatch):
    journal, send = box.backend.engine.journal, Link.send
    transact = journal.transact

    async def cancelled_in_the_queue(*_):
        journal.transact = transact
        await cancel()

    async def send_then_cancel(link, write):
        journal.transact = cancelled_in_the_queue
        return await send(link, write)

    monkeypatch.setattr(Link, "send", send_then_cancel)
    box.faults.next_writes(Fault.REFUSED)
    with pytest.raises(asyncio.CancelledError):
        await asyncio.create_task(box.push(yes=True))
    monkeypatch.undo()
    box.checkout.commit()
    assert (await box.push(yes=True)).ok


async def test_a_cancellation_stays_one_when_the_journal_fails_during_the_clean_up(box):
    async def cancel_and_break_the_journal():
        box.backend.engine.journal.transact = lambda *_: crash()
        await cancel()

    after_commit(box, State.ATTEMPT_CONSUMED, cancel_and_break_the_journal)
    with pytest.raises(asyncio.CancelledError):
        await asyncio.create_task(box.push(yes=True))


async def test_an_operation_that_a_crash_left_preflighted_is_replaced_with_its_delivery(box):
    after_commit(box, State.PREFLIGHTED, crash)
    with pytest.raises(JournalError):
        await box.deliver(title="One", body="", yes=True)
    box.checkout.commit()
    assert (await box.deliver(title="Two", body="", yes=True)).ok
    assert [each.state for each in (await box.list()).operations] == ["verified", "verified", "blocked", "blocked"]


async def test_a_denial_reaches_an_operation_that_a_crash_left_preflighted(box):
    after_commit(box, State.PREFLIGHTED, crash)
    with pytest.raises(JournalError):
        await box.deliver(title="One", body="", yes=True)
    denied = await box.deny((await box.list()).operations[0].id)
    assert [each.state for each in denied.operations] == ["denied", "denied"]


async def test_an_outcome_of_preflight_survives_a_power_cut_once_it_is_reported(box):
    class Worst(random.Random):
        def choice(self, images):
            return images[0]

    box.backend.engine.journal.store = disk = Disk(box.clock.now, fragile=True)
    (waiting,) = (await box.push()).operations
    box.repository.push("work", box.checkout.head)
    assert (await box.approve(waiting.id)).operations[0].state == "unchanged"
    disk.lose_power(Worst())
    assert (await only_operation(box)).state == "unchanged"


async def test_an_interrupted_voiding_leaves_no_delivery_half_approved(box):
    after_commit(box, State.PREFLIGHTED, crash)
    with pytest.raises(JournalError):
        await box.deliver(title="One", body="", yes=True)
    after_commit(box, State.AWAITING_APPROVAL, crash)
    with pytest.raises(JournalError):
        await box.void_approvals()
    assert {each.state for each in (await box.list()).operations} == {"awaiting_approval"}
