"""The authority for one write, and what came back from it."""

from typing import Literal

from onceward.fsm.values import Record


class Answer(Record, frozen=True, omit_defaults=True):
    """What the sender knows of its write. Only `refused` and `not_sent` say that it cannot land any more.

    `detail` is public: it may hold the server's words on a refusal, but no token and no submitted text.
    """

    outcome: Literal["acknowledged", "refused", "not_sent", "uncertain"]
    detail: str = ""
    status: int | None = None
    retry_after_s: float | None = None


class Permit:
    """Proof that an attempt is on disk. Only the coordinator makes one, and a Writer redeems it before it sends."""

    __slots__ = ("_unused", "operation")

    def __init__(self, operation: str) -> None:
        self.operation = operation
        self._unused = [operation]

    def redeem(self) -> None:
        try:
            self._unused.pop()  # One atomic step, so two threads cannot both succeed.
        except IndexError:
            raise RuntimeError(f"The attempt of operation {self.operation} was already used.") from None

    def __reduce__(self) -> str:
        raise TypeError("A permit cannot be copied.")
