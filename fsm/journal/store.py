"""What the journal asks of a database."""

import re
from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol

import msgspec

from onceward.fsm.errors import JournalError, UsageError

# A `write` may be lost with the machine's power, together with all after it. A `durable` one is on disk, with all
# before it, when it returns. A `rehearsal` is a write that is rolled back.
Mode = Literal["read", "write", "durable", "rehearsal"]

TEXT_BYTES_MAX = 1300  # Text is for finding records, and two such values must fit one PostgreSQL index entry.
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Sql(Protocol):
    """One open transaction. Statements mark their parameters with `?`."""

    now: float  # By the clock that all users of this store share.

    def run(self, statement: str, *parameters: object) -> Sequence[tuple[Any, ...]]: ...


class Store(Protocol):
    """Runs transactions, of which the writing ones never overlap, across all processes. Raises `JournalError`."""

    description: str  # Where it is, with no password.
    inserts_atomically: bool

    def transact[T](self, work: Callable[[Sql], T], mode: Mode) -> T: ...

    def compact(self) -> None:
        """Clear away what deleted rows left behind."""

    def close(self) -> None: ...


def check_parameters(parameters: Sequence[object]) -> None:
    """Refuse what one of the databases would reject, cut or mistake, so that both answer alike."""
    for value in parameters:
        if isinstance(value, str):
            if _UNSTORABLE.search(value):
                raise UsageError("bad_value", "A name, id or key holds a NUL or invalid Unicode. Use plain text.")
            if len(value.encode()) > TEXT_BYTES_MAX:
                raise UsageError("bad_value", f"A name, id or key is over {TEXT_BYTES_MAX} bytes. Use a shorter one.")
        elif isinstance(value, int) and value.bit_length() > 63:
            raise UsageError("bad_value", "A number does not fit in 64 bits. Use a smaller one.")


def decode[T](data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.DecodeError, UnicodeDecodeError:  # The decoder's own message could quote private text.
        raise damaged(f"a stored {getattr(kind, '__name__', 'entry')} cannot be read") from None


def damaged(what: str) -> JournalError:
    return JournalError(
        "journal_damaged",
        f"The journal is damaged, or was written by a newer Onceward: {what}. Upgrade Onceward or restore a backup. "
        "Do not delete the journal: it alone knows which writes may still land.",
    )
