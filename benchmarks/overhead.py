"""One journalled operation whose reads and write cost nothing, beside a one-step DBOS workflow. Both on SQLite."""

import asyncio
import contextlib
import sqlite3
import statistics
import tempfile
import time
from pathlib import Path

import msgspec
from dbos import DBOS

from benchmarks.stage import ms, table
from onceward.fsm.approvals import approval_digest
from onceward.fsm.attempts import Answer
from onceward.fsm.clock import Clock
from onceward.fsm.coordinator import Coordinator
from onceward.fsm.definition import Definition
from onceward.fsm.findings import NOT_OBSERVED, mismatch
from onceward.fsm.journal.journal import Journal
from onceward.fsm.journal.private import Payload
from onceward.fsm.journal.sqlite import SqliteStore
from onceward.fsm.lifecycle import lifecycle
from onceward.fsm.machine import condition
from onceward.fsm.records import FORMAT, Approval, Estimate, Operation, Proposal, Scope, new_id
from onceward.fsm.session import Session
from onceward.fsm.states import State, Trigger
from onceward.fsm.values import digest, encode

ROUNDS, EACH = 10, 100
SCOPE = Scope("bench", "bench", "bench", "bench")


class Shelf:
    """Stands in for the forge, as its own Reader and Writer."""

    def __init__(self):
        self.held = set()

    def reader(self):
        return self

    def writer(self, permit):
        permit.redeem()
        return self

    def close(self):
        pass


@condition
def name_is_there(facts):
    """The shelf has it."""
    return facts.seen


class Put(Definition):
    machine = lifecycle("put", 1, identity=(), already_so=name_is_there, admission=())
    intent_type, snapshot_type = str, bool

    async def observe(self, intent, reads):
        return intent in reads.held

    async def write(self, intent, before, writer):
        writer.held.add(intent)
        return Answer("acknowledged")

    def verify(self, intent, before, after):
        return () if after else (mismatch(NOT_OBSERVED, "It is not there."),)

    def locate(self, intent, snapshot):
        return None, None


async def one_operation(journal, coordinator, shelf):
    """The transactions that a submission with --yes makes: lease, record, approve, and all of the coordinator's."""
    id, estimate = new_id(), Estimate(1, 24)
    intent = msgspec.Raw(encode(id))
    places = dict.fromkeys(("forge", "account", "repository", "head_repository", "branch", "commit"), "bench")
    proposal = Proposal(intent_digest=digest(id), target=id, estimate=estimate, **places)
    content = dict.fromkeys(("input", "intent", "preview"), intent)
    payload = Payload(
        format=FORMAT, estimate=estimate, prior_approval=None, input_ref=None, correlation=None, **content
    )

    def record(ledger):
        who = {"scope": SCOPE, "submitter": "bench", "grant": None, "request_digest": id, "after": None}
        when = {"created_at": ledger.now, "updated_at": ledger.now, "state": State.SUBMITTED}
        new = Operation(format=FORMAT, id=id, kind="put", delivery=id, payload=id, proposal=proposal, **who, **when)
        ledger.payloads.save(SCOPE, id, payload, id)
        ledger.operations.insert(new)
        return coordinator.step(ledger, new, Trigger.REVIEW, **given)

    def approve(ledger):
        when = {"at": ledger.now, "expires_at": ledger.now + 60}
        approval = Approval(digest=approval_digest(waiting), approver="bench", method="yes", policy="", **when)
        return coordinator.step(ledger, ledger.operations.get(id), Trigger.APPROVE, approval=approval)

    async with Session(journal, shelf, Clock(), None) as session:
        await session.hold(id)
        given = await coordinator.look("put", id, session.reads)
        waiting = await journal.transact(record, "durable")
        done = await coordinator.run(session, await journal.transact(approve, "write"), id, settle_s=0)
    if done.state is not State.VERIFIED:
        raise SystemExit(done)


async def ours(path, *, inline=False):
    journal, coordinator, shelf = Journal(SqliteStore(path), inline=inline), Coordinator({"put": Put()}), Shelf()
    await one_operation(journal, coordinator, shelf)
    began = time.perf_counter()
    for _ in range(EACH):
        await one_operation(journal, coordinator, shelf)
    taken = time.perf_counter() - began
    await journal.close()
    return taken / EACH


@DBOS.step()
def step(name):
    return name


@DBOS.workflow()
def workflow(name):
    return step(name)


def dbos():
    began = time.perf_counter()
    for _ in range(EACH):
        workflow(new_id())
    return (time.perf_counter() - began) / EACH


def three_syncs(path):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE IF NOT EXISTS t (x)")
        began = time.perf_counter()
        for _ in range(3 * EACH):
            connection.execute("INSERT INTO t VALUES (1)")
        return (time.perf_counter() - began) / EACH


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        DBOS(config={"name": "bench", "system_database_url": f"sqlite:///{folder}/dbos.db", "log_level": "ERROR"})
        DBOS.launch()
        try:
            rounds = [
                (
                    asyncio.run(ours(folder / "journal.db")),
                    dbos(),
                    asyncio.run(ours(folder / "inline.db", inline=True)),
                    three_syncs(folder / "floor.db"),
                )
                for _ in range(ROUNDS)
            ]
        finally:
            DBOS.destroy()
    medians = [statistics.median(each) for each in zip(*rounds, strict=True)]
    names = ("Onceward", "DBOS", "Onceward, if it blocked the event loop", "three synced commits")
    rows = [[name, ms(taken), f"{medians[1] / taken:.2f}"] for name, taken in zip(names, medians, strict=True)]
    table(["", "One operation", "Speed over DBOS"], rows)
