import asyncio
import email.utils
import gc
import time

import pytest

from onceward.providers.gitea.reader import Reader
from onceward.providers.gitea.round import CONCURRENT_READS_MAX
from support.reading import HTML, JSON, refused

USER = "/api/v1/user"


async def test_a_round_makes_each_request_once_and_a_new_round_again(client, front):
    reader = client.reader()
    await asyncio.gather(reader.account(), reader.account())
    await reader.account()
    assert len(front.log) == 1
    await client.reader().account()
    assert len(front.log) == 2


async def test_a_failure_is_shared_too(client, front):
    reader = client.reader()
    front.answer_next("GET", USER, 503, times=4)
    await refused(reader.account(), "forge_unreachable")
    await refused(reader.account(), "forge_unreachable")
    assert len(front.log) == 4


async def test_a_caller_that_leaves_does_not_cancel_the_others(client, front):
    reader = client.reader()
    front.break_next("GET", USER, "stall")
    leaving, staying = asyncio.create_task(reader.account()), asyncio.create_task(reader.account())
    await asyncio.to_thread(front.landed.wait)
    leaving.cancel()
    front.release.set()
    assert (await staying).login == "bot"
    assert len(front.log) == 1


async def test_closing_cancels_what_is_under_way_and_starts_nothing_more(client, front):
    reader = client.reader()
    front.break_next("GET", USER, "stall")
    reading = asyncio.create_task(reader.account())
    await asyncio.to_thread(front.landed.wait)
    reader.close()
    for cancelled in (reading, reader.server()):
        with pytest.raises(asyncio.CancelledError):
            await cancelled
    assert len(front.log) == 1
    front.release.set()


async def test_a_failure_that_nobody_waits_for_makes_no_noise(client, front, caplog):
    gc.collect()  # What earlier tests left behind may complain too.
    caplog.clear()
    front.answer_next("GET", USER, 200, {"Age": "9"})
    reader = client.reader()
    reading = asyncio.create_task(reader.account())
    await asyncio.sleep(0)
    reading.cancel()
    await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})
    del reader, reading
    gc.collect()
    assert len(front.log) == 1
    assert caplog.records == []


async def test_concurrent_reads_are_bounded(client, front):
    reader = client.reader()
    await asyncio.gather(*(reader.get(f"/api/v1/version?n={n}", dict) for n in range(3 * CONCURRENT_READS_MAX)))
    assert 1 < len(front.connections) <= CONCURRENT_READS_MAX


@pytest.mark.parametrize("status", [429, 502, 503, 504])
async def test_a_passing_failure_is_read_again(client, front, status):
    front.answer_next("GET", USER, status, times=2)
    assert (await client.reader().account()).login == "bot"


async def test_a_lost_answer_is_read_again(client, front):
    front.break_next("GET", USER, "drop")
    assert (await Reader(client.transport()).account()).login == "bot"


async def test_retry_after_is_waited_for(client, front):
    front.answer_next("GET", USER, 429, {"Retry-After": "3"})
    await client.reader().account()
    assert client.pauses_s == [3]


@pytest.mark.parametrize("dated", [False, True])
async def test_a_long_rate_limit_is_reported_at_once(client, front, dated):
    value = email.utils.formatdate(time.time() + 3600, usegmt=True) if dated else "3600"
    front.answer_next("GET", USER, 429, {"Retry-After": value})
    assert "Try again in 3" in (await refused(client.reader().account(), "rate_limited")).message
    assert client.pauses_s == []


@pytest.mark.parametrize("value", ["nan", "-5", "9" * 5000, "Mon, 01 Jan 99999999999 00:00:00 GMT"], ids=range(4))
async def test_a_senseless_retry_after_is_ignored(client, front, value):
    front.answer_next("GET", USER, 429, {"Retry-After": value}, times=9)
    await refused(client.reader().account(), "rate_limited")
    assert client.pauses_s == [0.1, 0.3, 0.6]


@pytest.mark.parametrize(
    ("status", "headers", "body", "code"),
    [
        (200, HTML, b"<html>Sign in, ECHO</html>", "forge_unreadable"),
        (200, JSON, b'{"id": 1, "login": "ECHO', "forge_unreadable"),
        (200, JSON, b'{"id": "ECHO", "login": "x"}', "forge_unreadable"),
        (200, JSON, b'{"id": 1, "login": "ECHO\xff"}', "forge_unreadable"),
        (200, JSON, b'{"ECHO":' + b"[" * 100_000, "forge_unreadable"),
        (404, HTML, b"ECHO", "forge_unreadable"),
        (404, JSON, b'{"message": "ECHO"}', "not_found"),
        (401, JSON, b'{"message": "ECHO"}', "credential_rejected"),
        (403, JSON, b'{"message": "required=[ECHO]"}', "not_permitted"),
        (500, JSON, b'{"message": "ECHO"}', "forge_unreachable"),
        (599, HTML, b"ECHO", "forge_unreachable"),
        (302, {"Location": "/login?ECHO"}, b"", "forge_unreadable"),
    ],
    ids=range(12),
)
async def test_a_bad_answer_is_named_and_never_quoted(client, front, status, headers, body, code):
    front.answer_next("GET", USER, status, headers, body.replace(b"ECHO", b"ECHO" + client.token.encode()))
    refusal = await refused(client.reader().account(), code)
    assert "ECHO" not in repr(refusal)
    assert client.token not in repr(refusal)


@pytest.mark.parametrize(
    ("name", "hit", "miss"),
    [
        ("Age", "12", "0"),
        ("X-Cache", "MISS, HIT", "Miss from cloudfront"),
        ("X-Cache-Status", "STALE", "BYPASS"),
        ("CF-Cache-Status", "HIT", "DYNAMIC"),
        ("Cache-Status", "Edge; hit", "Edge; fwd=stale"),
        ("X-Varnish", "32770 3", "32770"),
    ],
)
async def test_an_answer_from_a_cache_is_rejected_and_one_through_it_is_not(client, front, name, hit, miss):
    for value in (hit, miss):
        front.answer_next("GET", USER, 200, JSON | {name: value}, b'{"id": 2, "login": "bot"}')
    await refused(client.reader().account(), "cached_answer")
    assert (await client.reader().account()).login == "bot"
