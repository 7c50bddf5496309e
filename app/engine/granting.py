"""Making and revoking grants."""

import secrets
from typing import Annotated

import msgspec

from onceward.fsm.errors import UsageError
from onceward.fsm.journal.grants import Grant, Role
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.records import new_id
from onceward.fsm.values import Record
from onceward.operations.policy import could_name_a_repository
from onceward.operations.request import Names, Number
lazy from onceward.operations.registry import OPERATIONS

TOKEN_PREFIX = "ow_"


class Terms(Record, frozen=True, kw_only=True):
    name: Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9._@-]{0,63}\Z")]
    role: Role
    repositories: Names = ()  # Shell-style patterns. In all three lists, none means any.
    branches: Names = ()
    kinds: Names = ()
    source: Number | None = None
    days: Annotated[float, msgspec.Meta(gt=0, le=3660)] = 30.0


def grant(ledger: Ledger, terms: Terms) -> str:
    """Returns the token, which is stored only as a hash."""
    if not OPERATIONS.keys() >= set(terms.kinds):
        raise UsageError("input_invalid", f"The kinds of operation are {', '.join(OPERATIONS)}. Choose among them.")
    if not all(map(could_name_a_repository, terms.repositories)):
        raise UsageError("input_invalid", "A repository without an owner would match nothing. Write OWNER/NAME.")
    if _live(ledger, terms.name):
        raise UsageError("grant_exists", f"{terms.name} already has a grant. Revoke it first, or choose another name.")
    token = TOKEN_PREFIX + secrets.token_urlsafe(32)
    made = Grant(
        id=new_id(),
        name=terms.name,
        role=terms.role,
        expires_at=ledger.now + terms.days * 86400,
        repositories=terms.repositories or ("*",),
        branches=terms.branches or ("*",),
        kinds=terms.kinds or None,
        source=terms.source,
    )
    ledger.grants.add(made, token)
    return token


def revoke(ledger: Ledger, name: str) -> None:
    if not ledger.grants.named(name):
        raise UsageError("unknown_grant", "There is no grant by that name. Check its spelling.")
    for live in _live(ledger, name):
        ledger.grants.revoke(live)


def _live(ledger: Ledger, name: str) -> list[Grant]:
    return [each for each in ledger.grants.named(name) if not each.lapse(ledger.now)]
