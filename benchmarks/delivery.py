"""A first delivery and a rework of one small commit, through each interface. Medians of interleaved rounds."""

import asyncio
import contextlib
import os
import statistics
import time
from pathlib import Path

from mcp import Client, StdioServerParameters

from benchmarks.bare import bare
from benchmarks.stage import ONCEWARD, ms, run, stage, table
from onceward import Onceward

ROUNDS = int(os.environ.get("ROUNDS", "5"))
REST_S = 1.3  # Gitea goes on working for a second after a push. That must not fall on the next contender.
SCRIPT, BARE = "careful.sh", "bare writes"
NOTE = "Ready for review."


async def contenders(place, opened):
    """Each is a checkout, and a function of the branch and the body that delivers it or raises."""
    url, token, _ = opened.enter_context(place.broker())
    worker = place.environment | {"ONCEWARD_URL": url, "ONCEWARD_TOKEN": token}
    body_file, note_file, tea = place.folder / "body.md", place.folder / "note.md", place.with_tea()
    note_file.write_text(NOTE)

    async def script(checkout):
        async def deliver(branch, body):
            body_file.write_text(body)
            program = Path(__file__).with_name(SCRIPT)
            run("bash", program, checkout.name, branch, "Title", body_file, note_file, cwd=checkout.path, env=tea)

        return deliver

    async def writes(checkout):
        client, pulls = await opened.enter_async_context(bare(place)), {}

        async def deliver(branch, body):
            await client.push(checkout, branch)
            if branch not in pulls:
                pull = await client.send("POST", checkout.name, "pulls", head=branch, base="main", title="T", body=body)
                pulls[branch] = pull["number"]
            else:
                await client.send("PATCH", checkout.name, f"pulls/{pulls[branch]}", body=body)
                await client.send("POST", checkout.name, f"issues/{pulls[branch]}/comments", body=NOTE)

        return deliver

    def library(**settings):
        async def make(checkout):
            forge = await opened.enter_async_context(Onceward(path=checkout.path, **settings))

            async def deliver(_, body):
                _require_verified((await forge.deliver(title="Title", body=body, note=NOTE, yes=True)).operations)

            return deliver

        return make

    def command(environment):
        async def make(checkout):
            async def deliver(_, body):
                flags = ("--title=Title", f"--body={body}", f"--note={NOTE}", "--yes")
                run(ONCEWARD, "deliver", *flags, cwd=checkout.path, env=environment)

            return deliver

        return make

    async def mcp(checkout):
        server = StdioServerParameters(command=ONCEWARD, args=["mcp"], env=worker, cwd=checkout.path)
        client = await opened.enter_async_context(Client(server))

        async def deliver(_, body):
            answer = await client.call_tool("deliver", {"title": "Title", "body": body, "note": NOTE})
            if {each["state"] for each in answer.structured_content["operations"]} != {"verified"}:
                raise SystemExit(answer)

        return deliver

    makers = {
        SCRIPT: script,
        BARE: writes,
        "library": library(url=place.url, token=place.token, home=place.folder / "library"),
        "cold CLI": command(place.direct("cli")),
        "library, broker": library(broker_url=url, broker_token=token),
        "cold CLI, broker": command(worker),
        "MCP, broker": mcp,
    }
    chosen = os.environ.get("ONLY", "").split(";")
    checkouts = {name: place.checkout() for name in makers if chosen == [""] or name in (SCRIPT, BARE, *chosen)}
    return {name: (checkout, await makers[name](checkout)) for name, checkout in checkouts.items()}


async def measure(round_trip_s):
    async with contextlib.AsyncExitStack() as opened:
        field = await contenders(opened.enter_context(stage(round_trip_s)), opened)
        times = {name: ([], []) for name in field}
        for round_ in range(ROUNDS + 1):
            for name, (checkout, deliver) in field.items():
                branch = checkout.branch()
                for taken, body in zip(times[name], ("First.", "Reworked."), strict=True):
                    checkout.commit()
                    await asyncio.sleep(REST_S)
                    began = time.perf_counter()
                    await deliver(branch, body)
                    if round_:  # The first round only warms caches, for every contender alike.
                        taken.append(time.perf_counter() - began)
    return {name: [statistics.median(taken) for taken in pair] for name, pair in times.items()}


def _require_verified(operations):
    if {operation.state for operation in operations} != {"verified"}:
        raise SystemExit(operations)


def main():
    for round_trip_s in (0.05, 0.0):
        medians = asyncio.run(measure(round_trip_s))
        rows = [
            [
                name,
                *map(ms, pair),
                " / ".join(f"{theirs / ours:.2f}" for theirs, ours in zip(medians[SCRIPT], pair, strict=True)),
                " / ".join(f"{ours / floor:.2f}" for floor, ours in zip(medians[BARE], pair, strict=True)),
            ]
            for name, pair in medians.items()
        ]
        header = [f"{round_trip_s * 1000:.0f} ms round trip", "First", "Rework", "Speed over script", "Time over bare"]
        table(header, rows)
