"""The journal in one SQLite file."""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from onceward.fsm.errors import JournalError
from onceward.fsm.journal import schema
from onceward.fsm.journal.store import Mode, Sql, check_parameters, damaged

BUSY_TIMEOUT_S = 30
_DIALECT = schema.Dialect(
    tables="SELECT name FROM sqlite_master", serial="INTEGER PRIMARY KEY", blob="BLOB", text="TEXT"
)


class _Transaction:
    def __init__(self, connection: sqlite3.Connection, now: float) -> None:
        self._connection, self.now = connection, now

    def run(self, statement: str, *parameters: object) -> Sequence[tuple[Any, ...]]:
        check_parameters(parameters)
        return self._connection.execute(statement, parameters).fetchall()


class SqliteStore:
    """Opens on first use. One thread at a time may use it. With no path it lives in memory, for simulation."""

    inserts_atomically = True

    def __init__(self, path: Path | None, now: Callable[[], float] = time.time) -> None:
        self.description = str(path or ":memory:")
        self._path, self._now = path, now
        self._connection: sqlite3.Connection | None = None
        self._syncing: tuple[sqlite3.Connection, str] | None = None

    def transact[T](self, work: Callable[[Sql], T], mode: Mode) -> T:
        with self._opened() as connection:
            return self._transact(connection, work, mode)

    def compact(self) -> None:
        """Deleted rows are zeroed, but their older pages stay in the log and the file until a checkpoint."""
        with self._opened() as connection:
            ((busy, _, _),) = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        if busy:
            message = f"Another process is reading {self.description}, so deleted data is still in its log. Try again."
            raise JournalError("journal_unavailable", message)

    def close(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._connection is None:
                self._connection = self._open()
            yield self._connection
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def _transact[T](self, connection: sqlite3.Connection, work: Callable[[Sql], T], mode: Mode) -> T:
        # In WAL mode, FULL syncs the log at each commit, and NORMAL only at checkpoints.
        syncing = "FULL" if mode == "durable" else "NORMAL"
        if mode != "read" and self._syncing != (connection, syncing):
            connection.execute(f"PRAGMA synchronous = {syncing}")
            self._syncing = (connection, syncing)
        connection.execute("BEGIN" if mode == "read" else "BEGIN IMMEDIATE")
        try:
            changes = connection.total_changes
            result = work(_Transaction(connection, self._now()))
            if mode == "read" and connection.total_changes != changes:
                raise sqlite3.OperationalError("cannot write in a read-only transaction")
            if mode != "rehearsal":
                connection.commit()
            return result
        finally:
            connection.rollback()

    def _open(self) -> sqlite3.Connection:
        if sqlite3.sqlite_version_info < (3, 35):  # For RETURNING, whose syntax error would look like damage.
            message = f"This Python has SQLite {sqlite3.sqlite_version}. Use one with 3.35 or later, or PostgreSQL."
            raise JournalError("journal_unavailable", message)
        if self._path is not None:
            self._create_privately(self._path)
        connection = sqlite3.connect(
            self.description, timeout=BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
        )
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(connection.close)
            connection.execute("PRAGMA fullfsync = ON")  # On macOS, a plain fsync stops at the drive's cache.
            connection.execute("PRAGMA secure_delete = ON")  # What `prune` deletes is private.
            exists = self._transact(connection, lambda sql: schema.exists(sql, _DIALECT), "read")
            _enter_wal_mode(connection)  # Also for a journal that exists: a restored backup may be in another mode.
            if not exists:
                self._transact(connection, lambda sql: schema.create(sql, _DIALECT), "durable")
            on_failure.pop_all()
        return connection

    def _create_privately(self, path: Path) -> None:
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Only if it is new: closing any handle on the file would drop this process's SQLite locks on it.
            with contextlib.suppress(FileExistsError):
                path.touch(mode=0o600, exist_ok=False)
        except OSError as error:
            raise self._unavailable(error.strerror or "unknown error") from None

    def _explain(self, error: sqlite3.Error) -> JournalError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_FULL:
            return JournalError("disk_full", f"The disk that holds {self.description} is full. Free some space.")
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT):
            return damaged(f"{self.description}: {error}")
        return self._unavailable(str(error))

    def _unavailable(self, cause: str) -> JournalError:
        return JournalError(
            "journal_unavailable",
            f"The journal {self.description} cannot be used: {cause}. Check that its disk has space and that you may "
            "write there, or set ONCEWARD_HOME.",
        )


def _enter_wal_mode(connection: sqlite3.Connection) -> None:
    """The switch upgrades a lock, for which SQLite does not wait, so processes that start together must."""
    deadline = time.monotonic() + BUSY_TIMEOUT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
