"""Lost answers, stale facts and lapsed approvals, on each of the five machines and a real Gitea."""

import asyncio
import time

import pytest

from onceward import JournalError, Onceward
from onceward.fsm.attempts import Answer
from onceward.fsm.journal.sqlite import SqliteStore
from onceward.operations.site import Writes
from support.journals import expire_leases
from support.scenes import GRANTED, KINDS, prepare

BRIEFLY = 0.2


@pytest.fixture(params=KINDS)
async def scene(request, project, forge):
    return await prepare(request.param, project, forge)


async def path_of(forge, operation):
    (shown,) = (await forge.show(operation.id)).operations
    return [step.target.value for step in shown.history]


async def only(pending):
    (operation,) = (await pending).operations
    return operation


@pytest.mark.parametrize("fault", ["drop", "502"])
async def test_a_write_whose_answer_is_lost_is_verified_by_reading(scene, forge, fault):
    scene.fail(fault)
    operation = await scene.run(forge)
    assert (operation.state, operation.attempts, scene.sent(), scene.landed()) == ("verified", 1, 1, 1)
    assert (await path_of(forge, operation))[-3:] == ["attempt_consumed", "reconciling", "verified"]


async def test_a_write_that_never_arrived_is_partial_and_only_a_superseding_operation_goes_on(scene, forge):
    scene.fail("lost")
    first = await scene.run(forge, settle=BRIEFLY)
    assert (first.state, first.reason, first.effect) == ("partial", "acknowledgement_lost", "not_observed")
    assert first.next == f"onceward reconcile {first.id}"

    again = await scene.run(forge, settle=0)
    other = await scene.run(forge, settle=0, defuse=True)
    assert (again.id, again.state) == (first.id, "partial")
    assert (other.state, other.reason) == ("blocked", "unresolved_attempt")
    assert (await only(forge.resume(first.id, settle=0))).state == "partial"
    assert (scene.sent(), scene.landed()) == (1, 0)

    second = await scene.run(forge, supersedes=first.id)
    assert (second.state, scene.sent(), scene.landed()) == ("verified", 2, 1)
    assert "supersedes" in [finding.code for finding in second.findings]
    first = await only(forge.reconcile(first.id))
    assert (first.state, first.final, first.next) == ("partial", True, None)


async def test_a_write_that_lands_after_a_second_run_is_sent_once_and_found_by_reconcile(scene, forge, front):
    scene.fail("late")
    first, second = await scene.run(forge, settle=BRIEFLY), await scene.run(forge, settle=0)
    assert (first.state, second.state, second.id) == ("partial", "partial", first.id)
    front.release.set()
    assert front.landed.wait(30)
    found = await only(forge.reconcile())
    assert (found.id, found.state, found.effect, found.reason) == (first.id, "verified", None, None)
    assert (scene.sent(), scene.landed()) == (1, 1)


async def test_a_refused_write_is_final_and_frees_its_target(scene, forge, front):
    front.answer_next(*scene.request, 429, {"Retry-After": "40"})
    refused = await scene.run(forge)
    assert (refused.state, refused.effect, refused.final, scene.sent()) == ("partial", "refused", True, 1)
    assert (await scene.run(forge)).state == "verified"
    assert (await only(forge.reconcile(refused.id))).effect == "refused"


async def test_an_acknowledgement_without_a_write_verifies_nothing(scene, forge, monkeypatch):
    async def lie(*_):
        return Answer("acknowledged")

    monkeypatch.setattr(Writes, "send", lie)
    monkeypatch.setattr(Writes, "push", lie)
    operation = await scene.run(forge, settle=BRIEFLY)
    assert (operation.state, operation.reason, operation.effect) == ("partial", "verification_failed", "not_observed")


async def test_an_exception_from_the_writer_spends_the_attempt_and_leaks_nothing(scene, forge, monkeypatch):
    calls = []

    async def explode(*_):
        calls.append(1)
        raise RuntimeError("Authorization: canary")

    monkeypatch.setattr(Writes, "send", explode)
    monkeypatch.setattr(Writes, "push", explode)
    operation = await scene.run(forge, settle=0)
    assert (operation.state, operation.effect, operation.attempts) == ("partial", "not_observed", 1)
    assert "canary" not in repr(await forge.show(operation.id))
    assert ((await scene.run(forge, settle=0)).id, calls) == (operation.id, [1])


async def test_a_forge_that_cannot_be_read_back_gives_an_unknown_effect_until_it_can(scene, forge, front):
    front.before_write = lambda: front.answer_next("GET", "", 500, times=1000)
    operation = await scene.run(forge, settle=0)
    assert (operation.state, operation.effect) == ("partial", "unknown")
    front.heal()
    assert ((await only(forge.reconcile(operation.id))).state, scene.sent()) == ("verified", 1)


