"""The contract of the real executable: its JSON, its exit codes, and what it does with bad input."""

import contextlib
import os
import signal
import sqlite3
import stat
import subprocess
import sys

import pytest

from onceward.lab.gitea import free_port
from support.commands import finish, onceward, start

DELIVER = ("deliver", "--title", "Title", "--body", "Body.")
FIRST = [("push", "verified"), ("pr", "verified")]
WAITING = [("push", "awaiting_approval"), ("pr", "awaiting_approval")]
FIELDS = {"id", "kind", "state", "reason", "effect", "attempts", "atomic_client_precondition", "pull", "url"}


@pytest.fixture
def run(project, configured):
    project.commit()
    return lambda *argv, **options: onceward(*argv, **{"cwd": project.path} | options)


def test_a_delivery_waits_is_previewed_approved_shown_and_listed(run, project):
    waiting = run(*DELIVER)
    assert (waiting.code, waiting.states, waiting.stderr) == (4, WAITING, "")
    push, pr = waiting.operations
    assert push.keys() >= FIELDS | {"findings", "next"}
    assert push["next"] == f"onceward approve {push['id']}"
    assert "Body." not in waiting.stdout

    queue = run("approve")
    assert (queue.code, queue.states, project.front.writes()) == (4, WAITING, [])
    preview = run("preview", pr["id"], "--patches").json
    assert "+work" in preview["patches"]
    assert run("approve", pr["id"], "--digest", "0" * 64).error == "digest_mismatch"
    approved = run("approve", pr["id"], "--digest", preview["preview"]["digest"])
    assert (approved.code, approved.states, len(project.pulls())) == (0, FIRST, 1)

    assert run("show", pr["id"]).operations[0]["receipt"]["approval"]["method"] == "command"
    assert "attempt_consumed" in run("show", pr["id"], json=False).stdout
    assert run("list", "--state", "verified", "--since", "2h", "--limit", "1").states == [("pr", "verified")]
    assert run("list", "--before", pr["id"]).states == [("push", "verified")]
    assert run("list", "--since", "2999-01-01").operations == []
    assert run("approve").code == 0


def test_every_flag_of_a_first_delivery_and_a_rework_reaches_the_forge(run, project):
    project.api("POST", "labels", {"name": "bug", "color": "#ff0000"})
    (project.path / "providers.py").write_text("raise SystemExit('the wrong providers')\n")
    people = ("--draft", "--label", "bug", "--reviewer", "ada", "--assignee", "eve")
    assert run("deliver", "--title", "T", "--body-file", "-", *people, "-y", input="Ünï\r\ncode").states == FIRST
    (pull,) = project.pulls()
    assert (pull["draft"], pull["labels"][0]["name"], pull["assignees"][0]["login"]) == (True, "bug", "eve")
    assert pull["requested_reviewers"][0]["login"] == "ada"
    assert "Ünï\r\ncode" in pull["body"]

    project.git("commit", "--amend", "--message", "Reworded")
    handoff = ("--note", "Ask @eve.", "--defuse", "--correlation", "c-1", "--status", "needs-input")
    assert run(*DELIVER, *handoff, "--force-with-lease", "ours", "--key", "k", "--yes").code == 0
    (comment,) = project.comments(1)
    assert all(part in comment["body"] for part in ("correlation=c-1", "needs-input", "`@eve`"))

    assert run("pr-body", "--body", "Other.", "--yes").states == [("pr-body", "verified")]
    edit = ("correct", "--pr", "1", "--correlation", "c-1", "--relabel", "Status=State")
    assert run(*edit, "--yes").operations[0]["reason"] == "capability_unsupported"
    (waiting,) = run(*edit, "--accept-ordinary-patch").operations
    assert run("approve", waiting["id"], "--accept-ordinary-patch").states == [("correction", "verified")]
    assert "**State:**" in project.comments(1)[0]["body"]


def test_a_dry_run_prints_its_preview_but_never_in_json(run, project):
    argv = ("deliver", "--title", "T", "--body", "Private words.", "--dry-run")
    plain, document = run(*argv, json=False), run(*argv)
    assert (plain.code, document.code, project.front.writes()) == (0, 0, [])
    assert "│ Private words.\n" in plain.stdout
    assert "Private" not in document.stdout + document.stderr


def test_a_denial_exits_3_and_its_reason_stays_text(run):
    id = run("push").operations[0]["id"]
    assert run("wait", id, "--timeout", "0").code == 4
    denied = run("deny", id, "--reason", "No\x1b[2J\nNext: rm -rf \u202e.", json=False)
    assert denied.code == 3
    assert r"No\x1b[2J\nNext: rm -rf \u202e." in denied.stdout
    assert run("show", id).code == 0


