import contextlib
import os
import signal
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from onceward.fsm.errors import JournalError, UsageError
from onceward.fsm.journal import postgres as module
from onceward.fsm.journal.postgres import PostgresStore
from support.stores import administer, run, write


@pytest.fixture
def place(database_url):
    return database_url


def acquire(store):
    return write(store, lambda ledger: ledger.leases.acquire("main"))


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextlib.contextmanager
def setting(postgres, name, value):
    def change(statement, done):
        administer(postgres.url, "SELECT pg_reload_conf()", statement)
        eventually(lambda: (administer(postgres.url, f"SHOW {name}") == [(value,)]) is done)

    change(f"ALTER SYSTEM SET {name} = '{value}'", True)
    try:
        yield
    finally:
        change(f"ALTER SYSTEM RESET {name}", False)


def test_a_lease_outlives_a_crash_of_the_server_and_the_store_reconnects(store, postgres):
    lease = acquire(store)
    postgres.crash()
    postgres.start()
    assert run(store, "SELECT fence FROM leases") == [(lease.fence,)]


def test_nothing_runs_while_the_server_is_down(store, postgres):
    acquire(store)
    postgres.stop()
    try:
        with pytest.raises(JournalError, match="cannot be used"):
            store.transact(lambda sql: pytest.fail("ran"), "durable")
    finally:
        postgres.start()
    assert run(store, "SELECT 1") == [(1,)]


def test_work_is_not_repeated_when_its_commit_gets_no_answer(store, postgres):
    runs = []

    def work(sql):
        runs.append(sql.run("SELECT pg_backend_pid()")[0][0])
        administer(postgres.url, f"SELECT pg_terminate_backend({runs[0]}, 30000)")

    run(store, "SELECT 1")
    with pytest.raises(JournalError, match="may or may not have been kept"):
        store.transact(work, "durable")
    assert len(runs) == 1
    assert acquire(store)


def test_a_swallowed_error_is_not_taken_for_a_commit(store):
    def work(sql):
        with contextlib.suppress(psycopg.Error):
            sql.run("SELECT 1 / 0")

    with pytest.raises(JournalError, match="did not confirm"):
        store.transact(work, "durable")


def test_a_commit_that_no_standby_confirmed_is_an_error(store, postgres):
    cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    run(store, "SELECT 1")
    with ThreadPoolExecutor(1) as thread, setting(postgres, "synchronous_standby_names", "absent"):
        postgres.restart()  # After a mere reload, commits begin to wait only a little later.
        committing = thread.submit(acquire, store)
        eventually(lambda: administer(postgres.url, cancel))
        with pytest.raises(JournalError, match="did not confirm"):
            committing.result()


def test_a_server_that_does_not_sync_is_refused(store, postgres):
    with setting(postgres, "fsync", "off"), pytest.raises(JournalError, match="fsync off"):
        acquire(store)


def test_a_frozen_client_loses_the_lock_and_cannot_commit(store, place, monkeypatch):
    other, won = PostgresStore(place), []
    run(store, "SELECT 1")
    run(other, "SELECT 1")
    monkeypatch.setattr(module, "FROZEN_CLIENT_S", 0.5)

    def freeze(ledger):
        ledger.leases.acquire("main")
        monkeypatch.setattr(module, "FROZEN_CLIENT_S", 30)
        won.append(acquire(other))

    with pytest.raises(JournalError):
        write(store, freeze)
    assert [lease.fence for lease in won] == [1]
    other.close()


def test_a_slow_statement_is_ended(store, monkeypatch):
    run(store, "SELECT 1")
    monkeypatch.setattr(module, "STATEMENT_TIMEOUT_S", 0.1)
    with pytest.raises(JournalError, match="statement timeout"):
        run(store, "SELECT pg_sleep(20)")


def test_a_frozen_server_is_given_up(store, monkeypatch):
    ((backend,),) = run(store, "SELECT pg_backend_pid()")
    monkeypatch.setattr(module, "SILENT_SERVER_S", 0.5)
    try:
        with pytest.raises(JournalError, match="did not confirm"):
            store.transact(lambda sql: os.kill(backend, signal.SIGSTOP), "durable")
    finally:
        os.kill(backend, signal.SIGCONT)


def test_text_sorts_by_its_bytes_whatever_the_collation_of_the_database(postgres):
    administer(postgres.url, "CREATE DATABASE numeric TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'da-u-kn'")
    with contextlib.closing(PostgresStore(postgres.url.removesuffix("postgres") + "numeric")) as store:
        run(store, "INSERT INTO uploads VALUES ('aa', ''), ('b', ''), ('9', ''), ('10', '')")
        assert run(store, "SELECT delivery FROM uploads ORDER BY delivery") == [("10",), ("9",), ("aa",), ("b",)]


@pytest.mark.parametrize("password", ["canary", "x@canary", "1/canary", "canary%zz", "canary\udc80"], ids=ascii)
def test_the_password_is_in_no_message(postgres, password):
    url = postgres.url.replace(postgres.password, password)
    with pytest.raises((JournalError, UsageError)) as refused:
        acquire(PostgresStore(url))
    assert "ONCEWARD_DATABASE_URL" in str(refused.value)
    assert "canary" not in "".join(traceback.format_exception(refused.value))


def test_the_description_names_only_the_place(store, postgres):
    assert store.description == f"postgresql://127.0.0.1:{postgres.port}/postgres"


def test_a_missing_extra_says_how_to_install_it():
    code = "import sys; sys.modules['psycopg'] = None; import onceward.fsm.journal.postgres"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "UsageError: A PostgreSQL journal needs the postgres extra" in result.stderr
