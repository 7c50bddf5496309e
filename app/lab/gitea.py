"""A throwaway Gitea on loopback.

with boot() as gitea:
    gitea.api("POST", "/user/repos", {"name": "demo", "auto_init": True}, user="ada")
"""

import base64
import contextlib
import dataclasses
import getpass
import json
import os
import secrets
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from onceward.fsm.errors import OncewardError
from onceward.lab import programs

START_TIMEOUT_S = 60
REQUEST_TIMEOUT_S = 60
LOG_TAIL_CHARS = 2000

type Settings = Mapping[str, Mapping[str, str]]  # The sections of app.ini.

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclasses.dataclass
class Gitea:
    """A running server. Every user has `password`, and a token with all scopes in `tokens`."""

    port: int
    root: Path
    password: str = dataclasses.field(default_factory=secrets.token_hex, repr=False)
    tokens: dict[str, str] = dataclasses.field(default_factory=dict, repr=False)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def api(self, method: str, path: str, body: object = None, *, user: str = "ada") -> Any:
        """Call /api/v1 as `user`. Raises `urllib.error.HTTPError` on 4xx and 5xx."""
        return self._call(method, path, body, f"token {self.tokens[user]}")

    def token(self, user: str, *scopes: str) -> str:
        """A new token of `user` with only these scopes."""
        login = base64.b64encode(f"{user}:{self.password}".encode()).decode()
        wanted = {"name": secrets.token_hex(8), "scopes": scopes}
        return str(self._call("POST", f"/users/{user}/tokens", wanted, f"Basic {login}")["sha1"])

    def _call(self, method: str, path: str, body: object, authorization: str) -> Any:
        request = urllib.request.Request(
            f"{self.url}/api/v1{path}",
            method=method,
            data=None if body is None else json.dumps(body).encode(),
            headers={"Authorization": authorization, "Content-Type": "application/json"},
        )
        with _direct.open(request, timeout=REQUEST_TIMEOUT_S) as response:
            raw = response.read()
        return json.loads(raw) if raw else None


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def boot(
    users: Sequence[str] = ("ada", "bot"), settings: Settings | None = None, timezone: str = "UTC"
) -> Iterator[Gitea]:
    """Run Gitea on SQLite in a temporary folder. The first user is the administrator."""
    binary = programs.find("gitea")
    with tempfile.TemporaryDirectory(prefix="onceward-gitea-", ignore_cleanup_errors=True) as folder:
        gitea = Gitea(free_port(), Path(folder))
        config, log = gitea.root / "app.ini", gitea.root / "gitea.log"
        config.write_text(_app_ini(gitea, settings or {}))
        environment = {
            "HOME": folder,
            "PATH": f"{binary.parent}{os.pathsep}{os.environ['PATH']}",  # conda-forge puts a recent git beside it.
            "TZ": timezone,
            "USER": getpass.getuser(),
        }

        def start(*arguments: str) -> subprocess.Popen[bytes]:
            with log.open("ab") as output:
                command = [str(binary), "--config", str(config), *arguments]
                return subprocess.Popen(command, env=environment, stdout=output, stderr=output)

        admin, *others = users
        server = start("web")
        try:
            creation = ("--username", admin, "--password", gitea.password, "--email", f"{admin}@example.test")
            if not _comes_up(gitea, server) or start("admin", "user", "create", "--admin", *creation).wait():
                tail = log.read_text(errors="replace")[-LOG_TAIL_CHARS:]
                raise OncewardError("lab_failed", f"{binary} did not start. Its log ends:\n{tail}")
            gitea.tokens[admin] = gitea.token(admin, "all")
            for user in others:
                account = {"username": user, "password": gitea.password, "email": f"{user}@example.test"}
                gitea.api("POST", "/admin/users", {**account, "must_change_password": False}, user=admin)
                gitea.tokens[user] = gitea.token(user, "all")
            yield gitea
        finally:
            server.kill()
            server.wait()


def _app_ini(gitea: Gitea, settings: Settings) -> str:
    sections = {
        "server": {
            "HTTP_ADDR": "127.0.0.1",
            "HTTP_PORT": str(gitea.port),
            "ROOT_URL": f"{gitea.url}/",
            "APP_DATA_PATH": f"{gitea.root}/data",
            "DISABLE_SSH": "true",
            "LFS_START_SERVER": "true",
            "OFFLINE_MODE": "true",
        },
        "database": {"DB_TYPE": "sqlite3", "PATH": f"{gitea.root}/gitea.db", "SQLITE_JOURNAL_MODE": "WAL"},
        "repository": {"ROOT": f"{gitea.root}/repos", "DEFAULT_BRANCH": "main"},
        "security": {"INSTALL_LOCK": "true", "PASSWORD_HASH_ALGO": "pbkdf2_v1"},
        "cron.update_checker": {"ENABLED": "false"},
        "actions": {"ENABLED": "false"},
        "log": {"MODE": "console", "LEVEL": "Warn"},
    }
    for name, values in settings.items():
        sections.setdefault(name, {}).update(values)
    lines = [f"WORK_PATH = {gitea.root}", "RUN_MODE = prod", "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true"]
    for name, values in sections.items():
        lines += [f"[{name}]", *(f"{key} = {value}" for key, value in values.items())]
    return "\n".join(lines) + "\n"


def _comes_up(gitea: Gitea, server: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + START_TIMEOUT_S
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(OSError), _direct.open(f"{gitea.url}/api/healthz", timeout=START_TIMEOUT_S):
            return True
        time.sleep(0.05)
    return False
