"""The journal in PostgreSQL, for several brokers or throwaway runners. Import this only when it is asked for."""

import contextlib
import functools
import itertools
import os
import re
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from onceward.fsm.errors import JournalError, UsageError
from onceward.fsm.journal import schema
from onceward.fsm.journal.store import Mode, Sql, check_parameters, damaged

try:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict
except ImportError:
    raise UsageError(
        "extra_missing", "A PostgreSQL journal needs the postgres extra: pip install 'onceward[postgres]'."
    ) from None


CONNECT_TIMEOUT_S = 10
STATEMENT_TIMEOUT_S = 30.0  # The wait for the write lock counts as a statement.
FROZEN_CLIENT_S = 5.0  # Then the server drops it. Half a lease, so that the others can still renew theirs.
SILENT_SERVER_S = 60.0  # For a whole transaction. Then we hang up.
WRITE_LOCK = int.from_bytes(b"onceward")

_DIALECT = schema.Dialect(
    tables="SELECT tablename FROM pg_tables WHERE schemaname = current_schema()",
    serial="BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    blob="BYTEA",
    text='TEXT COLLATE "C"',
)
_DEFAULTS: dict[str, Any] = {
    "application_name": "onceward",
    "connect_timeout": CONNECT_TIMEOUT_S,
    "target_session_attrs": "read-write",  # Of several hosts, the primary. A standby could show a stale journal.
    "tcp_user_timeout": CONNECT_TIMEOUT_S * 1000,
}


class _Transaction:
    def __init__(self, connection: psycopg.Connection, now: float) -> None:
        self._cursor, self.now = psycopg.RawCursor(connection), now

    def run(self, statement: str, *parameters: object) -> Sequence[tuple[Any, ...]]:
        check_parameters(parameters)
        self._cursor.execute(_numbered(statement), parameters, binary=True)
        return self._cursor.fetchall() if self._cursor.description is not None else []


class PostgresStore:
    """Connects on first use, and again after a restart. One thread at a time may use it.

    A transaction costs one round trip to begin, one for each statement and one to end.
    """

    inserts_atomically = True

    def __init__(self, url: str) -> None:
        self._settings: dict[str, Any] = _DEFAULTS | _parse(url) | {"client_encoding": "UTF8"}
        place = ":".join(filter(None, (self._settings.get("host"), self._settings.get("port"))))
        self.description = f"postgresql://{place}/{self._settings.get('dbname', '')}"
        self._connection: psycopg.Connection | None = None
        self._warned = False

    def transact[T](self, work: Callable[[Sql], T], mode: Mode) -> T:
        try:
            if kept := self._connection:
                with _ending(kept):
                    try:
                        sql = self._begin(kept, mode)
                    except psycopg.Error:
                        if not kept.closed:
                            raise
                    else:
                        return self._finish(kept, sql, work, mode)
                # The connection died since its last use. `work` has not run, so this alone is safe to try again.
                self.close()
            self._connection = self._open()
            return self._transact(self._connection, work, mode)
        except psycopg.Error as error:
            if self._connection is not None and self._connection.closed:
                self.close()
            raise self._explain(error) from None

    def compact(self) -> None:
        """Frees the rows for reuse. The server's write-ahead log and backups keep them until those expire."""
        self.transact(lambda _: None, "read")  # For a live connection: VACUUM cannot run in a transaction.
        assert self._connection is not None
        try:
            with _ending(self._connection):
                self._connection.execute("VACUUM payloads, snapshots, uploads")
        except psycopg.Error as error:
            raise self._explain(error) from None

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _open(self) -> psycopg.Connection:
        # No prepared statements: the best plan depends on the values, as between a rare state and a common one.
        connection = psycopg.connect(autocommit=True, prepare_threshold=None, **self._settings)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(connection.close)
            connection.add_notice_handler(self._note)
            if connection.info.parameter_status("server_encoding") != "UTF8":
                raise JournalError(
                    "journal_unsafe", f"{self.description} is not in UTF-8. Create it with that encoding."
                )
            if not self._transact(connection, lambda sql: schema.exists(sql, _DIALECT), "read"):
                self._transact(connection, lambda sql: schema.create(sql, _DIALECT), "durable")
            on_failure.pop_all()
        return connection

    def _transact[T](self, connection: psycopg.Connection, work: Callable[[Sql], T], mode: Mode) -> T:
        with _ending(connection):
            return self._finish(connection, self._begin(connection, mode), work, mode)

    def _begin(self, connection: psycopg.Connection, mode: Mode) -> Sql:
        cursor = connection.execute(_opening(mode))
        while cursor.nextset():
            pass
        ((now, fsync),) = cursor.fetchall()
        if fsync != "on" and mode != "read":  # Asked each time, since a reload can switch it.
            raise JournalError(
                "journal_unsafe",
                f"{self.description} runs with fsync off, so it could forget a write that was sent. Set fsync = on.",
            )
        return _Transaction(connection, now)

    def _finish[T](self, connection: psycopg.Connection, sql: Sql, work: Callable[[Sql], T], mode: Mode) -> T:
        result = work(sql)
        if mode in ("read", "rehearsal"):
            return result
        self._warned = False
        try:
            status = connection.execute("COMMIT").statusmessage
        except psycopg.Error:
            status = None
        # Two failures raise nothing: after a failed statement COMMIT answers ROLLBACK, and a cancelled wait for a
        # standby is only a warning.
        if status != "COMMIT" or self._warned:
            raise JournalError(
                "journal_unavailable",
                f"The journal {self.description} did not confirm a commit, which may or may not have been kept. "
                "Check the server and its standbys, then run the command again.",
            )
        return result

    def _note(self, notice: psycopg.errors.Diagnostic) -> None:
        self._warned |= notice.severity_nonlocalized == "WARNING"

    def _explain(self, error: psycopg.Error) -> JournalError:
        cause = error.diag.message_primary or str(error).partition("\n")[0]  # The details could quote a private row.
        if isinstance(error, psycopg.errors.DiskFull):
            return JournalError("disk_full", f"The disk that holds {self.description} is full. Free some space.")
        if isinstance(error, psycopg.IntegrityError | psycopg.errors.UndefinedTable | psycopg.errors.DataCorrupted):
            return damaged(f"{self.description}: {cause}")
        return JournalError(
            "journal_unavailable",
            f"The journal {self.description} cannot be used: {cause}. Check the server and ONCEWARD_DATABASE_URL.",
        )


