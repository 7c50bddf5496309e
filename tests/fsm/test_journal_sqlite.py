import contextlib
import itertools
import os
import pwd
import resource
import sqlite3
import tempfile
from pathlib import Path

import pytest

from onceward.fsm.errors import JournalError
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.operations import Query
from onceward.fsm.journal.sqlite import SqliteStore
from onceward.fsm.states import State
from support.stores import SCOPE, in_processes, insert, operation, read, run, write


@pytest.fixture
def place(tmp_path):
    return tmp_path / "state" / "journal.db"


def upload(store, content=b"x", name="d"):
    write(store, lambda ledger: ledger.uploads.save(name, content), "durable")


def refusal(store, content=b"x"):
    with pytest.raises(JournalError) as refused:
        upload(store, content, "refused")
    return refused.value.code


def test_the_journal_and_its_log_are_private(store, place):
    upload(store)
    modes = {each.name: each.stat().st_mode & 0o777 for each in (place.parent, *place.parent.iterdir())}
    assert modes == {"state": 0o700, "journal.db": 0o600, "journal.db-wal": 0o600, "journal.db-shm": 0o600}


def test_a_restored_backup_returns_to_wal_mode(store, place):
    upload(store)
    store.close()
    with contextlib.closing(sqlite3.connect(place)) as connection:
        connection.execute("PRAGMA journal_mode = DELETE")
    assert run(store, "PRAGMA journal_mode") == [("wal",)]


def test_only_a_durable_commit_waits_for_the_disk(store):
    levels = [store.transact(lambda sql: sql.run("PRAGMA synchronous"), mode) for mode in ("write", "durable")]
    assert levels == [[(1,)], [(2,)]]  # NORMAL, FULL


@pytest.mark.parametrize(
    ("change", "code"),
    [("UPDATE journal_format SET version = 99", "journal_newer"), ("DROP TABLE journal_format", "journal_foreign")],
)
def test_a_database_that_is_not_ours_to_read_is_left_unchanged(store, place, change, code):
    run(store, change)
    store.close()
    before = place.read_bytes()
    assert refusal(store) == code
    assert place.read_bytes() == before


@pytest.mark.parametrize("harm", [lambda data: b"not a database" * 99, lambda data: data[:5000]], ids=["other", "cut"])
def test_a_damaged_file_is_reported_and_left_unchanged(store, place, harm):
    upload(store)
    store.close()
    place.write_bytes(damaged := harm(place.read_bytes()))
    assert refusal(store) == "journal_damaged"
    assert place.read_bytes() == damaged


def test_a_read_only_folder_is_reported():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o555)

        def work():
            if os.geteuid() == 0:  # Root may write anywhere.
                os.setuid(pwd.getpwnam("nobody").pw_uid)
            return refusal(SqliteStore(Path(folder, "journal.db")))

        assert in_processes(1, work) == ["journal_unavailable"]


def test_a_full_database_is_reported_and_loses_nothing(store):
    upload(store)
    run(store, "PRAGMA max_page_count = 1")
    assert refusal(store, bytes(1_000_000)) == "disk_full"
    assert run(store, "SELECT delivery FROM uploads") == [("d",)]


def test_a_commit_that_the_disk_refuses_is_an_error_and_loses_nothing(store, place):
    upload(store)
    store.close()

    def work():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))
        return refusal(SqliteStore(place), bytes(1_000_000))

    assert in_processes(1, work) == ["journal_unavailable"]
    assert run(store, "SELECT delivery FROM uploads") == [("d",)]


@pytest.mark.parametrize("repeats", [1, 50_000])
def test_deleted_bytes_leave_the_file_and_its_log(store, place, repeats):
    def on_disk():
        return any(b"canary" in each.read_bytes() for each in place.parent.iterdir())

    upload(store, b"canary" * repeats)
    store.compact()
    write(store, lambda ledger: ledger.uploads.delete("d"))
    assert on_disk()
    store.compact()
    assert not on_disk()


class Explaining:
    """A transaction that notes the plan of each statement."""

    def __init__(self, sql):
        self.now, self._sql, self.steps = sql.now, sql, []

    def run(self, statement, *parameters):
        self.steps += [row[3] for row in self._sql.run(f"EXPLAIN QUERY PLAN {statement}", *parameters)]
        return self._sql.run(statement, *parameters)


def plan(store, work):
    def explain(sql):
        work(Ledger(explaining := Explaining(sql)))
        return explaining.steps

    return store.transact(explain, "rehearsal")


def test_no_lookup_scans_a_table(store):
    (made,) = insert(store, operation(state=State.VERIFIED))

    def work(ledger):
        operations, lease = ledger.operations, ledger.leases.acquire("main")
        operations.insert(operation())
        operations.attach_proposal(made)
        operations.update(made, made)
        operations.last_for_request(made.request_digest)
        operations.on_target("main", "push", {State.VERIFIED})
        operations.newer_than(operations.get(made.id))
        operations.unsettled("main")
        operations.unsettled()
        operations.keyed(SCOPE, "k")
        operations.with_private_data(1.0, "", 10)
        ledger.history.links(made)
        ledger.payloads.load(SCOPE, "p")
        ledger.payloads.delete(made.id)
        ledger.snapshots.of(made.id)
        ledger.uploads.load(made.id)
        ledger.leases.holds(lease)
        ledger.leases.renew(lease)
        ledger.leases.held()
        ledger.grants.for_token("t")
        ledger.grants.named("bot")
        ledger.evidence.latest("ada/widgets", "c")
        ledger.hints.get("h")

    scans = [step for step in plan(store, work) if step.startswith("SCAN")]
    assert scans == ["SCAN attempts USING INDEX unsettled_attempts"]  # That index holds only what is asked for.


def test_every_combination_of_list_filters_uses_its_narrowest_index(store):
    filters = {"commit": "abcd", "pull": 1, "approver": "a", "scope": SCOPE, "state": State.DENIED}
    filters |= {"since": 1.0, "before": "id"}
    for size in range(1, len(filters) + 1):
        for names in itertools.combinations(filters, size):
            query = Query(**{name: filters[name] for name in names if name != "scope"})
            scope = SCOPE if "scope" in names else None
            steps = plan(store, lambda ledger: ledger.operations.search(query, scope))  # noqa: B023
            index = "INTEGER PRIMARY KEY" if names[0] in ("since", "before") else f"INDEX operations_by_{names[0]}"
            assert steps[0].startswith(f"SEARCH operations USING {index}"), (names, steps)
            assert "commit" in names or not any("SCAN" in step or "TEMP" in step for step in steps), (names, steps)


def test_a_journal_without_a_path_lives_in_memory_on_the_given_clock():
    assert read(SqliteStore(None, lambda: 7.0), lambda ledger: ledger.now) == 7.0


def test_an_old_sqlite_is_named_and_not_taken_for_a_damaged_journal(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(JournalError, match=r"3\.35 or later"):
        SqliteStore(tmp_path / "journal.db").transact(lambda _: None, "read")
