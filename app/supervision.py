"""Running a command so that neither it nor what it started outlives its time."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from onceward.fsm.errors import UsageError
from onceward.providers import processes

GRACE_S = 2.0  # Between the request to stop and the kill.
DRAIN_S = 1.0  # A process that left the group may hold the pipe for ever.
CHUNK_BYTES = 256 * 1024


async def supervise(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    timeout_s: float,
    write: Callable[[bytes], None],
) -> int | None:
    """The exit code, or None at the time limit. Both output streams go to `write`, in the order they were written."""
    # With a pipe of its own making, asyncio would not report the exit while a leftover process holds that pipe.
    reading, writing = os.pipe()
    output = asyncio.StreamReader(CHUNK_BYTES)
    with os.fdopen(writing, "wb") as inlet:
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(output), os.fdopen(reading, "rb")
        )
        with contextlib.closing(pipe):
            process = await _start(command, folder, environment, inlet.fileno())
            inlet.close()
            return await _watch(process, output, timeout_s, write)


async def _start(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], output: int
) -> asyncio.subprocess.Process:
    try:
        return await processes.start(
            command, cwd=folder, env=environment, stdin=asyncio.subprocess.DEVNULL, stdout=output, stderr=output
        )
    except OSError as error:
        raise UsageError(
            "command_unavailable",
            f"The command cannot be started: {error.strerror}. It must be on PATH, or committed and executable. "
            "For shell syntax, use `sh -c '...'`.",
        ) from None


async def _watch(
    process: asyncio.subprocess.Process, output: asyncio.StreamReader, timeout_s: float, write: Callable[[bytes], None]
) -> int | None:
    async def pump() -> None:
        try:
            while chunk := await output.read(CHUNK_BYTES):
                write(chunk)
        except Exception:
            processes.send(process, signal.SIGKILL)  # With no reader it would stall until its time is up.
            raise

    pumping, exiting = asyncio.create_task(pump()), asyncio.create_task(process.wait())
    try:
        try:
            in_time, _ = await asyncio.wait([exiting], timeout=timeout_s)
            if not in_time:
                processes.send(process, signal.SIGTERM)
                await asyncio.wait([exiting], timeout=GRACE_S)
        finally:
            await processes.end(process)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(pumping, DRAIN_S)
    finally:
        pumping.cancel()
    return process.returncode if in_time else None
