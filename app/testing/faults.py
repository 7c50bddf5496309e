"""What can go wrong between a client and the model forge."""

from collections import deque
from enum import StrEnum

LATE_S = 60.0


class Fault(StrEnum):
    UNREACHABLE = "unreachable"  # No connection, so no byte leaves.
    REFUSED = "refused"  # A gateway answers 429, and passes nothing on.
    LOST_REQUEST = "lost_request"  # It leaves, and never arrives.
    LATE = "late"  # The connection drops, and the write lands `late_s` afterwards.
    LOST_ANSWER = "lost_answer"  # It lands, and the connection drops.
    GARBLED = "garbled"  # It lands, and the answer is a page of HTML.
    BAD_GATEWAY = "bad_gateway"  # It lands, and a gateway answers 502.


class Faults:
    """The faults that lie ahead. There are none until some are asked for."""

    def __init__(self) -> None:
        self.reads: Fault | None = None  # Every read meets this one.
        self.late_s = LATE_S
        self._writes: deque[Fault | None] = deque()

    def next_writes(self, *faults: Fault | None) -> None:
        """The next writes meet these, one each. `None` lets one through."""
        self._writes.extend(faults)

    def for_read(self) -> Fault | None:
        return self.reads

    def for_write(self) -> Fault | None:
        return self._writes.popleft() if self._writes else None
