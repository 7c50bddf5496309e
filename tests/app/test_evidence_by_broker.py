"""Evidence, bundles and `doctor` for callers who have a grant and no forge token."""

import pytest

from onceward import UsageError
from onceward.bundles import replay
from support.brokers import other_checkout
from support.scenes import blocked, states


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def test_a_runner_tests_a_workers_commit_and_its_own_clone_is_untouched(
    project, broker, worker, approver, tmp_path
):
    clone = other_checkout(project).path
    before = files_of(clone)
    commit = project.commit({"new.txt": "From the worker.\n"})
    (waiting,) = (await worker.push(require_evidence=["unit"])).operations
    blocked(await approver.approve(waiting.id), "evidence_missing")

    seen = []
    async with broker.client(broker.grant("ci", "runner"), clone) as runner:
        command = ["cat", "README.md", "new.txt"]
        run = await runner.evidence_run("unit", command, operation=waiting.id, on_output=seen.append)
    assert ("".join(seen), run.commit, run.runner) == ("# Project\nFrom the worker.\n", commit, "ci")
    assert files_of(clone) == before

    assert states(await approver.resume(waiting.id)) == [("push", "verified")]
    (tmp_path / "bundle").write_bytes(await approver.export(waiting.id))
    replayed = replay(tmp_path / "bundle")
    assert (replayed.problems, replayed.verifiers_run, len(replayed.evidence)) == ((), (waiting.id,), 1)


async def test_a_run_stops_counting_when_its_runner_is_revoked(project, broker, worker, approver):
    project.commit()
    async with broker.client(broker.grant("ci", "runner")) as runner:
        await runner.evidence_run("unit", ["true"])
    (waiting,) = (await worker.push(require_evidence=["unit"])).operations
    broker.revoke("ci")
    blocked(await approver.approve(waiting.id), "evidence_missing")


async def test_nothing_runs_for_a_caller_who_may_not_run_it(project, broker, worker, approver, tmp_path):
    project.commit()
    (waiting,) = (await worker.push()).operations
    async with broker.client(broker.grant("ci", "runner", repositories=["other/*"])) as outsider:
        for caller, operation in ((worker, None), (approver, waiting.id), (outsider, None), (outsider, waiting.id)):
            with pytest.raises(UsageError):
                await caller.evidence_run("unit", ["touch", str(tmp_path / "ran")], operation=operation)
    assert not (tmp_path / "ran").exists()


async def test_doctor_shows_the_grant_and_nothing_beyond_it(project, broker):
    async with broker.client(broker.grant("robin", repositories=["other/*"], days=1)) as worker:
        checks = {check.name: check for check in await worker.doctor()}
    assert {name: each.status for name, each in checks.items() if each.status != "ok"} == {
        "grant": "warning",
        "repository": "failed",
    }
    assert "worker role until" in checks["grant"].message
    assert "repositories other/*" in checks["grant"].message
    assert str(broker.home) not in repr(checks)
    assert not [path for _, path in project.front.log if project.name in path]


@pytest.mark.parametrize("token", ["unknown", None])
async def test_doctor_reports_a_broker_that_cannot_be_used(broker, token):
    async with broker.client(token) as stranger:
        failed = [check for check in await stranger.doctor() if check.status == "failed"]
    assert "ONCEWARD_TOKEN" in failed[0].remedy
