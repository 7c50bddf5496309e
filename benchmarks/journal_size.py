"""Submitting a push, `show` and `list` in a warm library, on an empty journal and on one of 1,000,000 operations."""

import asyncio
import os
import statistics
import time

from benchmarks.journal_fill import fill
from benchmarks.stage import ms, stage, table
from onceward import Onceward

OPERATIONS = int(os.environ.get("OPERATIONS", "1000000"))
ROUNDS = 60  # More than a page, so that both lists are full in the end.


async def measure(place):
    checkout = place.checkout()
    fill(place.folder / "large/journal.db", OPERATIONS)
    times = {}

    async def timed(key, pending):
        began = time.perf_counter()
        result = await pending
        times.setdefault(key, []).append(time.perf_counter() - began)
        return result

    def opened(home):
        return Onceward(place.url, place.token, path=checkout.path, home=place.folder / home)

    async with opened("empty") as empty, opened("large") as large:
        journals = (("empty", empty), ("large", large))
        for _ in range(ROUNDS):
            checkout.branch()
            checkout.commit()
            for size, forge in journals:
                submitted = await timed(("submit", size), forge.push())
                await timed(("show", size), forge.show(submitted.operations[0].id))
        for _ in range(ROUNDS):
            for size, forge in journals:
                await timed(("list", size), forge.list())
    return {key: statistics.median(taken) for key, taken in times.items()}


def main():
    with stage() as place:
        taken = asyncio.run(measure(place))
    pairs = {name: (taken[name, "empty"], taken[name, "large"]) for name in ("submit", "show", "list")}
    rows = [[name, ms(empty), ms(large), f"{large / empty:.2f}"] for name, (empty, large) in pairs.items()]
    table(["", "Empty", f"{OPERATIONS:,} operations", "Ratio"], rows)
