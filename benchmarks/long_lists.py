"""Operations beside ten times as many comments and open pull requests. Memory is the peak of Python's allocations.

The rows are copied in Gitea's database, since making them through its API would take a quarter of an hour.
"""

import asyncio
import contextlib
import sqlite3
import statistics
import time
import tracemalloc

from benchmarks.stage import ms, stage, table
from onceward import Onceward

ROUNDS = 3


def copy_row(database, name, id, **changes):
    columns = [row[1] for row in database.execute(f"PRAGMA table_info(`{name}`)") if row[1] != "id"]
    values = ", ".join("?" if column in changes else f"`{column}`" for column in columns)
    names, parameters = (
        ", ".join(f"`{each}`" for each in columns),
        [changes[each] for each in columns if each in changes],
    )
    statement = f"INSERT INTO `{name}` ({names}) SELECT {values} FROM `{name}` WHERE id = ?"
    return database.execute(statement, (*parameters, id)).lastrowid


@contextlib.contextmanager
def database_of(place):
    with contextlib.closing(sqlite3.connect(place.gitea.root / "gitea.db", timeout=60)) as database, database:
        yield database


def add_comments(place, checkout, count):
    remark = {"body": "A remark of ordinary length. " * 8}
    first = place.gitea.api("POST", f"/repos/{checkout.name}/issues/1/comments", remark, user="bot")
    with database_of(place) as database:
        for _ in range(count - 1):
            copy_row(database, "comment", first["id"])


def add_pulls(place, checkout, count):
    first = place.gitea.api("GET", f"/repos/{checkout.name}/pulls/1", user="bot")
    with database_of(place) as database:
        ((issue,),) = database.execute("SELECT issue_id FROM pull_request WHERE id = ?", (first["id"],))
        for number in range(2, count + 1):
            copied = copy_row(database, "issue", issue, index=number)
            copy_row(database, "pull_request", first["id"], issue_id=copied, index=number, head_branch=f"b{number}")
        database.execute("UPDATE issue_index SET max_index = ? WHERE group_id = ?", (count, first["base"]["repo_id"]))
    bare = place.gitea.root / "repos" / f"{checkout.name}.git"
    refs = (f"create refs/{name} {first['head']['sha']}\n" for n in range(2, count + 1) for name in (f"pull/{n}/head",))
    checkout.git("--git-dir", bare, "update-ref", "--stdin", input="".join(refs))
    checkout.git("--git-dir", bare, "pack-refs", "--all")


async def comment(forge, checkout, number):
    return await forge.comment(pr=1, correlation=f"c-{number}", note="Done.", yes=True)


async def correction(forge, checkout, number):
    return await forge.correct(pr=1, correlation="c-0", note=f"Take {number}.", accept_ordinary_patch=True, yes=True)


async def delivery(forge, checkout, number):
    checkout.branch()
    checkout.commit()
    return await forge.deliver(title="Title", body="Body.", yes=True)


async def cost(action, forge, checkout):
    times = []
    for number in range(ROUNDS + 1):
        if number == ROUNDS:  # Tracing is slow, so memory has a round of its own.
            tracemalloc.start()
        began = time.perf_counter()
        result = await action(forge, checkout, number)
        times.append(time.perf_counter() - began)
        if {operation.state for operation in result.operations} != {"verified"}:
            raise SystemExit(result)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return statistics.median(times[:ROUNDS]), peak_bytes


async def measure(place):
    cases = (
        ("comments", add_comments, 500, (comment, correction)),
        ("open pull requests", add_pulls, 200, (delivery,)),
    )
    for what, add, small, actions in cases:
        costs = {action: [] for action in actions}
        for count in (small, small * 10):
            checkout = place.checkout()
            async with Onceward(place.url, place.token, path=checkout.path, home=place.folder / "home") as forge:
                await delivery(forge, checkout, 0)
                await asyncio.sleep(3)
                add(place, checkout, count)
                for action in actions:
                    costs[action].append(await cost(action, forge, checkout))
        for action, ((small_s, small_bytes), (large_s, large_bytes)) in costs.items():
            yield [
                f"{action.__name__}, {small:,} and {small * 10:,} {what}",
                f"{ms(small_s)}, {ms(large_s)}",
                f"{large_s / small_s:.1f}",
                f"{small_bytes / 1e6:.1f} MB, {large_bytes / 1e6:.1f} MB",
                f"{large_bytes / small_bytes:.1f}",
            ]


def main():
    async def rows(place):
        return [row async for row in measure(place)]

    with stage() as place:
        table(["", "Time", "Growth", "Memory", "Growth"], asyncio.run(rows(place)))
