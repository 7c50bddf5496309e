"""`Backend` over HTTP: what the library works against when `ONCEWARD_URL` is set."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Concatenate, Self, cast

import msgspec
from msgspec.structs import replace

from onceward.backend import Backend, Commits, Watcher
from onceward.broker import unanswered, wire
from onceward.broker.connection import Connection, NoAnswer
from onceward.fsm.errors import JournalError, OncewardError, UsageError
from onceward.fsm.states import OUTCOMES, State
from onceward.fsm.values import digest, encode
from onceward.operations.request import Options, Request, checked
from onceward.results import Result
from onceward.settings import Settings
lazy from onceward.broker.checkout import Checkout

PUSHING = ("deliver", "push")
NEEDING_COMMITS = (*PUSHING, "pr")
OUTAGE_S_MAX = 300.0  # How long `wait` bears a broker that is away.
PAUSE_FIRST_S, PAUSE_MAX_S = 0.1, 2.0
FOLLOWED_MAX = 1000  # Unfinished pushes whose checkouts one client remembers.
_PASSING = ("broker_unreachable", "broker_stopping", "journal_unavailable")


def _remote[**P, T](
    method: Callable[Concatenate[Backend, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[BrokerClient, P], Coroutine[Any, Any, T]]:
    async def call(client: BrokerClient, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return cast(T, await client._call(method.__name__, wire.shape(method.__name__).arguments(*args, **kwargs)))

    return call


class BrokerClient:
    def __init__(self, settings: Settings, watcher: Watcher | None = None) -> None:
        self._settings, self._watcher = settings, watcher
        self._connection = Connection(settings)
        self._followed: dict[str | None, Checkout] = {}  # By the id of the push.

    async def __aenter__(self) -> Self:
        await self._connection.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.close()

    preview = _remote(Backend.preview)
    patches = _remote(Backend.patches)
    approve = _remote(Backend.approve)
    deny = _remote(Backend.deny)
    abandon = _remote(Backend.abandon)
    resume = _remote(Backend.resume)
    reconcile = _remote(Backend.reconcile)
    supersede = _remote(Backend.supersede)
    status = _remote(Backend.status)
    show = _remote(Backend.show)
    list = _remote(Backend.list)
    identity = _remote(Backend.identity)
    record_evidence = _remote(Backend.record_evidence)
    export = _remote(Backend.export)
    diagnose = _remote(Backend.diagnose)
    grant = _remote(Backend.grant)
    revoke = _remote(Backend.revoke)
    prune = _remote(Backend.prune)
    void_approvals = _remote(Backend.void_approvals)
    _poll = _remote(Backend.wait)

    async def submit(self, request: Request, options: Options, commits: Commits | None) -> Result:
        if not (commits and request.worktree and request.command in NEEDING_COMMITS):
            return await self._submit_once(request, options, b"")
        checkout = Checkout(commits, request.worktree)
        if request.command in PUSHING and not (options.dry_run or request.arguments.get("no_verify")):
            await checkout.run_pre_push()
        tips = sorted(set((await checkout.seen_on_forge()).values()))
        try:
            result = await self._submit_once(request, options, await checkout.pack(tips))
        except UsageError as error:
            if error.code != "upload_incomplete":
                raise
            # A tracking ref has outlived its branch, so the forge lacks commits that we took it to have.
            held = await self._connection.call("held", encode({"request": request, "commits": tips}))
            result = await self._submit_once(request, options, await checkout.pack(_decode(held, tuple[str, ...])))
        self._followed |= {each.id: checkout for each in result.operations if each.kind == "push" and each.id}
        if len(self._followed) > FOLLOWED_MAX:
            del self._followed[next(iter(self._followed))]
        await self._track(result)
        return result

    async def wait(self, id: str, timeout: float | None) -> Result:
        deadline_s = time.monotonic() + (math.inf if timeout is None else timeout)

        def left_s() -> float:
            return max(0.0, deadline_s - time.monotonic())

        while True:
            result = await _patiently(
                lambda: self._poll(id, min(left_s(), wire.WAIT_S_MAX)), lambda: min(left_s(), OUTAGE_S_MAX)
            )
            if not left_s() or all(each.state in OUTCOMES for each in result.operations):
                return result

    async def upload_of(self, id: str) -> tuple[str, str, bytes]:
        """For a runner or an approver: a delivery's repository, its commit, and the pack that was sent with it."""
        async with self._connection.post("upload_of", encode({"id": checked(id, str)})) as response:
            return response.headers[wire.REPOSITORY_HEADER], response.headers[wire.COMMIT_HEADER], await response.read()

    async def _submit_once(self, request: Request, options: Options, upload: bytes) -> Result:
        """Ask until an answer comes. The key makes every asking the same submission."""
        name = digest((self._connection.url, self._settings.broker_token, request))
        file = None if options.key or options.dry_run else self._settings.state_folder / "unanswered" / name
        if file:
            options = replace(options, key=await asyncio.to_thread(unanswered.key_for, file))
        arguments = wire.shape("submit").arguments(request, options, None)

        async def ask() -> Result:
            return cast(Result, await self._call("submit", arguments, upload))

        try:
            result = await ask()
        except JournalError as error:
            if error.code not in _PASSING or (isinstance(error, NoAnswer) and not error.sent):
                raise
            result = await _patiently(ask, lambda: self._settings.timeout_s)
        if file:
            await asyncio.to_thread(unanswered.forget, file)
        if (last := result.operations[-1]).state is State.AWAITING_APPROVAL and last.delivery:
            page = f"{self._connection.url}/deliveries/{last.delivery}"
            where = f"An approver decides at {page} or with `onceward approve {last.delivery}`."
            return replace(result, notices=(*result.notices, where))
        return result

    async def _call(self, method: str, arguments: msgspec.Struct, upload: bytes = b"") -> object:
        answer = await self._connection.call(method, encode(checked(arguments, type(arguments))), upload, self._watcher)
        result: object = _decode(answer, wire.shape(method).returns)
        if isinstance(result, Result):
            await self._track(result)
        return result

    async def _track(self, result: Result) -> None:
        for operation in result.operations:
            checkout = self._followed.pop(operation.id, None) if operation.final else None
            if checkout and operation.state is State.VERIFIED:
                await checkout.track()


def _decode[T](answer: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(answer, type=kind)
    except msgspec.DecodeError:
        raise wire.mismatch("The broker's answer has an unknown shape.") from None


async def _patiently[T](ask: Callable[[], Awaitable[T]], patience_s: Callable[[], float]) -> T:
    """Ask again while the broker or its journal is away. Only for calls that are safe to repeat."""
    pause_s, until_s = PAUSE_FIRST_S, None
    while True:
        try:
            return await ask()
        except OncewardError as error:
            until_s = until_s or time.monotonic() + patience_s()
            if error.code not in _PASSING or time.monotonic() >= until_s:
                raise
        await asyncio.sleep(pause_s)
        pause_s = min(pause_s * 2, PAUSE_MAX_S)
