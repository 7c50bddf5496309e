"""What the journal asks of a database."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypeVar

import msgspec

from onceward.fsm.errors import JournalError

T = TypeVar("T")

# A `write` may be lost with the machine's power, together with all after it. A `durable` one is on disk, with all
# before it, when it returns. A `rehearsal` is a write that is rolled back.
Mode = Literal["read", "write", "durable", "rehearsal"]


class Sql(Protocol):
    """One open transaction. Statements mark their parameters with `?`."""

    now: float  # By the clock that all users of this store share.

    def run(self, statement: str, *parameters: object) -> Sequence[tuple[Any, ...]]: ...


class Store(Protocol):
    """Runs transactions, of which the writing ones never overlap, across all processes. Raises `JournalError`."""

    description: str  # Where it is, with no password.
    inserts_atomically: bool

    def transact(self, work: Callable[[Sql], T], mode: Mode) -> T: ...

    def close(self) -> None: ...


def decode(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError):  # The decoder's own message could quote private text.
        raise damaged(f"a stored {getattr(kind, '__name__', 'entry')} cannot be read") from None


def damaged(what: str) -> JournalError:
    return JournalError(
        "journal_damaged",
        f"The journal is damaged, or was written by a newer Onceward: {what}. Upgrade Onceward or restore a backup. "
        "Do not delete the journal: it alone knows which writes may still land.",
    )
