"""What the operations on a forge have in common."""

from abc import abstractmethod
from typing import Any, ClassVar

from onceward.fsm.definition import Definition
from onceward.fsm.findings import Finding
from onceward.operations.binding import Intent, Named, Snapshot, read_ground, require_same_repository
from onceward.operations.planning import Planner
from onceward.operations.site import Reads, Site, Writes
from onceward.providers.concurrency import together


class ForgeOperation[A, I: Intent, H](Planner[A], Definition[I, Snapshot[H], Reads, Writes]):
    """A command with arguments `A` that makes one operation: an intent `I` about something `H` that the forge holds."""

    scope: ClassVar[str]  # The token scope that its write takes.

    @abstractmethod
    async def read(self, intent: I, reads: Reads) -> H:
        """What the guards need to know of the target."""

    async def read_after(self, intent: I, reads: Reads) -> H:
        """What the verifier needs, where that is less."""
        return await self.read(intent, reads)

    @abstractmethod
    def compare(self, intent: I, before: H, after: H) -> tuple[Finding, ...]:
        """The pure verifier."""

    async def conclude(self, intent: I, site: Site) -> None:
        """Local housekeeping, once the operation is verified."""

    def written_to(self, intent: I) -> Named:
        return intent.binding.repository

    async def observe(self, intent: I, reads: Reads) -> Snapshot[H]:
        binding = intent.binding
        source = binding.source.number if binding.source else None
        reads.require_forge(binding.forge)
        ground, _, held = await together(
            read_ground(reads, binding.repository.name, binding.home.name, source),
            reads.require_scope(self.scope),
            self.read(intent, reads),
        )
        return Snapshot(held, ground)

    async def read_back(self, intent: I, reads: Reads) -> Snapshot[H]:
        reads.require_forge(intent.binding.forge)
        _, held = await together(
            require_same_repository(reads, self.written_to(intent)), self.read_after(intent, reads)
        )
        return Snapshot(held)

    def verify(self, intent: I, before: Snapshot[H], after: Snapshot[H]) -> tuple[Finding, ...]:
        return self.compare(intent, before.held, after.held)


type AnyOperation = ForgeOperation[Any, Any, Any]
