"""Several brokers, or none, on one PostgreSQL journal."""

import asyncio
import contextlib
import subprocess

import aiohttp
import pytest

from onceward import JournalError, Onceward
from onceward.fsm.journal.operations import Query
from support.brokers import Office, branches, refused, standing, until
from support.scenes import states

FIRST = [("push", "verified"), ("pr", "verified")]


@pytest.fixture
def offices(project, database_url, tmp_path):
    made = [Office(project, tmp_path / f"broker-{number}", database_url) for number in range(3)]
    yield made
    for each in made:
        each.stop()


def assert_nothing_lost_or_twice(project, office, commits):
    """A kill between spending an attempt and sending it leaves `partial`, by design. All else is delivered."""
    operations = office.journal(lambda ledger: ledger.operations.search(Query(limit=1000)))
    assert sorted((each.proposed.branch, each.kind) for each in operations) == sorted(
        (name, kind) for name in commits for kind in ("push", "pr")
    )
    unsure = {each.proposed.branch for each in operations if each.state == "partial"}
    assert {each.state for each in operations if each.proposed.branch not in unsure} == {"verified"}
    titles = [pull["title"] for pull in project.pulls()]
    assert len(titles) == len(set(titles))
    assert set(titles) >= commits.keys() - unsure
    for kind, path in (("push", "git-receive-pack"), ("pr", "/pulls")):
        assert len(project.front.writes(path)) <= sum(each.kind == kind and bool(each.attempt) for each in operations)


async def test_an_upload_that_one_broker_accepted_is_pushed_by_another(project, offices):
    (one, other, _), commit = offices, project.commit()
    async with one.running(), one.client(one.grant("robin")) as worker:
        id = (await worker.deliver(title="T", body="B")).operations[0].id
    async with other.running(), other.client(one.grant("grace", "approver")) as approver:
        assert (states(await approver.approve(id)), project.tip("work")) == (FIRST, commit)


async def test_one_of_three_brokers_is_killed_under_load(project, offices):
    commits, token = branches(project, 9), offices[0].grant("robin")
    for each in offices:
        each.set_policy(standing())

    async def deliver(number, name):
        for office in (offices[number % 3], offices[1]):  # As a load balancer would go on to the next.
            with contextlib.suppress(JournalError):
                async with office.client(token, timeout=0.2) as worker:
                    return await worker.deliver(branch=name, title=name, body="", key=name, settle=0)
            office.expire_leases(name)
        raise AssertionError("no broker answered")

    def is_sending():
        return any(line.get("state") == "verifying" for line in offices[0].log())

    offices[0].start()
    async with offices[1].running(), offices[2].running():
        delivering = asyncio.gather(*(deliver(*each) for each in enumerate(commits)))
        await until(is_sending)
        offices[0].stop()
        await delivering
    assert_nothing_lost_or_twice(project, offices[1], commits)


async def test_no_write_goes_out_while_the_database_is_down_and_all_go_on_after(project, offices, postgres):
    office, commits, front = offices[0], branches(project, 4), project.front
    async with (
        office.running(),
        office.client(office.grant("robin")) as worker,
        office.client(office.grant("grace", "approver")) as approver,
    ):
        ids = [(await worker.deliver(branch=name, title=name, body="")).operations[0].id for name in commits]
        front.break_next("POST", "git-receive-pack", "stall")
        approving = [asyncio.create_task(approver.approve(ids[0]))]
        await until(front.landed.is_set)

        def crash(operation):
            if operation.state == "preflighted":
                observers.remove(crash)
                postgres.crash()
                front.release.set()

        observers = office.inside.engine.journal.observers
        observers.append(crash)
        try:
            approving += [asyncio.create_task(approver.approve(id)) for id in ids[1:3]]
            codes = [await refused(each, JournalError) for each in [*approving, approver.approve(ids[3])]]
            assert (codes[0], len(front.writes())) == ("outcome_unrecorded", 1)
            async with aiohttp.request("GET", f"{office.url}/healthz") as health:
                assert health.status == 503
        finally:
            await asyncio.to_thread(postgres.start)
        office.expire_leases()
        for id in ids:
            await approver.approve(id)
        assert [states(each) for each in await asyncio.gather(*map(worker.resume, ids))] == [FIRST] * 4
    assert_nothing_lost_or_twice(project, office, commits)
    assert len(front.writes()) == 8


async def test_two_throwaway_runners_share_the_journal_with_no_broker(project, configured, database_url, tmp_path):
    async def job(name):
        async with Onceward(path=project.path, home=tmp_path / name, database_url=database_url) as forge:
            return await forge.deliver(title="T", body="B", yes=True, settle=0)

    project.commit()
    project.front.break_next("POST", "/pulls", "late")
    assert [each.exit_code for each in await asyncio.gather(job("one"), job("other"))] == [5, 5]
    project.front.release.set()
    await until(project.front.landed.is_set)
    assert (states(await job("rerun")), len(project.front.writes()), len(project.pulls())) == (FIRST, 2, 1)


async def test_after_a_restore_no_spent_approval_is_used_again(project, configured, postgres, database_url, tmp_path):
    def run(program, *arguments):
        subprocess.run([postgres.programs / program, *arguments], check=True)

    project.commit()
    dump, schema = tmp_path / "onceward.dump", database_url.rpartition("%3D")[2]
    async with Onceward(path=project.path, database_url=database_url) as forge:
        project.api("PATCH", "", {"archived": True})
        id = (await forge.push(yes=True)).operations[0].id
        project.api("PATCH", "", {"archived": False})
        run("pg_dump", "--format=custom", f"--file={dump}", f"--schema={schema}", postgres.url)
        project.front.break_next("POST", "git-receive-pack", "lost")
        assert states(await forge.resume(id, settle=0)) == [("push", "partial")]
    run("pg_restore", "--no-owner", "--clean", f"--dbname={postgres.url}", dump)
    async with Onceward(path=project.path, database_url=database_url) as forge:
        assert await forge.void_approvals() == 1
        assert states(await forge.resume(id)) == [("push", "awaiting_approval")]
    assert len(project.front.writes()) == 1
