"""The few calls that a broker does not pass straight to its caller's `Service`."""

import asyncio
from typing import Annotated

import msgspec

from onceward.backend import Commits
from onceward.broker import recovery, wire
from onceward.broker.broker import Broker, stopping
from onceward.broker.forges import UploadRef
from onceward.callers import Caller
from onceward.engine.service import Service
from onceward.fsm.errors import Refusal, UsageError
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.states import OUTCOMES
from onceward.fsm.values import Private, encode
from onceward.operations.planning import repositories
from onceward.operations.request import SETTLE_S, Oid, Options, Request
from onceward.results import Result

LOOK_EVERY_S = 1.0


class Held(Private, frozen=True):
    request: Request
    commits: Annotated[tuple[Oid, ...], msgspec.Meta(max_length=100_000)]


class UploadOf(Private, frozen=True):
    id: str


async def submit(broker: Broker, service: Service, request: Request, options: Options, upload: bytes) -> Result:
    service.caller.require("submit", "worker", "approver")
    url = broker.forges.transport(None).url
    covered = _covered(service.caller, request, url)
    if not (upload and request.worktree and covered):
        return await service.submit(request, options, None)
    commits = Commits(encode(UploadRef(request.worktree.commit, covered)).decode(), upload)

    async def given() -> bytes:
        return upload

    try:
        await broker.forges.clone(url, commits.ref, given)
    except Refusal as refusal:  # Any other cause is met again in planning, where it blocks.
        if refusal.code == "commit_missing":
            message = "The upload builds on commits that neither it nor the forge has. Fetch, and submit again."
            raise UsageError("upload_incomplete", message) from None
        if refusal.lasting:
            raise UsageError(refusal.code, refusal.message) from None
    return await service.submit(request, options, commits)


async def held(broker: Broker, caller: Caller, asked: Held) -> list[str]:
    """Which of these commits an upload for this request may leave out."""
    caller.require("submit", "worker", "approver")
    url = broker.forges.transport(None).url
    return await broker.forges.held(url, _covered(caller, asked.request, url), asked.commits)


async def wait(broker: Broker, service: Service, id: str, timeout: float | None) -> Result:
    """One long poll. Whoever still waits for a stranded delivery wants it delivered, so that resumes it."""
    clock = broker.engine.clock
    deadline_s = clock.elapsed_s() + min(wire.WAIT_S_MAX, wire.WAIT_S_MAX if timeout is None else timeout)
    resuming: asyncio.Task[Result] | None = None
    while not broker.stopping.is_set():
        result = await service.wait(id, min(LOOK_EVERY_S, deadline_s - clock.elapsed_s()))
        if all(each.state in OUTCOMES for each in result.operations) or clock.elapsed_s() >= deadline_s:
            return result

        def is_stranded(ledger: Ledger) -> bool:
            return recovery.is_stranded(ledger, ledger.operations.get(id).delivery, ledger.leases.held())

        if resuming is None and await broker.engine.journal.read(is_stranded):
            resuming = broker.start(service.resume(id, SETTLE_S), in_turn_of=service.caller)
    raise stopping()


def _covered(caller: Caller, request: Request, url: str) -> tuple[str, ...]:
    """The request's repositories, or none unless the grant covers them all."""
    named = tuple(dict.fromkeys(repositories(request, url)))
    return named if all(map(caller.covers, named)) else ()
