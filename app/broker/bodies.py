"""Reading a call's body within limits: on its size, on its speed, and on what all bodies hold together.

A large body arrives on disk, within its own grant's share. It takes shared memory only once it is whole, so a sender
that is slow or silent holds up nobody else.
"""

import asyncio
import contextlib
import io
import re
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from aiohttp import web

from onceward.broker import wire
from onceward.fsm.errors import JournalError, UsageError
from onceward.providers.git import packs

GRANT_BYTES_MAX = packs.PACK_BYTES_MAX + wire.ARGUMENTS_BYTES_MAX
HELD_BYTES_MAX = 2 * GRANT_BYTES_MAX  # So one grant always leaves room for another's largest call.
UNCOUNTED_BYTES_MAX = 64 * 2**10  # Such calls never queue behind uploads.
GRACE_S = 30.0
BYTES_PER_S_MIN = 256 * 2**10
CHUNK_BYTES = 2**18


class Budget:
    def __init__(self, bytes_max: int) -> None:
        self.held_bytes, self._bytes_max = 0, bytes_max
        self._freed = asyncio.Event()

    @contextlib.asynccontextmanager
    async def holding(self, size_bytes: int) -> AsyncIterator[None]:
        while self.held_bytes + size_bytes > self._bytes_max:
            self._freed.clear()
            await self._freed.wait()
        self.held_bytes += size_bytes
        try:
            yield
        finally:
            self.held_bytes -= size_bytes
            self._freed.set()


@dataclass(frozen=True, repr=False)
class Body:
    arguments: bytes
    upload: bytes


class Bodies:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._memory = Budget(HELD_BYTES_MAX)
        self._shares = defaultdict[str | None, Budget](lambda: Budget(GRANT_BYTES_MAX))

    @contextlib.asynccontextmanager
    async def read(self, request: web.Request, grant: str | None, *, may_upload: bool) -> AsyncIterator[Body]:
        total_bytes, text_bytes = _sizes(request, may_upload)
        if total_bytes <= UNCOUNTED_BYTES_MAX:
            yield _split(io.BytesIO(b"".join([chunk async for chunk in _chunks(request)])), text_bytes)
            return
        async with self._shares[grant].holding(total_bytes), contextlib.AsyncExitStack() as held:
            try:
                with await asyncio.to_thread(lambda: tempfile.TemporaryFile(dir=self._folder)) as file:
                    async for chunk in _chunks(request):
                        await asyncio.to_thread(file.write, chunk)
                    await held.enter_async_context(self._memory.holding(total_bytes))
                    body = await asyncio.to_thread(_split, file, text_bytes)
            except OSError as error:
                message = f"The broker cannot keep the request on its disk: {error.strerror}. Tell its owner."
                raise JournalError("disk_full", message) from None
            yield body


def _sizes(request: web.Request, may_upload: bool) -> tuple[int, int]:
    """Of the whole body, and of the text before its upload."""
    total, stated = request.content_length, request.headers.get(wire.UPLOAD_HEADER, "0")
    if total is None or not re.fullmatch("[0-9]{1,18}", stated) or int(stated) > (total if may_upload else 0):
        raise UsageError("input_invalid", "State Content-Length, and send an upload only with a submission.")
    upload_bytes = int(stated)
    if upload_bytes > packs.PACK_BYTES_MAX:
        raise wire.too_large("The upload", packs.PACK_BYTES_MAX)
    if total - upload_bytes > wire.ARGUMENTS_BYTES_MAX:
        raise wire.too_large("The request's text", wire.ARGUMENTS_BYTES_MAX)
    return total, total - upload_bytes


async def _chunks(request: web.Request) -> AsyncIterator[bytes]:
    """Time is earned by bytes that have come, never by bytes that were announced."""
    left_bytes, deadline_s = request.content_length or 0, asyncio.get_running_loop().time() + GRACE_S
    while left_bytes:
        chunk = b""
        with contextlib.suppress(OSError, web.RequestPayloadError):  # A timeout is an OSError too.
            async with asyncio.timeout_at(deadline_s):
                chunk = await request.content.read(min(left_bytes, CHUNK_BYTES))
        if not chunk:
            raise UsageError("request_incomplete", "The request came too slowly, or broke off. Try again.")
        left_bytes, deadline_s = left_bytes - len(chunk), deadline_s + len(chunk) / BYTES_PER_S_MIN
        yield chunk


def _split(file: IO[bytes], text_bytes: int) -> Body:
    file.seek(0)
    return Body(file.read(text_bytes), file.read())
