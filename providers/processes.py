"""Starting and ending a command together with whatever it starts."""

import asyncio
import contextlib
import os
import signal
from asyncio.subprocess import Process
from collections.abc import Sequence
from typing import Any


async def start(command: Sequence[str], *, own_session: bool = True, **options: Any) -> Process:
    # If asyncio were cancelled in mid-start, it would kill the command and leave its children.
    starting = asyncio.create_task(asyncio.create_subprocess_exec(*command, start_new_session=own_session, **options))
    try:
        await asyncio.wait([starting])
    except asyncio.CancelledError:
        with contextlib.suppress(OSError):
            await end(await starting, own_session=own_session)
        raise
    return starting.result()


def send(process: Process, number: int, *, own_session: bool = True) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS says the latter of a dead group.
        (os.killpg if own_session else os.kill)(process.pid, number)


async def end(process: Process, *, own_session: bool = True) -> None:
    send(process, signal.SIGKILL, own_session=own_session)
    await process.wait()
