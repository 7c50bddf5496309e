"""The parts that one process shares between all its callers."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from onceward.fsm.clock import Clock
from onceward.fsm.journal.journal import Journal
from onceward.fsm.journal.sqlite import SqliteStore
from onceward.fsm.journal.store import Store
from onceward.operations.policy import Policy
from onceward.providers.git.remotes import RemoteAddress
from onceward.providers.ports import Clone, Transport
from onceward.settings import Settings

if TYPE_CHECKING:
    from onceward.fsm.coordinator import Coordinator


class Forges(Protocol):
    """Everything outside the journal. A broker finds commits elsewhere, and a simulation replaces it all."""

    @property
    def credentials(self) -> Sequence[str]:
        """The tokens in use, which no text or commit may hold."""

    def transport(self, remote: RemoteAddress | None) -> Transport:
        """Raises `UsageError` if there is no forge or token for a checkout with this remote."""

    async def clone(self, url: str, ref: str, upload: Callable[[], Awaitable[bytes | None]]) -> Clone:
        """The commits that `ref` stands for. `upload` gives what was sent along with them, if it is needed."""

    async def close(self) -> None: ...


@dataclass(repr=False)
class Engine:
    journal: Journal
    forges: Forges
    policy: Policy = field(default_factory=Policy)
    clock: Clock = field(default_factory=Clock)
    journal_is_ephemeral: bool = False

    @classmethod
    def open(cls, settings: Settings, forges: Forges) -> "Engine":
        journal = Journal(_store(settings))
        return cls(journal, forges, settings.policy(), journal_is_ephemeral=settings.journal_is_ephemeral)

    @cached_property
    def coordinator(self) -> "Coordinator":
        from onceward.fsm.coordinator import Coordinator  # Reading the journal needs no machine.
        from onceward.operations.registry import OPERATIONS

        return Coordinator(OPERATIONS)

    async def close(self) -> None:
        await self.forges.close()
        await self.journal.close()


def _store(settings: Settings) -> Store:
    if settings.database_url:
        from onceward.fsm.journal.postgres import PostgresStore

        return PostgresStore(settings.database_url)
    return SqliteStore(settings.state_folder / "journal.db")
