"""Finding a caller's operations in the journal, and what is stored with them."""

import re
from collections.abc import Callable

from onceward.callers import Caller
from onceward.fsm.errors import UsageError
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.private import Payload
from onceward.fsm.journal.store import damaged, decode
from onceward.fsm.records import Operation, Proposal
from onceward.fsm.values import Private, sha256
from onceward.operations.request import Options, Request, checked


class Submission(Private, frozen=True):
    """The raw input in a payload."""

    request: Request
    options: Options


def find(ledger: Ledger, caller: Caller, id: str) -> Operation:
    """Another scope's operation gives the very same error as a missing one."""
    return _find(ledger, id, caller.sees)


def superseded(ledger: Ledger, caller: Caller, id: str) -> Operation:
    """Also another worker's attempt that is in the caller's way. To supersede it still takes an approver."""
    return _find(ledger, id, lambda each: caller.sees(each) or (each.may_still_land and caller.covers_all_of(each)))


def upload(ledger: Ledger, caller: Caller, id: str) -> tuple[Proposal, bytes | None]:
    """The commits sent with a delivery, for whoever is to test them. There are none if the forge had them all."""
    operation = _find(ledger, id, caller.covers_all_of)
    payload(ledger, operation)  # Raises if it was refused or pruned.
    return operation.proposed, ledger.uploads.load(operation.delivery)


def _find(ledger: Ledger, id: str, is_visible: Callable[[Operation], bool]) -> Operation:
    operation = ledger.operations.find(id) if re.fullmatch(r"[0-9a-f]{1,64}", checked(id, str)) else None
    if operation is None or not is_visible(operation):
        raise UsageError("unknown_id", "There is no operation with that id. See `onceward list`.")
    return operation


def delivery_of(ledger: Ledger, caller: Caller, id: str) -> list[Operation]:
    return ledger.operations.of_delivery(find(ledger, caller, id).delivery)


def optional_payload(ledger: Ledger, operation: Operation) -> Payload | None:
    return ledger.payloads.load(operation.scope, operation.payload) if operation.payload else None


def payload(ledger: Ledger, operation: Operation) -> Payload:
    if found := optional_payload(ledger, operation):
        return found
    raise UsageError("payload_missing", f"The content of {operation.id} was pruned or never stored. Submit it again.")


def submission(stored: Payload) -> Submission:
    return decode(bytes(stored.input), Submission)


def intent[T](ledger: Ledger, operation: Operation, kind: type[T]) -> T:
    data = bytes(payload(ledger, operation).intent)
    if sha256(data) != operation.proposed.intent_digest:
        raise damaged(f"the stored intent of operation {operation.id} is not the one that was submitted")
    return decode(data, kind)
