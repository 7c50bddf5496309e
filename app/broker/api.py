"""The broker's HTTP API: the door, the dispatch of a call, and its streamed answer."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any

import msgspec
from aiohttp import web

from onceward.broker import bodies, calls, telemetry, wire
from onceward.broker.broker import Broker
from onceward.callers import Caller
from onceward.engine import stored
from onceward.engine.service import Service
from onceward.fsm.errors import JournalError, OncewardError, UsageError
from onceward.providers.git import packs
from onceward.results import Progress

DOWNLOADS_AT_ONCE_MAX = 2

_NAMES = {*wire.METHODS, "held", "upload_of"}
_FORGE_BOUND = {"submit", "approve", "resume", "reconcile", "supersede", "patches", "diagnose"}
_STATUSES = {
    "token_rejected": 401,
    "not_permitted": 403,
    "unknown_id": 404,
    "too_large": 413,
    "too_many_waiting": 429,
    "quota_exceeded": 429,
}
_HEADERS = {
    wire.PROTOCOL_HEADER: wire.PROTOCOL,
    "Content-Type": "application/x-ndjson",
    "Cache-Control": "no-store",
    "X-Accel-Buffering": "no",  # Or nginx would hold progress back.
}


class Api:
    def __init__(self, broker: Broker) -> None:
        self._broker = broker
        self._bodies = bodies.Bodies(broker.forges.scratch)
        self._downloads = asyncio.Semaphore(DOWNLOADS_AT_ONCE_MAX)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        name = request.match_info["method"]
        name, began_s, reply = name if name in _NAMES else "unknown", time.monotonic(), _Reply(request)
        caller, failure = None, None
        try:
            scheme, _, token = request.headers.get("Authorization", "").partition(" ")
            caller = await self._broker.authenticate(token if scheme.lower() == "bearer" else "")
            if name == "unknown" or request.headers.get(wire.PROTOCOL_HEADER, wire.PROTOCOL) != wire.PROTOCOL:
                raise wire.mismatch("The broker does not know this call.")
            async with self._bodies.read(request, caller.grant_id, may_upload=name == "submit") as body:
                await self._answer(reply, caller, token, name, body)
        except Exception as error:
            failure = await reply.fail(error)
        took_s = time.monotonic() - began_s
        self._broker.metrics.calls.labels(name, failure.kind if failure else "ok").inc()
        self._broker.metrics.call_seconds.labels(name).observe(took_s)
        code = failure.code if failure else None
        telemetry.log("call", method=name, by=caller and caller.name, error=code, seconds=round(took_s, 3))
        return reply.response

    async def _answer(self, reply: _Reply, caller: Caller, token: str, name: str, body: bodies.Body) -> None:
        if name == "upload_of":
            return await self._download(reply, caller, _decode(body, calls.UploadOf).id)
        events: asyncio.Queue[Progress | None] = asyncio.Queue()
        service = self._broker.service(caller, None if name == "wait" else events.put_nowait)
        task = self._broker.start(self._dispatch(service, name, body), token, caller if name in _FORGE_BOUND else None)
        task.add_done_callback(lambda _: events.put_nowait(None))
        while True:
            try:
                async with asyncio.timeout(wire.HEARTBEAT_S):
                    progress = await events.get()
            except TimeoutError:
                await reply.write(b"\n")
                continue
            if progress is None:
                break
            await reply.write(wire.Line(progress=progress).encode())
        if task.cancelled():
            raise JournalError("broker_stopping", "The broker stopped before it was done. See `onceward list`.")
        return await reply.write(wire.Line(result=msgspec.Raw(msgspec.json.encode(task.result()))).encode())

    def _dispatch(self, service: Service, name: str, body: bodies.Body) -> Coroutine[Any, Any, object]:
        if name == "held":
            return calls.held(self._broker, service.caller, _decode(body, calls.Held))
        given = msgspec.structs.asdict(_decode(body, wire.shape(name).arguments))
        if name == "submit":  # Whatever it says of its commits is ignored: only the upload counts.
            return calls.submit(self._broker, service, given["request"], given["options"], body.upload)
        if name == "wait":
            return calls.wait(self._broker, service, **given)
        call: Coroutine[Any, Any, object] = getattr(service, name)(*given.values())
        return call

    async def _download(self, reply: _Reply, caller: Caller, id: str) -> None:
        caller.require("fetch an upload", "runner", "approver")
        async with self._downloads:
            proposal, pack = await self._broker.engine.journal.read(lambda ledger: stored.upload(ledger, caller, id))
            pack = pack or packs.EMPTY
            reply.response.content_type, reply.response.content_length = "application/x-git-packed-objects", len(pack)
            reply.response.headers[wire.REPOSITORY_HEADER] = proposal.head_repository or proposal.repository
            reply.response.headers[wire.COMMIT_HEADER] = proposal.commit
            for start in range(0, len(pack), bodies.CHUNK_BYTES):
                await reply.write(pack[start : start + bodies.CHUNK_BYTES])


class _Reply:
    """The status goes out with the first line, so that an error which comes before any progress has its own."""

    def __init__(self, request: web.Request) -> None:
        self._request, self.response = request, web.StreamResponse(headers=_HEADERS)

    async def write(self, data: bytes) -> None:
        """A caller that has gone, or does not read, changes nothing about its work."""
        try:
            async with asyncio.timeout(bodies.GRACE_S):
                await self.response.prepare(self._request)
                await self.response.write(data)
        except OSError:
            if transport := self._request.transport:
                transport.abort()

    async def fail(self, error: Exception) -> wire.Failure:
        if not isinstance(error, OncewardError):
            telemetry.log_fault(error)
            error = OncewardError(
                "internal", "The broker met a fault of its own. Its log says where. See `onceward list`."
            )
        failure = wire.Failure.of(error)
        if not self.response.prepared:
            self.response.set_status(
                _STATUSES.get(failure.code) or {"journal": 503, "fault": 500}.get(failure.kind, 400)
            )
        await self.write(wire.Line(error=failure).encode())
        return failure


def _decode[T](body: bodies.Body, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(body.arguments, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        if "unknown field" in str(error):
            raise wire.mismatch("The call has a field that the broker does not know.") from None
        raise UsageError("input_invalid", "The call's arguments are not valid. Correct them and try again.") from None
