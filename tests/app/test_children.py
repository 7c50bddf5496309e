import asyncio
import os
import subprocess

import pytest

from onceward.providers.git import hooks
from onceward.supervision import supervise

COMMAND = ("sh", "-c", "sleep 60 > pipe & wait")
RUNNERS = {
    "hook": lambda folder: hooks.run(hooks.Hook(COMMAND, folder, "")),
    "evidence": lambda folder: supervise(COMMAND, folder, os.environ, 60, print),
}


@pytest.mark.parametrize("runner", RUNNERS)
async def test_cancelling_a_command_in_the_moment_of_its_start_ends_its_children(runner, tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    pipes = []

    class CancelledAtOnce(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            pipes.append((tmp_path / "pipe").open())  # This returns once the child is there.
            running.cancel()

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", CancelledAtOnce)
        running = asyncio.create_task(RUNNERS[runner](tmp_path))
        await asyncio.wait([running])
    assert running.cancelled()
    with pipes.pop() as pipe:
        subprocess.run(["cat"], stdin=pipe, timeout=20, check=True)  # Ends once no child holds the pipe.
