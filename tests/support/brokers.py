"""Brokers for tests.

`broker` runs on the test's own event loop, and is quick. `broker_process` is a real process: use it with blocking
callers, such as `subprocess.run`, and to kill it. Both write to the forge as `bot`, through `project.front`.
"""

import asyncio
import contextlib
import dataclasses
import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from onceward import Onceward, UsageError
from onceward.broker.server import running
from onceward.engine import granting
from onceward.fsm.journal.ledger import Ledger
from onceward.lab.gitea import free_port
from onceward.operations.request import checked
from onceward.settings import Settings
from support.stores import open_store

SERVE = """
import asyncio, sys
from onceward.broker.server import serve
from onceward.settings import Settings
{prelude}
asyncio.run(serve(Settings.load(), "127.0.0.1", int(sys.argv[1]), on_ready=lambda url: print(url, flush=True)))
"""


@dataclasses.dataclass
class Office:
    """One broker's home and address, whether or not it is running, and its owner's access to the journal."""

    project: object
    home: Path
    database_url: str | None = None
    port: int = dataclasses.field(default_factory=free_port)
    inside: object = None  # The `Broker`, while it runs in this process.
    process: subprocess.Popen | None = None

    def __post_init__(self):
        self.home.mkdir(0o700, parents=True, exist_ok=True)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def environment(self):
        """The broker's own, and its owner's."""
        forge = {"GITEA_INSTANCE_URL": self.project.front.url, "GITEA_TOKEN": self.project.gitea.tokens["bot"]}
        database = {"ONCEWARD_DATABASE_URL": self.database_url} if self.database_url else {}
        return forge | database | {"ONCEWARD_HOME": str(self.home)}

    def set_policy(self, toml):
        """It is read at the next start."""
        (self.home / "onceward.toml").write_text(toml)

    def journal(self, work, mode="write"):
        """Call `work` with the `Ledger` of one transaction."""
        return self.sql(lambda sql: work(Ledger(sql)), mode)

    def sql(self, work, mode="write"):
        with contextlib.closing(open_store(self.database_url or self.home / "journal.db")) as store:
            return store.transact(work, mode)

    def grant(self, name, role="worker", **terms):
        """A token. `terms` are the fields of `granting.Terms`."""
        terms = checked({"name": name, "role": role, **terms}, granting.Terms)
        return self.journal(lambda ledger: granting.grant(ledger, terms))

    def revoke(self, name):
        self.journal(lambda ledger: granting.revoke(ledger, name))

    def expire_leases(self, branch=""):
        self.sql(lambda sql: sql.run("UPDATE leases SET expires_at = 0 WHERE target LIKE ?", f"%{branch}"))

    def client(self, token, path=None, **arguments):
        """`async with` it: the library, with no forge token."""
        return Onceward(path=path or self.project.path, broker_url=self.url, broker_token=token, **arguments)

    def environment_of(self, token):
        """For a process that uses the broker."""
        outside = {name: value for name, value in os.environ.items() if not name.startswith(("GITEA_", "ONCEWARD_"))}
        return outside | {"ONCEWARD_URL": self.url, "ONCEWARD_TOKEN": token}

    @contextlib.asynccontextmanager
    async def running(self):
        async with running(Settings.load(environment=self.environment), "127.0.0.1", self.port) as self.inside:
            yield self

    def spawn(self, prelude=""):
        """Begin a real process. `prelude` is Python that it runs first."""
        with (self.home / "log").open("ab") as log:
            command = [sys.executable, "-c", SERVE.format(prelude=prelude), str(self.port)]
            self.process = subprocess.Popen(command, env=os.environ | self.environment, stdout=-1, stderr=log)

    def await_ready(self):
        with self.process.stdout as output:
            assert output.readline().decode().strip() == self.url, (self.home / "log").read_text()

    def start(self, prelude=""):
        self.spawn(prelude)
        self.await_ready()
        return self

    def stop(self, how=signal.SIGKILL):
        """Returns the exit status."""
        if self.process:
            self.process.send_signal(how)
            return self.process.wait(30)
        return None

    def log(self):
        return [json.loads(line) for line in (self.home / "log").read_text().splitlines()]


def standing(kinds=("*",), workers=("*",), repositories=("*",), branches=("*",), name="fleet", force_ours=False):
    """The policy text of one standing approval."""
    rule = {"name": name, "workers": workers, "repositories": repositories, "branches": branches, "kinds": kinds}
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in (rule | {"force_ours": force_ours}).items())
    return "[[standing_approvals]]\n" + "".join(lines)


def other_checkout(project, branch=None):
    """The project as another worker has it: a checkout of its own, on a new branch from `main`."""
    path = project.path.with_name(f"checkout-{uuid.uuid4().hex[:8]}")
    project.git("clone", "--template=", "--no-local", "--branch=main", str(project.bare), str(path))
    other = dataclasses.replace(project, path=path)
    with (path / ".git" / "config").open("a") as config:
        config.write("[user]\nname = Bot\nemail = bot@example.test\n")
    other.git("remote", "set-url", "origin", project.url)
    other.git("switch", "--create", branch or path.name)
    return other


def read_only_clone(project):
    """A checkout on `work` whose remote signs in as a new account that may only read."""
    gitea, name = project.gitea, f"reader{uuid.uuid4().hex[:8]}"
    account = {"username": name, "password": gitea.password, "email": f"{name}@example.test"}
    gitea.api("POST", "/admin/users", account | {"must_change_password": False})
    project.api("PUT", f"collaborators/{name}", {"permission": "read"})
    gitea.tokens[name] = gitea.token(name, "read:repository", "read:issue")
    clone = other_checkout(project, "work")
    clone.git("remote", "set-url", "origin", project.url.replace("://", f"://{name}:{gitea.tokens[name]}@"))
    clone.git("fetch", "origin")
    clone.reader = name
    return clone


async def until(condition, timeout_s=60):
    """Poll a plain or async function until it gives something true, and return that."""
    async with asyncio.timeout(timeout_s):
        while True:
            found = condition()
            if found := await found if asyncio.iscoroutine(found) else found:
                return found
            await asyncio.sleep(0.03)


@pytest.fixture
def office(project, tmp_path):
    """Not yet started, so that a test can set the policy first."""
    made = Office(project, tmp_path / "broker")
    yield made
    made.stop()


@pytest.fixture
async def broker(office):
    async with office.running():
        yield office


@pytest.fixture
def broker_process(office):
    return office.start()


@pytest.fixture
async def worker(broker):
    async with broker.client(broker.grant("robin")) as opened:
        yield opened


@pytest.fixture
async def approver(broker):
    async with broker.client(broker.grant("grace", "approver")) as opened:
        yield opened


async def refused(call, kind=UsageError):
    """The code of the error that awaiting `call` raises."""
    with pytest.raises(kind) as caught:
        await call
    return caught.value.code


def branches(project, count):
    """Make `count` branches, each with one commit of its own on `main`. Returns the commits by name."""
    stream = "".join(
        f"commit refs/heads/b{n}\ncommitter Bot <bot@example.test> 1700000000 +0000\ndata 5\nWork\n"
        f"from refs/remotes/origin/main^0\nM 644 inline b{n}.txt\ndata 2\nx\n\n"
        for n in range(count)
    )
    project.git("fast-import", "--quiet", input=stream)
    listed = project.git("for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads/b*")
    return dict(line.split() for line in listed.splitlines())
