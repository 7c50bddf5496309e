"""A machine is a table of rows, run by `transitions`.

Rows with the same source and trigger are tried in order, and the first whose guards all hold is taken. A trigger with
no row raises `MachineError`. One whose rows all fail raises the `Refusal` of the guard that failed last.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import transitions

from onceward.fsm.errors import Refusal
from onceward.fsm.facts import AnyFacts
from onceward.fsm.records import Operation
from onceward.fsm.states import State, Trigger


@dataclass(frozen=True)
class Guard:
    """A named claim. `code` is the reason that its failure gives; a mere condition, which selects a row, has none."""

    name: str
    meaning: str
    code: str | None
    check: Callable[[AnyFacts], bool]


class _Unmet(Exception):
    pass


def require(holds: object, otherwise: str, *, next: str | None = None) -> None:
    """Inside a guard: fail it unless `holds`, with the cause and the next step."""
    if not holds:
        raise _Unmet(otherwise, next)


def guard(code: str, *, lasting: bool = False) -> Callable[[Callable[[Any], None]], Guard]:
    """Declare a guard. Its name is the claim, and its docstring is what the diagrams say of it."""

    def declare(claim: Callable[[Any], None]) -> Guard:
        def check(facts: AnyFacts) -> bool:
            try:
                claim(facts)
            except _Unmet as unmet:
                raise Refusal(code, unmet.args[0], lasting=lasting, next=unmet.args[1]) from None
            return True

        return Guard(claim.__name__, inspect.cleandoc(claim.__doc__ or ""), code, check)

    return declare


def condition(claim: Callable[[Any], bool]) -> Guard:
    """Declare a guard that only selects a row: being false is no refusal."""
    return Guard(claim.__name__, inspect.cleandoc(claim.__doc__ or ""), None, claim)


class Row(NamedTuple):
    source: State
    trigger: Trigger
    guards: tuple[Guard, ...]
    target: State
    then: Callable[[AnyFacts], Operation]  # What taking the row records, beside the new state.


class Machine:
    def __init__(self, name: str, version: int, rows: Sequence[Row]) -> None:
        self.name, self.version, self.rows = name, version, tuple(rows)
        # One engine serves every operation of this kind. It holds no model: each step brings its own.
        self._engine = transitions.Machine(
            model=None, states=State, initial=State.SUBMITTED, auto_transitions=False, ignore_invalid_triggers=False
        )
        for row in self.rows:
            conditions: list[Any] = [partial(_holds, each) for each in row.guards]
            self._engine.add_transition(row.trigger, row.source, row.target, conditions, before=partial(_take, row))

    def fire(self, trigger: Trigger, facts: AnyFacts) -> None:
        """Move `facts.state` and `facts.operation` along one row."""
        if not self._engine.events[trigger].trigger(facts, facts):
            assert facts.refusal is not None, "a trigger that can fail has a guard that says why"
            raise facts.refusal


def _holds(claim: Guard, facts: AnyFacts) -> bool:
    if claim.name not in facts.results:
        try:
            facts.results[claim.name] = claim.check(facts)
        except Refusal as refusal:
            facts.results[claim.name], facts.refusal = False, refusal
    return facts.results[claim.name]


def _take(row: Row, facts: AnyFacts) -> None:
    facts.operation = row.then(facts)
