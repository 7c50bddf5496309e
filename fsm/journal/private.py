"""The private side of the journal: payloads, snapshots and uploads. Only `prune` deletes from it."""

import msgspec

from onceward.fsm.journal.store import Sql, damaged, decode
from onceward.fsm.records import FORMAT, Approval, Estimate, Scope
from onceward.fsm.values import Private, encode, sha256


class Payload(Private, frozen=True, kw_only=True):
    """What waits on the host while an operation is paused. The engine does not look inside the three JSON values."""

    format: int
    input: msgspec.Raw
    intent: msgspec.Raw
    preview: msgspec.Raw
    estimate: Estimate
    prior_approval: Approval | None
    input_ref: str | None  # Where its commits are.
    correlation: str | None


class PayloadExists(Exception):
    """Payloads are write-once."""


class Payloads:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def save(self, scope: Scope, id: str, payload: Payload, operation: str) -> None:
        statement = "INSERT INTO payloads VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING id"
        if not self._sql.run(statement, id, operation, scope.key, encode(payload)):
            raise PayloadExists(id)

    def load(self, scope: Scope, id: str) -> Payload | None:
        rows = self._sql.run("SELECT record FROM payloads WHERE id = ? AND scope = ?", id, scope.key)
        payload = decode(rows[0][0], Payload) if rows else None
        if payload and payload.format != FORMAT:
            raise damaged("a payload has an unknown format")
        return payload

    def delete(self, operation: str) -> None:
        self._sql.run("DELETE FROM payloads WHERE operation = ?", operation)


class Snapshots:
    """What the forge showed before and after an attempt. What comes out of here is cached, never live."""

    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def save(self, operation: str, snapshot: object) -> str:
        record = encode(snapshot)
        digest = sha256(record)
        self._sql.run("INSERT INTO snapshots VALUES (?, ?, ?) ON CONFLICT DO NOTHING", operation, digest, record)
        return digest

    def of(self, operation: str) -> dict[str, bytes]:
        """Every stored snapshot of the operation, by the digest that it was saved under."""
        rows = self._sql.run("SELECT digest, record FROM snapshots WHERE operation = ?", operation)
        return dict(rows)

    def load[T](self, operation: str, digest: str, kind: type[T]) -> T:
        rows = self._sql.run("SELECT record FROM snapshots WHERE operation = ? AND digest = ?", operation, digest)
        if not rows or sha256(rows[0][0]) != digest:
            raise damaged(f"a snapshot of operation {operation} is missing or changed")
        return decode(rows[0][0], kind)

    def delete(self, operation: str) -> None:
        self._sql.run("DELETE FROM snapshots WHERE operation = ?", operation)


class Uploads:
    """The commits that a worker sent with a delivery, kept here so that any broker on this journal can push them."""

    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def save(self, delivery: str, content: bytes) -> None:
        self._sql.run("INSERT INTO uploads VALUES (?, ?) ON CONFLICT DO NOTHING", delivery, content)

    def load(self, delivery: str) -> bytes | None:
        rows = self._sql.run("SELECT content FROM uploads WHERE delivery = ?", delivery)
        return rows[0][0] if rows else None

    def delete(self, delivery: str) -> None:
        self._sql.run("DELETE FROM uploads WHERE delivery = ?", delivery)
