"""Exclusive, expiring, fenced claims on targets. A lease orders our own callers; the forge knows nothing of it."""

from onceward.fsm.journal.store import Sql
from onceward.fsm.values import Record

LEASE_S = 10.0


class Lease(Record, frozen=True):
    target: str
    fence: int  # Rises with each holder, so one that lost the lease can never be taken for the next.


class Leases:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def acquire(self, target: str) -> Lease | None:
        rows = self._sql.run(
            "INSERT INTO leases VALUES (?, 1, ?) ON CONFLICT (target) DO UPDATE"
            " SET fence = leases.fence + 1, expires_at = excluded.expires_at WHERE leases.expires_at <= ?"
            " RETURNING fence",
            *(target, self._sql.now + LEASE_S, self._sql.now),
        )
        return Lease(target, rows[0][0]) if rows else None

    def holds(self, lease: Lease) -> bool:
        statement = "SELECT 1 FROM leases WHERE target = ? AND fence = ? AND expires_at > ?"
        return bool(self._sql.run(statement, lease.target, lease.fence, self._sql.now))

    def renew(self, lease: Lease) -> None:
        """A lease that has lapsed stays lapsed, even if nobody else took it."""
        self._expire(lease, self._sql.now + LEASE_S)

    def release(self, lease: Lease) -> None:
        self._expire(lease, 0.0)

    def held(self) -> list[str]:
        statement = "SELECT target FROM leases WHERE expires_at > 0 AND expires_at > ?"  # The index omits the released.
        return [target for (target,) in self._sql.run(statement, self._sql.now)]

    def _expire(self, lease: Lease, at: float) -> None:
        statement = "UPDATE leases SET expires_at = ? WHERE target = ? AND fence = ? AND expires_at > ?"
        self._sql.run(statement, at, lease.target, lease.fence, self._sql.now)
