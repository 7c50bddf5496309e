"""The journal's tables. A `record` column holds the whole JSON record; the other columns exist to find it."""

from onceward.fsm.errors import JournalError
from onceward.fsm.journal.store import Sql
from onceward.fsm.records import FORMAT

_TABLES = """
CREATE TABLE journal_format (version INTEGER NOT NULL);

CREATE TABLE operations (
    serial {serial}, id TEXT NOT NULL UNIQUE, delivery TEXT NOT NULL, kind TEXT NOT NULL, scope TEXT NOT NULL,
    request TEXT NOT NULL, created_at DOUBLE PRECISION NOT NULL, state TEXT NOT NULL, target TEXT, commit_id TEXT,
    pull BIGINT, approver TEXT, record {blob} NOT NULL
);
CREATE INDEX operations_by_delivery ON operations (delivery, serial);
CREATE INDEX operations_by_scope ON operations (scope, serial);
CREATE INDEX operations_by_request ON operations (request, serial);
CREATE INDEX operations_by_time ON operations (created_at, serial);
CREATE INDEX operations_by_state ON operations (state, serial);
CREATE INDEX operations_by_target ON operations (target, kind, serial);
CREATE INDEX operations_by_commit ON operations (commit_id);
CREATE INDEX operations_by_pull ON operations (pull, serial) WHERE pull IS NOT NULL;
CREATE INDEX operations_by_approver ON operations (approver, serial) WHERE approver IS NOT NULL;

CREATE TABLE attempts (operation TEXT PRIMARY KEY, target TEXT NOT NULL, settled INTEGER NOT NULL);
CREATE INDEX unsettled_attempts ON attempts (target) WHERE settled = 0;

CREATE TABLE history (
    operation TEXT NOT NULL, sequence INTEGER NOT NULL, hash TEXT NOT NULL, record {blob} NOT NULL,
    PRIMARY KEY (operation, sequence)
);
CREATE TABLE request_keys (scope TEXT NOT NULL, name TEXT NOT NULL, delivery TEXT NOT NULL, PRIMARY KEY (scope, name));

CREATE TABLE payloads (id TEXT PRIMARY KEY, operation TEXT NOT NULL, scope TEXT NOT NULL, record {blob} NOT NULL);
CREATE INDEX payloads_by_operation ON payloads (operation);
CREATE TABLE snapshots (
    operation TEXT NOT NULL, digest TEXT NOT NULL, record {blob} NOT NULL, PRIMARY KEY (operation, digest)
);
CREATE TABLE uploads (delivery TEXT PRIMARY KEY, content {blob} NOT NULL);

CREATE TABLE leases (target TEXT PRIMARY KEY, fence BIGINT NOT NULL, expires_at DOUBLE PRECISION NOT NULL);
CREATE TABLE hints (name TEXT PRIMARY KEY, record {blob} NOT NULL);
CREATE TABLE grants (id TEXT PRIMARY KEY, name TEXT NOT NULL, token_hash TEXT NOT NULL UNIQUE, record {blob} NOT NULL);
CREATE TABLE evidence (serial {serial}, subject TEXT NOT NULL, name TEXT NOT NULL, record {blob} NOT NULL);
CREATE INDEX evidence_by_subject ON evidence (subject, name, serial)
"""


def create(sql: Sql, *, serial: str, blob: str) -> None:
    """`serial` and `blob` are the store's words for a counting primary key and for bytes."""
    for statement in _TABLES.format(serial=serial, blob=blob).split(";"):
        sql.run(statement)
    sql.run("INSERT INTO journal_format VALUES (?)", FORMAT)


def check(sql: Sql) -> None:
    versions = [version for (version,) in sql.run("SELECT version FROM journal_format")]
    if versions != [FORMAT]:
        raise JournalError(
            "journal_newer",
            f"The journal has format {versions[0] if versions else 'none'}, and this release reads format {FORMAT}. "
            "Upgrade Onceward. The journal was not changed.",
        )
