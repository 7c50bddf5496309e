"""How much one grant may put before the approvers."""

import contextlib
from collections.abc import Iterator

from onceward.callers import Caller
from onceward.fsm.errors import UsageError
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.operations import Query
from onceward.fsm.states import State

WAITING_DELIVERIES_MAX = 100
_OPERATIONS_PER_DELIVERY_MAX = 3


@contextlib.contextmanager
def kept(ledger: Ledger, submitter: Caller) -> Iterator[None]:
    """Undo the transaction if what it does in here takes the queue past the limit. A replacement adds nothing."""
    if submitter.grant is None:
        yield
        return
    before = _waiting(ledger, submitter)
    yield
    after = _waiting(ledger, submitter)
    if len(after) > WAITING_DELIVERIES_MAX and after - before and not _replaced_one(ledger, before):
        raise UsageError(
            "too_many_waiting",
            f"{submitter.name} has {WAITING_DELIVERIES_MAX} deliveries that await approval, which is the limit. "
            "Submit again once an approver has dealt with one.",
        )


def _waiting(ledger: Ledger, submitter: Caller) -> set[str]:
    query = Query(state=State.AWAITING_APPROVAL, limit=WAITING_DELIVERIES_MAX * _OPERATIONS_PER_DELIVERY_MAX + 1)
    return {each.delivery for each in ledger.operations.search(query, submitter.scope)}


def _replaced_one(ledger: Ledger, before: set[str]) -> bool:
    return any(each.delivery in before and each.state is State.BLOCKED for each in ledger.moves)
