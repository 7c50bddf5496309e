"""One command at work on one delivery."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from functools import partial

from onceward.backend import Commits, Watcher
from onceward.engine import deliveries, stored
from onceward.engine.approvals import Offer
from onceward.engine.engine import Engine
from onceward.fsm.errors import JournalError, Refusal, UsageError
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.store import Mode
from onceward.fsm.records import Operation
from onceward.fsm.session import Session
from onceward.fsm.states import IN_FLIGHT, SUCCEEDED, State
from onceward.operations.binding import Intent
from onceward.operations.registry import OPERATIONS
from onceward.operations.site import ForgeSession, Site
from onceward.providers.ports import Clone, Response, Transport
from onceward.results import Progress

RUNNABLE = (State.APPROVED, State.PREFLIGHTED)


class Run:
    def __init__(
        self,
        engine: Engine,
        transport: Transport,
        ref: str | None,
        upload: Callable[[], Awaitable[bytes | None]],
        settle_s: float,
        watcher: Watcher | None,
    ) -> None:
        async def open_clone() -> Clone:
            if ref is None:
                raise Refusal("worktree_missing", "This needs the commits. Submit it from a checkout.", lasting=True)
            return await engine.forges.clone(transport.url, ref, upload)

        self.engine, self.watcher = engine, watcher
        self.site = Site(transport, open_clone, engine.journal, engine.clock)
        self.session: ForgeSession = Session(engine.journal, self.site, engine.clock, self._observe)
        self.intents: dict[str, Intent] = {}
        self._settle_s = settle_s
        self._unrecorded: str | None = None  # The operation whose attempt is spent and whose outcome is not on disk.

    @classmethod
    def of_submission(
        cls, engine: Engine, transport: Transport, commits: Commits | None, settle_s: float, watcher: Watcher | None
    ) -> Run:
        async def upload() -> bytes | None:
            return commits.upload if commits else None

        return cls(engine, transport, commits.ref if commits else None, upload, settle_s, watcher)

    @classmethod
    async def of_stored(cls, engine: Engine, operation: Operation, settle_s: float, watcher: Watcher | None) -> Run:
        payload = await engine.journal.read(lambda ledger: stored.payload(ledger, operation))
        worktree = stored.submission(payload).request.worktree
        transport: Transport
        try:
            transport = engine.forges.transport(worktree.remote if worktree else None)
        except UsageError as error:
            if operation.proposal is None:
                raise
            transport = _NoCredential(operation.proposal.forge, error)
        upload = partial(engine.journal.read, lambda ledger: ledger.uploads.load(operation.delivery))
        return cls(engine, transport, payload.input_ref, upload, settle_s, watcher)

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[Run]:
        try:
            async with self.session:
                yield self
        except JournalError as error:
            if self._unrecorded is None:
                raise
            raise JournalError(
                "outcome_unrecorded",
                f"{error} The write of operation {self._unrecorded} may have landed, and will not be sent again. "
                f"Once the journal works, run `onceward reconcile {self._unrecorded}`.",
            ) from None
        finally:
            self.site.close()

    async def transact[T](self, work: Callable[[Ledger], T], mode: Mode) -> T:
        return await self.session.transact(work, mode)

    async def intent(self, operation: Operation) -> Intent:
        if operation.id not in self.intents:
            kind = self.engine.coordinator.definition(operation).intent_type
            self.intents[operation.id] = await self.engine.journal.read(
                lambda ledger: stored.intent(ledger, operation, kind)
            )
        return self.intents[operation.id]

    async def approve(self, delivery: Sequence[Operation], offer: Offer) -> list[Operation]:
        """Raises the `Refusal` of a guard that the offer fails."""
        coordinator = self.engine.coordinator
        return await self.transact(
            lambda ledger: deliveries.approve(coordinator, ledger, delivery[0].delivery, offer), "write"
        )

    async def proceed(self, delivery: list[Operation], offers: Sequence[Offer]) -> list[Operation]:
        """Take the first offer that will do, if the delivery is waiting, and run it."""
        for _ in range(2):  # Only preflight finds that an old approval has lapsed.
            for offer in offers:
                if deliveries.is_waiting(delivery):
                    with contextlib.suppress(Refusal):
                        delivery = await self.approve(delivery, offer)
            if deliveries.is_waiting(delivery):
                break
            delivery = await self.advance(delivery)
        return delivery

    async def advance(self, delivery: list[Operation]) -> list[Operation]:
        """Run the approved operations in order, until one is neither verified nor unchanged."""
        ahead = [operation for operation in delivery if operation.state not in SUCCEEDED]
        if not ahead or ahead[0].state not in RUNNABLE:
            return delivery
        with contextlib.suppress(Refusal):  # The coordinator meets it again, and blocks.
            await self.session.hold(*(operation.proposed.target for operation in ahead))
        done = {}
        for operation, following in zip(ahead, [*ahead[1:], None], strict=True):
            intent = await self.intent(operation)
            prefetch = partial(self._prefetch, following.kind, await self.intent(following)) if following else None
            done[operation.id] = moved = await self._concluded(
                await self.engine.coordinator.run(
                    self.session, operation, intent, settle_s=self._settle_s, during_readback=prefetch
                )
            )
            if moved.state not in SUCCEEDED:
                return await self._regroup(moved)
        return [done.get(operation.id, operation) for operation in delivery]

    async def reconcile(self, operation: Operation, *, queue: bool = True) -> Operation:
        intent = await self.intent(operation)
        moved = await self.engine.coordinator.reconcile(
            self.session, operation, intent, settle_s=self._settle_s, queue=queue
        )
        if moved.failed_for_good:
            await self._regroup(moved)
        return await self._concluded(moved)

    async def reconcile_all(self, delivery: list[Operation]) -> list[Operation]:
        unsettled = [operation for operation in delivery if operation.unsettled]
        for operation in unsettled:
            await self.reconcile(operation)
        if not unsettled:
            return delivery
        return await self.engine.journal.read(lambda ledger: ledger.operations.of_delivery(delivery[0].delivery))

    async def _regroup(self, stopped: Operation) -> list[Operation]:
        coordinator = self.engine.coordinator
        return await self.transact(
            lambda ledger: deliveries.keep_together(coordinator, ledger, stopped.delivery), "durable"
        )

    async def _concluded(self, operation: Operation) -> Operation:
        if operation.state is State.VERIFIED:
            await OPERATIONS[operation.kind].conclude(await self.intent(operation), self.site)
        return operation

    def _prefetch(self, kind: str, intent: Intent) -> None:
        """The next operation's preflight reads go out beside this one's readback."""
        reads = self.session.reads
        reads.ahead(OPERATIONS[kind].observe(intent, reads))

    def _observe(self, operation: Operation) -> None:
        self._unrecorded = operation.id if operation.state in IN_FLIGHT else None
        if self.watcher:
            self.watcher(Progress(operation.kind, operation.state, operation.id))


class _NoCredential:
    """Lets a stored operation meet a missing token as it meets a rejected one: in preflight, as a pause."""

    def __init__(self, url: str, error: UsageError) -> None:
        self.url, self._message = url, error.message

    async def request(
        self, method: str, path: str, *, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Response:
        raise Refusal("credential_missing", self._message)

    async def close(self) -> None:
        pass
