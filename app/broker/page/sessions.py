"""An approver's sign-in.

A session is kept as a grant of nothing, whose id begins with that of the approver's grant. So its secret is stored
only as a hash, every broker on the journal knows it, and it ends with sign-out, its expiry or the approver's grant.
"""

import secrets
from dataclasses import dataclass

from onceward.callers import Caller
from onceward.fsm.errors import UsageError
from onceward.fsm.journal.grants import Grant
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.records import new_id
from onceward.fsm.values import sha256

SESSION_S = 12 * 3600
# No header can hold a line break, so a cookie is never a token for the API. Nor is a token ever a cookie.
_STORED_AS = "session\n"


@dataclass(frozen=True, repr=False)
class Session:
    caller: Caller
    record: Grant
    form_token: str


def begin(ledger: Ledger, caller: Caller) -> str:
    """Returns the secret for the cookie."""
    if caller.role != "approver":
        raise UsageError("not_permitted", f"That is a {caller.role}'s token. Sign in with an approver's.")
    secret = secrets.token_urlsafe(32)
    record = Grant(
        id=f"{caller.grant_id}/{new_id()}",
        name=f"session of {caller.name}",
        role="worker",
        expires_at=ledger.now + SESSION_S,
        repositories=(),
        branches=(),
        kinds=(),
    )
    ledger.grants.add(record, _STORED_AS + secret)
    return secret


def find(ledger: Ledger, secret: str) -> Session | None:
    record = ledger.grants.for_token(_STORED_AS + secret)
    if record is None or record.lapse(ledger.now):
        return None
    grant = ledger.grants.get(record.id.partition("/")[0])
    if grant.lapse(ledger.now):
        return None
    return Session(Caller(grant.name, grant), record, sha256(f"form\n{secret}".encode()))
