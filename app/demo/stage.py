"""What the demo runs on: a Gitea, a proxy in front of it, a checkout, and an environment that is not the user's."""

import contextlib
import os
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from onceward.fsm.errors import OncewardError
from onceward.lab import programs
from onceward.lab.gitea import Gitea, boot, free_port
from onceward.lab.proxy import Front, proxy

REPOSITORY = "acme/shop"
OWNER, BOT = "acme", "bot"
ONCEWARD = (sys.executable, "-P", "-m", "onceward")


def expect(holds: object, claim: str) -> None:
    if not holds:
        raise OncewardError("demo_failed", f"The demo expected that {claim}, and it was not so. Please report this.")


@dataclass(repr=False)
class Stage:
    gitea: Gitea
    front: Front
    checkout: Path
    neutral: Mapping[str, str]  # An environment with no setting of Onceward, Gitea or Git.

    @property
    def direct(self) -> dict[str, str]:
        """The settings of whoever holds the forge's token and the journal."""
        home = str(self.checkout.with_name("journal"))
        return {"GITEA_INSTANCE_URL": self.front.url, "GITEA_TOKEN": self.gitea.tokens[BOT], "ONCEWARD_HOME": home}

    def onceward[T](
        self, argv: Sequence[str], kind: type[T], settings: Mapping[str, str] | None = None
    ) -> tuple[int, T]:
        """The command's exit code and document."""
        done = self._run([*ONCEWARD, *argv, "--json"], settings or self.direct)
        try:
            return done.returncode, msgspec.json.decode(done.stdout, type=kind)
        except msgspec.DecodeError:
            raise OncewardError("demo_failed", f"`onceward {argv[0]}` failed: {done.stdout}{done.stderr}") from None

    def git(self, *argv: str) -> str:
        done = self._run(["git", "-c", "user.name=Bot", "-c", "user.email=bot@example.test", *argv], {})
        expect(done.returncode == 0, f"`git {argv[0]}` works ({done.stderr.strip()})")
        return done.stdout.strip()

    def commit(self, path: str, content: str, message: str) -> str:
        file = self.checkout / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
        self.git("add", path)
        self.git("commit", "--message", message)
        return self.git("rev-parse", "HEAD")

    def read(self, path: str) -> Any:
        """Ask Gitea itself, past the proxy and without Onceward."""
        return self.gitea.api("GET", f"/repos/{REPOSITORY}/{path}", user=OWNER)

    @contextlib.contextmanager
    def broker(self) -> Iterator[str]:
        """Serve the journal, and give the broker's address."""
        address = f"127.0.0.1:{free_port()}"
        with subprocess.Popen(
            [*ONCEWARD, "serve", "--listen", address, "--json"],
            env={**self.neutral, **self.direct},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as server:
            assert server.stdout
            try:
                announced = server.stdout.readline()
                expect(address in announced, f"the broker starts ({announced.strip()})")
                yield f"http://{address}"
            finally:
                server.kill()  # Its journal is about to be deleted, so there is nothing to drain for.

    def _run(self, argv: Sequence[str], settings: Mapping[str, str]) -> subprocess.CompletedProcess[str]:
        environment = {**self.neutral, **settings}
        return subprocess.run(
            argv, cwd=self.checkout, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )


@contextlib.contextmanager
def set_up() -> Iterator[Stage]:
    with (
        tempfile.TemporaryDirectory(prefix="onceward-demo-") as folder,
        boot((OWNER, BOT)) as gitea,
        proxy(gitea.port) as front,
    ):
        stage = Stage(gitea, front, Path(folder, "shop"), _neutral_environment(folder))
        gitea.api("POST", "/user/repos", {"name": REPOSITORY.partition("/")[2], "auto_init": True}, user=OWNER)
        gitea.api("PUT", f"/repos/{REPOSITORY}/collaborators/{BOT}", {"permission": "write"}, user=OWNER)
        stage.checkout.mkdir()
        stage.git("clone", f"{front.url}/{REPOSITORY}.git", ".")
        yield stage


def _neutral_environment(home: str) -> dict[str, str]:
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GITEA_", "ONCEWARD_", "GIT_", "XDG_")) and not name.upper().endswith("_PROXY")
    }
    return kept | {
        "HOME": home,
        "GIT_CONFIG_NOSYSTEM": "1",
        "PYTHONUSERBASE": site.getuserbase(),  # Onceward may be installed under the real home.
        "PATH": f"{programs.find('gitea').parent}{os.pathsep}{os.environ['PATH']}",  # For the git that Gitea uses.
    }
