"""Delivering through a broker: uploads, repeats, limits and the wire."""

import asyncio
import contextlib
import json
import random
import subprocess
import sys
import urllib.error

import aiohttp
import pytest

from onceward import JournalError, Onceward, UsageError
from onceward.backend import CheckoutRef, Commits
from onceward.broker import bodies, calls, wire
from onceward.broker.client import BrokerClient
from onceward.engine import quota
from onceward.fsm.values import encode
from onceward.lab.proxy import proxy
from onceward.operations.request import Options, Request, Worktree
from onceward.providers.git import packs
from onceward.providers.git.remotes import parse_remote
from support.brokers import other_checkout, read_only_clone, refused, standing, until
from support.scenes import states

FIRST = [("push", "verified"), ("pr", "verified")]
REWORK = [("push", "verified"), ("pr-body", "verified"), ("comment", "verified")]


async def test_a_worker_with_a_read_only_account_delivers_and_reworks_through_the_cli(project, broker, approver):
    clone, environment = read_only_clone(project), broker.environment_of(broker.grant("robin"))
    for expected in (FIRST, REWORK):
        commit, sent = clone.commit(), len(project.front.writes())
        command = ["-m", "onceward", "deliver", "--title", "T", "--body", commit, "--yes", "--wait", "--json"]
        process = await asyncio.create_subprocess_exec(
            sys.executable, *command, cwd=clone.path, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        )

        async def queue():
            return (await approver.list(state="awaiting_approval")).operations

        id = (await until(queue))[0].id
        assert len(project.front.writes()) == sent
        assert "+work" in await approver.backend.patches(id)
        assert states(await approver.approve(id, digest=(await approver.preview(id)).digest)) == expected
        printed = json.loads((await process.communicate())[0])
        assert (process.returncode, [(each["kind"], each["state"]) for each in printed["operations"]]) == (0, expected)
        assert project.tip("work") == clone.git("rev-parse", "@{upstream}") == commit
    assert len(project.front.writes()) == 5
    assert len(project.api("GET", "issues/1/comments", user=clone.reader)) == 1
    with pytest.raises(urllib.error.HTTPError, match="403"):
        project.api("POST", "issues/1/comments", {"body": "x"}, user=clone.reader)
    with pytest.raises(AssertionError, match="403"):
        clone.git("push", "origin", "work:around")


async def test_a_worker_may_vanish_and_the_approver_sees_progress(project, broker, worker):
    commit, seen = project.commit(), []
    id = (await worker.push()).operations[0].id
    project.path.rename(project.path.with_name("gone"))
    async with broker.client(broker.grant("grace", "approver"), on_progress=seen.append) as approver:
        assert (await approver.approve(id)).ok
    assert [each.state for each in seen] == ["approved", "preflighted", "attempt_consumed", "verifying", "verified"]
    assert ((await worker.wait(id)).ok, project.tip("work")) == (True, commit)


async def test_the_workers_hook_runs_on_its_own_side_unless_it_is_skipped(project, worker, approver):
    hook, calls = project.path / ".git/hooks/pre-push", project.path / ".git/calls"
    project.commit()
    hook.write_text("#!/bin/sh\necho called >> .git/calls\nexit 1\n")
    hook.chmod(0o755)
    assert await refused(worker.push()) == "hook_failed"
    assert (await worker.list()).operations == ()
    assert (await worker.push(dry_run=True)).ok
    assert (await approver.approve((await worker.push(no_verify=True)).operations[0].id)).ok
    assert calls.read_text() == "called\n"


async def test_only_new_commits_are_uploaded_unless_a_tracking_ref_is_stale(project, broker, worker, approver):
    def objects_sent(result):
        pack = broker.journal(lambda ledger: ledger.uploads.load(result.operations[0].id))
        return int.from_bytes(pack[8:12])

    first = project.commit({"first.txt": "first\n"})
    assert objects_sent(await worker.push()) == 3
    project.git("update-ref", "refs/remotes/origin/deleted-long-ago", first)
    second = project.commit({"second.txt": "second\n"})
    result = await worker.push()
    assert objects_sent(result) == 6
    assert (await approver.approve(result.operations[0].id)).ok
    assert project.tip("work") == second


async def test_the_broker_does_not_fetch_back_what_it_pushed(project, worker, approver):
    for _ in range(2):
        project.front.log.clear()
        commit = project.commit()
        assert (await approver.approve((await worker.push()).operations[0].id)).ok
    assert project.tip("work") == commit
    assert [path for _, path in project.front.log if path.endswith("git-upload-pack")] == []


