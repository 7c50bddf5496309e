"""Each guard on the forge, with its claim made false in each way while the operation waits."""

import pytest
from msgspec.structs import replace

from onceward.testing import Fault, shapes
from support.sandboxes import granted, hold_for_long, last, submit
from support.scenes import GRANTED, KINDS, deliver

READER = {"permissions": {"push": False, "pull": True}}
BY_EVE = {"user": shapes.user("eve")}


async def approved(box, waiting):
    done = last(await box.approve(waiting.id, allow=GRANTED))
    return done.reason or done.state, len(box.forge.writes)


@pytest.mark.parametrize(
    ("kind", "changes", "reason"),
    [
        *((kind, {}, None) for kind in KINDS),
        *((kind, {"user": {"id": 9}}, "wrong_account") for kind in KINDS),
        *((kind, {"repository": {"id": 999}}, "repository_replaced") for kind in KINDS),
        *((kind, {"repository": {"archived": True}}, "repository_archived") for kind in KINDS),
        ("push", {"repository": READER}, "not_permitted"),
        ("pr", {"repository": {"has_pull_requests": False}}, "base_invalid"),
        ("pr", {"label": {"name": "Bug"}}, "name_unknown"),
        ("pr-body", {"repository": READER, "pull": BY_EVE}, "not_permitted"),
        ("pr-body", {"repository": READER}, None),
        ("pr-body", {"pull": BY_EVE}, None),
        ("comment", {"repository": READER, "pull": {"is_locked": True}}, "conversation_locked"),
        ("comment", {"repository": READER}, None),
        ("comment", {"pull": {"is_locked": True}}, None),
        ("correction", {"event": {"created_at": "yesterday"}}, "readback_unsound"),
    ],
    ids=str,
)
async def test_preflight_goes_by_what_the_forge_says_now(box, misreport, kind, changes, reason):
    waiting = await submit(box, kind)
    for shape, fields in changes.items():
        misreport(shape, **fields)
    assert await approved(box, waiting) == ((reason, 0) if reason else ("verified", 1))


MEDDLING = {
    "a push": lambda home: home.commit("work"),
    "closing": lambda home: home.close(home.pulls[0]),
    "a pull request": lambda home: home.open_pull("work", title="Theirs"),
    "an edit of the body": lambda home: home.edit(home.pulls[0], home.pulls[0].body.replace("Old", "Their")),
    "an edit of the comment": lambda home: home.edit(each := home.pulls[0].comments[0], each.body + "More."),
}


@pytest.mark.parametrize(
    ("kind", "meddling", "reason"),
    [
        ("push", "a push", "remote_moved"),
        *((kind, "a push", "head_moved") for kind in KINDS[1:]),
        *((kind, "closing", "pull_closed") for kind in KINDS[2:]),
        ("pr", "a pull request", "pull_exists"),
        ("pr-body", "an edit of the body", "body_changed"),
        ("correction", "an edit of the comment", "comment_changed"),
    ],
)
async def test_preflight_sees_what_a_colleague_did_meanwhile(box, kind, meddling, reason):
    waiting = await submit(box, kind)
    MEDDLING[meddling](box.repository)
    assert await approved(box, waiting) == (reason, 0)


@pytest.mark.parametrize(
    ("asked", "reason"),
    [
        ({"base": "nowhere"}, "base_invalid"),
        ({"base": "work"}, "base_invalid"),
        ({"reviewers": ["bot"]}, "name_unknown"),
        ({"reviewers": ["nobody"]}, "name_unknown"),
        ({"assignees": ["nobody"]}, "name_unknown"),
    ],
    ids=str,
)
async def test_a_pull_request_that_the_forge_would_reject_is_not_put_before_an_approver(box, asked, reason):
    assert (await submit(box, "pr", **asked)).reason == reason


