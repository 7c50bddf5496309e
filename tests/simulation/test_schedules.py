"""A sample of the fault campaign, and proof that it is repeatable and can fail."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from msgspec.structs import replace

from onceward.engine import approvals
from onceward.engine.run import Run
from onceward.fsm import coordinator, guards
from onceward.fsm.attempts import Answer, Permit
from onceward.fsm.journal.history import History
from onceward.fsm.session import Session
from onceward.operations import comment
from onceward.operations.base import ForgeOperation
from onceward.operations.registry import OPERATIONS
from onceward.providers.gitea.writer import Writer
from onceward.testing import Fault
from onceward.testing.simulation.invariants import INVARIANTS
from onceward.testing.simulation.process import MISHAPS
from onceward.testing.simulation.schedule import simulate

ROOT = Path(__file__).parents[2]
SAMPLE = range(600)
SEARCH = range(3000)  # A planted bug is found long before this ends.


def test_a_sample_of_schedules_keeps_every_invariant_and_is_not_idle():
    counts = Counter()
    for seed in SAMPLE:
        outcome = simulate(seed)
        assert not outcome.violations, outcome.report()
        counts += outcome.counts
    effects = ("verified", "unchanged", "blocked", "not_observed", "refused", "not_sent")
    expected = [
        *(f"outcome {kind} {effect}" for kind in OPERATIONS for effect in effects),
        *(f"fault write {fault}" for fault in Fault),
        *(f"mishap {mishap}" for mishap in MISHAPS),
        *(f"reason {reason}" for reason in ("unresolved_attempt", "not_delegated", "replaced", "remote_moved")),
    ]
    assert [name for name in expected if not counts[name]] == []
    assert sum(counts[f"write {kind}"] for kind in OPERATIONS) > len(SAMPLE)


def test_a_seed_gives_the_same_trace_here_and_in_another_process():
    traces = [simulate(seed).report() for seed in range(100, 160)]
    assert traces == [simulate(seed).report() for seed in range(100, 160)]
    assert len({trace.partition("\n")[2] for trace in traces}) == len(traces)
    command = [sys.executable, "-m", "benchmarks.simulate", "--first-seed", "100", "--schedules", "60", "--trace"]
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=True).stdout
    assert printed.startswith("\n".join(traces))


def skip(*skipped):
    def plant(patch):
        for guard in skipped:
            patch.setitem(vars(guard), "check", lambda facts: True)

    return plant


def rewrite_answers(change):
    def plant(patch):
        send = Writer.send

        async def changed(writer, *request):
            return await change(
                await send(writer, *request), lambda: send(Writer(writer._transport, Permit("")), *request)
            )

        patch.setattr(Writer, "send", changed)

    return plant


async def resend_on_error(answer, send_again):
    return await send_again() if answer.outcome == "uncertain" else answer


async def take_silence_for_refusal(answer, send_again):
    return Answer("refused") if answer.outcome == "uncertain" else answer


def verify_without_comparing(patch):
    patch.setattr(ForgeOperation, "verify", lambda *_: ())


def verify_on_any_answer(patch):
    answered = lambda facts: facts.operation.attempted.answer is not None  # noqa: E731
    patch.setitem(vars(guards.readback_verifies), "check", answered)


def never_expire(patch):
    patch.setattr(approvals, "_expiry", lambda *_: 1e12)


def send_other_words(patch):
    send = Writer.send
    patch.setattr(Writer, "send", lambda writer, method, path, body: send(writer, method, path, body | {"body": "Hi"}))


def never_reconcile(patch):
    async def leave(run, operation, queue=True):
        return operation

    patch.setattr(Run, "reconcile", leave)


def never_release(patch):
    async def keep(session):
        pass

    patch.setattr(Session, "release", keep)


def never_sync(patch):
    patch.setattr(
        Session, "transact", lambda session, work, _: session.journal.transact(work, "write", session.observer)
    )


def forget_answers(patch):
    answered = coordinator.Coordinator._answered
    patch.setattr(coordinator.Coordinator, "_answered", lambda self, ledger, id, _: answered(self, ledger, id, None))


def break_the_chain(patch):
    append = History.append
    patch.setattr(History, "append", lambda *arguments: replace(append(*arguments), chain="0"))


def let_errors_through(patch):
    patch.setattr(coordinator, "_may_yet_verify", lambda outcome, verdict: bool(len(verdict)))


PLANTED = {
    "resend on error": (rewrite_answers(resend_on_error), "one_write_per_approval"),
    "take silence for a refusal": (rewrite_answers(take_silence_for_refusal), "stopped_wrote_nothing"),
    "ignore unresolved attempts": (skip(guards.target_is_free), "one_at_a_time"),
    "ignore revocation": (skip(guards.delegation_covers_it), "approved"),
    "ignore our own comment": (skip(comment.correlation_is_unused), "no_duplicate"),
    "never expire an approval": (never_expire, "approved"),
    "verify without comparing": (verify_without_comparing, "verified_was_held"),
    "verify on any answer": (verify_on_any_answer, "verified_was_held"),
    "send other words": (send_other_words, "exact_content"),
    "never reconcile": (never_reconcile, "landed_is_found"),
    "never release a lease": (never_release, "comes_to_rest"),
    "never sync": (never_sync, "nothing_lost"),
    "forget answers": (forget_answers, "answer_is_kept"),
    "break the chain": (break_the_chain, "chains_intact"),
    "trip over an unreadable forge": (let_errors_through, "only_our_errors"),
}


@pytest.mark.parametrize("bug", PLANTED)
def test_a_planted_bug_breaks_its_invariant(bug, monkeypatch):
    plant, invariant = PLANTED[bug]
    plant(monkeypatch)
    assert any(name == invariant for seed in SEARCH for name, _ in simulate(seed).violations)


def test_every_invariant_has_a_planted_bug_and_a_line_in_the_manual():
    assert {invariant for _, invariant in PLANTED.values()} == INVARIANTS.keys()
    manual = (ROOT / "docs/testing.md").read_text()
    assert [name for name, meaning in INVARIANTS.items() if f"| `{name}` | {meaning} |" not in manual] == []
