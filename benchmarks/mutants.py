"""A pytest plugin that runs each mutant, in a forked process, against the tests that reach it.

    pytest -n 2 -m 'not browser' --cov --cov-context=test
    python -m pytest -p benchmarks.mutants -m 'not browser' [--mutants PATTERN] [--share 1/2]

It fails on a survivor that `survivors.toml` does not explain. A mutant gets only some seconds of tests, so one that
the whole suite would kill can be reported as a survivor, but never the other way round.
"""

import ast
import functools
import itertools
import multiprocessing
import re
import sys
import time
import tomllib
from collections import Counter, defaultdict
from pathlib import Path

import coverage
import pytest
from _pytest.runner import runtestprotocol

from benchmarks.mutations import mutants

IN_MEMORY_S, ON_GITEA_S, STUCK_S = 4, 8, 90
SAMPLE = "test_a_sample_of_schedules"
LEFT_OUT = re.compile(rf"postgres|test_schedules.py::(?!{SAMPLE})")  # Planted bugs would meet the mutant's.


def pytest_addoption(parser):
    parser.addoption("--mutants", default="", help="a regular expression for the names of the mutants to run")
    parser.addoption("--share", default="1/1", help="run this share of them, so that each core can take one")


class Reach:
    """Which tests took which branches, from the coverage of an earlier run."""

    def __init__(self, items):
        self._data = coverage.CoverageData()
        self._data.read()
        self._items = {f"{item.nodeid}|run": item for item in items if not LEFT_OUT.search(item.nodeid)}
        measured = self._data.measured_contexts()
        self._newer = [item for context, item in self._items.items() if context not in measured]
        self._arcs = {}

    def tests(self, mutant):
        """Tests that go through its function alike take turns, and those on the rarest way come first."""
        function, alike = mutant.function, defaultdict(list)
        statements = (each.lineno for each in ast.walk(function) if isinstance(each, ast.stmt))
        line = max(each for each in statements if each <= mutant.node.lineno)
        for item, arcs in self._arcs_in(str(mutant.path)):
            taken = frozenset(arc for arc in arcs if function.lineno <= arc[0] <= function.end_lineno)
            if any(line <= start <= mutant.node.end_lineno for start, _ in taken):
                alike[taken].append(item)
        turns = itertools.zip_longest(*sorted(alike.values(), key=len))
        return [*self._newer, *(item for turn in turns for item in turn if item)]

    def _arcs_in(self, path):
        if path not in self._arcs:
            self._data.set_query_contexts(None)
            contexts = {each for at_line in self._data.contexts_by_lineno(path).values() for each in at_line}
            self._arcs[path] = [
                (self._items[each], self._of(each, path)) for each in sorted(contexts & set(self._items))
            ]
        return self._arcs[path]

    def _of(self, context, path):
        self._data.set_query_context(context)
        return self._data.arcs(path)


def passes(item):
    """Session fixtures stay up, because the next item is said to be the session."""
    return not any(report.failed for report in runtestprotocol(item, log=False, nextitem=item.session))


def hunt(mutant, tests):
    mutant.install()
    sample = [each for each in tests if SAMPLE in each.nodeid]
    in_memory = [each for each in tests if "gitea" not in each.fixturenames and each not in sample]
    on_gitea = [each for each in tests if "gitea" in each.fixturenames]
    for group, seconds in ((in_memory, IN_MEMORY_S), (sample, STUCK_S), (on_gitea, ON_GITEA_S)):
        deadline = time.monotonic() + seconds
        if not all(passes(each) for each in group if time.monotonic() < deadline):
            sys.exit(3)


def fate(mutant, tests):
    process = multiprocessing.get_context("fork").Process(target=hunt, args=(mutant, tests))
    process.start()
    process.join(STUCK_S)
    stuck = process.is_alive()
    process.kill()
    return "stuck" if stuck else {0: "survived", 3: "killed"}.get(process.exitcode, "not run")


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    option, say = session.config.option, functools.partial(print, flush=True)
    explained = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text())["survivors"]
    share, shares = map(int, option.share.split("/"))
    chosen = [each for each in mutants(session.config.rootpath) if re.search(option.mutants, each.name)]
    on_gitea = {item.path.parent: item for item in session.items if "project" in item.fixturenames}
    for folder in ("app", "situations"):  # Each has a Gitea, which the forks then share.
        passes(on_gitea[session.config.rootpath / "tests" / folder])
    reach, fates = Reach(session.items), Counter()
    for mutant in chosen[share - 1 :: shares]:
        found = fate(mutant, reach.tests(mutant))
        if found == "survived" and any(mutant.name in each["mutants"] for each in explained):
            found = "explained"
        fates[found] += 1
        say(f"{found}: {mutant.name}")
    say(", ".join(f"{count} {name}" for name, count in fates.items()))
    session.testsfailed = fates["survived"] + fates["not run"]
    return True
