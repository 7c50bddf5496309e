"""Each guard on the forge, with its claim made false in each way while the operation waits."""

import pytest

from onceward.fsm.journal.leases import LEASE_S
from onceward.fsm.session import LEASE_WAIT_MAX_S
from onceward.testing import shapes
from support.sandboxes import last, submit
from support.scenes import GRANTED, KINDS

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
    box.repository.branches["work"] = box.repository.branches["main"]
    assert last(await box.pr(title="Another", body="Body.")).reason == "head_moved"


async def test_a_target_that_another_command_keeps_holding_blocks_until_it_lets_go(box):
    waiting, journal = await submit(box, "push"), box.backend.engine.journal

    def hold(ledger):
        lease = ledger.leases.acquire(ledger.operations.get(waiting.id).proposed.target)
        ledger.leases._expire(lease, ledger.now + LEASE_WAIT_MAX_S + LEASE_S)

    await journal.transact(hold, "write")
    assert await approved(box, waiting) == ("lease_busy", 0)
    assert last(await box.resume(waiting.id)).state == "verified"
