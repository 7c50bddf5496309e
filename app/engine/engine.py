"""The parts that one process shares between all its callers."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import Protocol

from onceward.fsm.clock import Clock
from onceward.fsm.journal.journal import Journal
from onceward.fsm.journal.sqlite import SqliteStore
from onceward.fsm.journal.store import Store
from onceward.operations.policy import Policy
from onceward.providers.git.remotes import RemoteAddress
from onceward.providers.ports import Clone, Transport
from onceward.settings import Settings
lazy from onceward.fsm.coordinator import Coordinator
lazy from onceward.fsm.journal.postgres import PostgresStore
lazy from onceward.operations.registry import OPERATIONS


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


class Engine:
    """`policy` may be a function that reads it, which is then called on first use."""

    def __init__(
        self,
        journal: Journal,
        forges: Forges,
        policy: Policy | Callable[[], Policy] = Policy,
        clock: Clock | None = None,
        journal_is_ephemeral: bool = False,
        settings: Settings | None = None,
    ) -> None:
        self.journal, self.forges, self.clock = journal, forges, clock or Clock()
        self.journal_is_ephemeral = journal_is_ephemeral
        self.policy_source = str(settings.policy_path) if settings else "The policy"
        self._policy, self._settings = policy, settings

    @classmethod
    def open(cls, settings: Settings, forges: Forges, *, policy_on_demand: bool = False) -> Engine:
        """A server reads its policy at the start. A command may not need it: `show` and `doctor` work without."""
        policy = settings.policy if policy_on_demand else settings.policy()
        return cls(Journal(_store(settings)), forges, policy, None, settings.journal_is_ephemeral, settings)

    @cached_property
    def policy(self) -> Policy:
        return self._policy if isinstance(self._policy, Policy) else self._policy()

    def known_credentials(self) -> tuple[str, ...]:
        """What no evidence record or bundle may hold."""
        return (*self.forges.credentials, *(self._settings.credentials() if self._settings else ()))

    @cached_property
    def coordinator(self) -> Coordinator:
        return Coordinator(OPERATIONS)

    async def close(self) -> None:
        await self.forges.close()
        await self.journal.close()


def _store(settings: Settings) -> Store:
    if settings.database_url:
        return PostgresStore(settings.database_url)
    return SqliteStore(settings.state_folder / "journal.db")
