import asyncio
import gc

import pytest

from onceward.providers.concurrency import together


async def fail(name, after=None):
    if after:
        await after.wait()
    raise LookupError(name)


async def test_work_overlaps_and_results_keep_their_order():
    began = asyncio.Event()

    async def begin():
        began.set()
        return "second"

    async with asyncio.timeout(20):
        assert await together(began.wait(), begin()) == [True, "second"]


async def test_the_first_failure_in_order_is_raised_and_the_others_make_no_noise(caplog):
    later = asyncio.Event()
    asyncio.get_running_loop().call_later(0.01, later.set)
    gc.collect()
    caplog.clear()
    with pytest.raises(LookupError, match="slow"):
        await together(fail("slow", later), fail("quick"))
    await asyncio.sleep(0)
    gc.collect()
    assert caplog.records == []


async def test_a_failure_does_not_wait_for_what_follows_it():
    never = asyncio.Future()
    with pytest.raises(LookupError):
        await asyncio.wait_for(together(fail("first"), never), 20)


async def test_cancelling_reaches_all_the_work():
    work = [asyncio.Future(), asyncio.Future()]
    running = asyncio.create_task(together(*work))
    await asyncio.sleep(0)
    running.cancel()
    await asyncio.wait([running])
    assert [each.cancelled() for each in (running, *work)] == [True] * 3
