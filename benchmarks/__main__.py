"""`python -m benchmarks [NAME...]` prints each benchmark's table as Markdown."""

import argparse
import os
import platform
from importlib import import_module

NAMES = ("delivery", "overhead", "startup", "journal_size", "long_lists", "large_pushes", "broker_load")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}; by default all")
names = parser.parse_args().names or NAMES
if unknown := set(names) - set(NAMES):
    parser.error(f"there is no benchmark {min(unknown)}")

print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
for name in names:
    module = import_module(f"benchmarks.{name}")
    print(f"\n## {name}\n\n{module.__doc__}\n", flush=True)
    module.main()
