"""A running broker, as its API and its approval page see it."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from onceward.backend import Watcher
from onceward.broker import telemetry
from onceward.broker.forges import BrokerForges
from onceward.callers import Caller
from onceward.engine.engine import Engine
from onceward.engine.service import Service
from onceward.fsm.errors import JournalError, OncewardError, Refusal, UsageError
from onceward.fsm.journal.ledger import Ledger
from onceward.operations.gate import Gate
from onceward.providers.gitea.reader import Reader
from onceward.settings import Settings

DRAIN_S_MAX = 60.0
TURNS_MAX = 16  # A burst queues here, with no lease held and no timeout running, and not at the forge.
TURNS_PER_GRANT_MAX = 8


class Broker:
    def __init__(self, settings: Settings, public_url: str = "") -> None:
        self.forges = BrokerForges(settings)
        self.engine = Engine.open(settings, self.forges)
        self.public_url = public_url
        self.metrics = telemetry.Metrics()
        self.stopping = asyncio.Event()
        self._carried: set[asyncio.Task[Any]] = set()
        self._turns = asyncio.Semaphore(TURNS_MAX)
        self._own_turns = defaultdict[str | None, asyncio.Semaphore](lambda: asyncio.Semaphore(TURNS_PER_GRANT_MAX))
        self.engine.journal.observers += [self.metrics.count, telemetry.log_transition]

    async def prepare(self) -> None:
        """Raise what the owner must mend, and load what the first caller would otherwise wait for."""
        self.forges.transport(None)
        await self.engine.journal.transact(lambda _: None, "write")
        try:
            await self.forges.open()
        except OSError as error:
            message = f"The broker cannot keep commits in {error.filename}: {error.strerror}. Check ONCEWARD_HOME."
            raise UsageError("home_unusable", message) from None
        await asyncio.gather(self._check_token(), asyncio.to_thread(self._warm))

    async def authenticate(self, token: str) -> Caller:
        def caller(ledger: Ledger) -> Caller:
            grant = ledger.grants.for_token(token)
            if grant is None:
                raise UsageError("token_rejected", "The broker does not know this token. Check ONCEWARD_TOKEN.")
            if lapse := grant.lapse(ledger.now):
                message = f"The grant of {grant.name} {lapse}. Ask the broker's owner for a new one."
                raise UsageError("token_rejected", message)
            return Caller(grant.name, grant)

        return await self.engine.journal.read(caller)

    def service(self, caller: Caller, watcher: Watcher | None = None) -> Service:
        return Service(self.engine, caller, watcher)

    async def carry[T](self, work: Coroutine[Any, Any, T]) -> T:
        """Finish `work` even if its caller hangs up, and before the broker stops."""
        return await asyncio.shield(self.start(work))

    def start[T](
        self, work: Coroutine[Any, Any, T], token: str | None = None, in_turn_of: Caller | None = None
    ) -> asyncio.Task[T]:
        async def visit() -> T:
            with contextlib.closing(work):
                async with self._turn(in_turn_of) if in_turn_of else contextlib.nullcontext(), self.forges.visit(token):
                    return await work

        if self.stopping.is_set():
            work.close()
            raise stopping()
        task = asyncio.create_task(visit())
        self._carried.add(task)
        task.add_done_callback(self._finished)
        return task

    async def drain(self) -> None:
        """Take no more work, and finish what was begun. What is cut off records what it knows, for recovery."""
        self.stopping.set()
        if self._carried:
            _, late = await asyncio.wait(self._carried, timeout=DRAIN_S_MAX)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    @contextlib.asynccontextmanager
    async def _turn(self, caller: Caller) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as held:
            with self.metrics.queued.track_inprogress():
                await held.enter_async_context(self._own_turns[caller.grant_id])
                await held.enter_async_context(self._turns)
            if self.stopping.is_set():
                raise stopping()
            yield

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._carried.discard(task)
        if not task.cancelled() and (error := task.exception()) and not isinstance(error, OncewardError):
            telemetry.log_fault(error)

    async def _check_token(self) -> None:
        with contextlib.closing(Reader(self.forges.transport(None))) as reader:
            try:
                await reader.account()
            except Refusal as refusal:
                if refusal.code not in ("forge_unreachable", "rate_limited"):
                    raise UsageError(refusal.code, refusal.message) from None
                telemetry.log("forge_unavailable", code=refusal.code)  # Workers can still submit, and resume later.

    def _warm(self) -> None:
        Gate("owner/name").review_text("body", "x")
        assert self.engine.coordinator


def stopping() -> JournalError:
    return JournalError("broker_stopping", "The broker is stopping. Try again once it is back.")
