"""What the benchmarks share: a forge, checkouts, brokers, and tables."""

import contextlib
import dataclasses
import multiprocessing
import os
import secrets
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

from onceward.lab import programs
from onceward.lab.gitea import Gitea, boot, free_port
from onceward.lab.proxy import proxy

ONCEWARD = str(Path(sys.executable).with_name("onceward"))
STANDING = """
[[standing_approvals]]
name = "bench"
workers = ["*"]
repositories = ["*"]
branches = ["*"]
kinds = ["push", "pr", "pr-body", "comment"]
"""


def table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()


def ms(seconds):
    return f"{seconds * 1000:,.{0 if seconds >= 0.01 else 2}f} ms"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        raise SystemExit(f"{command[0]} {command[1]} exited {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


@dataclasses.dataclass
class Checkout:
    name: str
    path: Path
    environment: dict

    def git(self, *arguments, **options):
        return run("git", "-C", self.path, *arguments, env=self.environment, **options)

    def branch(self):
        name = f"work-{secrets.token_hex(4)}"
        self.git("switch", "--create", name, "main")
        return name

    def commit(self, files=None):
        for name, text in (files or {f"{secrets.token_hex(4)}.py": "print('work')\n"}).items():
            (self.path / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--message=Work")
        return self.git("rev-parse", "HEAD")


@dataclasses.dataclass
class Stage:
    gitea: Gitea
    url: str
    folder: Path

    @property
    def token(self):
        return self.gitea.tokens["bot"]

    @property
    def environment(self):
        """Nothing of the user's own settings. The cache of programs and rules is kept."""
        kept = {name: os.environ[name] for name in ("PATH", "XDG_CACHE_HOME") if name in os.environ}
        identity = {f"GIT_{who}_{what}": "bot" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        return kept | identity | {"HOME": str(self.folder), "GIT_CONFIG_NOSYSTEM": "1"}

    def direct(self, home):
        settings = {"GITEA_INSTANCE_URL": self.url, "GITEA_TOKEN": self.token, "ONCEWARD_HOME": str(self.folder / home)}
        return self.environment | settings

    def with_tea(self):
        environment = self.environment
        environment["PATH"] += f"{os.pathsep}{programs.find('tea').parent}"
        if not (self.folder / ".config/tea").exists():
            run("tea", "login", "add", "--name=lab", f"--url={self.url}", f"--token={self.token}", env=environment)
        return environment

    def checkout(self, name=None):
        """A clone of the named repository, or of a new one."""
        if name is None:
            wanted = {"name": f"r{secrets.token_hex(4)}", "auto_init": True, "private": True}
            name = self.gitea.api("POST", "/user/repos", wanted, user="bot")["full_name"]
        made = Checkout(name, Path(tempfile.mkdtemp(dir=self.folder)), self.environment)
        made.git("clone", self.url.replace("://", f"://bot:{self.token}@") + f"/{name}.git", ".")
        return made

    @contextlib.contextmanager
    def broker(self):
        """A broker process whose policy approves in advance. Gives its URL, a worker's token and its process id."""
        environment, port = self.direct("broker"), free_port()
        (self.folder / "broker").mkdir(mode=0o700)
        (self.folder / "broker/onceward.toml").write_text(STANDING)
        token = run(ONCEWARD, "grant", "worker", "--role=worker", "--json", env=environment).split('"')[3]
        command = [ONCEWARD, "serve", f"--listen=127.0.0.1:{port}"]
        with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                _wait_until_healthy(port)
                yield f"http://127.0.0.1:{port}", token, server.pid
            finally:
                server.terminate()


@contextlib.contextmanager
def stage(round_trip_s=0.0, settings=None):
    """The delaying proxy runs in a process of its own, so that it shares no interpreter with what is measured."""
    with boot(settings=settings) as gitea, tempfile.TemporaryDirectory() as folder:
        if not round_trip_s:
            yield Stage(gitea, gitea.url, Path(folder))
            return
        ours, theirs = multiprocessing.Pipe()
        delay = multiprocessing.Process(target=_delay, args=(gitea.port, round_trip_s, theirs), daemon=True)
        delay.start()
        try:
            yield Stage(gitea, ours.recv(), Path(folder))
        finally:
            delay.kill()


def _delay(port, round_trip_s, pipe):
    with proxy(port, round_trip_s) as front:
        pipe.send(front.url)
        pipe.recv()


def _wait_until_healthy(port):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(600):
        with contextlib.suppress(OSError), direct.open(f"http://127.0.0.1:{port}/healthz"):
            return
        time.sleep(0.1)
    raise SystemExit("The broker did not start.")
