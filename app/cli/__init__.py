"""The command line. Imports are lazy, so that no command pays for another."""

import gc
import os
import sys
from typing import NoReturn

lazy from onceward.cli.program import run

ALLOCATIONS_PER_COLLECTION = 500_000  # More than a delivery makes, and still a bound for a command that waits.


def main() -> NoReturn:
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    # The journal is closed and all output is flushed. Tearing down the interpreter would only add time, or wait for
    # a thread whose network call was interrupted.
    os._exit(run(sys.argv[1:]))
