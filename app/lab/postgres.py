"""A throwaway PostgreSQL on loopback.

with boot() as postgres:
    store = PostgresStore(postgres.url)
"""

import contextlib
import os
import pwd
import secrets
import signal
import stat
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from onceward.fsm.errors import OncewardError, UsageError
from onceward.lab import programs
from onceward.lab.gitea import LOG_TAIL_CHARS, START_TIMEOUT_S, free_port

USER = "onceward"


class Postgres:
    def __init__(self, root: Path, settings: Mapping[str, str]) -> None:
        self.root, self.port, self.password = root, free_port(), secrets.token_hex(12)
        self.url = f"postgresql://{USER}:{self.password}@127.0.0.1:{self.port}/postgres"
        self._settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": "", **settings}
        self._server: subprocess.Popen[bytes] | None = None
        self._account = pwd.getpwnam("nobody") if os.geteuid() == 0 else None  # PostgreSQL will not run as root.
        self.programs = programs.find("initdb").resolve().parent
        if self._account:
            os.chown(root, self._account.pw_uid, self._account.pw_gid)
            if not all(folder.stat().st_mode & stat.S_IXOTH for folder in self.programs.parents):
                self.programs = _install_for_nobody(root / "programs")

    def initialise(self) -> None:
        (self.root / "password").write_text(self.password)
        (self.root / "password").chmod(0o644)  # The folder is private.
        options = ("--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync")
        if self._run("initdb", f"--username={USER}", *options).wait():
            raise self._failure()

    def start(self) -> None:
        """Return once it accepts connections, on the same port as before."""
        self._server = self._run("postgres", *(f"--{name}={value}" for name, value in self._settings.items()))
        deadline = time.monotonic() + START_TIMEOUT_S
        while self._server.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(FileNotFoundError):
                lines = (self.root / "data" / "postmaster.pid").read_text().split()
                if lines[:1] == [str(self._server.pid)] and lines[-1] == "ready":
                    return
            time.sleep(0.02)
        raise self._failure()

    def stop(self) -> None:
        self._end(signal.SIGINT)

    def crash(self) -> None:
        """End it with no checkpoint. What it had not written is lost, and the next start recovers from its log."""
        self._end(signal.SIGQUIT)

    def restart(self) -> None:
        self.stop()
        self.start()

    def _end(self, how: signal.Signals) -> None:
        if self._server is not None:
            self._server.send_signal(how)
            self._server.wait(START_TIMEOUT_S)

    def _run(self, program: str, *arguments: str) -> subprocess.Popen[bytes]:
        account = self._account
        with (self.root / "postgres.log").open("ab") as log:
            return subprocess.Popen(
                [self.programs / program, *arguments],
                cwd=self.root,
                env={"PATH": os.defpath, "PGDATA": str(self.root / "data")},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                user=account.pw_uid if account else None,
                group=account.pw_gid if account else None,
                extra_groups=[] if account else None,
            )

    def _failure(self) -> OncewardError:
        tail = (self.root / "postgres.log").read_text(errors="replace")[-LOG_TAIL_CHARS:]
        return OncewardError("lab_failed", f"PostgreSQL in {self.programs} did not start. Its log ends:\n{tail}")


def _install_for_nobody(prefix: Path) -> Path:
    """Root's cache is closed to others, and should stay so. A copy would not do: the programs know their prefix."""
    if os.environ.get("INITDB_BIN"):
        raise UsageError("program_missing", "The user nobody cannot reach INITDB_BIN. Move it, or unset the variable.")
    programs.install("initdb", prefix, "INITDB_BIN")
    return prefix / "bin"


@contextlib.contextmanager
def boot(settings: Mapping[str, str] | None = None) -> Iterator[Postgres]:
    """Run PostgreSQL in a temporary folder. `settings` are those of postgresql.conf."""
    with tempfile.TemporaryDirectory(prefix="onceward-postgres-", ignore_cleanup_errors=True) as folder:
        postgres = Postgres(Path(folder), settings or {})
        try:
            postgres.initialise()
            postgres.start()
            yield postgres
        finally:
            postgres.crash()
