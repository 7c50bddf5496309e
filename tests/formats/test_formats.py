"""What earlier releases wrote still opens. `make.py` made the files."""

import re
import shutil
from pathlib import Path

import pytest

from onceward import Onceward
from onceward.bundles import replay

FORMAT_1 = Path(__file__).with_name("1")
BUNDLES = {
    "first-delivery": [("push", "verified"), ("pr", "verified")],
    "rework": [("push", "verified"), ("pr-body", "verified"), ("comment", "verified")],
    "correction": [("correction", "verified")],
    "unchanged": [("push", "unchanged")],
    "partial": [("comment", "partial")],
    "blocked": [("comment", "blocked")],
    "denied": [("comment", "denied")],
    "waiting": [("comment", "awaiting_approval")],
    "stuck": [("push", "partial"), ("pr", "approved")],
    "evidence": [],
}


@pytest.fixture
async def old(tmp_path, front):
    """A copy of the journal, beside another forge than the one that it was made with."""
    shutil.copy(FORMAT_1 / "journal.db", tmp_path)
    async with Onceward(f"{front.url}/elsewhere", "0" * 40, home=tmp_path) as forge:
        yield forge


@pytest.mark.parametrize("name", BUNDLES)
def test_a_bundle_replays_with_every_verifier(name):
    replayed = replay(FORMAT_1 / f"{name}.json")
    assert (replayed.problems, replayed.notices) == ((), ())
    assert [(each.kind, each.state) for each in replayed.operations] == BUNDLES[name]
    assert replayed.verifiers_run == tuple(each.id for each in replayed.operations if each.attempts)


async def test_every_operation_is_listed_shown_and_exported(old, tmp_path):
    listed = (await old.list()).operations
    expected = [operation for delivery in BUNDLES.values() for operation in delivery]
    assert sorted((each.kind, each.state) for each in listed) == sorted(expected)
    for operation in listed:
        (shown,) = (await old.show(operation.id)).operations
        assert shown.history[-1].target == operation.state
        assert (shown.receipt is None) == (operation.state in ("awaiting_approval", "approved"))
        (tmp_path / "bundle").write_bytes(await old.export(operation.id))
        assert replay(tmp_path / "bundle").problems == ()


async def test_a_waiting_operation_is_previewed_and_approved_as_far_as_its_guards(old, front):
    (waiting,) = (await old.list(state="awaiting_approval")).operations
    preview = await old.preview(waiting.id)
    assert preview.evidence == {"unit": True}
    assert "Ready." in str(preview.operations[0].shown.text)
    (approved,) = (await old.approve(waiting.id, digest=preview.digest)).operations
    assert (approved.state, approved.reason, front.log) == ("blocked", "wrong_forge", [])
    assert "approved" in [step.target for step in (await old.show(waiting.id)).operations[0].history]


def test_the_files_name_no_host_but_loopback():
    hosts = {host for file in FORMAT_1.iterdir() for host in re.findall(rb"://(?:\w+@)?([\w.-]+)", file.read_bytes())}
    assert hosts == {b"127.0.0.1"}
