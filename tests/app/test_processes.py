"""Real processes that are killed, interrupted or started together, on each of the five machines."""

import signal

import pytest

from support.commands import finish, onceward, start
from support.journals import expire_leases
from support.scenes import KINDS, prepare


@pytest.fixture(params=KINDS)
async def scene(request, project, forge):
    return await prepare(request.param, project, forge)


def stopped_in_flight(scene, stop):
    """Run the command until its write has landed unanswered, and send it a signal."""
    front = scene.project.front
    scene.fail("stall")
    process = start(*scene.argv, "--yes", cwd=scene.project.path)
    assert front.landed.wait(60)
    process.send_signal(stop)
    ran = finish(process)
    front.release.set()
    return ran


async def test_after_sigkill_in_flight_a_rerun_only_reads(scene, forge, configured):
    assert stopped_in_flight(scene, signal.SIGKILL).code == -signal.SIGKILL
    left = (await forge.list(limit=1)).operations[0]
    assert (left.state, left.attempts) == ("attempt_consumed", 1)
    if left.kind != "push":  # One of them waits for the dead process's lease to lapse by itself.
        expire_leases(configured)
    rerun = onceward(*scene.argv, "--yes", cwd=scene.project.path)
    assert (rerun.code, rerun.operations[0]["id"], rerun.operations[0]["state"]) == (0, left.id, "verified")
    assert (scene.sent(), scene.landed()) == (1, 1)


async def test_ctrl_c_in_flight_reports_partial_and_releases_the_lease(scene, forge):
    ran = stopped_in_flight(scene, signal.SIGINT)
    (operation,) = ran.operations
    assert (ran.code, operation["state"], operation["effect"]) == (5, "partial", "unknown")
    assert await forge.backend.engine.journal.read(lambda ledger: ledger.leases.held()) == []
    assert (await forge.reconcile(operation["id"])).ok
    assert (scene.sent(), scene.landed()) == (1, 1)


async def test_identical_commands_at_once_make_one_write(scene):
    processes = [start(*scene.argv, "--yes", cwd=scene.project.path) for _ in range(3)]
    assert [finish(process).code for process in processes] == [0] * 3
    assert (scene.sent(), scene.landed()) == (1, 1)


def test_eight_identical_deliveries_on_a_new_journal_make_one_pull_request(project, configured):
    project.commit()
    processes = [start("deliver", "--title", "T", "--body", "B", "--yes", cwd=project.path) for _ in range(8)]
    assert [finish(process).code for process in processes] == [0] * 8
    assert (len(project.pulls()), len(project.front.writes())) == (1, 2)