def test_a_lost_write_exits_5_and_reconcile_verifies_it_once_it_lands(run, project):
    project.front.break_next("POST", "git-receive-pack", "late")
    partial = run("push", "--yes", "--settle", "0", json=False)
    assert partial.code == 5
    assert all(part in partial.stdout for part in ("It may still land.", "Next: onceward reconcile "))
    project.front.release.set()
    assert project.front.landed.wait(60)
    reconciled = run("reconcile")
    assert (reconciled.code, reconciled.states, len(project.front.writes())) == (0, [("push", "verified")], 1)


def test_sigterm_in_flight_reports_the_spent_attempt(run, project):
    project.front.break_next("POST", "/pulls", "stall")
    process = start(*DELIVER, "--yes", cwd=project.path)
    assert project.front.landed.wait(60)
    process.send_signal(signal.SIGTERM)
    ran = finish(process)
    project.front.release.set()
    assert (ran.code, ran.states) == (5, [("push", "verified"), ("pr", "partial")])


def test_ctrl_c_before_anything_is_recorded_exits_130(run, project, tmp_path):
    os.mkfifo(body := tmp_path / "body")
    process = start("pr", "--title", "T", "--body-file", body, cwd=project.path)
    with body.open("w"):  # This returns once the command is reading.
        process.send_signal(signal.SIGINT)
        ran = finish(process)
    assert (ran.code, ran.error) == (130, "interrupted")


def test_a_missing_token_a_missing_repository_and_an_unknown_id_exit_2(run, project, tmp_path):
    for ran, code, advice in (
        (run(*DELIVER, "--yes", env={"GITEA_TOKEN": None}), "credential_missing", "GITEA_TOKEN"),
        (run(*DELIVER, "--yes", cwd=tmp_path), "no_repository", "checkout"),
        (run("resume", "f" * 24), "unknown_id", "onceward list"),
        (run("show", b"\xff"), None, ""),
        (run("deliver", "--title", b"caf\xe9", "--body", "", "--yes"), "input_invalid", "UTF-8"),
        (run("pr", "--title", "T", "--body-file", "absent.md", "--yes"), "file_unreadable", "absent.md"),
    ):
        assert (ran.code, ran.error) == (2, code or ran.error), ran
        assert advice in ran.json["error"]["message"]
    assert project.front.writes() == []


def test_an_unreachable_forge_blocks_with_the_next_step(run, project):
    url = f"http://127.0.0.1:{free_port()}"
    project.git("remote", "set-url", "origin", f"{url}/{project.name}.git")
    ran = run(*DELIVER, "--yes", env={"GITEA_INSTANCE_URL": url})
    (operation,) = ran.operations
    assert (ran.code, operation["attempts"], operation["next"]) == (3, 0, f"onceward resume {operation['id']}")


def test_a_journal_that_is_full_newer_or_damaged_stops_everything_and_is_kept(run, project, configured):
    journal = configured / "journal.db"
    id = run(*DELIVER).operations[0]["id"]
    full = subprocess.run(  # A limit on file size fails writes as a full disk does.
        ["sh", "-c", f'ulimit -f 1; exec "$0" -m onceward approve {id}', sys.executable], capture_output=True, text=True
    )
    assert (full.returncode, full.stderr.count("\n")) == (2, 1), full.stderr
    assert "space" in full.stderr
    assert run("list").states == WAITING[::-1]

    with contextlib.closing(sqlite3.connect(journal)) as connection, connection:
        connection.execute("UPDATE journal_format SET version = 2")
    newer = run(*DELIVER, "--yes")
    journal.write_bytes(b"not a database" * 100)
    damaged = run(*DELIVER, "--yes")
    assert (newer.code, newer.error, damaged.code, damaged.error) == (2, "journal_newer", 2, "journal_damaged")
    assert (journal.read_bytes(), project.front.writes()) == (b"not a database" * 100, [])


def test_text_over_the_limit_is_refused_even_if_its_start_would_fit_once_trimmed(run, project):
    ran = run("deliver", "--title", "T", "--body", "", "--note-file", "-", "--yes", input="Start" + " " * 2**20 + "end")
    assert (ran.code, project.front.writes()) == (3, [])
    assert "too_large" in {finding["code"] for each in ran.operations for finding in each["findings"]}


def test_usage_errors_are_json_only_if_that_is_asked_for():
    asked, plain = onceward("push", "--bogus"), onceward("list", "--since", "\x1b[2J", "--pr", json=False)
    assert (asked.code, asked.error, asked.stderr) == (2, "usage", "")
    assert (plain.code, plain.stdout, plain.stderr.count("\n")) == (2, "", 1)


def test_a_closed_pipe_is_quiet_and_keeps_the_exit_code(run):
    reader, writer = os.pipe()
    os.close(reader)
    ran = run("push", stdout=writer)
    os.close(writer)
    assert (ran.code, ran.stderr) == (4, "")


