"""Properties that are read off a machine's graph, without running it."""

from collections.abc import Callable, Iterator

from onceward.fsm import guards
from onceward.fsm.machine import Guard, Machine, Row
from onceward.fsm.states import State


def violations(machine: Machine) -> list[str]:
    """Each way in which `machine` could write unapproved, unchecked or twice, or report success unread."""
    return list(_violations(machine))


def _violations(machine: Machine) -> Iterator[str]:
    spent = State.ATTEMPT_CONSUMED

    def reaches(start: State, goal: State, *, avoiding: Callable[[Row], bool] = lambda _: False) -> bool:
        reached: set[State] = set()
        frontier = {start}
        while frontier:
            frontier = {row.target for row in machine.rows if row.source in frontier and not avoiding(row)} - reached
            reached |= frontier
        return goal in reached

    def enters(state: State, *needed: Guard) -> Callable[[Row], bool]:
        return lambda row: row.target is state and set(needed) <= set(row.guards)

    # From every state before approval, so that a way back into the queue cannot skip it either.
    for start in (State.SUBMITTED, State.AWAITING_APPROVAL, State.BLOCKED, State.DENIED):
        if reaches(start, spent, avoiding=enters(State.APPROVED, guards.approval_is_for_this_intent)):
            yield f"{start} reaches {spent} without approval"
    for start in (State.SUBMITTED, State.APPROVED):
        if reaches(start, spent, avoiding=enters(State.PREFLIGHTED, guards.forge_was_read)):
            yield f"{start} reaches {spent} without preflight"
    rechecked = enters(spent, guards.lease_is_held, guards.approval_still_holds, guards.target_is_free)
    if reaches(State.SUBMITTED, spent, avoiding=rechecked):
        yield f"{spent} is entered without a recheck of lease, approval and target"
    if reaches(spent, spent):
        yield f"{spent} lies on a cycle"
    read_back = enters(State.VERIFIED, guards.forge_was_read, guards.readback_verifies)
    if reaches(State.SUBMITTED, State.VERIFIED, avoiding=read_back):
        yield f"{State.VERIFIED} is reached without a readback"
    for unsent in (State.BLOCKED, State.DENIED, State.UNCHANGED):
        if reaches(spent, unsent):
            yield f"{unsent}, which says that nothing was sent, follows {spent}"
