"""The real `onceward` executable in a subprocess. It inherits the test's environment, such as `configured`."""

import dataclasses
import json
import os
import subprocess
import sys
from pathlib import Path

ONCEWARD = str(Path(sys.executable).with_name("onceward"))
RUN_S_MAX = 120


@dataclasses.dataclass
class Ran:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        """The one document on standard output."""
        return json.loads(self.stdout)

    @property
    def operations(self):
        return self.json["operations"]

    @property
    def states(self):
        return [(operation["kind"], operation["state"]) for operation in self.operations]

    @property
    def error(self):
        return self.json["error"]["code"]


def start(*argv, cwd=None, env=None, json=True, **streams):
    """Start it, with `--json` unless told otherwise. `env` adds variables, and a value of None removes one."""
    argv = [each if isinstance(each, bytes) else str(each) for each in argv]
    if json:
        argv.insert(argv.index("--") if "--" in argv else len(argv), "--json")
    environment = {name: str(value) for name, value in {**os.environ, **(env or {})}.items() if value is not None}
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
    return subprocess.Popen([ONCEWARD, *argv], cwd=cwd, env=environment, **streams)


def finish(process, input=None):
    """Wait for a process from `start`. No run may end in a traceback."""
    try:
        printed = process.communicate(input.encode() if isinstance(input, str) else input, timeout=RUN_S_MAX)
    finally:
        process.kill()
    ran = Ran(process.returncode, *((each or b"").decode(errors="replace") for each in printed))
    assert "Traceback" not in ran.stderr, ran.stderr
    return ran


def onceward(*argv, input=None, **options):
    """Run it to its end: `onceward("push", "--yes", cwd=project.path).states == [("push", "verified")]`."""
    return finish(start(*argv, **options), input)
