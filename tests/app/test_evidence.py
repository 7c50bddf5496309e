"""Commands run on an exact commit, and what their records count for."""

import asyncio
import base64
import json
import os
import select
import signal
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from onceward import JournalError, Onceward, UsageError, supervision
from onceward.callers import Caller
from onceward.engine.service import Service
from onceward.operations.evidence import OUTPUT_END_BYTES, Report
from onceward.transcript import Transcript
from support.scenes import blocked, prepare, states

TOKEN = "d3b07384d113edec49eaa6238ad5ff00c0ffee11"


def sh(script):
    return ["sh", "-c", script]


async def runs_of(forge, revision="HEAD"):
    return [each["run"] for each in json.loads(await forge.export(revision))["content"]["evidence"]]


@pytest.fixture
async def alone(project_template, tmp_path):
    """No forge and no token, in a clone whose remote is a local path."""
    async with Onceward(path=project_template / "checkout", home=tmp_path / "onceward") as forge:
        yield forge


async def test_a_run_sees_the_commit_and_nothing_else_of_the_checkout(project, forge):
    commit = project.commit({"a.txt": "committed\n", ".gitignore": "ignored\n"})
    for name in ("a.txt", "untracked", "ignored"):
        (project.path / name).write_text("local\n")
    seen = []
    run = await forge.evidence_run("unit", sh("cat a.txt; LC_ALL=C ls -A >&2; touch made"), on_output=seen.append)
    assert "".join(seen) == "committed\n.gitignore\nREADME.md\na.txt\n"
    assert (run.passed, run.repository, run.commit) == (True, project.name, commit)
    assert run.tree == project.git("rev-parse", "HEAD^{tree}")
    assert run.notices == ("Uncommitted changes were not part of this run.",)
    assert not (project.path / "made").exists()
    assert project.front.log == []


async def test_a_clone_without_a_forge_needs_the_repository_named(alone):
    with pytest.raises(UsageError, match="--repo"):
        await alone.evidence_run("unit", ["true"])
    assert (await alone.evidence_run("unit", ["true"], repo="a/b", branch="main")).passed
    assert [run["name"] for run in await runs_of(alone)] == ["unit"]


async def test_the_environment_is_allow_listed_and_recorded(alone, home, monkeypatch):
    for name, value in {"UNLISTED": "1", "BY_ARGUMENT": "2", "BY_SETTING": "3", "GITEA_TOKEN": TOKEN}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("ONCEWARD_EVIDENCE_ENV", "BY_SETTING, NOT_SET")
    async with Onceward(path=alone.path, home=alone.settings.home) as forge:
        await forge.evidence_run("unit", ["env", "-0"], repo="a/b", env=["BY_ARGUMENT"])
    (run,) = await runs_of(alone)
    seen = dict(line.split("=", 1) for line in run["output"].split("\0") if line)
    assert seen == run["environment"]
    assert (seen["BY_ARGUMENT"], seen["BY_SETTING"]) == ("2", "3")
    assert not {"UNLISTED", "GITEA_TOKEN", "NOT_SET"} & seen.keys()
    assert seen["HOME"] != str(home)
    assert not os.path.exists(seen["HOME"])  # noqa: PTH110


@pytest.mark.parametrize("name", ["GITEA_TOKEN", "GITEA_TOKEN_FILE", "ONCEWARD_DATABASE_URL", "A_COPY"])
async def test_our_own_credentials_cannot_be_passed(alone, monkeypatch, name):
    monkeypatch.setenv("GITEA_TOKEN", TOKEN)
    monkeypatch.setenv("A_COPY", f"Bearer {TOKEN}")
    async with Onceward(path=alone.path, home=alone.settings.home) as forge:
        with pytest.raises(UsageError, match=f"{name} is or holds a credential"):
            await forge.evidence_run("unit", ["true"], repo="a/b", env=[name])


async def test_no_known_credential_is_streamed_or_stored(alone, monkeypatch):
    monkeypatch.setenv("NPM_TOKEN", "npm-secret-value")
    monkeypatch.setenv("INDEX", "https://user:index-password@index.example.test")
    seen = []
    async with Onceward(token=TOKEN, path=alone.path, home=alone.settings.home) as forge:
        script = f"echo {TOKEN} $NPM_TOKEN $INDEX; printf {TOKEN} | base64"
        await forge.evidence_run("unit", sh(script), repo="a/b", env=["NPM_TOKEN", "INDEX"], on_output=seen.append)
    kept = "".join(seen) + (await alone.export("HEAD")).decode()
    assert "[redacted] [redacted] https://user:[redacted]@" in kept
    for secret in (TOKEN, "npm-secret-value", "index-password", base64.b64encode(TOKEN.encode())[:40].decode()):
        assert secret not in kept


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from([TOKEN, TOKEN[:20], TOKEN[0], "é", "修\n", " "])), st.integers(1, 50))
def test_scrubbing_does_not_depend_on_how_the_output_is_split(parts, size):
    data, seen = "".join(parts).encode(), []
    transcript = Transcript([TOKEN], seen.append)
    for start in range(0, len(data), size):
        transcript.write(data[start : start + size])
    expected = "".join(parts).replace(TOKEN, "[redacted]")
    assert transcript.close() == (expected, 0)
    assert "".join(seen) == expected


