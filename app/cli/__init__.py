"""The command line. Each command imports what it needs when it runs, so that none pays for another."""

import gc
import os
import sys
from typing import NoReturn

ALLOCATIONS_PER_COLLECTION = 500_000  # More than a delivery makes, and still a bound for a command that waits.


def main() -> NoReturn:
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    from onceward.cli.program import run

    # The journal is closed and all output is flushed. Tearing down the interpreter would only add time, or wait for
    # a thread whose network call was interrupted.
    os._exit(run(sys.argv[1:]))
