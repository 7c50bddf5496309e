"""Reading a call's body within limits: on its size, on its speed, and on what all bodies hold together."""

import asyncio
import contextlib
import io
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass

from aiohttp import web

from onceward.broker import wire
from onceward.fsm.errors import UsageError
from onceward.providers.git import packs

HELD_BYTES_MAX = 512 * 2**20
UNCOUNTED_BYTES_MAX = 64 * 2**10  # Such calls never queue behind uploads.
GRACE_S = 30.0
BYTES_PER_S_MIN = 256 * 2**10  # A slower sender would keep its share from the others.


class Memory:
    """A body that would not fit stays unread, in its sender's hands, until others are done."""

    def __init__(self) -> None:
        self.held_bytes = 0
        self._freed = asyncio.Event()

    async def take(self, size_bytes: int) -> None:
        while size_bytes > UNCOUNTED_BYTES_MAX and self.held_bytes + size_bytes > HELD_BYTES_MAX:
            self._freed.clear()
            await self._freed.wait()
        self.held_bytes += size_bytes

    def give_back(self, size_bytes: int) -> None:
        self.held_bytes -= size_bytes
        self._freed.set()


@dataclass(frozen=True, repr=False)
class Body:
    arguments: bytes
    upload: bytes


@contextlib.asynccontextmanager
async def read(request: web.Request, memory: Memory, *, may_upload: bool) -> AsyncIterator[Body]:
    total, stated = request.content_length, request.headers.get(wire.UPLOAD_HEADER, "0")
    if total is None or not re.fullmatch("[0-9]{1,18}", stated) or int(stated) > (total if may_upload else 0):
        raise UsageError("input_invalid", "State Content-Length, and send an upload only with a submission.")
    upload_bytes = int(stated)
    if upload_bytes > packs.PACK_BYTES_MAX:
        raise wire.too_large("The upload", packs.PACK_BYTES_MAX)
    if total - upload_bytes > wire.ARGUMENTS_BYTES_MAX:
        raise wire.too_large("The request's text", wire.ARGUMENTS_BYTES_MAX)
    await memory.take(total)
    try:
        try:
            async with asyncio.timeout(GRACE_S + total / BYTES_PER_S_MIN):
                body = Body(await _exactly(request, total - upload_bytes), await _exactly(request, upload_bytes))
        except (OSError, EOFError, web.RequestPayloadError):
            raise UsageError("request_incomplete", "The request came too slowly, or broke off. Try again.") from None
        yield body
    finally:
        memory.give_back(total)


async def _exactly(request: web.Request, size_bytes: int) -> bytes:
    buffer = io.BytesIO()  # Its value is had without a copy.
    while left := size_bytes - buffer.tell():
        if not buffer.write(await request.content.read(min(left, 2**18))):
            raise EOFError
    return buffer.getvalue()
