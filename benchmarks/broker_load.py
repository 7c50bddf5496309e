"""Workers post handoff comments through one broker as fast as it goes, beside bare clients posting the same."""

import asyncio
import contextlib
import os
import re
import time
from pathlib import Path

from benchmarks.bare import bare
from benchmarks.stage import stage, table
from onceward import Onceward

OPERATIONS = int(os.environ.get("OPERATIONS", "10000"))
WORKERS = 8
COMMENTS_PER_PULL = 25  # As on a busy pull request. Each write reads them all, twice.
QUARTERS = 4


def resident_mb(process_id):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text())[1]) / 1000


async def open_pulls(client, checkout, count):
    checkout.branch()
    commit = checkout.commit()
    branches = [f"load-{commit[:8]}-{n}" for n in range(count)]
    checkout.git("push", "origin", *(f"{commit}:refs/heads/{branch}" for branch in branches))
    made = [await client.send("POST", checkout.name, "pulls", head=each, base="main", title="T") for each in branches]
    return [pull["number"] for pull in made]


async def rate(post, pulls):
    """Writes a second. Each worker takes the next pull request and fills it."""
    queue = iter(pulls)

    async def work():
        for pull in queue:
            for number in range(COMMENTS_PER_PULL):
                await post(pull, number)

    began = time.perf_counter()
    await asyncio.gather(*(work() for _ in range(WORKERS)))
    return len(pulls) * COMMENTS_PER_PULL / (time.perf_counter() - began)


async def measure(place):
    checkout, rows = place.checkout(), []
    async with contextlib.AsyncExitStack() as opened:
        url, token, process_id = opened.enter_context(place.broker())
        client = await opened.enter_async_context(bare(place))
        worker = await opened.enter_async_context(Onceward(broker_url=url, broker_token=token, path=place.folder))

        async def through_broker(pull, number):
            result = await worker.comment(repo=checkout.name, pr=pull, correlation=f"c-{number}", note="Done.")
            if result.operations[0].state != "verified":
                raise SystemExit(result)

        async def directly(pull, number):
            await client.send("POST", checkout.name, f"issues/{pull}/comments", body=f"Done, {number}.")

        for quarter in range(1, QUARTERS + 1):
            pulls = await open_pulls(client, checkout, OPERATIONS // QUARTERS // COMMENTS_PER_PULL + WORKERS * 2)
            await asyncio.sleep(3)
            floor, ours = await rate(directly, pulls[: WORKERS * 2]), await rate(through_broker, pulls[WORKERS * 2 :])
            done = f"{OPERATIONS * quarter // QUARTERS:,}"
            rows.append(
                [done, f"{ours:.1f}", f"{floor:.1f}", f"{ours / floor:.0%}", f"{resident_mb(process_id):.0f} MB"]
            )
    return rows


def main():
    with stage() as place:
        table(
            ["Operations", "Broker, a second", "Bare, a second", "Share", "Broker's memory"],
            asyncio.run(measure(place)),
        )
