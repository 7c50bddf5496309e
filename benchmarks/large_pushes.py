"""A push of 10 commits and 50 files of real source, by a cold CLI: on a long history, and with larger patches.

The gate's own share is the scan of those commits in a new process, with its imports and its reading from Git.
"""

import itertools
import random
import statistics
import sys
import time
from pathlib import Path

from benchmarks.stage import ONCEWARD, ms, run, stage, table

ROUNDS = 5
HISTORY = 100_000
GATE_ALONE = """
import asyncio, sys, time
from onceward.providers.git.clone import GitClone
async def main():
    began = time.perf_counter()
    from onceward.operations.gate import Gate
    await GitClone(".", url="", token=None, timeout_s=1).scan(sys.argv[1], sys.argv[2:], Gate("a/b").review_commits)
    print(time.perf_counter() - began)
asyncio.run(main())
"""
# A child's peak memory starts at its parent's, so the command is started by a small process.
MEASURED = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
SOURCE = "".join(path.read_text() for path in sorted(Path(random.__file__).parent.glob("*.py")))
_serial = itertools.count()


def lengthen(place, checkout):
    stream = [
        f"commit refs/heads/main\ncommitter bot <bot> {1_500_000_000 + n * 60} +0000\ndata 5\nOlder\n"
        + ("from refs/remotes/origin/main\n" if n == 0 else "")
        + f"M 644 inline old/{n % 50}/{n % 997}\ndata 7\n{n:06}\n\n"
        for n in range(HISTORY)
    ]
    checkout.git("fast-import", "--quiet", input="".join(stream))
    checkout.git("reset", "--hard")
    bare = place.gitea.root / "repos" / f"{checkout.name}.git"
    checkout.git("--git-dir", bare, "fetch", checkout.path, "main:main")
    checkout.git("fetch")


def push(place, checkout, file_bytes):
    """Seconds for the whole command, seconds for the gate, and the command's peak memory in bytes."""
    checkout.branch()
    for commit in range(10):
        starts = {f"m{commit}{n}.py": (commit * 5 + n) * 40_000 for n in range(5)}
        tip = checkout.commit(
            {name: f"# {next(_serial)}\n{SOURCE[at : at + file_bytes]}" for name, at in starts.items()}
        )
    environment = place.direct("home")
    gate_s = float(run(sys.executable, "-c", GATE_ALONE, tip, checkout.git("rev-parse", "main"), cwd=checkout.path))
    time.sleep(1)
    measured = run(sys.executable, "-c", MEASURED, ONCEWARD, "push", "--yes", cwd=checkout.path, env=environment)
    whole_s, peak_kb = map(float, measured.split())
    return whole_s, gate_s, peak_kb * 1024


def main():
    with stage() as place:
        new, old = place.checkout(), place.checkout()
        lengthen(place, old)
        cases = {
            "200 kB, new repository": (new, 4_000),
            f"200 kB, {HISTORY:,} commits": (old, 4_000),
            "2 MB, new repository": (new, 40_000),
        }
        rounds = [[push(place, *case) for case in cases.values()] for _ in range(ROUNDS)]
    medians = [[statistics.median(each) for each in zip(*case, strict=True)] for case in zip(*rounds, strict=True)]
    rows = [
        [name, ms(whole_s), f"{whole_s / medians[0][0]:.2f}", ms(gate_s), f"{peak_bytes / 1e6:.0f} MB"]
        for name, (whole_s, gate_s, peak_bytes) in zip(cases, medians, strict=True)
    ]
    table(["", "Push", "Ratio", "Gate", "Peak memory"], rows)
