"""Run a campaign of fault schedules and print what it reached. A failure prints its seed and its trace."""

import argparse
import sys
import time
from collections import Counter, defaultdict

from onceward.operations.registry import OPERATIONS
from onceward.testing.simulation.schedule import simulate

TRACES_MAX = 3


def declared_rows() -> set[str]:
    """Rows that differ only in their guards count as one."""
    return {
        f"row {kind} {row.source} {row.trigger} {row.target}"
        for kind, operation in OPERATIONS.items()
        for row in operation.machine.rows
    }


def print_totals(counts: Counter[str]) -> None:
    groups: dict[str, dict[str, int]] = defaultdict(dict)
    for name, count in sorted(counts.items()):
        group, _, member = name.partition(" ")
        groups[group][member] = count
    for group, members in groups.items():
        if group != "row":
            print(f"\n{group} ({sum(members.values()):,}): " + ", ".join(f"{k} {n:,}" for k, n in members.items()))
    declared = declared_rows()
    print(f"\nrows taken: {len(declared & counts.keys())} of {len(declared)}")
    for row in sorted(declared - counts.keys()):
        print(f"  not taken: {row.removeprefix('row ')}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schedules", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--trace", action="store_true", help="print the trace of every schedule")
    arguments = parser.parse_args()
    if arguments.schedules < 1:
        parser.error("--schedules must be at least 1")

    counts: Counter[str] = Counter()
    failed, began_s = 0, time.process_time()
    for seed in range(arguments.first_seed, arguments.first_seed + arguments.schedules):
        outcome = simulate(seed)
        counts.update(outcome.counts)
        if outcome.violations:
            failed += 1
            print(f"FAILED seed {seed}: {' '.join(outcome.violations[0])}", flush=True)
        if arguments.trace or (outcome.violations and failed <= TRACES_MAX):
            print(outcome.report(), flush=True)
    each_ms = (time.process_time() - began_s) / arguments.schedules * 1000
    print_totals(counts)
    print(f"\n{arguments.schedules:,} schedules, {failed:,} failed, {each_ms:.1f} ms of processor time each")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
