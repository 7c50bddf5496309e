"""What the coordinator needs to know of a kind of operation."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from onceward.fsm.attempts import Answer
from onceward.fsm.findings import Finding
from onceward.fsm.machine import Machine
from onceward.fsm.session import Reads, Session


class Definition[I, S, R: Reads, W](ABC):
    """An intent type `I`, a snapshot type `S`, and their use of a Reader `R` and a Writer `W`.

    The methods only read, write and compare. What may happen next is for `machine` alone to say.
    """

    machine: ClassVar[Machine]
    intent_type: type[I]
    snapshot_type: type[S]
    corrects: ClassVar[str | None] = None  # The kind whose earlier outcomes an attempt of this kind makes final.

    @abstractmethod
    async def observe(self, intent: I, reads: R) -> S:
        """Read all that the guards look at. Raises `Refusal` if that cannot be done."""

    async def prepare(self, intent: I, session: Session[R, W]) -> None:  # noqa: B027
        """Do what must come before the reads of preflight, such as running a hook."""

    @abstractmethod
    async def write(self, intent: I, before: S, writer: W) -> Answer:
        """Make the one call."""

    async def read_back(self, intent: I, reads: R) -> S:
        """Read all that `verify` looks at."""
        return await self.observe(intent, reads)

    @abstractmethod
    def verify(self, intent: I, before: S, after: S) -> tuple[Finding, ...]:
        """Pure. Any finding but a note means that the operation is not verified."""

    @abstractmethod
    def locate(self, intent: I, snapshot: S) -> tuple[int | None, str | None]:
        """The number of the pull request and the address at which a person can see the result."""


type AnyDefinition = Definition[Any, Any, Any, Any]
