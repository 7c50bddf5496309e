import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from onceward.fsm.errors import OncewardError, UsageError
from onceward.lab import programs
from onceward.lab.gitea import boot


@pytest.fixture
def bare_machine(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("TEA_BIN", raising=False)


def test_a_chosen_program_is_used_and_a_wrong_choice_is_not_replaced(monkeypatch, tmp_path):
    monkeypatch.setenv("GIT_LFS_BIN", sys.executable)
    assert str(programs.find("git-lfs")) == sys.executable
    monkeypatch.setenv("GIT_LFS_BIN", str(tmp_path / "absent"))
    with pytest.raises(UsageError, match="GIT_LFS_BIN"):
        programs.find("git-lfs")


def test_without_rattler_the_error_names_the_extra(bare_machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(UsageError, match=r"onceward\[demo\]"):
        programs.find("tea")


@pytest.mark.parametrize("spec", programs.PACKAGES.values())
def test_every_pin_is_one_that_the_solver_accepts(spec):
    import rattler

    assert rattler.MatchSpec(spec, strict=True).name.normalized == spec.partition("=")[0]


def test_concurrent_callers_share_one_install(bare_machine, monkeypatch):
    installs = []

    async def install(name, prefix, variable):
        time.sleep(0.05)
        installs.append(prefix)

    monkeypatch.setattr(programs, "_install", install)
    with ThreadPoolExecutor(4) as callers:
        found = set(callers.map(programs.find, ["tea"] * 4))
    [prefix] = installs
    assert found == {prefix / "bin" / "tea"}


def test_a_gitea_that_does_not_start_is_reported_with_its_log(tmp_path, monkeypatch):
    broken = tmp_path / "gitea"
    broken.write_text("#!/bin/sh\necho no space left\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setenv("GITEA_BIN", str(broken))
    with pytest.raises(OncewardError, match="no space left"), boot():
        pass


def test_a_project_is_private_and_runs_the_hooks_of_gitea(project):
    assert project.api("GET")["private"]
    project.protect("main")
    project.commit()
    with pytest.raises(AssertionError, match="pre-receive hook declined"):
        project.push_as("eve", "work:main")
