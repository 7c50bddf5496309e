"""Pruning, voiding approvals and the bound on lists."""

import pytest

from onceward import Onceward, UsageError
from support.scenes import prepare, states

PRIVATE = "private-words-that-must-go"


@pytest.fixture
def no_retention(configured):
    configured.mkdir()
    (configured / "onceward.toml").write_text("retention_days = 0\n")


def on_disk(home):
    return b"".join(file.read_bytes() for file in home.glob("journal.db*"))


async def test_prune_keeps_what_is_within_its_retention(project, forge, configured):
    project.commit()
    await forge.evidence_run("unit", ["echo", "some output"])
    first = (await forge.deliver(title="T", body=PRIVATE, yes=True)).operations[0]
    assert await forge.prune() == 0
    bundle = await forge.export(first.id)
    assert PRIVATE.encode() in bundle
    assert b'"output":"some output\\n"' in bundle


async def test_pruned_bytes_leave_the_files_of_an_open_journal_and_receipts_stay(
    project, no_retention, forge, configured
):
    project.commit()
    pr = (await forge.deliver(title="T", body=PRIVATE, yes=True)).operations[1]
    shown = await forge.show(pr.id)
    assert PRIVATE.encode() in on_disk(configured)
    assert await forge.prune() == 2
    assert PRIVATE.encode() not in on_disk(configured)
    assert await forge.show(pr.id) == shown
    assert await forge.prune() == 0


async def test_prune_deletes_the_output_of_old_evidence_and_the_run_still_counts(
    project, no_retention, forge, configured
):
    project.commit({"log.txt": PRIVATE})
    await forge.evidence_run("unit", ["cat", "log.txt"])
    assert PRIVATE.encode() in on_disk(configured)
    await forge.prune()
    assert PRIVATE.encode() not in on_disk(configured)
    assert (await forge.push(yes=True, require_evidence=["unit"])).ok


async def test_prune_keeps_a_waiting_delivery_with_the_output_of_its_evidence(project, no_retention, forge):
    project.commit({"log.txt": PRIVATE})
    await forge.evidence_run("unit", ["cat", "log.txt"])
    waiting = (await forge.deliver(title="T", body="B")).operations[0]
    assert await forge.prune() == 0
    assert PRIVATE.encode() in await forge.export(waiting.id)
    assert (await forge.approve(waiting.id)).ok


async def test_prune_keeps_what_a_write_that_may_still_land_needs(project, no_retention, forge):
    scene = await prepare("comment", project, forge)
    scene.fail("lost")
    partial = await scene.run(forge, settle=0)
    assert (partial.state, await forge.prune()) == ("partial", 0)
    assert states(await forge.reconcile(partial.id, settle=0)) == [("comment", "partial")]


async def test_a_voided_approval_sends_nothing_until_it_is_given_again(project, forge, configured):
    project.commit()
    waiting = (await forge.push()).operations[0]
    async with Onceward(token="0" * 40, path=project.path) as expired:
        assert states(await expired.approve(waiting.id)) == [("push", "blocked")]
    assert await forge.void_approvals() == 1
    assert await forge.void_approvals() == 0
    assert states(await forge.resume(waiting.id)) == [("push", "awaiting_approval")]
    assert project.front.writes() == []
    assert (await forge.approve(waiting.id)).ok
    assert await forge.void_approvals() == 0


@pytest.mark.parametrize("scopes", [("read:repository", "read:user"), ()], ids=["planned", "unplanned"])
async def test_the_yes_of_a_blocked_submission_is_voided_too(project, forge, gitea, scopes):
    project.commit()
    async with Onceward(token=gitea.token("bot", *scopes) if scopes else "0" * 40, path=project.path) as hampered:
        (blocked,) = (await hampered.push(yes=True)).operations
    assert (await forge.void_approvals(), await forge.void_approvals()) == (1, 0)
    assert states(await forge.resume(blocked.id)) == [("push", "awaiting_approval")]
    assert project.front.writes() == []


@pytest.mark.parametrize("limit", [0, -1, 1001, 2**70])
async def test_a_list_limit_out_of_bounds_is_refused(tmp_path, limit):
    async with Onceward(home=tmp_path) as forge:
        with pytest.raises(UsageError, match="limit|1 to 1000"):  # noqa: RUF043
            await forge.list(limit=limit)
