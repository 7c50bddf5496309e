import os
import signal

import platformdirs
import pytest

from onceward import Onceward
from onceward.lab.gitea import boot
from onceward.lab.proxy import proxy
from support.project import COLLABORATORS, OWNER, Project, make_template

pytest_plugins = ["support.networks", "support.stores", "support.brokers", "support.pages", "support.sandboxes"]

# No test searches, so the index need not be kept up; queues need not survive a restart.
QUICK = {"indexer": {"ISSUE_INDEXER_TYPE": "db"}, "queue": {"TYPE": "channel"}}


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Hide the developer's settings, credentials and proxies, but not the cache of installed programs."""
    cache = platformdirs.user_cache_path()
    for name in list(os.environ):
        theirs = name.startswith(("GITEA_", "ONCEWARD_", "GIT_", "XDG_")) or name.upper().endswith("_PROXY")
        if theirs and not name.endswith("_BIN"):
            monkeypatch.delenv(name)
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_TERMINAL_PROMPT", "0")
    return folder


@pytest.fixture(scope="session")
def gitea():
    with boot((OWNER, *COLLABORATORS), QUICK) as server:
        yield server


@pytest.fixture
def front(gitea):
    with proxy(gitea.port) as started:
        yield started


@pytest.fixture(scope="session")
def project_template(tmp_path_factory):
    return make_template(tmp_path_factory.mktemp("template"))


@pytest.fixture
def project(gitea, front, project_template, tmp_path):
    return Project.create(gitea, front, project_template, tmp_path / "checkout")


@pytest.fixture
def configured(project, tmp_path, monkeypatch):
    """The environment of `bot` in direct mode, with a journal of its own."""
    monkeypatch.setenv("GITEA_INSTANCE_URL", project.front.url)
    monkeypatch.setenv("GITEA_TOKEN", project.gitea.tokens["bot"])
    monkeypatch.setenv("ONCEWARD_HOME", str(tmp_path / "onceward"))
    return tmp_path / "onceward"


@pytest.fixture
async def forge(project, configured):
    async with Onceward(path=project.path) as opened:
        yield opened
