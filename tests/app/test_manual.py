"""The manual's examples run, and what it names exists."""

import ast
import os
import re
import subprocess
import sys
import types
from pathlib import Path

import pytest

from onceward.fsm.proof import violations
from onceward.operations import registry
from support.scenes import blocked, states

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
# These refuse a trigger and leave the state as it is, or are met only after the attempt.
NEVER_BLOCK = {"answer_is_recorded", "approval_lapsed", "cause_is_lasting", "digest_mismatch", "interrupted"}
NEVER_BLOCK |= {"lease_lost", "outcome_is_final", "push_closed", "review_required"}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


async def run_examples(page):
    await eval(compile("\n".join(blocks(page, "python")), page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {})


async def test_the_readme_examples_run(project, configured, monkeypatch, capsys):
    project.commit()
    monkeypatch.chdir(project.path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    _, commands = blocks("README.md", "sh")
    ran = subprocess.run(["sh", "-ec", commands], capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert ("three tries" in project.pulls()[0]["body"], len(project.comments(1))) == (True, 1)
    project.commit()
    await run_examples("README.md")
    assert capsys.readouterr().out.startswith("True http")


async def test_the_library_examples_run(project, configured, monkeypatch):
    project.commit()
    monkeypatch.chdir(project.path)
    await run_examples("docs/library.md")
    assert ("three tries" in project.pulls()[0]["body"], len(project.comments(1))) == (True, 1)


async def test_the_sixth_operation_takes_one_module_and_its_registration(project, forge, monkeypatch):
    module = types.ModuleType("status")
    monkeypatch.setitem(sys.modules, "status", module)
    exec(*blocks("docs/adding-an-operation.md", "python"), vars(module))
    for table in (registry.OPERATIONS, registry.COMMANDS):
        monkeypatch.setitem(table, "status", module.SetStatus())
    assert violations(module.SetStatus.machine) == []

    async def set_status():
        return await forge.submit("status", {"context": "unit", "state": "success"}, yes=True)

    commit = project.commit()
    blocked(await set_status(), "head_moved")
    project.push_as("bot", "work")
    project.front.break_next("POST", commit, "drop")
    assert states(await set_status()) + states(await set_status()) == [("status", "verified"), ("status", "unchanged")]
    assert len(project.api("GET", f"statuses/{commit}")) == 1


def test_recovery_says_what_to_do_about_every_reason():
    source = "".join(
        file.read_text()
        for layer in ("app", "fsm", "operations", "providers")
        for file in ROOT.glob(f"{layer}/**/*.py")
    )
    reasons = set(re.findall(r'(?:Refusal|@guard)\(\s*"(\w+)"', source))
    explained = set(re.findall(r"`(\w+)`", (ROOT / "docs/recovery.md").read_text()))
    assert len(reasons) > 50
    assert reasons - explained == NEVER_BLOCK


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_named_tests_exist(page):
    text = page.read_text()
    suite = "".join(file.read_text() for file in ROOT.glob("tests/**/test_*.py"))
    assert [name for name in re.findall(r"`(test_\w+)`", text) if f"def {name}(" not in suite] == []
    links = [link for link in re.findall(r"\]\(([^)#]+)[^)]*\)", text) if "://" not in link]
    assert [link for link in links if not (page.parent / link).exists()] == []
