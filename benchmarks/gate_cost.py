"""What the gate costs a new process: for 10 commits of 50 files, with a secret, and at larger patch sizes.

    python benchmarks/gate_cost.py

The files are cut from the standard library's source. Reading them from Git is not counted.
"""

import random
import statistics
import string
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

from onceward.providers.ports import Change, Commit

RUNS = 9
# Bytes in each file. A longer file has the keywords of more rules, so "repeated" grows the size alone.
CASES = ((4_000, "clean"), (4_000, "secret"), (40_000, "clean"), (400_000, "repeated"), (400_000, "clean"))


def once(file_bytes: int, kind: str) -> None:
    source = b"".join(path.read_bytes() for path in sorted(Path(random.__file__).parent.glob("*.py")))
    texts = [source[number * 40_000 :][:file_bytes] for number in range(50)]
    if kind == "repeated":
        texts = [text[: file_bytes // 10] * 10 for text in texts]
    if kind == "secret":
        texts[0] += b"\nghp_" + "".join(random.Random(0).choices(string.ascii_letters, k=36)).encode()
    changes = [Change(f"src/file{n}.py", "added", len(text), False, text, 1, 0) for n, text in enumerate(texts)]

    def review() -> None:
        from onceward.operations.gate import Gate

        gate = Gate("owner/name", credentials=["0123456789" * 4])
        gate.review_text("body", "Fixes #12 by closing `session`. Thanks, @ada.")
        gate.review_commits((Commit(str(n) * 40, "Bot", "Work"), iter(changes[n::10])) for n in range(10))

    started = time.process_time()
    review()
    cold_s = time.process_time() - started
    review()
    warm_s = time.process_time() - started - cold_s
    tracemalloc.start()
    review()
    print(cold_s * 1000, warm_s * 1000, tracemalloc.get_traced_memory()[1] / 1000)


def main() -> None:
    for file_bytes, kind in CASES:
        command = [sys.executable, __file__, str(file_bytes), kind]
        runs = [map(float, subprocess.check_output(command).split()) for _ in range(RUNS)]
        cold, warm, peak = map(statistics.median, zip(*runs, strict=True))
        print(f"50 x {file_bytes:,} bytes, {kind}: cold {cold:.0f} ms, warm {warm:.0f} ms, Python heap {peak:.0f} kB")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        once(int(sys.argv[1]), sys.argv[2])
    else:
        main()
