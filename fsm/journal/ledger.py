"""The journal as one transaction sees it."""

from onceward.fsm.journal.evidence import EvidenceLog
from onceward.fsm.journal.grants import Grants
from onceward.fsm.journal.history import History
from onceward.fsm.journal.leases import Leases
from onceward.fsm.journal.operations import Operations
from onceward.fsm.journal.private import Payloads, Snapshots, Uploads
from onceward.fsm.journal.store import Sql, decode
from onceward.fsm.records import Operation
from onceward.fsm.values import encode


class Hints:
    """What was true of the forge last time. A hint lets work start early, and never decides anything."""

    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def get(self, name: str) -> dict[str, str]:
        rows = self._sql.run("SELECT record FROM hints WHERE name = ?", name)
        return decode(rows[0][0], dict[str, str]) if rows else {}

    def put(self, name: str, hint: dict[str, str]) -> None:
        self._sql.run(
            "INSERT INTO hints VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET record = excluded.record",
            name,
            encode(hint),
        )


class Ledger:
    def __init__(self, sql: Sql) -> None:
        self.now = sql.now
        self.operations = Operations(sql)
        self.history = History(sql)
        self.payloads = Payloads(sql)
        self.snapshots = Snapshots(sql)
        self.uploads = Uploads(sql)
        self.leases = Leases(sql)
        self.grants = Grants(sql)
        self.evidence = EvidenceLog(sql)
        self.hints = Hints(sql)
        self.moves: list[Operation] = []  # Each state that this transaction recorded, in order.
