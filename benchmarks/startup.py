"""Commands that only read, as new processes, beside an interpreter that does nothing."""

import json
import statistics
import sys
import time

from benchmarks.stage import ONCEWARD, ms, run, stage, table

ROUNDS = 21


def medians(commands, environment, rounds=ROUNDS):
    times = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            began = time.perf_counter()
            run(*command, env=environment)
            times[name].append(time.perf_counter() - began)
    return {name: statistics.median(taken) for name, taken in times.items()}


def main():
    with stage() as place:
        checkout, environment = place.checkout(), place.direct("home")
        checkout.branch()
        checkout.commit()
        pushed = json.loads(run(ONCEWARD, "push", "--yes", "--json", cwd=checkout.path, env=environment))
        commands = {
            "bare interpreter": (sys.executable, "-c", "pass"),
            "`--help`": (ONCEWARD, "--help"),
            "`show`": (ONCEWARD, "show", pushed["operations"][0]["id"]),
            "`list`": (ONCEWARD, "list"),
        }
        taken = medians(commands, environment)
    rows = [[name, ms(each), ms(each - taken["bare interpreter"])] for name, each in taken.items()]
    table(["", "Time", "Over the interpreter"], rows)
