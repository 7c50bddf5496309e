"""A broker's process: starting, being killed, draining, and fifty workers at once."""

import asyncio
import contextlib
import signal
import socket
import types

import aiohttp
import pytest

from onceward import JournalError, OncewardError
from onceward.broker import calls, recovery
from onceward.broker.broker import TURNS_MAX
from support.brokers import branches, refused, standing, until
from support.scenes import states

FIRST = [("push", "verified"), ("pr", "verified")]

DIE_AT = """
import os
from onceward.broker import telemetry
telemetry.log_transition = lambda moved: (moved.kind, moved.state) == {!r} and os.kill(os.getpid(), 9)
"""


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("onceward.broker.calls.LOOK_EVERY_S", 0.05)
    monkeypatch.setattr("onceward.broker.client.PAUSE_MAX_S", 0.1)
    monkeypatch.setattr(recovery, "IDLE_S_MIN", 0)


@pytest.fixture
async def both(office):
    async with office.client(office.grant("robin")) as worker, office.client(office.grant("g", "approver")) as approver:
        yield worker, approver


async def test_a_submission_outlives_a_kill_before_its_answer(project, office, both):
    worker, approver = both
    project.commit()
    office.start(DIE_AT.format(("pr", "awaiting_approval")))
    submitting = asyncio.create_task(worker.deliver(title="T", body="B"))
    await until(office.process.poll)
    async with office.running():
        assert states(await approver.approve((await submitting).operations[0].id)) == FIRST
        assert len((await approver.list()).operations) == 2
        assert len(list((office.home / "broker" / "uploads").iterdir())) == 1  # The dead one's is gone.


@pytest.mark.parametrize(
    ("moment", "fault", "recovered"),
    [
        (("pr", "approved"), None, ["approved", "approved"]),
        (("push", "preflighted"), None, ["approved", "approved"]),
        (("push", "attempt_consumed"), None, ["partial"]),
        (("push", "verifying"), None, ["verified", "approved"]),
        (("push", "verified"), None, ["verified", "approved"]),
        (("pr", "attempt_consumed"), "stall", ["verified", "verified"]),
        (("pr", "reconciling"), "drop", ["verified", "verified"]),
        (("pr", "partial"), "lost", ["verified", "partial"]),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, tuple) else "",
)
async def test_a_kill_in_any_state_loses_nothing_and_sends_nothing_twice(
    project, office, both, moment, fault, recovered
):
    (worker, approver), front = both, project.front
    project.commit()
    office.start("" if fault == "stall" else DIE_AT.format(moment))
    id = (await worker.deliver(title="T", body="B")).operations[0].id
    if fault:
        front.break_next("POST", "/pulls", fault)
    approving = asyncio.create_task(refused(approver.approve(id, settle=0), JournalError))
    if fault == "stall":
        await until(front.landed.is_set)
        office.stop()
    assert (await approving, office.process.wait()) == ("broker_unreachable", -signal.SIGKILL)
    office.expire_leases()
    sent = front.writes()

    async def has_recovered():
        return [each.state for each in (await worker.status(id)).operations] == recovered

    async with office.running():
        await until(has_recovered)
        assert front.writes() == sent
        if "partial" in recovered:
            assert ((await worker.resume(id, settle=0)).exit_code, front.writes()) == (5, sent)
        else:
            assert (states(await worker.wait(id)), len(front.writes()), len(project.pulls())) == (FIRST, 2, 1)