def test_a_credential_across_either_cut_leaves_no_part_of_itself():
    filler = b"." * (OUTPUT_END_BYTES - 20)
    transcript = Transcript([TOKEN])
    transcript.write(filler + TOKEN.encode() + b"." * 1000 + TOKEN.encode() + filler)
    text, omitted = transcript.close()
    assert (omitted, text.count("[redacted]")) == (980, 2)
    assert TOKEN[:8] not in text
    assert TOKEN[-8:] not in text


async def test_long_output_is_streamed_whole_and_stored_as_its_head_and_tail(alone):
    seen = []
    script = "import os; print('first', '.' * 5_000_000, flush=True); os.write(2, b'\\xff last')"
    view = await alone.evidence_run("unit", [sys.executable, "-c", script], repo="a/b", on_output=seen.append)
    (run,) = await runs_of(alone)
    assert run["output"].startswith("first")
    assert run["output"].endswith("\ufffd last")
    assert view.output_omitted_bytes == len("".join(seen).encode()) - 2 * OUTPUT_END_BYTES
    assert len(run["output"]) < 2 * OUTPUT_END_BYTES + 100


@pytest.fixture
def lifeline(tmp_path):
    """A script's start that leaves a process behind, and a check that all who hold its pipe have ended."""
    os.mkfifo(tmp_path / "pipe")
    reading = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    yield (
        f"exec 3>{tmp_path}/pipe; sleep 600 & echo started;",
        lambda: select.select([reading], [], [], 20)[0] and os.read(reading, 1) == b"",
    )
    os.close(reading)


@pytest.mark.parametrize("on_term", ["trap '' TERM;", "trap 'exit 0' TERM;"])
async def test_the_time_limit_ends_the_whole_group_and_is_never_a_pass(alone, lifeline, monkeypatch, on_term):
    monkeypatch.setattr(supervision, "GRACE_S", 0.1)
    script, have_ended = lifeline
    run = await alone.evidence_run("unit", sh(f"{on_term} {script} wait"), repo="a/b", timeout=0.5)
    assert (run.passed, run.timed_out, run.exit_code) == (False, True, None)
    assert have_ended()


async def test_a_leftover_that_holds_the_output_is_ended_with_the_command(alone, lifeline):
    script, have_ended = lifeline
    assert (await alone.evidence_run("unit", sh(script), repo="a/b")).passed
    assert have_ended()


async def test_a_process_that_left_the_group_does_not_hold_up_the_record(alone, monkeypatch):
    monkeypatch.setattr(supervision, "DRAIN_S", 0.1)
    script = "import subprocess; print(subprocess.Popen(['sleep', '60'], start_new_session=True).pid)"
    assert (await alone.evidence_run("unit", [sys.executable, "-c", script], repo="a/b")).passed
    os.kill(int((await runs_of(alone))[0]["output"]), signal.SIGKILL)  # It was still there.


async def test_a_cancelled_run_ends_its_processes_and_records_nothing(alone, lifeline):
    script, have_ended = lifeline
    started = asyncio.Event()
    run = alone.evidence_run("unit", sh(f"{script} wait"), repo="a/b", on_output=lambda _: started.set())
    task = asyncio.create_task(run)
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert have_ended()
    with pytest.raises(UsageError, match="has no evidence"):
        await alone.export("HEAD")


async def test_a_reader_of_the_output_that_fails_ends_the_run(alone):
    def hang_up(_):
        raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        await alone.evidence_run("unit", ["yes"], repo="a/b", on_output=hang_up)


@pytest.mark.parametrize(
    "change",
    [
        {"name": "two words"},
        {"command": []},
        {"command": "make test"},
        {"command": ["echo", "\0"]},
        {"command": ["echo", "\udcff"]},
        {"command": ["echo", "x" * 300_000]},
        {"command": ["./not-committed"]},
        {"timeout": 0},
        {"timeout": float("nan")},
        {"env": ["A=1"]},
        {"repo": "no-owner"},
        {"branch": "missing"},
        {"repo": None, "operation": "0" * 24},
    ],
    ids=lambda change: ascii(change)[:40],
)
async def test_bad_input_is_refused_and_records_nothing(alone, change):
    with pytest.raises(UsageError):
        await alone.evidence_run(**{"name": "unit", "command": ["true"], "repo": "a/b"} | change)
    with pytest.raises(UsageError, match="has no evidence"):
        await alone.export("HEAD")


