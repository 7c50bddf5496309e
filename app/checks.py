"""What `doctor` reports."""

from typing import Literal

import msgspec

from onceward.fsm.errors import OncewardError

Status = Literal["ok", "warning", "failed"]


class Check(msgspec.Struct, frozen=True):
    name: str
    status: Status
    message: str
    remedy: str | None = None


def failure(name: str, error: Exception, status: Status = "failed") -> Check:
    """Our errors state the cause, then the next step. Any other's text could hold a token."""
    if not isinstance(error, OncewardError):
        return Check(name, status, f"The check raised {type(error).__name__}.", "Report this as a bug in Onceward.")
    cause, stop, remedy = error.message.partition(". ")
    return Check(name, status, cause + stop.strip(), remedy or None)
