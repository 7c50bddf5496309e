"""Reaching into a direct-mode journal, to stand in for the passing of time."""

import contextlib
import sqlite3


def sql(home, statement, *parameters):
    with contextlib.closing(sqlite3.connect(home / "journal.db", timeout=30)) as connection, connection:
        return connection.execute(statement, parameters).fetchall()


def expire_leases(home):
    sql(home, "UPDATE leases SET expires_at = 0")