def _parse(url: str) -> dict[str, Any]:
    with contextlib.suppress(psycopg.Error, UnicodeError):  # libpq's own message quotes the password.
        settings = conninfo_to_dict(url)
        # An unescaped `@` or `/` in the password moves the rest of it into parts that we would print.
        misread = any("@" in str(settings.get(part, "")) for part in ("host", "port", "dbname"))
        if url.startswith(("postgresql://", "postgres://")) and not misread:
            return settings
    raise UsageError(
        "bad_database_url",
        "ONCEWARD_DATABASE_URL is not valid. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
        "and percent-encode special characters in the password.",
    )


def _opening(mode: Mode) -> str:
    """All that precedes the work, as one message. Settings are local, so no default of the server can weaken them."""
    reads = mode == "read"
    statements = (
        # A writer's snapshot must be younger than its lock, which READ COMMITTED ensures.
        "BEGIN ISOLATION LEVEL " + ("REPEATABLE READ READ ONLY" if reads else "READ COMMITTED"),
        f"SET LOCAL statement_timeout = {STATEMENT_TIMEOUT_S * 1000:.0f}",
        f"SET LOCAL idle_in_transaction_session_timeout = {FROZEN_CLIENT_S * 1000:.0f}",
        f"SET LOCAL tcp_user_timeout = {FROZEN_CLIENT_S * 1000:.0f}",  # For one that freezes while a result is sent.
        "SET LOCAL client_min_messages = warning",
        # For a plain `write` too. Clients outlive a crash of the server, so a lease that it forgot would be given
        # out again under the same fence.
        "SET LOCAL synchronous_commit = on",
        *(() if reads else (f"SELECT pg_advisory_xact_lock({WRITE_LOCK})",)),
        "SELECT date_part('epoch', clock_timestamp()), current_setting('fsync')",
    )
    return "; ".join(statements)


@contextlib.contextmanager
def _ending(connection: psycopg.Connection) -> Iterator[None]:
    """Roll back what is left open, and bound the wait: a frozen server enforces no timeout of its own."""
    if connection.closed:
        yield
        return
    with socket.socket(fileno=os.dup(connection.fileno())) as line:

        def hang_up() -> None:
            with contextlib.suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

        watchdog = threading.Timer(SILENT_SERVER_S, hang_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            yield
        finally:
            try:
                connection.rollback()
            except psycopg.Error:
                connection.close()
            watchdog.cancel()


@functools.lru_cache(maxsize=512)
def _numbered(statement: str) -> str:
    numbers = itertools.count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", statement)
