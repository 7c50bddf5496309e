"""Eight workers go through one broker as fast as it goes, beside eight bare clients that make the same writes.

A first delivery is the usual load. A comment is the worst case, since no write costs Gitea less beside its reads.
"""

import asyncio
import contextlib
import itertools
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
BARE_PULLS = 24  # How many the bare clients open in each quarter, at most.
QUARTERS = 4


def resident_mb(process_id):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text())[1]) / 1000


async def rate(write, places, writes_each):
    """Writes a second. Each worker takes the next place as soon as it is free."""
    queue = iter(places)

    async def work():
        for place in queue:
            await write(*place)

    await asyncio.sleep(3)  # Gitea finishes with what came before.
    began = time.perf_counter()
    await asyncio.gather(*(work() for _ in range(WORKERS)))
    return len(places) * writes_each / (time.perf_counter() - began)


class Load:
    """Each worker has a repository of its own, in which its pull requests count up from 1."""

    def __init__(self, place, pulls):
        checkouts = [place.checkout() for _ in range(WORKERS)]
        self.branches, self.pulls = [], []
        for number, checkout in enumerate(itertools.islice(itertools.cycle(checkouts), pulls)):
            self.branches.append((checkout, checkout.branch()))
            checkout.commit()
            self.pulls.append((checkout, number // WORKERS + 1))

    async def rates(self, deliver, comment):
        async def fill(checkout, pull):
            for number in range(COMMENTS_PER_PULL):
                await comment(checkout, pull, number)

        return await rate(deliver, self.branches, 2), await rate(fill, self.pulls, COMMENTS_PER_PULL)


async def measure(place):
    async with contextlib.AsyncExitStack() as opened:
        url, token, process_id = opened.enter_context(place.broker())
        client = await opened.enter_async_context(bare(place))
        worker = await opened.enter_async_context(Onceward(broker_url=url, broker_token=token, path=place.folder))

        async def deliver(checkout, branch):
            async with Onceward(broker_url=url, broker_token=token, path=checkout.path) as own:
                _require_verified(await own.deliver(title="Title", body="Body.", branch=branch))

        async def comment(checkout, pull, number):
            _require_verified(
                await worker.comment(repo=checkout.name, pr=pull, correlation=f"c-{number}", note="Done.")
            )

        async def deliver_barely(checkout, branch):
            await client.push(checkout, branch)
            await client.send("POST", checkout.name, "pulls", head=branch, base="main", title="Title", body="Body.")

        async def comment_barely(checkout, pull, number):
            await client.send("POST", checkout.name, f"issues/{pull}/comments", body=f"Done, {number}.")

        pulls = -(-OPERATIONS // QUARTERS // (2 + COMMENTS_PER_PULL))
        for quarter in range(1, QUARTERS + 1):
            floors = await Load(place, min(pulls, BARE_PULLS)).rates(deliver_barely, comment_barely)
            ours = await Load(place, pulls).rates(deliver, comment)
            shares = (f"{own:.1f} of {floor:.1f}, {own / floor:.0%}" for own, floor in zip(ours, floors, strict=True))
            yield [f"{quarter * pulls * (2 + COMMENTS_PER_PULL):,}", *shares, f"{resident_mb(process_id):.0f} MB"]


def _require_verified(result):
    if {operation.state for operation in result.operations} != {"verified"}:
        raise SystemExit(result)


def main():
    async def rows(place):
        return [row async for row in measure(place)]

    with stage() as place:
        header = ["Operations", "Deliveries: writes a second", "Comments: writes a second", "Broker's memory"]
        table(header, asyncio.run(rows(place)))
