"""Sandboxes, for tests of the engine's own decisions."""

import asyncio
import contextlib

import pytest

from onceward import JournalError
from onceward.callers import Caller
from onceward.engine.service import Service
from onceward.fsm.journal.leases import LEASE_S
from onceward.fsm.session import LEASE_WAIT_MAX_S
from onceward.testing import Sandbox, shapes
from support.scenes import deliver


@pytest.fixture
async def box():
    async with Sandbox() as sandbox:
        sandbox.checkout.commit()
        yield sandbox


@pytest.fixture
async def opened(box):
    """The pull request of a first delivery."""
    assert (await deliver(box)).ok
    return box.repository.pulls[0]


@contextlib.asynccontextmanager
async def granted(box, name, role, **limits):
    """Meanwhile the sandbox acts under a new grant, as it would through a broker."""
    owner, token = box.backend, await box.grant(name, role=role, **limits)
    grant = await owner.engine.journal.read(lambda ledger: ledger.grants.for_token(token))
    box._backend = Service(owner.engine, Caller(name, grant))
    try:
        yield grant
    finally:
        box._backend = owner


def last(result):
    return result.operations[-1]


@pytest.fixture
def misreport(monkeypatch):
    """From now on the model forge's answers of one shape have these fields, for what it cannot be made to hold."""

    def change(shape, **fields):
        true = getattr(shapes, shape)
        monkeypatch.setattr(shapes, shape, lambda *of, **more: true(*of, **more) | fields)

    return change


async def submit(box, kind, **options):
    """Bring the model forge to where an operation of this kind can be sent, and submit one."""
    box.repository.labels.append("bug")
    if kind != "push":
        box.repository.push("work", box.checkout.head, user="bot")
    if kind not in ("push", "pr"):
        assert (await box.pr(title="Title", body="Old words.", yes=True)).ok
    if kind == "correction":
        assert (await box.comment(note="Old words.", yes=True)).ok
    box.forge.writes.clear()
    box.faults.next_writes(options.pop("fault", None))
    people = {"labels": ["bug"], "reviewers": ["ada"], "assignees": ["eve"]}
    method, arguments = {
        "push": (box.push, {}),
        "pr": (box.pr, {"title": "Title", "body": "Words.", **people}),
        "pr-body": (box.pr_body, {"body": "Words."}),
        "comment": (box.comment, {"note": "Words."}),
        "correction": (box.correct, {"note": "Words.", "accept_ordinary_patch": True}),
    }[kind]
    return last(await method(**arguments | options))


def after_commit(box, state, act):
    """Call `act` once, when a transaction has committed this state and its caller does not know that yet."""
    journal = box.backend.engine.journal
    transact = journal.transact

    async def watched(work, mode, observer=None):
        moves = []
        result = await transact(work, mode, moves.append)
        if any(move.state is state for move in moves):
            journal.transact = transact
            await act()
        return result

    journal.transact = watched


async def cancel():
    asyncio.current_task().cancel()
    await asyncio.sleep(0)


async def crash():
    raise JournalError("journal_unavailable", "Gone.")


async def only_operation(box):
    (operation,) = (await box.list()).operations
    return operation


async def hold_for_long(box, id):
    """Another command takes the lease on this operation's target, for longer than anyone queues."""

    def hold(ledger):
        lease = ledger.leases.acquire(ledger.operations.get(id).proposed.target)
        ledger.leases._expire(lease, ledger.now + LEASE_WAIT_MAX_S + LEASE_S)

    await box.backend.engine.journal.transact(hold, "write")
