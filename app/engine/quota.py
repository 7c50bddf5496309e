"""How much one grant may put before the approvers, and keep in the journal without ever being approved."""

import contextlib
from collections.abc import Iterator

from onceward.callers import Caller
from onceward.fsm.errors import UsageError
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.operations import Query
from onceward.fsm.states import STOPPED, UNSPENT, State

WAITING_DELIVERIES_MAX = 100
WAITING_BYTES_MAX = 2**30
UNSENT_BYTES_MAX = 4 * 2**30  # What was replaced, denied or blocked stays until it is pruned.
_OPERATIONS_PER_DELIVERY_MAX = 3


@contextlib.contextmanager
def kept(ledger: Ledger, submitter: Caller) -> Iterator[None]:
    """Undo the transaction if what it does in here goes past a limit. What it replaces no longer waits."""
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
    for states, bytes_max, what, remedy in (
        (UNSPENT, WAITING_BYTES_MAX, "waiting", "an approver has dealt with some"),
        (UNSPENT | STOPPED, UNSENT_BYTES_MAX, "stored but never sent", "the broker's owner has run `onceward prune`"),
    ):
        if ledger.grants.stored_bytes(submitter.scope, states) > bytes_max:
            message = f"{submitter.name} would have over {bytes_max >> 20:,} MiB of text and commits {what}."
            raise UsageError("quota_exceeded", f"{message} Submit again once {remedy}.")


def _waiting(ledger: Ledger, submitter: Caller) -> set[str]:
    query = Query(state=State.AWAITING_APPROVAL, limit=WAITING_DELIVERIES_MAX * _OPERATIONS_PER_DELIVERY_MAX + 1)
    return {each.delivery for each in ledger.operations.search(query, submitter.scope)}


def _replaced_one(ledger: Ledger, before: set[str]) -> bool:
    return any(each.delivery in before and each.state is State.BLOCKED for each in ledger.moves)
