"""Operations, their attempts and their idempotency keys."""

from collections.abc import Iterable

from onceward.fsm.journal.store import Sql, damaged, decode
from onceward.fsm.records import FORMAT, Operation, Scope
from onceward.fsm.states import State
from onceward.fsm.values import Record, encode


class Query(Record, frozen=True, kw_only=True):
    state: State | None = None
    pull: int | None = None
    commit: str | None = None  # The id, or its first digits.
    approver: str | None = None
    since: float | None = None
    before: str | None = None  # Only what is older than this operation, for the next page.
    limit: int = 50


class Operations:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def insert(self, operation: Operation) -> None:
        self._sql.run(
            "INSERT INTO operations (horizon, id, delivery, scope, request, created_at, kind, target, commit_id, state,"
            " pull, approver, record) VALUES (COALESCE((SELECT MAX(horizon) FROM operations WHERE horizon > ?), ?),"
            " ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(operation.created_at, operation.created_at),
            *(operation.id, operation.delivery, operation.scope.key, operation.request_digest, operation.created_at),
            *_proposed(operation),
            *_changing(operation).values(),
            encode(operation),
        )

    def attach_proposal(self, operation: Operation) -> None:
        self._sql.run(
            "UPDATE operations SET kind = ?, target = ?, commit_id = ?, pull = ?, record = ? WHERE id = ?",
            *(*_proposed(operation), operation.pull, encode(operation), operation.id),
        )

    def update(self, operation: Operation, was: Operation) -> None:
        """Only columns that differ from what it `was` are set, since each has indexes to rewrite."""
        before = _changing(was)
        changed = {name: value for name, value in _changing(operation).items() if value != before[name]}
        columns = "".join(f"{name} = ?, " for name in changed)
        statement = f"UPDATE operations SET {columns}record = ? WHERE id = ?"
        self._sql.run(statement, *changed.values(), encode(operation), operation.id)
        if operation.settled and not operation.may_still_land:
            self._sql.run("UPDATE attempts SET settled = 1 WHERE operation = ?", operation.id)

    def insert_attempt(self, operation: Operation) -> None:
        """The primary key is the last line of defence: a second attempt fails its whole transaction."""
        self._sql.run("INSERT INTO attempts VALUES (?, ?, 0)", operation.id, operation.proposed.target)

    def find(self, id: str) -> Operation | None:
        return next(iter(self._select("id = ?", id)), None)

    def get(self, id: str) -> Operation:
        if operation := self.find(id):
            return operation
        raise damaged(f"operation {id} is missing")

    def of_delivery(self, delivery: str) -> list[Operation]:
        return self._select("delivery = ? ORDER BY serial", delivery)

    def last_for_request(self, request_digest: str) -> list[Operation]:
        """The newest delivery that this same request made."""
        last = self._select("request = ? ORDER BY serial DESC LIMIT 1", request_digest)
        return self.of_delivery(last[0].delivery) if last else []

    def on_target(self, target: str, kind: str, states: Iterable[State], limit: int = 100) -> list[Operation]:
        """Newest first."""
        wanted = sorted(states)
        marks = ", ".join("?" * len(wanted))
        # `|| ''` keeps the planner on the target's index: most of a large journal shares a few states.
        where = f"target = ? AND kind = ? AND state || '' IN ({marks}) ORDER BY serial DESC LIMIT ?"
        return self._select(where, target, kind, *wanted, limit)

    def newer_than(self, operation: Operation) -> list[Operation]:
        """Later operations of the same kind on the same target."""
        where = "target = ? AND kind = ? AND serial > (SELECT serial FROM operations WHERE id = ?)"
        return self._select(where, operation.proposed.target, operation.kind, operation.id)

    def unsettled(self, target: str | None = None) -> list[Operation]:
        """Operations whose attempt a later read could still verify, or that hold their target. Oldest first."""
        narrow, parameters = (" AND target = ?", (target,)) if target else ("", ())
        rows = self._sql.run(f"SELECT operation FROM attempts WHERE settled = 0{narrow}", *parameters)
        return sorted((self.get(id) for (id,) in rows), key=lambda each: each.attempted.at)

    def search(self, query: Query, scope: Scope | None = None) -> list[Operation]:
        """Newest first. `scope` None is every scope."""
        commit = query.commit and query.commit.lower()
        # The narrowest filter picks the index. The others are wrapped in expressions, which no index serves, because
        # a planner that picked `state` over `pull` would walk through most of the journal.
        by_commit = commit is not None
        narrow = by_commit or query.pull is not None
        serial, pull = ("serial + 0", "pull + 0") if by_commit else ("serial", "pull")
        # An index holds any two of approver, scope and state. Given all three, leave out the one that narrows least.
        three = None not in (query.approver, scope, query.state)
        common = query.state is State.VERIFIED
        approver = "approver || ''" if narrow else "approver"
        state = "state || ''" if narrow or (three and common) else "state"
        owner = "scope || ''" if narrow or (three and not common) else "scope"
        first_since = "SELECT serial FROM operations WHERE horizon >= ? ORDER BY horizon, serial LIMIT 1"
        tests: dict[str, object] = {
            "commit_id >= ?": commit,
            "commit_id < ?": commit and commit + "g",
            f"{pull} = ?": query.pull,
            f"{approver} = ?": query.approver,
            f"{owner} = ?": scope and scope.key,
            f"{state} = ?": query.state,
            "created_at >= ?": query.since,
            f"{serial} >= ({first_since})": query.since,
            f"{serial} < (SELECT serial FROM operations WHERE id = ?)": query.before,
        }
        used = {test: value for test, value in tests.items() if value is not None}
        where = f"{' AND '.join(used) or '1 = 1'} ORDER BY {serial} DESC LIMIT ?"
        return self._select(where, *used.values(), max(query.limit, 0))

    def with_private_data(self, created_before: float, after_id: str, limit: int) -> list[Operation]:
        """Candidates for pruning, in the order of their ids."""
        where = (
            "id IN (SELECT DISTINCT p.operation FROM payloads p JOIN operations o ON o.id = p.operation"
            " WHERE p.operation > ? AND o.created_at <= ? ORDER BY p.operation LIMIT ?) ORDER BY id"
        )
        return self._select(where, after_id, created_before, limit)

    def keyed(self, scope: Scope, key: str) -> list[Operation]:
        rows = self._sql.run("SELECT delivery FROM request_keys WHERE scope = ? AND name = ?", scope.key, key)
        return self.of_delivery(rows[0][0]) if rows else []

    def bind_key(self, scope: Scope, key: str, delivery: str) -> None:
        self._sql.run("INSERT INTO request_keys VALUES (?, ?, ?) ON CONFLICT DO NOTHING", scope.key, key, delivery)

    def _select(self, where: str, *parameters: object) -> list[Operation]:
        rows = self._sql.run(f"SELECT record FROM operations WHERE {where}", *parameters)
        operations = [decode(record, Operation) for (record,) in rows]
        if any(each.format != FORMAT for each in operations):
            raise damaged("an operation has an unknown format")
        return operations


def _proposed(operation: Operation) -> tuple[object, ...]:
    proposal = operation.proposal
    return operation.kind, proposal and proposal.target, proposal and proposal.commit


def _changing(operation: Operation) -> dict[str, object]:
    approver = operation.approval and operation.approval.approver
    return {"state": operation.state.value, "pull": operation.pull, "approver": approver}
