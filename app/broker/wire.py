"""What travels between a client and a broker. Both sides derive it from the signatures of `Backend`.

A call is `POST /api/v1/METHOD` with the method's arguments as one JSON object, followed by the upload if there is one.
The answer is lines of JSON: any progress, then the result or the error. An empty line says that work goes on.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_type_hints

import msgspec

from onceward.backend import Backend
from onceward.fsm.errors import JournalError, OncewardError, Refusal, UsageError
from onceward.fsm.values import Private
from onceward.results import Progress

API = "/api/v1"
PROTOCOL = "1"  # Raise it with any change that the other side would misread rather than refuse.
PROTOCOL_HEADER = "Onceward-Protocol"
UPLOAD_HEADER = "Onceward-Upload-Bytes"  # How much of the body's end is a pack.
REPOSITORY_HEADER, COMMIT_HEADER = "Onceward-Repository", "Onceward-Commit"

ARGUMENTS_BYTES_MAX = 8 * 2**20
HEARTBEAT_S = 10.0
WAIT_S_MAX = 25.0  # One long poll. The grant is checked again before the next.

Kind = Literal["usage", "journal", "refusal", "fault"]
_ERRORS: dict[Kind, type[OncewardError]] = {
    "usage": UsageError,
    "journal": JournalError,
    "refusal": Refusal,
    "fault": OncewardError,
}


class Failure(msgspec.Struct, frozen=True):
    code: str
    message: str
    kind: Kind

    @classmethod
    def of(cls, error: OncewardError) -> Failure:
        return cls(error.code, error.message, next(kind for kind, each in _ERRORS.items() if isinstance(error, each)))

    def error(self) -> OncewardError:
        return _ERRORS[self.kind](self.code, self.message)


class Line(msgspec.Struct, frozen=True, omit_defaults=True):
    """Exactly one field is set."""

    progress: Progress | None = None
    error: Failure | None = None
    result: msgspec.Raw = msgspec.Raw()

    def encode(self) -> bytes:
        name = "progress" if self.progress else "error" if self.error else "result"
        return msgspec.json.encode({name: getattr(self, name)}) + b"\n"


@dataclass(frozen=True)
class Shape:
    arguments: type[Private]
    returns: Any


METHODS: dict[str, Callable[..., object]] = {
    name: member for name, member in vars(Backend).items() if inspect.iscoroutinefunction(member)
}


@functools.cache
def shape(method: str) -> Shape:
    hints = get_type_hints(METHODS[method], include_extras=True)
    _, *parameters = inspect.signature(METHODS[method]).parameters.values()
    fields = [
        (each.name, hints[each.name], msgspec.NODEFAULT if each.default is each.empty else each.default)
        for each in parameters
    ]
    arguments = msgspec.defstruct(method, fields, bases=(Private,), frozen=True)
    assert issubclass(arguments, Private)
    return Shape(arguments, hints["return"])


def mismatch(detail: str) -> UsageError:
    return UsageError("version_mismatch", f"{detail} Install the same release of Onceward on both sides.")


def too_large(what: str, limit_bytes: int) -> UsageError:
    return UsageError("too_large", f"{what} is over {limit_bytes >> 20} MiB. Deliver it in smaller parts.")