async def test_sigterm_finishes_the_delivery_and_a_wait_outlives_the_restart(project, broker_process, both):
    office, (worker, approver) = broker_process, both
    project.commit()
    id = (await worker.deliver(title="Private title", body="Private body")).operations[0].id
    project.front.break_next("POST", "git-receive-pack", "stall")
    waiting, approving = asyncio.create_task(worker.wait(id)), asyncio.create_task(approver.approve(id))
    await until(project.front.landed.is_set)
    office.process.send_signal(signal.SIGTERM)
    await until(lambda: "draining" in (office.home / "log").read_text())
    assert await refused(worker.list(), JournalError) == "broker_stopping"
    async with aiohttp.request("GET", f"{office.url}/healthz") as health:
        assert health.status == 503
    project.front.release.set()
    assert (states(await approving), await asyncio.to_thread(office.process.wait)) == (FIRST, 0)
    async with office.running():
        assert states(await waiting) == FIRST
    assert {"ready", "call", "state", "stopped"} <= {line["event"] for line in office.log()}
    secrets = ("Private", worker.settings.broker_token, project.gitea.tokens["bot"])
    assert not [each for each in secrets if each in (office.home / "log").read_text()]


async def test_a_write_that_lands_late_is_found_with_nobody_asking(project, broker, worker, approver, monkeypatch):
    monkeypatch.setattr(recovery, "AGAIN_AFTER_S_MIN", 0)
    project.commit()
    project.front.break_next("POST", "git-receive-pack", "late")
    (late,) = (await approver.approve((await worker.push()).operations[0].id, settle=0)).operations
    project.front.release.set()

    async def is_verified():
        await recovery.sweep(broker.inside)
        return (await worker.status(late.id)).ok

    await until(is_verified)
    assert (late.state, len(project.front.writes())) == ("partial", 1)


def test_an_attempt_that_never_lands_is_looked_at_a_bounded_number_of_times():
    lost = types.SimpleNamespace(
        state="partial", may_still_land=True, updated_at=0, attempted=types.SimpleNamespace(at=0)
    )
    looks = 0
    for now in range(0, 60 * 86400, 30):
        if recovery.is_due(lost, now):
            lost.updated_at, looks = now, looks + 1
    assert 10 < looks <= 18


async def test_it_does_not_start_on_a_bad_port_token_journal_or_policy(project, office):
    async def failure():
        with pytest.raises(OncewardError) as caught:
            async with office.running():
                pass
        return caught.value.code

    with socket.create_server(("127.0.0.1", office.port)):
        assert await failure() == "cannot_listen"
    project.front.answer_next("GET", "/user", 401)
    assert await failure() == "credential_rejected"
    (office.home / "journal.db").write_text("Not a database. " * 100)
    assert (await failure()).startswith("journal_")
    office.set_policy("standing_aprovals = []")
    assert await failure() == "policy_invalid"


async def test_fifty_workers_deliver_at_once_with_no_duplicate_and_no_stuck_lease(project, office, monkeypatch):
    office.set_policy(standing(workers=["b*"]))
    commits, begun, go_on, submit = branches(project, 50), [], asyncio.Event(), calls.submit

    async def held_back(*given):
        begun.append(given)
        await go_on.wait()
        return await submit(*given)

    def all_are_in():
        return len(begun) + office.inside.metrics.registry.get_sample_value("onceward_calls_queued") == 50

    async with office.running(), contextlib.AsyncExitStack() as stack:
        workers = {name: await stack.enter_async_context(office.client(office.grant(name))) for name in commits}
        onlooker = await stack.enter_async_context(office.client(office.grant("robin")))
        project.commit()
        id = (await onlooker.push()).operations[0].id
        monkeypatch.setattr(calls, "submit", held_back)
        stack.callback(go_on.set)
        delivering = asyncio.gather(*(each.deliver(branch=name, title=name, body="") for name, each in workers.items()))
        await until(all_are_in)
        shown = await asyncio.wait_for(onlooker.show(id), 60)  # Every turn is taken, and none can end.
        assert (states(shown), len(begun)) == ([("push", "awaiting_approval")], TURNS_MAX)
        go_on.set()
        results = await delivering
    assert [states(result) for result in results] == [FIRST] * 50
    assert sorted((pull["title"], pull["head"]["sha"]) for pull in project.pulls()) == sorted(commits.items())
    assert (len(project.front.writes()), office.journal(lambda ledger: ledger.leases.held())) == (100, [])
