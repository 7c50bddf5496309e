"""Exporting a delivery, and what `replay` makes of a bundle that was changed."""

import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from onceward import UsageError, bundle_format
from onceward.bundles import replay
from onceward.fsm.journal.history import chain_hash
from onceward.fsm.machine import Machine, condition
from onceward.fsm.values import sha256
from onceward.operations.registry import OPERATIONS
from support.scenes import KINDS, prepare

SAMPLES = Path(__file__).parents[1] / "formats" / "1"
REWORK = (SAMPLES / "rework.json").read_bytes()
seeded = settings(derandomize=True, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck))


@pytest.fixture
def replayed(tmp_path):
    def of(data):
        (tmp_path / "bundle").write_bytes(data)
        return replay(tmp_path / "bundle")

    return of


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def resealed(change, sample="rework"):
    """A bundle with a true digest around content that `change` has edited."""
    content = json.loads((SAMPLES / f"{sample}.json").read_bytes())["content"]
    change(content)
    return bundle_format.seal(compact(content).encode())


def rechain(operation, edit):
    """Edit the entries of a history, and make its hashes fit."""
    entries = [json.loads(link["text"]) for link in operation["history"]]
    edit(entries)
    operation["history"], chain = [], ""
    for text in map(compact, entries):
        chain = chain_hash(chain, text.encode())
        operation["history"].append({"hash": chain, "text": text})
    operation["record"] |= {"chain": chain, "sequence": len(entries)}


@pytest.mark.parametrize("kind", KINDS)
async def test_a_lost_write_and_its_verified_successor_both_replay(project, forge, replayed, kind):
    scene = await prepare(kind, project, forge)
    scene.fail("lost")
    lost = await scene.run(forge, settle=0)
    landed = await scene.run(forge, supersedes=lost.id, settle=0)
    for operation, state in ((lost, "partial"), (landed, "verified")):
        bundle = await forge.export(operation.id)
        result = replayed(bundle)
        assert (result.problems, result.verifiers_run, result.operations[0].state) == ((), (operation.id,), state)
        assert project.gitea.tokens["bot"].encode() not in bundle


async def test_content_that_was_never_attempted_is_not_exported(project, forge, replayed):
    project.commit()
    waiting = await forge.deliver(title="A private title", body="A private body")
    bundle = await forge.export(waiting.operations[1].id)
    assert b"A private" not in bundle
    assert [each.kind for each in replayed(bundle).operations] == ["push", "pr"]


async def test_after_prune_a_bundle_replays_and_says_what_is_missing(project, configured, forge, replayed):
    configured.mkdir()
    (configured / "onceward.toml").write_text("retention_days = 0")
    project.commit()
    await forge.evidence_run("unit", ["true"])
    (push,) = (await forge.push(yes=True)).operations
    await forge.prune()
    result = replayed(await forge.export(push.id))
    assert (result.ok, result.verifiers_run, result.evidence[0].passed) == (True, (), True)
    assert ["pruned" in notice for notice in result.notices] == [True, True]


async def test_a_snapshot_in_which_someone_pasted_the_token_is_withheld(project, forge, replayed):
    scene = await prepare("correction", project, forge)
    token = project.gitea.tokens["bot"]
    project.api("POST", "issues/1/comments", {"body": f"Is {token} yours?"}, user="eve")
    bundle = await forge.export((await scene.run(forge)).id)
    assert token.encode() not in bundle
    assert replayed(bundle).ok
    assert "holds a credential" in replayed(bundle).notices[0]


@pytest.mark.parametrize("id", ["0" * 24, "no-such-revision", "", "HEAD"])
async def test_an_unknown_id_or_a_commit_without_evidence_is_refused(forge, id):
    with pytest.raises(UsageError) as refused:
        await forge.export(id)
    assert refused.value.code == "unknown_id"


@seeded
@given(st.integers(0, 120) | st.integers(0, len(REWORK) - 1) | st.just(len(REWORK) - 1), st.integers(1, 255))
def test_one_changed_byte_fails(replayed, position, flip):
    changed = bytearray(REWORK)
    changed[position] ^= flip
    result = replayed(changed)
    assert not result.ok
    assert "changed" in result.problems[0] or "has format" in result.problems[0]


@seeded
@given(st.integers(0, len(REWORK) - 1) | st.just(len(REWORK) - 1))
def test_a_cut_end_fails(replayed, length):
    assert "cut off" in replayed(REWORK[:length]).problems[0]


def test_a_newer_format_fails_by_name_whatever_else_it_holds(replayed):
    assert "has format 2" in replayed(b'{"onceward_bundle":2,"anything":[]}').problems[0]