async def test_a_result_counts_as_there_only_if_it_is_ours_and_the_only_one(box, opened):
    home, again = box.repository, {"title": "Title", "body": "Body.", "yes": True}
    assert (await box.comment(note="Ready.", yes=True)).ok
    home.comment(opened, opened.comments[0].body, user="bot")
    assert last(await box.comment(note="Ready.", yes=True)).reason == "correlation_taken"
    opened.user = "eve"
    assert last(await box.pr(**again)).reason == "pull_exists"
    opened.user = "bot"
    assert last(await box.pr(**again)).state == "unchanged"
    home.open_pull("work", title=opened.title, body=opened.body, user="bot")
    assert not (await box.pr(**again)).ok


async def test_a_body_that_holds_the_text_is_not_unchanged_on_another_head(box, opened):
    box.repository.commit("work")
    assert last(await box.pr_body(body="Body.", yes=True)).reason == "head_moved"


@pytest.mark.parametrize("push", ["denied", "verified"])
async def test_only_a_push_that_is_still_to_come_stands_in_for_the_head(box, push):
    id = last(await box.push()).id
    await (box.deny(id) if push == "denied" else box.approve(id))
    assert last(await box.pr(title="Title", body="Body.")).state == (
        "blocked" if push == "denied" else "awaiting_approval"
    )
    box.repository.branches["work"] = main = box.repository.branches["main"]
    stopped = last(await box.pr(title="Another", body="Body."))
    assert (stopped.reason, main[:10] in stopped.message) == ("head_moved", True)


async def test_a_target_that_another_command_keeps_holding_blocks_until_it_lets_go(box):
    waiting = await submit(box, "push")
    await hold_for_long(box, waiting.id)
    assert await approved(box, waiting) == ("lease_busy", 0)
    assert last(await box.resume(waiting.id)).state == "verified"


@pytest.mark.parametrize(("worker", "may_reconcile"), [(None, True), ("robin", True), ("sam", False)])
async def test_only_one_who_can_see_an_unresolved_attempt_is_told_to_reconcile_it(box, worker, may_reconcile):
    async with granted(box, "robin", "worker"):
        lost = await submit(box, "push", fault=Fault.LOST_REQUEST)
        robin = box.backend
    await box.approve(lost.id)
    box.checkout.commit()
    owner = box.backend
    async with granted(box, "sam", "worker"):
        box._backend = {None: owner, "robin": robin, "sam": box.backend}[worker]
        stopped = last(await box.push())
    assert (stopped.reason, stopped.next == f"onceward reconcile {lost.id}") == ("unresolved_attempt", may_reconcile)


@pytest.mark.parametrize(("newer", "outcome"), [("approve", "replaced"), ("deny", "verified")])
async def test_a_blocked_operation_does_not_resume_past_a_newer_one(box, opened, newer, outcome):
    box.repository.archived = True
    older = last(await box.pr_body(body="Older.", yes=True))
    box.repository.archived = False
    await getattr(box, newer)(last(await box.pr_body(body="Newer.")).id)
    resumed = last(await box.resume(older.id))
    assert (resumed.reason or resumed.state) == outcome


@pytest.mark.parametrize("how", ["closed", "merged"])
async def test_a_pull_request_that_ended_is_named_as_what_it_is(box, opened, how):
    (box.repository.merge if how == "merged" else box.repository.close)(opened)
    assert f"is {how}" in last(await box.comment(pr=1, note="Ready.")).message
    box.checkout.commit()
    assert f"was {how}" in last(await box.push()).message


async def test_a_comment_counts_as_corrected_only_from_what_it_once_said(box, opened):
    assert (await box.comment(note="First.", yes=True)).ok
    assert (await box.correct(note="Second.", accept_ordinary_patch=True, yes=True)).ok
    results = [last(await box.comment(note=note, yes=True)) for note in ("First.", "Second.", "Third.")]
    assert [each.reason or each.state for each in results] == ["unchanged", "unchanged", "correlation_taken"]


@pytest.mark.parametrize("other", [{"title": "Another"}, {"body": "Another."}], ids=str)
async def test_a_pull_request_with_other_text_is_not_the_intended_one(box, opened, other):
    assert last(await box.pr(**{"title": "Title", "body": "Body."} | other)).reason == "pull_exists"