async def test_naming_a_commit_or_a_path_does_not_reach_another_workers_upload(project, broker, worker):
    theirs = project.commit()
    await worker.push()
    worktree = Worktree(remote=parse_remote(project.url), branch="mine", commit=theirs)
    request = Request(command="push", arguments={}, worktree=worktree)
    commits = Commits(encode(CheckoutRef(str(project.path), "origin")).decode())
    arguments = encode({"request": request, "options": Options(), "commits": commits})
    async with broker.client(broker.grant("mallory")) as other:
        connection = other.backend._connection
        assert await refused(connection.call("submit", arguments, packs.EMPTY)) == "upload_incomplete"
        assert await refused(connection.call("submit", arguments, b"no pack")) == "pack_invalid"
        assert json.loads(await connection.call("submit", arguments))["operations"][0]["reason"] == "worktree_missing"
        assert await connection.call("held", encode({"request": request, "commits": [theirs]})) == b"[]"


@pytest.mark.parametrize("whose", ["forge", "broker"])
async def test_a_token_in_text_or_a_commit_is_refused_and_stays_nowhere(project, broker, whose):
    own = broker.grant("robin")
    token = own if whose == "broker" else project.gitea.tokens["bot"]
    async with broker.client(own) as worker:
        project.commit()
        in_text = await worker.deliver(title="T", body=f"See {token}")
        commit = project.commit({"notes.txt": f"{token}\n"})
        in_commit = await worker.push()
    assert [each.operations[-1].reason for each in (in_text, in_commit)] == ["input_refused"] * 2
    files = [file for file in broker.home.rglob("*") if file.is_file()]
    assert not [file for file in files if commit[2:] in file.name or token.encode() in file.read_bytes()]
    assert broker.sql(lambda sql: sql.run("SELECT delivery FROM uploads")) == []


async def test_a_lost_answer_makes_no_second_operation_although_a_rule_has_run_it(project, office):
    office.set_policy(standing())
    project.commit()
    async with office.running():
        with proxy(office.port) as front:
            settings = {"path": project.path, "broker_url": front.url, "broker_token": office.grant("robin")}
            async with Onceward(**settings) as worker:
                front.break_next("POST", "/submit", "drop")
                assert states(await worker.deliver(title="T", body="B")) == FIRST

                project.commit()
                front.break_next("POST", "/submit", "stall")
                killed = asyncio.create_task(worker.deliver(title="T", body="C"))
                await until(front.landed.is_set)
                killed.cancel()
                front.release.set()
            async with Onceward(**settings) as later:
                assert states(await later.deliver(title="T", body="C")) == REWORK
                assert len((await later.list()).operations) == len(project.front.writes()) == 5
                assert {state for _, state in states(await later.deliver(title="T", body="C"))} == {"unchanged"}


async def test_the_waiting_limit_holds_in_a_race_and_lets_repeats_and_replacements_pass(project, worker, monkeypatch):
    monkeypatch.setattr(quota, "WAITING_DELIVERIES_MAX", 2)
    project.commit()
    answers = await asyncio.gather(*(worker.push(branch=f"b{n}") for n in range(5)), return_exceptions=True)
    assert [each.code for each in answers if isinstance(each, UsageError)] == ["too_many_waiting"] * 3
    waiting = (await worker.list()).operations[0]
    assert (await worker.push(branch=waiting.branch)).operations[0].id == waiting.id
    project.commit()
    assert (await worker.deliver(branch=waiting.branch, title="T", body="")).exit_code == 4
    assert (await worker.status(waiting.id)).operations[0].reason == "replaced"


@pytest.mark.parametrize(("known", "upload_bytes", "status"), [(False, 2**40, 401), (True, 2**40, 413), (True, 0, 413)])
async def test_size_is_judged_after_the_token_and_before_any_body(broker, known, upload_bytes, status):
    token = broker.grant("robin") if known else "unknown"
    reader, writer = await asyncio.open_connection("127.0.0.1", broker.port)
    with contextlib.closing(writer):
        writer.write(
            f"POST /api/v1/submit HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n"
            f"Content-Length: {2**40}\r\n{wire.UPLOAD_HEADER}: {upload_bytes}\r\n\r\n".encode()
        )
        assert int((await reader.readline()).split()[1]) == status


