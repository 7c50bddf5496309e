"""The journal's tables. A `record` column holds the whole JSON record; the other columns exist to find it."""

from onceward.fsm.errors import JournalError
from onceward.fsm.journal.store import Sql
from onceward.fsm.records import FORMAT
from onceward.fsm.values import Record

# `horizon` is the latest `created_at` so far. It rises with `serial` even if the clock is set back, so it can turn
# "since" into a bound on `serial`, with which every index for lists ends.
_TABLES = """
CREATE TABLE journal_format (version INTEGER NOT NULL);

CREATE TABLE operations (
    serial {serial}, id TEXT NOT NULL UNIQUE, delivery TEXT NOT NULL, kind TEXT NOT NULL, scope TEXT NOT NULL,
    request TEXT NOT NULL, created_at DOUBLE PRECISION NOT NULL, horizon DOUBLE PRECISION NOT NULL,
    state TEXT NOT NULL, target TEXT, commit_id TEXT, pull BIGINT, approver TEXT, record {blob} NOT NULL
);
CREATE INDEX operations_by_delivery ON operations (delivery, serial);
CREATE INDEX operations_by_scope ON operations (scope, serial);
CREATE INDEX operations_by_scope_state ON operations (scope, state, serial);
CREATE INDEX operations_by_request ON operations (request, serial);
CREATE INDEX operations_by_time ON operations (horizon, serial);
CREATE INDEX operations_by_state ON operations (state, serial);
CREATE INDEX operations_by_target ON operations (target, kind, serial);
CREATE INDEX operations_by_commit ON operations (commit_id);
CREATE INDEX operations_by_pull ON operations (pull, serial) WHERE pull IS NOT NULL;
CREATE INDEX operations_by_approver ON operations (approver, serial) WHERE approver IS NOT NULL;
CREATE INDEX operations_by_approver_scope ON operations (approver, scope, serial) WHERE approver IS NOT NULL;
CREATE INDEX operations_by_approver_state ON operations (approver, state, serial) WHERE approver IS NOT NULL;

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
CREATE INDEX unreleased_leases ON leases (expires_at) WHERE expires_at > 0;
CREATE TABLE hints (name TEXT PRIMARY KEY, record {blob} NOT NULL);
CREATE TABLE grants (id TEXT PRIMARY KEY, name TEXT NOT NULL, token_hash TEXT NOT NULL UNIQUE, record {blob} NOT NULL);
CREATE INDEX grants_by_name ON grants (name);
CREATE TABLE evidence (serial {serial}, subject TEXT NOT NULL, name TEXT NOT NULL, record {blob} NOT NULL);
CREATE INDEX evidence_by_subject ON evidence (subject, name, serial)
"""


class Dialect(Record, frozen=True, kw_only=True):
    """A database's own words for the few things that portable SQL cannot say."""

    tables: str  # A query for the names of the tables.
    serial: str  # A counting primary key.
    blob: str
    text: str  # Text that sorts by its bytes.


def create(sql: Sql, dialect: Dialect) -> None:
    if exists(sql, dialect):  # Another process was quicker.
        return
    for statement in _TABLES.replace("TEXT", dialect.text).format(serial=dialect.serial, blob=dialect.blob).split(";"):
        sql.run(statement)
    sql.run("INSERT INTO journal_format VALUES (?)", FORMAT)


def exists(sql: Sql, dialect: Dialect) -> bool:
    """False for an empty database. Anything but that or a journal of our format is refused."""
    tables = {name for (name,) in sql.run(dialect.tables)}
    if not tables:
        return False
    if "journal_format" not in tables:
        raise JournalError(
            "journal_foreign",
            "The journal's database holds another program's tables, and was not changed. "
            "Point ONCEWARD_HOME or ONCEWARD_DATABASE_URL at a place of its own.",
        )
    versions = [version for (version,) in sql.run("SELECT version FROM journal_format")]
    if versions != [FORMAT]:
        raise JournalError(
            "journal_newer",
            f"The journal has format {versions[0] if versions else 'none'}, and this release reads format {FORMAT}. "
            "Upgrade Onceward. The journal was not changed.",
        )
    return True
