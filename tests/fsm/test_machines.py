"""What no machine may do. The cases are spelled out, since cases derived from a table would agree with a wrong row."""

import itertools
from types import SimpleNamespace

import pytest
from transitions import MachineError

from onceward.fsm import actions, guards
from onceward.fsm.machine import Machine, Row
from onceward.fsm.proof import violations
from onceward.fsm.states import State, Trigger
from onceward.operations.registry import OPERATIONS

ALLOWED = {
    ("submitted", "review"): {"awaiting_approval", "unchanged", "blocked"},
    ("awaiting_approval", "approve"): {"approved", "blocked"},
    ("awaiting_approval", "void"): {"awaiting_approval"},
    ("awaiting_approval", "deny"): {"denied"},
    ("awaiting_approval", "withdraw"): {"blocked"},
    ("approved", "preflight"): {"awaiting_approval", "unchanged", "preflighted", "blocked"},
    ("approved", "void"): {"awaiting_approval"},
    ("approved", "deny"): {"denied"},
    ("approved", "withdraw"): {"blocked"},
    ("blocked", "approve"): {"blocked"},
    ("blocked", "deny"): {"denied"},
    ("blocked", "resume"): {"submitted"},
    ("blocked", "void"): {"blocked"},
    ("preflighted", "spend"): {"attempt_consumed", "approved"},
    ("preflighted", "void"): {"awaiting_approval"},
    ("preflighted", "deny"): {"denied"},
    ("preflighted", "withdraw"): {"blocked"},
    ("attempt_consumed", "answer"): {"verifying", "reconciling"},
    ("attempt_consumed", "supersede"): {"partial"},
    ("verifying", "read_back"): {"verified", "partial"},
    ("verifying", "supersede"): {"partial"},
    ("reconciling", "read_back"): {"verified", "partial"},
    ("reconciling", "answer"): {"reconciling"},
    ("reconciling", "supersede"): {"partial"},
    ("partial", "reconcile"): {"reconciling"},
    ("partial", "answer"): {"reconciling"},
    ("partial", "abandon"): {"partial"},
    ("partial", "supersede"): {"partial"},
}


@pytest.fixture(params=OPERATIONS)
def machine(request):
    return OPERATIONS[request.param].machine


def test_there_are_five_machines_and_they_differ():
    assert list(OPERATIONS) == ["push", "pr", "pr-body", "comment", "correction"]
    assert (
        len({frozenset(g.name for row in each.machine.rows for g in row.guards) for each in OPERATIONS.values()}) == 5
    )


def test_every_forbidden_pair_of_state_and_trigger_raises_and_moves_nothing(machine):
    for state, trigger in itertools.product(State, Trigger):
        if (state, trigger) not in ALLOWED:
            facts = SimpleNamespace(state=state)
            with pytest.raises(MachineError):
                machine.fire(trigger, facts)
            assert facts.state is state


def test_every_allowed_pair_leads_only_where_it_should(machine):
    declared = {}
    for row in machine.rows:
        declared.setdefault((row.source, row.trigger), set()).add(row.target)
    assert declared == ALLOWED


def test_no_row_hides_behind_an_unguarded_one(machine):
    for earlier, later in itertools.combinations(machine.rows, 2):
        if (earlier.source, earlier.trigger) == (later.source, later.trigger):
            assert not set(earlier.guards) <= set(later.guards)


def test_each_guard_has_its_own_name_and_says_what_it_means(machine):
    declared = {guard for row in machine.rows for guard in row.guards}
    assert len({guard.name for guard in declared}) == len(declared)  # Results are kept by name.
    assert all(guard.meaning for guard in declared)


def test_the_graph_has_no_way_around_approval_preflight_or_readback(machine):
    assert violations(machine) == []


def with_row(source, target):
    return lambda rows: [*rows, Row(State(source), Trigger.RESUME, (), State(target), actions.nothing)]


def without(guard):
    return lambda rows: [row._replace(guards=tuple(g for g in row.guards if g is not guard)) for row in rows]


@pytest.mark.parametrize(
    ("damage", "violation"),
    [
        (with_row("submitted", "approved"), "submitted reaches attempt_consumed without approval"),
        (with_row("denied", "approved"), "denied reaches attempt_consumed without approval"),
        (without(guards.approval_is_for_this_intent), "submitted reaches attempt_consumed without approval"),
        (with_row("approved", "attempt_consumed"), "approved reaches attempt_consumed without preflight"),
        (with_row("approved", "preflighted"), "approved reaches attempt_consumed without preflight"),
        (without(guards.lease_is_held), "attempt_consumed is entered without a recheck of lease, approval and target"),
        (with_row("partial", "approved"), "attempt_consumed lies on a cycle"),
        (with_row("attempt_consumed", "attempt_consumed"), "attempt_consumed lies on a cycle"),
        (with_row("attempt_consumed", "verified"), "verified is reached without a readback"),
        (without(guards.readback_verifies), "verified is reached without a readback"),
        (with_row("partial", "denied"), "denied, which says that nothing was sent, follows attempt_consumed"),
    ],
)
def test_the_graph_check_fails_on_a_machine_that_breaks_a_property(machine, damage, violation):
    assert violation in violations(Machine("broken", 1, damage(machine.rows)))
