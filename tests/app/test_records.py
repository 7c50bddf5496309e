"""What the journal keeps of an operation, and what it never shows."""

import logging
import traceback

import msgspec
import pytest

from onceward import JournalError, Onceward, UsageError
from onceward.fsm.entries import RECEIPT_BYTES_MAX
from support.journals import sql
from support.scenes import FIRST, deliver, states

CANARY = "canary" + "-7f3a"


async def test_a_receipt_says_who_approved_what_and_how_each_guard_went(project, forge):
    commit = project.commit()
    push, pr = (await deliver(forge)).operations
    (shown,) = (await forge.show(pr.id)).operations
    receipt = shown.receipt
    assert [step.target for step in shown.history] == [
        *("awaiting_approval", "approved", "preflighted", "attempt_consumed", "verifying", "verified")
    ]
    assert (receipt.machine, receipt.format, receipt.coordinator, receipt.state) == ("pr/1", 1, 1, "verified")
    assert (receipt.after, receipt.account, receipt.commit, receipt.pull) == (push.id, "bot", commit, 1)
    assert (receipt.approval.approver, receipt.approval.method) == (receipt.submitter, "yes")
    assert receipt.approval.expires_at - receipt.approval.at == pytest.approx(24 * 3600)
    assert receipt.attempt.intent_digest == receipt.intent_digest
    assert receipt.attempt.before_digest != receipt.attempt.after_digest
    assert {name for name, held in receipt.guards.items() if not held} == {
        "pull_is_there_or_merged",
        "approval_has_lapsed",
    }
    assert {"account_is_as_approved", "lease_is_held", "no_pull_is_open", "readback_verifies"} <= receipt.guards.keys()


async def test_a_receipt_stays_bounded_however_many_findings_there_are(project, forge):
    paths = [f".gitea/workflows/{'long-' * 30}{n}.yml" for n in range(300)]
    project.commit(dict.fromkeys(paths, "on: push\n"))
    push, _ = (await deliver(forge, allow=[f"protected-path:{path}" for path in paths])).operations
    receipt = (await forge.show(push.id)).operations[0].receipt
    assert (push.state, len(push.findings), receipt.findings_count) == ("verified", 300, 300)
    assert len(msgspec.json.encode(receipt)) <= RECEIPT_BYTES_MAX


async def test_a_canary_in_the_payload_reaches_no_log_error_public_record_or_receipt(
    project, forge, configured, caplog
):
    caplog.set_level(logging.DEBUG)
    text = {"title": CANARY, "body": f"{CANARY} @ada fixes #1", "note": CANARY}
    project.commit({"file": CANARY}, CANARY)
    project.front.answer_next("POST", "/pulls", 422, body=CANARY.encode())
    seen = [await deliver(forge, **text, key="k"), await deliver(forge, **text)]
    project.commit()
    seen += [await deliver(forge, **text), await forge.comment(note=CANARY + "!", yes=True)]
    seen += [await forge.correct(note=CANARY + " @eve", accept_ordinary_patch=True, yes=True)]
    seen += [await forge.correct(note=CANARY + "?", accept_ordinary_patch=True, yes=True)]
    seen += [await forge.show(each.id) for each in (await forge.list()).operations]
    public = [msgspec.json.encode(seen).decode(), repr(seen), repr(await forge.preview(seen[0].operations[0].id))]
    for bad in ({"key": "k"}, {"labels": [CANARY * 100]}, {"status": CANARY + "\n"}, {"draft": CANARY}):
        with pytest.raises(UsageError) as raised:
            await deliver(forge, **text, **bad)
        public += traceback.format_exception(raised.value)
    records = sql(configured, "SELECT record FROM operations UNION ALL SELECT record FROM history")
    assert CANARY not in "".join([*public, repr(records), caplog.text])
    assert CANARY in repr(sql(configured, "SELECT record FROM payloads"))


async def test_a_pause_for_a_credential_saves_its_own_payload_with_the_prior_approval(project, forge, configured):
    project.commit()
    id = (await forge.push()).operations[0].id
    async with Onceward(token="0" * 40) as expired:
        assert (await expired.approve(id)).operations[0].reason == "credential_rejected"
    payloads = [msgspec.json.decode(row[0]) for row in sql(configured, "SELECT record FROM payloads ORDER BY rowid")]
    assert [payload["prior_approval"] is not None for payload in payloads] == [False, True]
    assert states(await forge.resume(id)) == FIRST[:1]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE payloads SET record = CAST(replace(record, 'Body.', 'Evil.') AS BLOB)",
        "UPDATE payloads SET record = CAST(replace(record, '{\"', '{\"new\":1,\"') AS BLOB)",
        "UPDATE operations SET record = CAST(replace(record, '\"format\":1', '\"format\":2') AS BLOB)",
    ],
    ids=["changed content", "unknown field", "unknown format"],
)
async def test_a_damaged_record_sends_nothing(project, forge, configured, damage):
    project.commit()
    project.push_as("bot", "work")
    id = (await forge.pr(title="T", body="Body.")).operations[0].id
    sql(configured, damage)
    with pytest.raises(JournalError, match="damaged"):
        await forge.approve(id)
    assert project.front.writes() == []


async def test_an_unknown_id_is_a_usage_error(forge):
    for action in (forge.show, forge.approve, forge.deny, forge.resume, forge.reconcile, forge.preview):
        for id in ("0" * 24, "", "\x00'; --"):
            with pytest.raises(UsageError, match="no operation"):
                await action(id)
