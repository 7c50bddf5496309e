"""The diagrams are current, and a reader who follows their edges ends where the table does."""

import random
import re
from pathlib import Path

import pytest

from onceward import diagrams
from onceward.fsm import diagram
from onceward.fsm.actions import nothing
from onceward.fsm.errors import UsageError
from onceward.fsm.machine import Guard, Machine, Row
from onceward.fsm.states import State, Trigger
from onceward.operations.registry import OPERATIONS

COMMITTED = Path(__file__).parents[2] / "diagrams"
every_machine = pytest.mark.parametrize("machine", [each.machine for each in OPERATIONS.values()], ids=list(OPERATIONS))


def follow(page, source, trigger, holding):
    """Read a decision as its legend says."""
    drawing = page.split(f"### `{trigger}` from `{source}`")[1].split("```")[1]
    edges = re.findall(r'(\w+) [-.]+>\|"(?:<b>\d+</b><br/>)?(.*)"\| (\w+)', drawing)
    node = "start"
    while node == "start" or node.startswith("choice"):
        leaving = ((re.sub(" <i>.*?</i>", "", label), end) for start, label, end in edges if start == node)
        node = next(end for label, end in leaving if label == "otherwise" or set(label.split("<br/>")) <= holding)
    return node


def assert_drawn_as_it_runs(machine):
    page = diagram.page(machine)
    for row in machine.rows:
        assert re.search(rf"^    {row.source} --> {row.target}: .*\b{row.trigger}\b", page, re.MULTILINE)
        rivals = [each for each in machine.rows if each[:2] == row[:2]]
        names = {guard.name for guard in row.guards}
        for holding in [names, *(names - {name} for name in names)] if any(each.guards for each in rivals) else []:
            taken = (each.target for each in rivals if {guard.name for guard in each.guards} <= holding)
            assert follow(page, row.source, row.trigger, holding) == next(taken, "refused")


def test_the_committed_diagrams_are_not_stale(tmp_path):
    fresh = {path.name: path.read_text() for path in diagrams.write(tmp_path)}
    assert {path.name: path.read_text() for path in COMMITTED.iterdir()} == fresh, "Run `make diagrams`."


@every_machine
def test_every_row_can_be_followed_and_so_can_the_failure_of_each_of_its_guards(machine):
    assert_drawn_as_it_runs(machine)


def test_any_table_is_drawn_as_it_runs():
    chance = random.Random(1)
    pool = [Guard(name, "", None, bool) for name in "abcd"]
    for _ in range(300):
        claims = [tuple(each for each in pool if chance.random() < 0.6) for _ in range(4)]
        targets = chance.sample(list(State), 4)
        rows = [Row(State.SUBMITTED, Trigger.REVIEW, *each, nothing) for each in zip(claims, targets, strict=True)]
        assert_drawn_as_it_runs(Machine("any", 1, rows))


@every_machine
def test_every_guard_is_explained_and_has_its_reason_on_the_edge(machine):
    page = diagram.page(machine)
    for guard in {guard for row in machine.rows for guard in row.guards}:
        assert guard.meaning
        assert f"| `{guard.name}` | {' '.join(guard.meaning.split())} |" in page
        assert guard.code is None or f"{guard.name} <i>({guard.code})</i>" in page


def test_the_correction_shows_its_capability_decision_its_grant_and_three_profiles():
    drawings = "".join(re.findall("```mermaid(.*?)```", (COMMITTED / "correction.md").read_text(), re.DOTALL))
    profiles = ("profile_is_strict", "profile_is_reference_kept", "profile_is_reference_neutralization")
    for name in ("capability_unsupported", "ordinary_patch_is_granted", *profiles):
        assert name in drawings


def test_a_file_that_was_not_generated_is_never_overwritten(tmp_path):
    (tmp_path / "README.md").write_text("Mine.")
    with pytest.raises(UsageError, match="not a generated diagram"):
        diagrams.write(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["Mine."]
    with pytest.raises(UsageError, match="Cannot write"):
        diagrams.write(tmp_path / "README.md")
