"""Faulted writes on a real Gitea, by Onceward and by two things that people run instead.

    python -m benchmarks.faults [--operations 1000] [--peer-rounds 4] [--seed 1]

Every caller behaves alike: after a failure it runs the same command once more. A late write lands only after that.
Outcomes are judged from the proxy's log and from what the forge holds.
"""

import argparse
import asyncio
import collections
import contextlib
import dataclasses
import itertools
import random
import subprocess
import tempfile
from pathlib import Path

from benchmarks.stage import Stage, table
from onceward import Onceward
from onceward.lab.gitea import boot
from onceward.lab.proxy import proxy

KINDS = ("push", "pr", "pr-body", "comment", "correction")
FAULTS = ("drop", "502", "lost", "late", "four at once")
REQUESTS = {
    "push": ("POST", "git-receive-pack"),
    "pr": ("POST", "/pulls"),
    "pr-body": ("PATCH", ""),
    "comment": ("POST", "/comments"),
    "correction": ("PATCH", ""),
}
SETTLE_S = 0.1
OPERATIONS_PER_REPOSITORY = 100


class Field:
    """One repository behind the proxy, with pull request 1 open and a handoff on it."""

    def __init__(self, place, front):
        self.place, self.front, self.checkout = place, front, place.checkout()
        self.name = self.checkout.name

    def api(self, path):
        return self.place.gitea.api("GET", f"/repos/{self.name}/{path}", user="bot")

    def new_work(self, *, pushed):
        branch, commit = self.checkout.branch(), self.checkout.commit()
        if pushed:
            self.checkout.git("push", "origin", branch)
        return branch, commit

    def pulls_of(self, branch):
        return sum(pull["head"]["ref"] == branch for pull in self.api("pulls?state=open&limit=50"))

    def comments_with(self, number, word):
        return sum(word in comment["body"] for comment in self.api(f"issues/{number}/comments"))

    async def suffer(self, kind, fault, command):
        """Run `command`, which returns whether it reported success, through the fault. Returns the last reports."""
        if fault == "four at once":
            return await asyncio.gather(*(command() for _ in range(4)))
        self.front.break_next(*REQUESTS[kind], fault)
        succeeded = await command() or await command()
        if fault == "late":
            self.front.release.set()
            if not await asyncio.to_thread(self.front.landed.wait, 60):
                raise SystemExit("The late write did not land.")
        return [succeeded]


@dataclasses.dataclass
class Tally:
    counts: collections.Counter = dataclasses.field(default_factory=collections.Counter)

    def add(self, tool, fault, **counts):
        for name, count in counts.items():
            self.counts[tool, fault, name] += int(count)

    def show(self, *columns):
        cases = sorted({key[:2] for key in self.counts if key[2] == columns[0]})
        header = ["Tool", "Fault", *(column.replace("_", " ").capitalize() for column in columns)]
        table(header, [[*case, *(self.counts[*case, column] for column in columns)] for case in cases])


def operation(field, forge, kind, word):
    """The library call that makes a new operation of this kind, and how often the forge holds its result."""
    if kind in ("push", "pr"):
        branch, commit = field.new_work(pushed=kind == "pr")
        if kind == "pr":
            return forge.pr, {"title": word, "body": word}, lambda: field.pulls_of(branch)
        bare = field.place.gitea.root / "repos" / f"{field.name}.git"
        return forge.push, {}, lambda: field.checkout.git("ls-remote", bare, branch).count(commit)
    if kind == "pr-body":
        return forge.pr_body, {"pr": 1, "body": word}, lambda: field.api("pulls/1")["body"].count(word)
    text = {"pr": 1, "note": word, "correlation": word}
    if kind == "comment":
        return forge.comment, text, lambda: field.comments_with(1, word)
    asked = text | {"correlation": "first", "accept_ordinary_patch": True}
    return forge.correct, asked, lambda: field.comments_with(1, word)


