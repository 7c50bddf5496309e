"""Delivering through a broker."""

from support.scenes import states

pytest_plugins = ["support.brokers"]

WAITING = [("push", "awaiting_approval"), ("pr", "awaiting_approval")]
FIRST = [("push", "verified"), ("pr", "verified")]
REWORK = [("push", "verified"), ("pr-body", "verified"), ("comment", "verified")]


async def test_a_worker_delivers_and_reworks_and_its_tracking_ref_follows(project, worker, approver):
    for expected in (FIRST, REWORK):
        commit, sent = project.commit(), len(project.front.writes())
        waiting = await worker.deliver(title="Add a limit", body=f"At {commit}.")
        id = waiting.operations[0].id
        assert (waiting.exit_code, len(project.front.writes())) == (4, sent)
        assert "+work" in await approver.backend.patches(id)
        assert states(await approver.approve(id, digest=(await approver.preview(id)).digest)) == expected
        assert states(await worker.wait(id)) == expected
        assert project.tip("work") == project.git("rev-parse", "@{upstream}") == commit
    assert len(project.front.writes()) == 5