def test_an_oversize_or_endless_file_is_refused(monkeypatch):
    monkeypatch.setattr(bundle_format, "BUNDLE_BYTES_MAX", 1000)
    assert "over 1,000 bytes" in replay("/dev/zero").problems[0]


def test_a_missing_file_is_bad_usage(tmp_path):
    with pytest.raises(UsageError, match="cannot be read"):
        replay(tmp_path / "missing")


@seeded
@given(st.binary() | st.sampled_from([b"[" * 100_000, b'{"a":' * 100_000, b"1" * 100_000]))
def test_arbitrary_bytes_fail_without_a_crash(replayed, noise):
    for data in (noise, b'{"onceward_bundle":1,"content":' + noise, bundle_format.seal(noise), REWORK + b" " + noise):
        assert not replayed(data).ok


@seeded
@given(st.data(), st.sampled_from([None, True, -1, 1e300, "", "\x1b[2J", "verified", [], {}]))
def test_any_value_replaced_under_a_true_digest_gives_an_answer_that_is_safe_to_print(replayed, data, value):
    def change(node):
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
        if node[key] and isinstance(node[key], dict | list) and data.draw(st.integers(0, 9)) < 9:
            return change(node[key])
        node[key] = value
        return None

    result = replayed(resealed(change))
    assert result.ok == (not result.problems)
    assert all(map(str.isprintable, result.problems + result.notices))


def first(content):
    return content["operations"][0]


def skip_approval(entries):
    del entries[1]
    entries[1]["source"] = "awaiting_approval"


def swap_snapshots(content):
    """Claim that what was there before the write was the readback, in the record and the receipt alike."""
    attempt = first(content)["record"]["attempt"]
    attempt["after_digest"] = attempt["before_digest"]
    rechain(first(content), lambda entries: entries[-1].update(attempt=attempt))


FORGERIES = {
    "chain breaks at entry 1": lambda c: first(c)["history"].pop(1),
    "chain breaks at entry 6": lambda c: first(c)["history"].pop(),
    "entry 1 is no row of push/": lambda c: rechain(first(c), skip_approval),
    "entry 2 is no row of push/": lambda c: rechain(first(c), lambda e: e[2]["guards"].update(evidence_passed=False)),
    "entry 0 needs a newer": lambda c: rechain(first(c), lambda e: e[0].update(machine="push/999")),
    "entry 0 is another operation's": lambda c: rechain(first(c), lambda e: e[0].update(operation="0")),
    "state is not the one": lambda c: first(c)["record"].update(state="denied"),
    "disagrees with its receipt": lambda c: first(c)["record"]["approval"].update(approver="eve"),
    "was not approved": lambda c: first(c)["record"]["proposal"].update(branch="main"),
    "content was changed": lambda c: next(iter(first(c)["documents"].values())).update(more=1),
    "with no reason given": lambda c: first(c)["documents"].popitem(),
    "verifier disagrees": swap_snapshots,
    "not one delivery": lambda c: c["operations"].pop(1),
    "a passing run that it relied on": lambda c: c["evidence"][0]["run"].update(exit_code=1),
    "no operation names": lambda c: c["evidence"][1]["run"].update(commit="0" * 40),
    "newer kind of record": lambda c: first(c)["record"].update(surprise=1),
    "holds nothing": lambda c: c.update(operations=[], evidence=[]),
}


def test_resealing_alone_changes_nothing(replayed):
    assert replayed(resealed(lambda content: rechain(first(content), lambda _: None))).sha256 == sha256(REWORK)


@pytest.mark.parametrize("cause", FORGERIES)
def test_a_forgery_under_a_true_digest_fails_with_its_cause(replayed, cause):
    result = replayed(resealed(FORGERIES[cause]))
    assert not result.ok
    assert cause in result.problems[0]


def test_a_verifier_that_now_passes_a_recorded_partial_fails_replay(monkeypatch):
    monkeypatch.setattr(OPERATIONS["comment"], "compare", lambda *_: ())
    assert "verifier disagrees" in replay(SAMPLES / "partial.json").problems[0]


def test_a_bundle_still_replays_after_its_machine_gains_a_guard_and_rewords_a_finding(monkeypatch):
    comment = OPERATIONS["comment"]
    compare, added = comment.compare, condition(lambda _: True)
    rows = [row._replace(guards=(*row.guards, added)) for row in comment.machine.rows]
    monkeypatch.setattr(comment, "machine", Machine("comment", comment.machine.version + 1, rows))
    monkeypatch.setattr(comment, "compare", lambda *seen: tuple(replace(f, message="New.") for f in compare(*seen)))
    replayed = replay(SAMPLES / "partial.json")
    assert (replayed.problems, len(replayed.verifiers_run)) == ((), 1)
