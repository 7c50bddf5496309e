"""Fixtures that give a test an empty journal on each store, and records to put in it."""

import multiprocessing
import secrets
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psycopg
import pytest

from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.postgres import PostgresStore
from onceward.fsm.journal.sqlite import SqliteStore
from onceward.fsm.records import FORMAT, Approval, Estimate, Operation, Proposal, Scope, new_id
from onceward.fsm.states import State
from onceward.lab.postgres import boot

SCOPE = Scope("acme", "ada", "widgets", "bot")

# Defaults that would break the journal if it relied on them.
CARELESS = {"synchronous_commit": "off", "wal_writer_delay": "10s", "default_transaction_isolation": "serializable"}


@pytest.fixture(scope="session")
def postgres():
    """Shared: a test that stops it must start it again."""
    with boot(CARELESS) as server:
        yield server


@pytest.fixture
def database_url(postgres):
    """An empty schema, which is far cheaper than a database."""
    name = f"test_{secrets.token_hex(6)}"
    administer(postgres.url, f"CREATE SCHEMA {name}", "SET synchronous_commit = on")
    return f"{postgres.url}?options=-csearch_path%3D{name}"


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    """Where the journal is, for `open_store`."""
    return tmp_path / "journal.db" if request.param == "sqlite" else request.getfixturevalue("database_url")


@pytest.fixture
def store(place):
    opened = open_store(place)
    yield opened
    opened.close()


def open_store(place):
    return SqliteStore(place) if isinstance(place, Path) else PostgresStore(place)


def administer(url, statement, *first):
    with psycopg.connect(url, autocommit=True) as connection:
        for each in first:
            connection.execute(each)
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def write(store, work, mode="write"):
    return store.transact(lambda sql: work(Ledger(sql)), mode)


def read(store, work):
    return write(store, work, "read")


def run(store, statement, *parameters):
    return store.transact(lambda sql: sql.run(statement, *parameters), "write")


def in_processes(count, function):
    """Call `function` in `count` new processes at the same moment. It must open its own store."""
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(count, context, _keep, (context.Barrier(count), function)) as pool:
        return [each.result(60) for each in [pool.submit(_call_kept) for _ in range(count)]]


_kept = []  # A fork inherits its initialiser's arguments, so the function need not be picklable.


def _keep(*arguments):
    _kept[:] = arguments


def _call_kept():
    barrier, function = _kept
    barrier.wait(30)
    return function()


def approval(approver="grace"):
    return Approval(digest="d", approver=approver, method="page", at=1.5, expires_at=9.0, policy="p", allowed=("a",))


def operation(*, target="main", commit="a" * 40, approver=None, **fields):
    id = fields.pop("id", None) or new_id()
    proposal = Proposal(
        intent_digest="i",
        forge="https://forge.example",
        account="bot",
        target=target,
        repository="ada/widgets",
        head_repository="ada/widgets",
        branch="fix",
        commit=commit,
        estimate=Estimate(1, 2),
    )
    usual = {"kind": "push", "delivery": id, "scope": SCOPE, "request_digest": id, "created_at": 1.0}
    usual |= {"state": State.SUBMITTED, "proposal": proposal, "approval": approver and approval(approver)}
    return Operation(format=FORMAT, id=id, after=None, submitter="bot", grant=None, updated_at=1.0, **usual | fields)


def insert(store, *operations):
    write(store, lambda ledger: [ledger.operations.insert(each) for each in operations])
    return operations
