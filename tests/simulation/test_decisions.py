"""What an approval covers, and how it is taken back."""

import pytest

from onceward import JournalError, UsageError
from onceward.engine.run import Run
from onceward.operations.registry import OPERATIONS
from onceward.operations.text import section
from onceward.testing import Fault
from support.sandboxes import granted, last
from support.scenes import codes, deliver


async def test_a_section_that_changed_after_the_preview_is_not_overwritten(box, opened):
    waiting = last(await box.pr_body(body="Second."))
    preview = await box.preview(waiting.id)
    box.repository.edit(opened, section.place(opened.body, "Another bot's report.", None))  # As its Onceward would.
    await box.approve(waiting.id, digest=preview.digest)
    assert "Another bot's report." in opened.body


async def test_a_yes_given_before_an_edit_does_not_overwrite_it_on_resume(box, opened):
    box.faults.reads = Fault.UNREACHABLE
    paused = last(await box.pr_body(body="Second.", overwrite=True, yes=True))
    box.faults.reads = None
    box.clock.advance(20 * 3600)
    box.repository.edit(opened, opened.body.replace("Body.", "A person's later words."))
    await box.resume(paused.id)
    assert "A person's later words." in opened.body


async def test_a_newer_result_that_is_unchanged_still_replaces_the_waiting_one(box, opened):
    good = box.checkout.head
    box.checkout.commit(message="A mistake")
    mistaken = last(await deliver(box, yes=False, body="Wrong."))
    box.checkout.head = good
    assert (await deliver(box, yes=False)).ok
    await box.approve(mistaken.id)
    assert box.repository.branches["work"] == good


async def test_our_pull_request_with_text_added_around_our_section_is_present(box):
    box.faults.next_writes(None, Fault.LATE)
    lost = last(await deliver(box))
    await box.forge.settle()
    (pull,) = box.repository.pulls
    box.repository.edit(pull, pull.body + "\n\n- [ ] A reviewer's checklist")
    seen = last(await box.reconcile(lost.id))
    box.checkout.commit()
    assert (seen.effect, last(await deliver(box)).reason) == ("present", None)


async def test_the_approver_grants_the_ordinary_patch_by_name_also_in_direct_mode(box, opened):
    assert (await box.comment(note="Old.", yes=True)).ok
    waiting = last(await box.correct(note="New.", accept_ordinary_patch=True))  # As the MCP tool submits it.
    assert "--allow ordinary-patch" in waiting.next
    assert last(await box.approve(waiting.id)).state == "awaiting_approval"


async def test_void_approvals_reaches_one_that_a_resume_left_waiting(box, monkeypatch):
    box.repository.archived = True
    paused = last(await box.push(yes=True))
    box.repository.archived = False
    with monkeypatch.context() as cut:
        cut.setattr(Run, "proceed", lambda *_: 1 / 0)  # The backup is taken here.
        with pytest.raises(ZeroDivisionError):
            await box.resume(paused.id)
    await box.void_approvals()
    await box.resume(paused.id)
    assert not box.forge.writes


@pytest.mark.parametrize(("hours", "state"), [(23, "verified"), (25, "awaiting_approval")])
async def test_a_yes_that_had_no_plan_lasts_from_when_it_was_given(box, hours, state):
    box.faults.reads = Fault.UNREACHABLE
    paused = last(await box.push(yes=True))
    box.faults.reads = None
    box.clock.advance(hours * 3600)
    assert last(await box.resume(paused.id)).state == state