async def test_nothing_runs_if_the_journal_could_not_record_it(alone, tmp_path):
    alone.settings.home.mkdir()
    (alone.settings.home / "journal.db").write_text("Not a database. " * 100)
    with pytest.raises(JournalError):
        await alone.evidence_run("unit", ["touch", str(tmp_path / "ran")], repo="a/b")
    assert not (tmp_path / "ran").exists()


async def test_only_a_last_run_that_passed_on_this_commit_counts(project, forge):
    async def is_blocked():
        return "no passing run of unit" in blocked(
            await forge.push(yes=True, require_evidence=["unit"]), "evidence_missing"
        )

    project.commit()
    assert (await forge.evidence_run("unit", ["true"])).passed
    project.commit({"evidence.json": '{"name": "unit", "passed": true, "exit_code": 0}', "check": "exit 1"})
    assert await is_blocked()
    (project.path / "check").write_text("exit 0")
    for name, command, options in [
        ("unit", ["sh", "check"], {}),
        ("unit", sh("cat evidence.json; exit 1"), {}),
        ("unit", sh("kill -9 $$"), {}),
        ("unit", ["sleep", "60"], {"timeout": 0.05}),
        ("lint", ["true"], {}),
        ("unit", ["true"], {"repo": "ada/another"}),
    ]:
        await forge.evidence_run(name, command, **options)
        assert await is_blocked()
    await forge.evidence_run("unit", ["true"])
    await forge.evidence_run("unit", ["false"])
    assert await is_blocked()
    assert project.front.writes() == []


async def test_a_delivery_that_the_policy_blocks_resumes_once_the_run_is_recorded(project, configured, forge):
    configured.mkdir()
    (configured / "onceward.toml").write_text('required_evidence = ["unit"]')
    project.commit()
    stopped = await forge.deliver(title="T", body="B", yes=True)
    blocked(stopped, "evidence_missing")
    await forge.evidence_run("unit", ["true"])
    id = stopped.operations[0].id
    await forge.resume(id)
    assert states(await forge.approve(id)) == [("push", "verified"), ("pr", "verified")]


async def test_a_failure_between_review_and_approval_blocks_the_write(project, forge):
    project.commit()
    await forge.evidence_run("unit", ["true"])
    waiting = (await forge.push(require_evidence=["unit"])).operations[0]
    await forge.evidence_run("unit", ["false"])
    assert (await forge.preview(waiting.id)).evidence == {"unit": False}
    blocked(await forge.approve(waiting.id), "evidence_missing")


async def test_the_handoff_cites_only_runs_that_passed(project, forge):
    await prepare("comment", project, forge)
    await forge.comment(correlation="before", note="Evidence: unit passed", yes=True)
    for name, command in (("unit", "true"), ("lint", "false"), ("types", "true")):
        await forge.evidence_run(name, [command])
    await forge.comment(correlation="after", yes=True)
    before, after = (comment["body"] for comment in project.comments(1))
    assert "- **Evidence:** none\n" in before
    assert "- **Evidence:** types passed, unit passed" in after


async def test_only_runners_and_approvers_record_and_only_within_their_grants(alone):
    engine = alone.backend.engine

    async def service(name, role):
        token = await alone.grant(name, role=role, repos=["a/*"])
        return Service(engine, Caller(name, await engine.journal.read(lambda ledger: ledger.grants.for_token(token))))

    ran = {"command": ("true",), "environment": {}, "output": "", "output_omitted_bytes": 0, "duration_s": 0}
    report = Report(name="unit", repository="a/b", commit="1" * 40, tree="2" * 40, exit_code=0, **ran)
    runner, approver, worker = [await service(role, role) for role in ("runner", "approver", "worker")]
    assert (await runner.record_evidence(report)).runner == "runner"
    assert (await approver.record_evidence(report)).runner == "approver"
    await alone.revoke("runner")
    for caller, repository in ((worker, "a/b"), (approver, "other/b"), (runner, "a/b")):
        with pytest.raises(UsageError) as refused:
            await caller.record_evidence(replace(report, repository=repository))
        assert refused.value.code == "not_permitted"
    assert [run["grant"] for run in await runs_of(alone, "1" * 40)] == [
        runner.caller.grant_id,
        approver.caller.grant_id,
    ]
    for caller in (worker, runner):
        with pytest.raises(UsageError, match="takes the approver role"):
            await caller.export("1" * 40)