def test_output_that_is_not_utf8_spells_out_what_it_cannot_show(run):
    argv = ("deliver", "--title", "T", "--body", "日本", "--dry-run")
    ran = run(*argv, json=False, env={"PYTHONIOENCODING": "ascii"})
    assert ran.code == 0
    assert r"| \u65e5\u672c" in ran.stdout


def test_a_fault_of_ours_exits_1_without_its_text(tmp_path):
    (tmp_path / "msgspec.py").write_text("import os\nraise RuntimeError(os.environ['GITEA_TOKEN'])\n")
    broken = {"PYTHONPATH": tmp_path, "GITEA_TOKEN": "s3cret-token"}
    quiet, debugged = onceward("list", env=broken, json=False), onceward("list", env=broken | {"ONCEWARD_DEBUG": 1})
    assert (quiet.code, quiet.stderr.count("\n"), debugged.code, debugged.error) == (1, 1, 1, "internal")
    assert "msgspec.py" in debugged.stderr
    assert "s3cret" not in quiet.stderr + debugged.stderr + debugged.stdout


@pytest.mark.parametrize(("argv", "also"), [("--help", {"asyncio", "msgspec", "sqlite3"}), ("list", set())])
def test_quick_commands_import_nothing_heavy(argv, also):
    ran = onceward(argv, json=False, env={"PYTHONPROFILEIMPORTTIME": 1})
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert (ran.code, "click" in imported) == (0, True)
    assert not imported & ({"aiohttp", "pygit2", "transitions", "jinja2", "re2", "yaml", "pyromark"} | also)


def test_the_shell_completes_commands():
    typed = {"_ONCEWARD_COMPLETE": "bash_complete", "COMP_WORDS": "onceward rec", "COMP_CWORD": 1}
    assert onceward(json=False, env=typed).stdout == "plain,reconcile\n"


def test_evidence_unblocks_a_push_whose_bundle_replays_until_it_is_cut(run, tmp_path):
    blocked = run("push", "--require-evidence", "unit", "--yes")
    failed = run("evidence", "run", "unit", "--", "sh", "-c", r"printf 'a\033[2Jb'; exit 7")
    assert (blocked.code, failed.code, failed.json["evidence"]["exit_code"]) == (3, 3, 7)
    assert failed.stderr == "  │ a\\x1b[2Jb\n"
    assert run("evidence", "run", "unit", "--", "test", "-f", "README.md", json=False).code == 0
    id = blocked.operations[0]["id"]
    assert run("resume", id).states == [("push", "verified")]

    bundle = tmp_path / "bundles" / "push.json"
    assert run("export", id, "--output", bundle).error == "file_unwritable"
    bundle.parent.mkdir()
    assert run("export", id, "--output", bundle).code == 0
    assert (list(bundle.parent.iterdir()), stat.S_IMODE(bundle.stat().st_mode)) == ([bundle], 0o600)
    assert "The bundle is sound." in run("replay", bundle, json=False).stdout
    bundle.write_bytes(bundle.read_bytes()[:-40])
    cut = run("replay", bundle)
    assert (cut.code, cut.json["ok"], bool(cut.json["problems"])) == (5, False, True)


def test_doctor_exits_3_only_if_a_check_fails(run):
    healthy, ill = run("doctor"), run("doctor", env={"GITEA_TOKEN": None}, json=False)
    assert (healthy.code, ill.code) == (0, 3)
    assert "ok" in {check["status"] for check in healthy.json["checks"]}
    assert "GITEA_TOKEN" in ill.stdout


def test_upkeep_commands_report_what_they_did(tmp_path):
    assert (onceward("prune").json, onceward("void-approvals").json) == ({"pruned": 0}, {"voided": 0})
    files = onceward("diagrams", cwd=tmp_path).json["files"]
    assert sorted(tmp_path / name for name in files) == sorted((tmp_path / "diagrams").iterdir())


def test_the_same_commands_work_through_a_broker(run, project):
    limits = ("--repo", "other/*", "--repo", project.name, "--branches", "work", "--days", "1")
    tokens = [run("grant", "robin", "--role", "worker", *limits), run("grant", "grace", "--role", "approver")]
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(start("serve", "--listen", "127.0.0.1:0", json=False))
        stack.callback(server.kill)
        url = server.stdout.readline().split()[-1].decode()
        worker, approver = (
            {"ONCEWARD_URL": url, "ONCEWARD_TOKEN": each.json["token"], "GITEA_TOKEN": None} for each in tokens
        )
        waiter = stack.enter_context(start(*DELIVER, "--yes", "--wait", cwd=project.path, env=worker))
        stack.callback(waiter.kill)
        id = waiter.stderr.readline().split()[-1].decode()
        assert run("approve", id, env=worker).error == "not_permitted"
        assert run("approve", id, env=approver).states == FIRST
        waited = finish(waiter)
        assert (waited.code, waited.states) == (0, FIRST)
        assert run("revoke", "robin").code == 0
        assert run("list", env=worker).code == 2
        server.terminate()
        assert finish(server).code == 0
