"""`onceward.testing`, as its users meet it."""

import re
from pathlib import Path

import pytest

from onceward import UsageError
from onceward.testing import Fault, Sandbox
from support.scenes import states

MANUAL = (Path(__file__).parents[2] / "docs/testing.md").read_text()


def test_the_example_in_the_manual_runs_and_leaves_no_file(home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ONCEWARD_URL", "https://broker.invalid")
    (example,) = re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL)
    exec(example, {})
    assert [*home.iterdir(), *tmp_path.iterdir()] == []


@pytest.mark.parametrize("fault", Fault)
@pytest.mark.parametrize("command", ["push", "pr"])
async def test_each_fault_ends_as_the_manual_says(fault, command):
    async with Sandbox() as sandbox:
        commit = sandbox.checkout.commit()
        if command == "pr":
            sandbox.repository.push("work", commit)
        sandbox.faults.next_writes(fault)
        arguments = {"title": "T", "body": "B"} if command == "pr" else {}
        (operation,) = (await sandbox.submit(command, arguments, yes=True)).operations
    (outcome,) = re.findall(rf"\| `{fault.name}` \|.*\| (.*) \|", MANUAL)
    assert re.findall("`(.*?)`", outcome) == list(filter(None, (operation.state, operation.effect)))


async def test_a_delivery_a_rework_and_a_correction_verify():
    async with Sandbox() as sandbox:
        sandbox.repository.open_issue("The task")
        for body in ("One", "Two"):
            sandbox.checkout.commit()
            result = await sandbox.deliver(title="T", body=body, note="Words.", source=1, yes=True)
        assert states(result) == [("push", "verified"), ("pr-body", "verified"), ("comment", "verified")]
        edit = {"unlink_source": True, "profile": "reference-neutralization", "accept_ordinary_patch": True}
        assert states(await sandbox.correct(yes=True, **edit)) == [("correction", "verified")]
        assert [event.ref_action for event in sandbox.repository.issues[1].timeline] == ["neutered"]


async def test_the_gate_reviews_model_commits_and_the_clock_passes_days_at_once():
    async with Sandbox() as sandbox:
        sandbox.checkout.commit({".gitea/workflows/ci.yml": "on: push\n"})
        (push,) = (await sandbox.push(yes=True)).operations
        assert (push.state, push.findings[0].code) == ("awaiting_approval", "protected-path")
        sandbox.faults.reads = Fault.UNREACHABLE
        assert states(await sandbox.approve(push.id, allow=["protected-path"])) == [("push", "blocked")]
        sandbox.faults.reads = None
        sandbox.clock.advance(2 * 86400)
        assert states(await sandbox.resume(push.id)) == [("push", "awaiting_approval")]
        assert sandbox.forge.writes == []


async def test_a_misspelt_argument_is_refused_as_by_the_library():
    async with Sandbox() as sandbox:
        with pytest.raises(UsageError, match="yse"):
            await sandbox.push(yse=True)