@pytest.mark.parametrize("limit", ["HELD_BYTES_MAX", "GRANT_BYTES_MAX"])
async def test_uploads_at_once_never_hold_more_than_the_stated_memory(project, office, monkeypatch, limit):
    sizes, held, submit = [], [], calls.submit

    async def watched(*given):
        sizes.append(len(given[-1]))
        held.append(sum(sizes))
        try:
            return await submit(*given)
        finally:
            sizes.remove(len(given[-1]))

    monkeypatch.setattr(calls, "submit", watched)
    monkeypatch.setattr(bodies, limit, 500_000)
    project.commit({"noise.bin": random.Random(1).randbytes(200_000)})
    async with office.running(), office.client(office.grant("robin")) as worker:
        results = await asyncio.gather(*(worker.push(branch=f"b{n}") for n in range(4)))
    assert [each.exit_code for each in results] == [4] * 4
    assert max(held) <= 500_000


async def test_each_way_of_not_reaching_a_broker_has_its_own_error(project, office):
    async def listing(url, token):
        async with Onceward(broker_url=url, broker_token=token) as client:
            await client.list()

    assert await refused(listing(office.url, "t"), JournalError) == "broker_unreachable"
    assert await refused(listing(office.url, None)) == "token_missing"
    assert await refused(listing("ftp://x", "t")) == "broker_url_invalid"
    project.front.answer_next("POST", "/list", 307, {"Location": f"{project.front.url}/elsewhere"})
    assert await refused(listing(project.front.url, "t")) == "not_a_broker"
    assert project.front.log == [("POST", "/api/v1/list")]
    project.front.answer_next("POST", "/list", 200, {wire.PROTOCOL_HEADER: "2"})
    assert await refused(listing(project.front.url, "t")) == "version_mismatch"
    async with office.running():
        assert await refused(listing(office.url, "t")) == "token_rejected"


async def test_every_method_of_the_backend_has_a_call_and_refuses_junk(broker):
    headers = {"Authorization": f"Bearer {broker.grant('grace', 'approver')}"}
    async with aiohttp.ClientSession(broker.url, headers=headers) as http:
        for name in wire.METHODS:
            assert callable(getattr(BrokerClient, name))
            for junk in (b"", b"[", b'{"unheard_of": 1}', b'{"id": "\xff"}'):
                assert (await http.post(f"/api/v1/{name}", data=junk)).status == 400
        await http.post("/api/v1/chosen-by-the-caller")
        metrics = await (await http.get("/metrics")).text()
    assert 'onceward_calls_total{method="show",outcome="usage"} 4.0' in metrics
    assert "chosen" not in metrics


async def test_evidence_export_and_doctor_work_through_it(project, broker, worker, approver):
    elsewhere = other_checkout(project)
    commit = project.commit({"only-here.txt": "x\n"})
    id = (await worker.push(require_evidence=["unit"])).operations[0].id
    async with broker.client(broker.grant("ci", "runner"), elsewhere.path) as runner:
        assert (await runner.backend.upload_of(id))[:2] == (project.name, commit)
        await runner.evidence_run("unit", ["test", "-f", "only-here.txt"], operation=id)
    assert (await approver.approve(id)).ok
    assert id.encode() in await approver.export(id)
    assert [each for each in await worker.doctor() if each.status == "failed"] == []


async def test_a_broker_never_goes_into_the_checkout_of_a_direct_submission(project, broker, approver):
    project.commit()
    own = broker.environment
    async with Onceward(own["GITEA_INSTANCE_URL"], own["GITEA_TOKEN"], path=project.path, home=broker.home) as owner:
        id = (await owner.push()).operations[0].id
        assert (await approver.approve(id)).operations[0].reason == "worktree_missing"
        assert (await owner.resume(id)).ok


async def test_an_approver_supersedes_a_workers_lost_push_from_the_stored_upload(project, worker, approver):
    commit = project.commit()
    project.front.break_next("POST", "git-receive-pack", "lost")
    lost = (await approver.approve((await worker.push()).operations[0].id, settle=0)).operations[0]
    (successor,) = (await approver.backend.supersede(lost.id)).operations
    assert (lost.state, successor.state, successor.submitter) == ("partial", "awaiting_approval", "robin")
    assert ((await approver.approve(successor.id)).ok, project.tip("work")) == (True, commit)
