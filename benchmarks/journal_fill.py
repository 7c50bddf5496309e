"""Fill a journal with finished operations, far faster than running them would.

python benchmarks/journal_fill.py PATH COUNT
"""

import sys
import time
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from onceward.fsm.entries import receipt
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.private import Payload
from onceward.fsm.journal.sqlite import SqliteStore
from onceward.fsm.journal.store import Sql, Store
from onceward.fsm.records import FORMAT, Approval, Attempt, Estimate, Operation, Proposal, Scope
from onceward.fsm.states import State
from onceward.fsm.values import sha256

BATCH = 20_000
CACHE_KIB = 1_000_000
INTERVAL_S = 30
SCOPES = [Scope("filler", "filler", "widgets", f"agent-{number}") for number in range(10)]
ESTIMATE = Estimate(8, 2000)
EMPTY = msgspec.Raw(b"{}")
PAYLOAD = Payload(
    format=FORMAT,
    input=EMPTY,
    intent=EMPTY,
    preview=EMPTY,
    estimate=ESTIMATE,
    prior_approval=None,
    input_ref=None,
    correlation=None,
)


def fill(path: Path, count: int) -> None:
    """Make a SQLite journal of `count` operations, each with a receipt, a payload and, if verified, an attempt."""
    store = SqliteStore(path)
    try:
        store.transact(lambda sql: sql.run(f"PRAGMA cache_size = -{CACHE_KIB}"), "read")
        fill_store(store, count)
    finally:
        store.close()


def fill_store(store: Store, count: int) -> None:
    began = time.time() - count * INTERVAL_S
    for first in range(0, count, BATCH):
        store.transact(partial(_add, range(first, min(first + BATCH, count)), began), "write")


def _add(numbers: range, began: float, sql: Sql) -> None:
    ledger = Ledger(sql)
    for number in numbers:
        made = _operation(number, began + number * INTERVAL_S)
        made = ledger.history.append(made, receipt(made, f"{made.kind}/1"))
        ledger.operations.insert(made)
        ledger.payloads.save(made.scope, made.id, PAYLOAD, made.id)
        if made.attempt:
            sql.run("INSERT INTO attempts VALUES (?, ?, 1)", made.id, made.proposed.target)
            sql.run("INSERT INTO leases VALUES (?, 1, 0) ON CONFLICT DO NOTHING", made.proposed.target)


def _operation(number: int, at: float) -> Operation:
    """Deliveries are a push and its pull request. One in a hundred was denied."""
    delivery, second = divmod(number, 2)
    digest = sha256(b"%d" % delivery)
    ids = digest[:24], digest[24:48]
    denied = Operation(
        format=FORMAT,
        id=ids[second],
        kind="pr" if second else "push",
        delivery=ids[0],
        after=ids[0] if second else None,
        scope=SCOPES[delivery % len(SCOPES)],
        submitter="filler",
        grant=None,
        request_digest=digest,
        created_at=at,
        updated_at=at,
        state=State.DENIED,
        payload=ids[second],
        proposal=Proposal(
            intent_digest=digest,
            forge="https://forge.example",
            account="filler",
            target=f"https://forge.example/1/work-{delivery}",
            repository="filler/widgets",
            head_repository="filler/widgets",
            branch=f"work-{delivery}",
            commit=digest[-40:],
            estimate=ESTIMATE,
        ),
    )
    if delivery % 100 == 99:
        return denied
    return replace(
        denied,
        state=State.VERIFIED,
        pull=delivery + 1 if second else None,
        approval=Approval(
            digest=digest, approver=f"approver-{delivery % 7}", method="page", at=at, expires_at=at + 1, policy=""
        ),
        attempt=Attempt(at=at, fence=1, intent_digest=digest, before_digest=digest),
    )


if __name__ == "__main__":
    fill(Path(sys.argv[1]), int(sys.argv[2]))