async def test_an_operation_of_a_newer_machine_is_not_sent_by_an_older_one(box, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(OPERATIONS["push"].machine, "version", 2)
        waiting = last(await box.push())
    with pytest.raises(JournalError, match="newer Onceward"):
        await box.approve(waiting.id)
    assert not box.forge.writes


async def test_an_approver_can_take_back_the_approval_of_a_blocked_delivery(box):
    waiting = last(await deliver(box, yes=False))
    box.repository.archived = True
    assert last(await box.approve(waiting.id)).reason == "repository_archived"
    assert [each.state for each in (await box.deny(waiting.id)).operations] == ["denied"] * 2
    box.repository.archived = False
    assert ((await box.resume(waiting.id)).exit_code, box.forge.writes) == (3, [])


async def test_a_stored_failure_says_that_a_new_try_takes_a_new_key(box):
    box.faults.next_writes(Fault.UNREACHABLE)
    assert last(await box.push(yes=True, key="k")).effect == "not_sent"
    assert "new key" in (await box.push(yes=True, key="k")).notices[0]


async def test_a_worker_may_ask_to_supersede_anothers_attempt_that_is_in_its_way(box):
    async with granted(box, "one", "worker"):
        lost = last(await box.push())
    box.faults.next_writes(Fault.LOST_REQUEST)
    assert last(await box.approve(lost.id)).effect == "not_observed"
    async with granted(box, "elsewhere", "worker", repos=["other/*"]):
        with pytest.raises(UsageError, match="no operation"):
            await box.push(supersedes=lost.id)
    async with granted(box, "two", "worker"):
        assert f"--supersedes {lost.id}" in last(await box.push()).message
        asked = last(await box.push(supersedes=lost.id))
    assert (asked.state, (await box.approve(asked.id)).ok) == ("awaiting_approval", True)


async def test_an_abandoned_attempt_is_left_alone_and_pruned_but_still_holds_its_target(box, opened):
    box.faults.next_writes(Fault.LOST_REQUEST)
    lost = last(await box.comment(note="Ready.", yes=True))
    async with granted(box, "narrow", "approver", branches=["docs/*"]):
        with pytest.raises(UsageError, match="does not cover"):
            await box.abandon(lost.id)
    abandoned = last(await box.abandon(lost.id, reason="It is moot."))
    assert (abandoned.state, abandoned.final, abandoned.next) == ("partial", True, None)
    assert "moot" in abandoned.message
    assert last(await box.show(lost.id)).receipt.abandoned_by == lost.submitter
    assert (last(await box.abandon(lost.id)), (await box.reconcile()).operations) == (abandoned, ())

    box.clock.advance(31 * 86400)
    await box.prune()
    assert last(await box.preview(lost.id)).shown is None
    assert last(await box.comment(note="Ready.", yes=True)).reason == "unresolved_attempt"
    again = last(await box.comment(note="Ready.", yes=True, supersedes=lost.id))
    assert again.state == "verified"
    with pytest.raises(UsageError, match="partial"):
        await box.abandon(again.id)


async def test_a_write_that_is_still_not_seen_names_the_way_on(box):
    box.faults.next_writes(Fault.LOST_REQUEST)
    lost = last(await box.push(yes=True))
    assert f"--supersedes {lost.id}" in lost.message


async def test_a_first_delivery_says_that_it_does_not_use_a_status(box):
    assert "no-handoff" in codes(await deliver(box, status="blocked"), "note")


async def test_a_worker_is_told_to_wait_and_who_records_evidence(box):
    async with granted(box, "robin", "worker"):
        waiting = last(await box.push(require_evidence=["unit"]))
        told = [waiting, last(await box.status(waiting.id)), last(await box.show(waiting.id)), last(await box.list())]
    assert {each.next for each in told} == {f"onceward wait {waiting.id}"}
    assert f"--operation {waiting.id}" in last(await box.approve(waiting.id)).message


async def test_values_of_the_wrong_type_are_bad_usage(box):
    calls = (box.list(since="2h"), box.list(commit=7), box.show(None), box.approve(object()), box.deny(7))
    for call in (*calls, box.grant("robin", role="worker", repos=["shop"])):
        with pytest.raises(UsageError):
            await call


@pytest.mark.parametrize("options", [{}, {"dry_run": True}], ids=["submitted", "dry run"])
async def test_nobody_is_asked_to_approve_a_pull_request_for_a_commit_that_was_not_pushed(box, options):
    assert last(await box.pr(title="Title", body="Body.", **options)).reason == "head_moved"


async def test_nobody_is_asked_to_approve_text_about_a_commit_that_was_not_pushed(box, opened):
    box.checkout.commit()
    results = [await box.pr_body(body="Second."), await box.comment(note="Ready.")]
    assert [last(result).reason for result in results] == ["head_moved", "head_moved"]


async def test_a_pull_request_may_wait_beside_the_push_of_its_commit(box):
    waiting = [last(await box.push()), last(await box.pr(title="Title", body="Body."))]
    assert [last(await box.approve(each.id)).state for each in waiting] == ["verified", "verified"]
