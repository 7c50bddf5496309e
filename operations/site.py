"""The forge and the commits, as one command meets them."""

import asyncio
from collections.abc import Awaitable, Callable

from onceward.fsm.attempts import Answer, Permit
from onceward.fsm.clock import Clock
from onceward.fsm.errors import Refusal
from onceward.fsm.journal.journal import Journal
from onceward.fsm.session import Session
from onceward.providers.concurrency import may_go_unawaited
from onceward.providers.gitea.reader import Reader
from onceward.providers.gitea.writer import Writer
from onceward.providers.ports import Clone, PushLine, RefUpdate, Transport


class Site:
    """`open_clone` is called only if commits are needed."""

    def __init__(
        self, transport: Transport, open_clone: Callable[[], Awaitable[Clone]], journal: Journal, clock: Clock
    ) -> None:
        self.url, self.journal, self.clock = transport.url, journal, clock
        self.scopes_seen: set[str] = set()  # A token's scopes never change, so one look serves the whole command.
        self._transport, self._open_clone = transport, open_clone
        self._clone: Clone | None = None
        self._lines: dict[RefUpdate, PushLine] = {}

    def reader(self) -> Reads:
        return Reads(self, self._transport)

    def writer(self, permit: Permit) -> Writes:
        return Writes(self, self._transport, permit)

    async def clone(self) -> Clone:
        if self._clone is None:
            self._clone = await self._open_clone()
        return self._clone

    async def connect(self, update: RefUpdate) -> None:
        """Start a push's handshake, which takes three round trips and sends nothing."""
        clone = await self.clone()
        if update not in self._lines:
            self._lines[update] = clone.connect(update)

    async def connected(self, update: RefUpdate) -> None:
        """Wait for the handshake, if one was started. Raises `Refusal` if the forge would not take a push."""
        if line := self._lines.get(update):
            await line.ready()

    def take_line(self, update: RefUpdate) -> PushLine:
        return self._lines.pop(update)

    def close(self) -> None:
        while self._lines:
            self._lines.popitem()[1].close()


class Reads(Reader):
    """One round of live reads."""

    def __init__(self, site: Site, transport: Transport) -> None:
        super().__init__(transport, site.clock.sleep)
        self.site = site
        self._ahead: list[asyncio.Future[object]] = []

    def ahead(self, *readings: Awaitable[object]) -> None:
        """Start reads whose answers will probably be wanted. Whoever then asks gets the answer, or the failure."""
        for reading in map(asyncio.ensure_future, readings):
            may_go_unawaited(reading)
            self._ahead.append(reading)

    async def require_scope(self, scope: str) -> None:
        if scope not in self.site.scopes_seen:
            await self.require_scopes(scope)
            self.site.scopes_seen.add(scope)

    def require_forge(self, url: str) -> None:
        if url != self.site.url:
            raise Refusal("wrong_forge", f"This operation is for {url}. Set GITEA_INSTANCE_URL to that forge.")

    def close(self) -> None:
        super().close()
        for reading in self._ahead:
            reading.cancel()


class Writes(Writer):
    """One write, through the API or through Git."""

    def __init__(self, site: Site, transport: Transport, permit: Permit) -> None:
        super().__init__(transport, permit)
        self._site = site

    async def push(self, update: RefUpdate, old: str | None) -> Answer:
        line = self._site.take_line(update)
        try:
            return await line.send(self._permit, old)
        finally:
            line.close()


type ForgeSession = Session[Reads, Writes]