async def test_two_pull_requests_as_intended_are_not_the_one(box, opened):
    box.repository.close(opened)
    waiting = last(await box.pr(title="Title", body="Body.", new_pr=True))
    for _ in range(2):
        box.repository.open_pull("work", title=opened.title, body=opened.body, user="bot")
    assert last(await box.approve(waiting.id)).reason == "pull_exists"


@pytest.mark.parametrize(("fork", "reason"), [("ada/project", None), ("eve/project", None), (None, "remote_mismatch")])
async def test_a_pull_request_goes_only_between_a_fork_and_its_parent(box, monkeypatch, fork, reason):
    ids, true = {box.repository.id, box.forge.create("eve/project").id}, shapes.repository
    box.repository.push("work", box.checkout.head)

    def repository(of):
        return true(of) | ({"parent": {"id": min(ids - {of.id})}} if of.name == fork else {})

    monkeypatch.setattr(shapes, "repository", repository)
    assert last(await box.pr(title="Title", body="Body.", repo="eve/project")).reason == reason


async def test_a_push_to_an_archived_fork_is_not_permitted(box, misreport):
    upstream, box.repository.archived = box.forge.create("eve/project"), True
    misreport("repository", parent={"id": upstream.id})
    assert last(await box.push(repo="eve/project")).reason == "not_permitted"


async def test_a_rebase_under_way_blocks(box, monkeypatch):
    worktree = replace(box.checkout.worktree(), under_way="rebase")
    monkeypatch.setattr(box.checkout, "worktree", lambda branch: worktree)
    assert last(await box.push()).reason == "worktree_busy"


async def test_a_pull_request_by_number_needs_no_checkout(box, opened, monkeypatch):
    monkeypatch.setattr(box.checkout, "worktree", lambda branch: None)
    assert (await box.comment(repo="ada/project", pr=1, yes=True)).ok


async def test_a_journal_that_will_vanish_must_be_accepted(box):
    box.backend.engine.journal_is_ephemeral = True
    assert [last(await box.push(ephemeral_journal=each)).reason for each in (False, True)] == [
        "journal_ephemeral",
        None,
    ]


async def test_the_owner_is_told_to_record_missing_evidence_in_person(box):
    assert "Record one: onceward evidence run unit --" in last(await box.push(require_evidence=["unit"])).message


async def test_a_branch_with_nothing_new_opens_no_pull_request(box):
    box.checkout.head = box.repository.branches["main"]
    assert (await submit(box, "pr")).reason == "nothing_to_deliver"


async def test_a_push_for_a_pull_request_that_was_closed_meanwhile_blocks_though_it_builds_on_nothing(box, opened):
    old, box.checkout.head = box.checkout.head, box.repository.branches["main"]
    box.checkout.commit()
    waiting = last(await box.push(force_with_lease=old))
    box.repository.close(opened)
    assert last(await box.approve(waiting.id)).reason == "pull_closed"


async def test_overwrite_covers_the_edit_that_was_there(box, opened):
    box.repository.edit(opened, opened.body.replace("Body.", "Theirs."))
    assert (await box.pr_body(body="Ours.", overwrite=True, yes=True)).ok


async def test_a_correction_that_is_there_is_not_sent_again(box):
    assert (await submit(box, "correction", yes=True)).state == "verified"
    assert last(await box.correct(note="Words.", accept_ordinary_patch=True, yes=True)).state == "unchanged"


async def test_a_correction_that_no_profile_could_verify_names_none(box, opened):
    source = box.repository.open_issue("The task")
    assert (await box.comment(note="Old.", source=source.number, yes=True)).ok
    source.timeline[-1].ref_action = "neutered"
    stopped = last(await box.correct(note="New.", accept_ordinary_patch=True))
    assert (stopped.reason, "No profile permits that" in stopped.message) == ("profile_required", True)


async def test_a_pull_request_behind_a_hopeless_push_names_that_and_not_the_head(box):
    box.repository.commit("work")
    await deliver(box)
    assert [each.reason for each in (await box.list()).operations] == ["delivery_stopped", "not_fast_forward"]
