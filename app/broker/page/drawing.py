"""The geometry of a machine's state diagram. All machines share their states, so only those have fixed places."""

import math
from functools import cache
from typing import NamedTuple

from onceward.fsm.diagram import edges
from onceward.fsm.machine import Machine
from onceward.fsm.states import State, Trigger

WIDTH, HEIGHT = 440, 440
BOX_WIDTH, BOX_HEIGHT = 116, 28
# Points are complex numbers: x + y * 1j, with y growing downwards.
PLACES = {
    State.SUBMITTED: 210 + 20j,
    State.UNCHANGED: 62 + 86j,
    State.AWAITING_APPROVAL: 210 + 86j,
    State.BLOCKED: 358 + 119j,
    State.APPROVED: 210 + 152j,
    State.DENIED: 358 + 218j,
    State.PREFLIGHTED: 210 + 218j,
    State.ATTEMPT_CONSUMED: 210 + 284j,
    State.VERIFYING: 90 + 350j,
    State.RECONCILING: 330 + 350j,
    State.VERIFIED: 90 + 420j,
    State.PARTIAL: 270 + 420j,
}
_BENDS = range(0, 400, 16)  # How far a curve's control point may stand off the straight line.
_STEPS = [step / 100 for step in range(101)]
_GAP = 2


class Arrow(NamedTuple):
    source: State
    target: State
    triggers: list[Trigger]
    path: str


@cache
def arrows(machine: Machine) -> list[Arrow]:
    """One for each pair of states that a row of the table joins."""
    moves = edges(machine)
    return [
        Arrow(source, target, triggers, _path(source, target, two_way=(target, source) in moves))
        for (source, target), triggers in moves.items()
    ]


def _path(source: State, target: State, *, two_way: bool) -> str:
    start, end = PLACES[source], PLACES[target]
    if source is target:
        return f"M{_xy(start + complex(BOX_WIDTH / 2, -7))} c24,-8 24,22 {_GAP},14"
    sideways = (end - start) / abs(end - start) * 1j
    others = [place for state, place in PLACES.items() if state not in (source, target)]

    def curve(bend: int) -> list[complex]:
        control = (start + end) / 2 + sideways * bend
        points = ((1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end for t in _STEPS)
        return [point for point in points if not _touches(point, start, 0) and not _touches(point, end, _GAP)]

    def is_clear(points: list[complex]) -> bool:
        return not any(_touches(point, place, 3 * _GAP) for point in points for place in others)

    # The straightest curve that clears the other boxes. Two arrows between the same states keep to their own sides.
    points = next(filter(is_clear, map(curve, _BENDS[1:] if two_way else _BENDS)), None) or curve(0)
    return "M" + " ".join(map(_xy, [*points[: -1 : math.ceil(len(points) / 16)], points[-1]]))


def _touches(point: complex, place: complex, margin: int) -> bool:
    offset = point - place
    return abs(offset.real) < BOX_WIDTH / 2 + margin and abs(offset.imag) < BOX_HEIGHT / 2 + margin


def _xy(point: complex) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"
