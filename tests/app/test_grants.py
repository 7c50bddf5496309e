"""What each role may do through a broker, and what becomes of work when a grant ends or a newer result comes."""

import asyncio

import pytest
from msgspec.structs import replace

from onceward import UsageError
from onceward.fsm.values import encode
from support.brokers import refused, until


def expire(broker, name):
    (grant,) = broker.journal(lambda ledger: ledger.grants.named(name))
    record = encode(replace(grant, expires_at=1.0))
    broker.sql(lambda sql: sql.run("UPDATE grants SET record = ? WHERE id = ?", record, grant.id))


async def pushed(project, worker, **options):
    project.commit()
    return (await worker.push(**options)).operations[0]


async def test_each_role_is_refused_all_that_is_not_its_own(project, broker, worker, approver):
    id = (await pushed(project, worker, yes=True)).id
    async with broker.client(broker.grant("ci", "runner")) as runner:
        calls = [worker.backend.upload_of(id), worker.evidence_run("unit", ["true"]), runner.push()]
        for each in (worker, runner):
            calls += [each.approve(id), each.deny(id), each.preview(id), each.export(id)]
            calls += [each.backend.patches(id), each.backend.supersede(id)]
        for each in (worker, runner, approver):
            calls += [each.grant("x", role="approver"), each.revoke("robin"), each.prune(), each.void_approvals()]
        assert {await refused(call) for call in calls} == {"not_permitted"}
    assert ((await worker.resume(id)).exit_code, project.front.writes()) == (4, [])


async def test_nobody_approves_their_own_submission(project, approver):
    own = await pushed(project, approver, yes=True)
    assert (await refused(approver.approve(own.id)), project.front.writes()) == ("not_permitted", [])


async def test_a_worker_cannot_leave_its_delegation(project, broker):
    project.commit()
    limits = [{"repositories": ["ada/other"]}, {"branches": ["agent/*"]}, {"kinds": ["push"]}, {"source": 7}]
    for number, terms in enumerate(limits):
        async with broker.client(broker.grant(f"w{number}", **terms)) as worker:
            stopped = (await worker.deliver(title="T", body="")).operations[-1]
        assert (stopped.reason, stopped.final) == ("not_delegated", True)
        assert number or project.front.log == [("GET", "/api/v1/user")]  # Only the broker's own, at its start.
    assert project.front.writes() == []


async def test_from_another_scope_an_operation_looks_missing(project, broker, worker):
    id = (await pushed(project, worker, key="k")).id
    elsewhere = {"repositories": ["ada/other"]}
    async with (
        broker.client(broker.grant("mallory")) as peer,
        broker.client(broker.grant("far", "approver", **elsewhere)) as far,
        broker.client(broker.grant("ci", "runner", **elsewhere)) as runner,
    ):
        calls = [far.preview(id), far.approve(id), far.deny(id), far.export(id), runner.backend.upload_of(id)]
        calls += [worker.show("0" * 24), peer.push(supersedes=id)]
        for each in (peer, far, runner):
            calls += [each.show(id), each.status(id), each.wait(id), each.resume(id), each.reconcile(id)]
            assert (await each.list()).operations == ()
        messages = set()
        for call in calls:
            with pytest.raises(UsageError) as caught:
                await call
            messages.add(caught.value.args)
        assert len(messages) == 1
        assert (await peer.push(key="k", branch="own")).operations[0].id != id


@pytest.mark.parametrize("end", [lambda broker, name: broker.revoke(name), expire], ids=["revoked", "expired"])
@pytest.mark.parametrize(("name", "state"), [("robin", "blocked"), ("grace", "awaiting_approval")])
async def test_a_grant_that_ends_stops_an_approved_operation(project, broker, worker, approver, end, name, state):
    id = (await pushed(project, worker)).id
    lease = broker.journal(lambda ledger: ledger.leases.acquire(ledger.operations.get(id).proposed.target))
    approving = asyncio.create_task(approver.approve(id))
    await until(lambda: broker.journal(lambda ledger: ledger.operations.get(id).state == "approved"))
    end(broker, name)
    broker.journal(lambda ledger: ledger.leases.release(lease))
    assert ((await approving).operations[0].state, project.front.writes()) == (state, [])
    assert await refused({"robin": worker, "grace": approver}[name].list()) == "token_rejected"


async def test_a_revoked_workers_submission_cannot_be_approved(project, broker, worker, approver):
    id = (await pushed(project, worker)).id
    broker.revoke("robin")
    assert ((await approver.approve(id)).operations[0].reason, project.front.writes()) == ("not_delegated", [])


async def test_evidence_counts_only_from_a_runner_that_is_still_granted(project, broker, worker, approver):
    id = (await pushed(project, worker, require_evidence=["unit"])).id
    async with broker.client(broker.grant("ci", "runner")) as runner:
        await runner.evidence_run("unit", ["true"])
    broker.revoke("ci")
    assert ((await approver.approve(id)).operations[0].reason, project.front.writes()) == ("evidence_missing", [])
    await approver.evidence_run("unit", ["true"])
    assert (await worker.resume(id)).ok


async def test_a_holder_that_lost_its_lease_cannot_spend_the_attempt(project, broker, worker, approver):
    id, taken = (await pushed(project, worker)).id, []

    def take_over(operation):
        if operation.state == "preflighted" and not taken:
            broker.expire_leases()
            taken.append(broker.journal(lambda ledger: ledger.leases.acquire(operation.proposed.target)))

    broker.inside.engine.journal.observers.append(take_over)
    approving = asyncio.create_task(approver.approve(id))

    async def lost():
        return any(each.guards.get("lease_is_held") is False for each in (await worker.show(id)).operations[0].history)

    await until(lost)
    assert project.front.writes() == []
    broker.expire_leases()
    assert ((await approving).ok, len(project.front.writes())) == (True, 1)


async def test_a_newer_result_replaces_a_waiting_one_and_the_old_digest_approves_nothing(project, worker, approver):
    project.commit()
    old = (await worker.deliver(title="T", body="Old")).operations[0].id
    shown, commit = await approver.preview(old), project.commit()
    new = (await worker.deliver(title="T", body="New")).operations[0].id
    assert (await approver.approve(old, digest=shown.digest)).operations[0].reason == "replaced"
    assert await refused(approver.approve(new, digest=shown.digest)) == "digest_mismatch"
    assert {each.delivery for each in (await approver.list(state="awaiting_approval")).operations} == {new}
    assert ((await approver.approve(new)).ok, project.tip("work"), len(project.front.writes())) == (True, commit, 2)


async def test_an_approver_can_neither_approve_nor_deny_outside_its_branches(project, broker, worker):
    id = (await pushed(project, worker)).id
    async with broker.client(broker.grant("narrow", "approver", branches=["docs/*"])) as narrow:
        assert [await refused(narrow.approve(id)), await refused(narrow.deny(id))] == ["not_permitted"] * 2


async def test_a_token_is_stored_only_as_a_hash_and_a_name_has_one_live_grant(forge, configured):
    token = await forge.grant("robin", role="worker")
    assert not [file for file in configured.iterdir() if token.encode() in file.read_bytes()]
    assert await refused(forge.grant("robin", role="approver")) == "grant_exists"
    await forge.revoke("robin")
    assert await forge.grant("robin", role="worker") != token
