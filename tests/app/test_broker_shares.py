"""No worker can take the broker's memory, disk or turns at the forge from the others."""

import asyncio
import contextlib
import random

import pytest

from onceward.broker import bodies, calls, wire
from onceward.engine import quota
from onceward.fsm.values import encode
from onceward.operations.request import Options, Request, Worktree
from onceward.providers.git import packs
from onceward.providers.git.remotes import parse_remote
from support.brokers import refused, until


@contextlib.asynccontextmanager
async def silent_upload(broker, token):
    """Announces the largest upload, and sends none of it."""
    reader, writer = await asyncio.open_connection("127.0.0.1", broker.port)
    with contextlib.closing(writer):
        writer.write(
            f"POST {wire.API}/submit HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\nExpect: 100-continue\r\n"
            f"Content-Length: {packs.PACK_BYTES_MAX}\r\n{wire.UPLOAD_HEADER}: {packs.PACK_BYTES_MAX}\r\n\r\n".encode()
        )
        await reader.readuntil(b"100 Continue\r\n\r\n")
        yield reader


def noise(seed):
    return {"noise.bin": random.Random(seed).randbytes(100_000)}


async def test_silent_uploads_hold_up_no_other_worker(project, broker, worker, monkeypatch):
    monkeypatch.setattr(bodies, "GRACE_S", 3600)
    tokens = [broker.grant(name) for name in ("one", "two")]
    project.commit(noise(1))
    async with contextlib.AsyncExitStack() as stack, asyncio.timeout(20):
        for token in tokens * 2:
            await stack.enter_async_context(silent_upload(broker, token))
        assert (await worker.push()).exit_code == 4


async def test_a_silent_upload_is_given_up_however_large_it_claims_to_be(broker, monkeypatch):
    monkeypatch.setattr(bodies, "GRACE_S", 0.3)
    async with silent_upload(broker, broker.grant("robin")) as answer, asyncio.timeout(20):
        assert (await answer.readline()).split()[1] == b"400"


async def test_the_bytes_that_wait_are_limited_for_each_worker(project, broker, worker, approver, monkeypatch):
    monkeypatch.setattr(quota, "WAITING_BYTES_MAX", 150_000)
    project.commit(noise(1))
    await worker.push(branch="one")
    assert await refused(worker.push(branch="two")) == "quota_exceeded"
    async with broker.client(broker.grant("lin")) as other:
        assert (await other.push(branch="three")).exit_code == 4
    project.commit()
    replacement = (await worker.push(branch="one")).operations[0]
    await approver.deny(replacement.id)
    assert (await worker.push(branch="two")).exit_code == 4


async def test_replacing_what_waits_cannot_fill_the_journal(project, worker, monkeypatch):
    monkeypatch.setattr(quota, "UNSENT_BYTES_MAX", 250_000)
    project.commit(noise(1))
    for _ in range(2):
        assert (await worker.push()).exit_code == 4
        project.commit()
    assert await refused(worker.push()) == "quota_exceeded"
    assert [each.state for each in (await worker.list()).operations] == ["awaiting_approval", "blocked"]


@pytest.mark.parametrize("call", ["held", "submit"])
async def test_no_copy_is_made_of_a_repository_that_the_forge_lacks(project, broker, worker, call):
    commit, connection = project.commit(), worker.backend._connection
    worktree = Worktree(remote=parse_remote(f"{project.front.url}/ada/made-up.git"), branch="work", commit=commit)
    request = Request(command="push", arguments={}, worktree=worktree)
    if call == "held":
        assert await connection.call(call, encode({"request": request, "commits": [commit]})) == b"[]"
    else:
        arguments = encode({"request": request, "options": Options(), "commits": None})
        assert b'"blocked"' in await connection.call(call, arguments, packs.make_pack(project.path, commit, ()))
    assert list(broker.home.glob("broker/copies/*")) == []


async def test_one_workers_burst_leaves_turns_for_others_and_a_stop_refuses_what_queues(project, broker, monkeypatch):
    begun, go_on = [], asyncio.Event()

    async def submit(_, service, *__):
        begun.append(service.caller.name)
        await go_on.wait()

    monkeypatch.setattr(calls, "submit", submit)
    arguments = encode({"request": Request(command="push", arguments={}), "options": Options(), "commits": None})
    async with broker.client(broker.grant("robin")) as busy, broker.client(broker.grant("lin")) as other:
        asking = [asyncio.create_task(busy.backend._connection.call("submit", arguments)) for _ in range(20)]
        try:
            await until(lambda: broker.inside.metrics.registry.get_sample_value("onceward_calls_queued") == 12)
            asking.append(asyncio.create_task(other.backend._connection.call("submit", arguments)))
            await until(lambda: "lin" in begun)
            broker.inside.stopping.set()
        finally:
            go_on.set()
            answers = await asyncio.gather(*asking, return_exceptions=True)
    assert begun == ["robin"] * 8 + ["lin"]
    assert [each.code for each in answers if isinstance(each, Exception)] == ["broker_stopping"] * 12
