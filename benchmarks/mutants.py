"""A pytest plugin that runs each mutant, in a forked process, against the tests that reach it.

    COVERAGE_CORE=ctrace python -m pytest -p benchmarks.mutants -m 'not browser' -n 2 --cov --cov-context=test
    python -m pytest -p benchmarks.mutants -m 'not browser' -s --mutants . [--share 1/2]

The first run notes what each test reaches and how long it takes. The second fails on a survivor that `survivors.toml`
does not explain. A mutant gets only some seconds of tests, so a survivor may be one that the whole suite would kill.
"""

import ast
import functools
import gc
import itertools
import multiprocessing
import re
import tomllib
from collections import Counter, defaultdict
from pathlib import Path

import coverage
import pytest
from _pytest.runner import runtestprotocol

from benchmarks.mutations import loaded_functions, mutants

QUICK_S, QUICK_TESTS_S, SLOW_TESTS_S, STUCK_S = 0.25, 5, 12, 120
LEFT_OUT = re.compile(r"postgres|test_schedules.py::(?!test_a_sample)")  # Planted bugs would meet the mutant's.
DURATIONS = "mutants/durations"

_durations = Counter()


def pytest_addoption(parser):
    parser.addoption("--mutants", help="a regular expression for the names of the mutants to run")
    parser.addoption("--share", default="1/1", help="run this share of them, so that each core can take one")


def pytest_runtest_logreport(report):
    if report.when == "call":
        _durations[report.nodeid] = report.duration


def pytest_terminal_summary(config):
    if not config.option.mutants:
        config.cache.set(DURATIONS, _durations)


class Reach:
    """Which tests took which branches in the first run."""

    def __init__(self, items, durations):
        self._data = coverage.CoverageData()
        self._data.read()
        self._items = {f"{item.nodeid}|run": item for item in items if not LEFT_OUT.search(item.nodeid)}
        self._newer = [item for item in self._items.values() if item.nodeid not in durations]
        self._seconds = {item: durations.get(item.nodeid, 0) + 0.3 * ("gitea" in item.fixturenames) for item in items}
        self._arcs_in = functools.cache(self._read_arcs)

    def tests(self, mutant):
        """Tests that go through its function alike take turns, and those on the rarest way come first."""
        function, alike = mutant.function, defaultdict(list)
        statements = (each.lineno for each in ast.walk(function) if isinstance(each, ast.stmt))
        line = max(each for each in statements if each <= mutant.node.lineno)
        for item, arcs in self._arcs_in(str(mutant.path)):
            taken = frozenset(arc for arc in arcs if function.lineno <= arc[0] <= function.end_lineno)
            if any(line <= start <= mutant.node.end_lineno for start, _ in taken):
                alike[taken].append(item)
        turns = [item for turn in itertools.zip_longest(*sorted(alike.values(), key=len)) for item in turn if item]
        quick = self._within(QUICK_TESTS_S, [each for each in turns if self._seconds[each] < QUICK_S])
        slow = self._within(SLOW_TESTS_S, [each for each in turns if self._seconds[each] >= QUICK_S])
        return [*self._newer, *quick, *sorted(slow, key=self._seconds.get)]

    def _within(self, seconds, items):
        starts = itertools.accumulate((self._seconds[each] for each in items), initial=0)
        return [item for item, start in zip(items, starts, strict=False) if start < seconds]

    def _read_arcs(self, path):
        self._data.set_query_contexts(None)
        contexts = {each for at_line in self._data.contexts_by_lineno(path).values() for each in at_line}
        arcs = []
        for context in sorted(contexts & set(self._items), key=lambda each: self._seconds[self._items[each]]):
            self._data.set_query_context(context)
            arcs.append((self._items[context], self._data.arcs(path)))
        return arcs


def passes(item):
    """Session fixtures stay up, because the next item is said to be the session."""
    return not any(report.failed for report in runtestprotocol(item, log=False, nextitem=item.session))


def hunt(mutant, loaded, tests):
    """The mutant's fate, and the test that decided it."""
    context = multiprocessing.get_context("fork")
    position = context.RawValue("i", -1)

    def run():
        mutant.install(loaded)
        for position.value, test in enumerate(tests):
            if not passes(test):
                raise SystemExit(3)

    process = context.Process(target=run)
    process.start()
    process.join(STUCK_S)
    fate = {0: "survived", 3: "killed", None: "stuck"}.get(process.exitcode, "not run")
    process.kill()
    return fate, tests[position.value] if fate == "killed" else None


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    config, option = session.config, session.config.option
    if not option.mutants:
        return None
    option.tbstyle = "no"
    reasons = tomllib.loads(Path(__file__).with_name("survivors.toml").read_text())["survivors"]
    explained = {name for reason in reasons for name in reason["mutants"]}
    share, shares = map(int, option.share.split("/"))
    chosen = [each for each in mutants(config.rootpath) if re.search(option.mutants, each.name)]
    on_gitea = {item.path.parent.name: item for item in session.items if "project" in item.fixturenames}
    for folder in ("app", "situations"):  # Each has a Gitea, which the forks then share.
        assert passes(on_gitea[folder])
    reach, loaded = Reach(session.items, config.cache.get(DURATIONS, {})), loaded_functions()
    fates, killers = Counter(), defaultdict(list)
    gc.freeze()  # Or each fork's first collection would copy every page.
    for mutant in chosen[share - 1 :: shares]:
        fate, killer = hunt(mutant, loaded, list(dict.fromkeys(killers[mutant.function] + reach.tests(mutant))))
        killers[mutant.function] += [killer] if killer else []
        fate = "explained" if fate == "survived" and mutant.name in explained else fate
        fates[fate] += 1
        print(f"{fate}: {mutant.name}", f"[{killer.nodeid}]" if killer else "", flush=True)
    print(", ".join(f"{count} {fate}" for fate, count in fates.items()))
    session.testsfailed = fates["survived"] + fates["not run"]
    return True