async def one_of_ours(field, forge, kind, fault, word, tally):
    method, arguments, held = operation(field, forge, kind, word)
    reports = []

    async def command(**more):
        result = await method(**arguments, **more, yes=True, settle=SETTLE_S)
        reports.append(result.operations[0])
        tally.add("Onceward", fault, false_successes=result.ok and not held())
        return result.ok

    field.front.log.clear()
    await field.suffer(kind, fault, command)
    (attempted,) = {report.id for report in reports if report.attempts}
    (found,) = (await forge.reconcile(attempted, settle=0)).operations
    tally.add(
        "Onceward",
        fault,
        writes=1,
        sent_again=len(field.front.writes()) > 1,
        duplicates=held() > 1,
        false_successes=found.state == "verified" and not held(),
        landed_but_reported_failed=held() and found.state != "verified",
    )
    if found.state != "verified" and not await command(supersedes=attempted):  # Only now may the target go on.
        raise SystemExit(f"Superseding failed: {reports[-1]}")


async def ours(place, front, operations, chance, tally):
    for first in range(0, operations, OPERATIONS_PER_REPOSITORY):
        field = Field(place, front)
        async with Onceward(front.url, place.token, path=field.checkout.path, home=place.folder / "home") as forge:
            field.new_work(pushed=False)
            await forge.deliver(title="Title", body="Body.", yes=True)
            await forge.comment(correlation="first", note="Note.", yes=True)
            for number in range(first, min(first + OPERATIONS_PER_REPOSITORY, operations)):
                await one_of_ours(field, forge, KINDS[number % 5], chance.choice(FAULTS), f"w{number}x", tally)


async def one_of_theirs(field, tool, kind, fault, word, tally):
    branch, _ = field.new_work(pushed=True)
    text = field.place.folder / "text.md"
    text.write_text(word)
    if kind == "comment":
        wanted = {"head": branch, "base": "main", "title": "Title"}
        number = field.place.gitea.api("POST", f"/repos/{field.name}/pulls", wanted, user="bot")["number"]
        argv = ["tea", "comment", "--login=lab", f"--repo={field.name}", str(number), word]
    else:
        argv = ["tea", "pr", "create", "--login=lab", f"--repo={field.name}", f"--head={branch}", f"--title={word}"]
    if tool == "careful.sh":
        argv = ["bash", Path(__file__).with_name(tool), field.name, branch, word, text, text]

    async def command():
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        process = await asyncio.create_subprocess_exec(
            *argv, cwd=field.checkout.path, env=field.place.with_tea(), **quiet
        )
        return await process.wait() == 0

    field.front.log.clear()
    reports = await field.suffer(kind, fault, command)
    held = field.comments_with(number, word) if kind == "comment" else field.pulls_of(branch)
    tally.add(
        tool,
        fault,
        writes=1,
        sent_again=len(field.front.writes(REQUESTS[kind][1])) > 1,
        duplicates=held > 1,
        false_successes=any(reports) and not held,
        landed_but_reported_failed=held and not all(reports),
    )


async def campaign(options):
    tally = Tally()
    with contextlib.ExitStack() as opened:
        gitea = opened.enter_context(boot())
        front = opened.enter_context(proxy(gitea.port))
        place = Stage(gitea, front.url, Path(opened.enter_context(tempfile.TemporaryDirectory())))
        await ours(place, front, options.operations, random.Random(options.seed), tally)
        for round_ in range(options.peer_rounds):
            field = Field(place, front)
            for tool, kind, fault in itertools.product(("tea", "careful.sh"), ("pr", "comment"), FAULTS):
                await one_of_theirs(field, tool, kind, fault, f"p{round_}x", tally)
    harms = ("sent_again", "duplicates", "false_successes", "landed_but_reported_failed")
    tally.show("writes", *harms)
    return sum(tally.counts["Onceward", fault, harm] for fault in FAULTS for harm in harms)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--operations", type=int, default=1000)
    parser.add_argument("--peer-rounds", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    raise SystemExit(1 if asyncio.run(campaign(parser.parse_args())) else 0)