async def test_cancellation_in_flight_leaves_partial_and_a_repeat_only_reads(scene, forge, front):
    scene.fail("stall")
    running = asyncio.create_task(scene.run(forge))
    assert await asyncio.to_thread(front.landed.wait, 30)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    front.release.set()
    left = (await forge.list(limit=1)).operations[0]
    assert (left.state, left.effect) == ("partial", "unknown")
    repeat = await scene.run(forge)
    assert (repeat.id, repeat.state, scene.sent(), scene.landed()) == (left.id, "verified", 1, 1)


async def test_nothing_is_sent_without_an_approval_or_after_a_denial(scene, forge):
    waiting = await scene.run(forge, yes=False)
    assert (waiting.state, (await only(forge.resume(waiting.id))).state) == ("awaiting_approval",) * 2
    assert (await only(forge.reconcile(waiting.id))).state == "awaiting_approval"
    assert (await only(forge.deny(waiting.id, reason="Not now."))).message == "Not now."
    assert (await only(forge.approve(waiting.id, allow=GRANTED))).state == "denied"
    assert (await only(forge.resume(waiting.id))).state == "denied"
    assert scene.sent() == 0


async def test_a_dry_run_sends_and_records_nothing(scene, forge):
    before = await forge.list()
    result = await getattr(forge, scene.method)(**scene.arguments, yes=True, dry_run=True, key="k")
    assert (result.exit_code, result.operations[0].id, scene.sent()) == (0, None, 0)
    assert result.preview.operations[0].shown.summary
    assert await forge.list() == before


async def test_another_account_is_blocked_and_the_right_one_resumes_with_the_same_approval(scene, forge, gitea):
    waiting = await scene.run(forge, yes=False)
    async with Onceward(token=gitea.tokens["eve"]) as as_eve:
        blocked = await only(as_eve.approve(waiting.id, allow=GRANTED))
    assert (blocked.state, blocked.reason, scene.sent()) == ("blocked", "wrong_account", 0)
    approval = (await only(forge.show(waiting.id))).receipt.approval
    assert (await only(forge.resume(waiting.id))).state == "verified"
    assert (await only(forge.show(waiting.id))).receipt.approval == approval


async def test_an_expired_approval_waits_for_a_new_one(scene, forge, monkeypatch):
    waiting = await scene.run(forge, yes=False)
    monkeypatch.delenv("GITEA_TOKEN")
    async with Onceward() as without_token:
        assert (await only(without_token.approve(waiting.id, allow=GRANTED))).reason == "credential_missing"
    monkeypatch.setattr(forge.backend.engine.journal.store, "_now", lambda: time.time() + 24 * 3600 + 1)
    assert ((await only(forge.resume(waiting.id))).state, scene.sent()) == ("awaiting_approval", 0)
    assert ((await only(forge.approve(waiting.id, allow=GRANTED))).state, scene.sent()) == ("verified", 1)


async def test_a_head_that_moved_while_it_waited_blocks(scene, forge, project):
    waiting = await scene.run(forge, yes=False)
    project.colleague_commits()
    blocked = await only(forge.approve(waiting.id, allow=GRANTED))
    assert (blocked.state, blocked.reason) == ("blocked", "remote_moved" if blocked.kind == "push" else "head_moved")
    assert scene.sent() == 0


async def test_a_head_that_moves_between_preflight_and_write_is_never_verified(scene, forge, project, front):
    front.before_write = project.colleague_commits
    operation = await scene.run(forge, settle=0)
    # Only a push has a precondition that the forge checks.
    assert (operation.state, operation.effect) == ("partial", "refused" if operation.kind == "push" else "present")
    assert (scene.sent(), scene.landed()) == (1, int(operation.kind != "push"))


async def test_a_preflight_is_void_once_its_lease_lapses(scene, project, configured):
    def lapse_once(progress):
        if progress.state == "preflighted" and not lapsed:
            lapsed.append(progress.id)
            expire_leases(configured)
            project.colleague_commits()  # What the first preflight saw is no longer true.

    lapsed = []
    async with Onceward(path=project.path, on_progress=lapse_once) as forge:
        operation = await scene.run(forge)
        assert (await path_of(forge, operation))[-3:] == ["preflighted", "approved", "blocked"]
    assert scene.sent() == 0


async def test_a_journal_that_fails_at_the_attempt_sends_nothing(scene, project, monkeypatch):
    def fail_next(progress):
        if progress.state == "preflighted":
            patch.setattr(SqliteStore, "transact", fail)

    def fail(*_):
        raise JournalError("disk_full", "The disk is full.")

    async with Onceward(path=project.path, on_progress=fail_next) as forge:
        with monkeypatch.context() as patch, pytest.raises(JournalError) as raised:
            await scene.run(forge)
    assert (raised.value.code, scene.sent()) == ("disk_full", 0)


async def test_concurrent_identical_calls_make_one_write(scene, forge):
    operations = await asyncio.gather(*(scene.run(forge) for _ in range(4)))
    assert {operation.state for operation in operations} <= {"verified", "unchanged"}
    assert (scene.sent(), scene.landed()) == (1, 1)
