"""An approver's sign-in.

A session is kept as a grant of nothing, whose id begins with that of the approver's grant. So its secrets are stored
only as a hash, every broker on the journal knows it, and it ends with sign-out, its expiry or the approver's grant.

It has two secrets, and takes both. A browser sends a cookie to every port of a host, so the cookie is confined to a
path that holds the other secret, which no service on another port can know.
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
_NAME = "page session"  # No grant's own name has a space.


@dataclass(frozen=True, repr=False)
class Keys:
    path: str
    cookie: str

    @property
    def token(self) -> str:
        """No header can hold a line break, so this is never a token for the API."""
        return f"session\n{self.path}\n{self.cookie}"


@dataclass(frozen=True, repr=False)
class Session:
    caller: Caller
    record: Grant
    form_token: str


def begin(ledger: Ledger, caller: Caller) -> Keys:
    if caller.role != "approver":
        raise UsageError("not_permitted", f"That is a {caller.role}'s token. Sign in with an approver's.")
    for expired in (each for each in ledger.grants.named(_NAME) if each.lapse(ledger.now)):
        ledger.grants.delete(expired)
    keys = Keys(secrets.token_hex(16), secrets.token_urlsafe(32))
    record = Grant(
        id=f"{caller.grant_id}/{new_id()}",
        name=_NAME,
        role="worker",
        expires_at=ledger.now + SESSION_S,
        repositories=(),
        branches=(),
        kinds=(),
    )
    ledger.grants.add(record, keys.token)
    return keys


def find(ledger: Ledger, keys: Keys) -> Session | None:
    record = ledger.grants.for_token(keys.token)
    if record is None or record.lapse(ledger.now):
        return None
    grant = ledger.grants.get(record.id.partition("/")[0])
    if grant.lapse(ledger.now):
        return None
    return Session(Caller(grant.name, grant), record, sha256(f"form\n{keys.cookie}".encode()))
