import asyncio
import itertools
import os
import shutil
import socket
import subprocess
import sys
import threading

import pytest

from onceward.fsm.attempts import Permit
from onceward.fsm.errors import Refusal
from onceward.lab import programs
from onceward.lab.proxy import proxy
from onceward.providers.git import push as push_module
from onceward.providers.git.network import DETAIL_CHARS_MAX
from onceward.providers.ports import RefUpdate
from support.clones import clone_of, push
from support.networks import tunnel_to
from support.project import git

POST = ("POST", "git-receive-pack")
PUSH_AND_EXIT = """
import asyncio, sys
from onceward.fsm.attempts import Permit
from onceward.providers.git.clone import GitClone
from onceward.providers.ports import RefUpdate

async def main(path, url, token, name, commit, patience_s):
    line = GitClone(path, url=url, token=token, timeout_s=600).connect(RefUpdate(name, "work", commit))
    try:
        print((await asyncio.wait_for(line.send(Permit("op"), None), float(patience_s))).outcome)
    except TimeoutError:
        print("gave up")

asyncio.run(main(*sys.argv[1:]))
"""


def connect(project, commit, **options):
    return clone_of(project, **options).connect(RefUpdate(project.name, "work", commit))


async def threads_end():
    for thread in threading.enumerate():
        if thread.name == "onceward-git":
            await asyncio.to_thread(thread.join, 30)
            assert not thread.is_alive()


def push_in_new_process(project, url, patience_s=30):
    arguments = [project.path, url, project.gitea.tokens["bot"], project.name, project.commit(), str(patience_s)]
    command = [sys.executable, "-c", PUSH_AND_EXIT, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.strip()


async def test_an_early_connection_sends_nothing_until_its_permit_and_then_once(project, front):
    commit, permit = project.commit(), Permit("op")
    line = connect(project, commit)
    await line.ready()
    assert front.writes() == []
    assert (await line.send(permit, None)).outcome == "acknowledged"
    with pytest.raises(RuntimeError, match="already used"):
        await line.send(permit, commit)
    with pytest.raises(RuntimeError, match="sends once"):
        await line.send(Permit("other"), None)
    await threads_end()
    assert (project.tip("work"), len(front.writes())) == (commit, 1)


async def test_a_closed_line_sends_nothing(project, front):
    line = connect(project, project.commit())
    await line.ready()
    line.close()
    assert (await line.send(Permit("op"), None)).outcome == "not_sent"
    assert front.writes() == []


async def test_a_cancelled_send_cannot_send_later(project, front):
    front.round_trip_s = 0.1
    sending = asyncio.create_task(connect(project, project.commit()).send(Permit("op"), None))
    await asyncio.sleep(0)
    sending.cancel()
    await threads_end()
    assert (len(front.log), front.writes()) == (2, [])


async def test_a_line_that_waited_too_long_connects_anew(project, front, monkeypatch):
    monkeypatch.setattr(push_module, "PARKED_S_MAX", 0.01)
    line = connect(project, project.commit())
    await threads_end()
    assert (await line.send(Permit("op"), None)).outcome == "acknowledged"
    assert [method for method, _ in front.log] == ["GET"] * 4 + ["POST"]


async def test_a_line_whose_early_connection_failed_connects_anew(project, front):
    front.answer_next("GET", "info/refs", 503)
    line = connect(project, project.commit())
    with pytest.raises(Refusal, match="503"):
        await line.ready()
    assert (await line.send(Permit("op"), None)).outcome == "acknowledged"


async def test_a_stale_advertisement_is_read_again(project, front):
    first, second = project.commit(), project.commit()
    line = connect(project, second)
    await line.ready()
    project.push_as("eve", f"{first}:refs/heads/work")
    assert (await line.send(Permit("op"), first)).outcome == "acknowledged"
    assert (project.tip("work"), len(front.writes())) == (second, 1)


async def test_history_is_replaced_only_from_the_named_commit(project, front):
    first, second = project.commit(), project.commit()
    project.push_as("eve", "work")
    for wrong in (None, first):
        answer = await push(project, first, wrong)
        assert (answer.outcome, front.writes()) == ("not_sent", [])
        assert second in answer.detail
    assert (await push(project, first, second)).outcome == "acknowledged"
    assert project.tip("work") == first


@pytest.mark.parametrize("exists", [False, True])
async def test_a_colleague_who_pushes_after_negotiation_keeps_their_commit(project, front, exists):
    first, theirs, ours = project.commit(), project.commit(), project.commit()
    if exists:
        project.push_as("eve", f"{first}:refs/heads/work")
    front.before_write = lambda: project.push_as("eve", f"{theirs}:refs/heads/work")
    assert (await push(project, ours, first if exists else None)).outcome == "refused"
    assert (project.tip("work"), len(front.writes())) == (theirs, 1)


@pytest.mark.parametrize(("fault", "lands"), [("drop", True), ("502", True), ("lost", False)])
async def test_a_lost_answer_is_uncertain_and_never_resent(project, front, fault, lands):
    commit = project.commit()
    front.break_next(*POST, fault)
    assert (await push(project, commit)).outcome == "uncertain"
    assert (project.tip("work"), len(front.writes())) == (commit if lands else None, 1)


async def test_a_stalled_answer_ends_at_the_timeout(project, front):
    front.break_next(*POST, "stall")
    assert (await push(project, project.commit(), timeout_s=1)).outcome == "uncertain"
    front.release.set()
    assert len(front.writes()) == 1


async def test_no_status_makes_libgit2_replay_the_write(project, front):
    commit = project.commit()
    headers = {"Location": f"{project.url}/git-receive-pack", "WWW-Authenticate": 'Basic realm="Gitea"'}
    outcomes = dict.fromkeys((401, 403, 413, 429), "refused") | dict.fromkeys((200, 301, 307, 308, 500), "uncertain")
    for sent, (status, outcome) in enumerate(outcomes.items(), 1):
        front.answer_next(*POST, status, headers)
        assert (status, (await push(project, commit)).outcome, len(front.writes())) == (status, outcome, sent)
    assert project.tip("work") is None


async def test_a_protected_branch_is_refused_in_the_servers_words(project, front):
    project.protect("main")
    answer = await push(project, project.commit(), project.tip("main"), "main")
    assert (answer.outcome, len(front.writes())) == ("refused", 1)
    assert "protected branch" in answer.detail


async def test_the_servers_words_are_scrubbed_and_bounded(project):
    token = project.gitea.tokens["bot"]
    hook = project.bare / "hooks/pre-receive.d/chatty"
    hook.write_text(f"#!/bin/sh\nprintf 'saw {token} \\033[2J'; seq 1000; exit 1\n")
    hook.chmod(0o755)
    answer = await push(project, project.commit())
    assert (answer.outcome, len(answer.detail)) == ("refused", DETAIL_CHARS_MAX)
    assert "saw [token] [2J" in answer.detail


@pytest.mark.parametrize(("status", "outcome"), [(0, "acknowledged"), (1, "refused")])
async def test_a_hooks_words_may_be_split_anywhere_and_need_not_be_utf8(project, status, outcome):
    hook, words = project.bare / "hooks/pre-receive.d/house-rules", "修正してください。" * 30
    hook.write_text(f"#!/bin/sh\nprintf '{words} refus\\351\\n'; exit {status}\n")
    hook.chmod(0o755)
    answer = await push(project, project.commit())
    assert (answer.outcome, words in (answer.detail or "")) == (outcome, bool(status))


async def test_a_name_that_git_reads_as_another_ref_is_not_pushed(project, front):
    project.git("update-index", "--add", "--cacheinfo", f"160000,{project.commit()},refs/heads/agent/x")
    project.git("commit", "--message=Add a submodule")
    answer = await push(project, project.git("rev-parse", "HEAD"), branch="agent/x:refs/tags/v9")
    assert (answer.outcome, front.writes()) == ("not_sent", [])


async def test_a_token_that_cannot_push_is_found_out_before_the_attempt(project, front):
    commit, reader = project.commit(), project.gitea.token("bot", "read:repository")
    for token, code in {reader: "not_permitted", "f" * 40: "credential_rejected", None: "credential_missing"}.items():
        with pytest.raises(Refusal) as raised:
            await connect(project, commit, token=token).ready()
        assert raised.value.code == code, raised.value
        assert str(token) not in repr(raised.value)
    assert front.writes() == []


async def test_a_renamed_repository_is_not_followed(project, front):
    project.api("PATCH", "", {"name": project.name.split("/")[1] + "-new"})
    line = connect(project, project.commit())
    with pytest.raises(Refusal) as raised:
        await line.ready()
    assert raised.value.code == "repository_moved"
    assert ((await line.send(Permit("op"), None)).outcome, front.writes()) == ("not_sent", [])


async def test_a_redirect_to_another_server_after_signing_in_is_not_pushed_to(project, front):
    with proxy(project.gitea.port) as other:
        url = f"{other.url}/{project.name}.git"
        front.answer_next("GET", "info/refs", 401, {"WWW-Authenticate": 'Basic realm="Gitea"'})
        front.answer_next("GET", "info/refs", 302, {"Location": f"{url}/info/refs?service=git-receive-pack"})
        line = connect(project, project.commit())
        with pytest.raises(Refusal, match="redirects"):
            await line.ready()
        assert other.writes() == front.writes() == []


async def test_a_vanished_commit_or_checkout_is_a_refusal(project):
    with pytest.raises(Refusal) as no_commit:
        await connect(project, "1" * 40).ready()
    shutil.rmtree(project.path)
    with pytest.raises(Refusal) as no_checkout:
        await connect(project, "1" * 40).ready()
    assert (no_commit.value.code, no_checkout.value.code) == ("commit_missing", "worktree_missing")


async def test_unusual_branch_names_are_pushed_and_tracked(project):
    commit = project.commit()
    for branch in ("fix/#12", "100%", "修正/入力", "files"):
        project.git("branch", branch)
        assert (await push(project, commit, branch=branch)).outcome == "acknowledged"
        await clone_of(project).track(RefUpdate(project.name, branch, commit))
        assert project.tip(branch) == project.git("rev-parse", f"{branch}@{{upstream}}") == commit


def test_neither_the_remote_nor_a_rewriting_rule_diverts_a_push(project):
    with proxy(project.gitea.port) as other, proxy(project.gitea.port, prefix="/git") as forge:
        project.git("remote", "set-url", "origin", f"{other.url}/{project.name}")
        for scope, rule in itertools.product(("--local", "--global"), ("insteadOf", "pushInsteadOf")):
            project.git("config", scope, f"url.{other.url}/.{rule}", f"{forge.url}/")
        assert push_in_new_process(project, forge.url) == "acknowledged"
        assert (other.log, len(forge.writes())) == ([], 1)


async def test_a_linked_worktree_of_a_shallow_clone_pushes(project, tmp_path):
    project.commit()
    project.push_as("bot", "work:main")
    git(tmp_path, "clone", "--depth=1", project.url_for("bot"), "shallow")
    git(tmp_path / "shallow", "worktree", "add", "../linked")
    git(tmp_path / "linked", "-c", "user.name=B", "-c", "user.email=b@example.test", "commit", "--allow-empty", "-mx")
    commit = git(tmp_path / "linked", "rev-parse", "HEAD")
    assert (await push(project, commit, path=tmp_path / "linked")).outcome == "acknowledged"
    assert project.tip("work") == commit


def test_a_stalled_connection_does_not_keep_the_process_alive(project):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        assert push_in_new_process(project, f"http://127.0.0.1:{silent.getsockname()[1]}", 0.2) == "gave up"


def test_a_private_authority_is_trusted_only_through_ssl_cert_file(project, secure_front, monkeypatch):
    front, certificate = secure_front
    assert (push_in_new_process(project, front.url), front.log) == ("not_sent", [])
    monkeypatch.setenv("SSL_CERT_FILE", certificate)
    assert push_in_new_process(project, front.url) == "acknowledged"


def test_a_push_goes_through_the_proxy_unless_the_forge_is_exempt(project, secure_front, monkeypatch):
    front, certificate = secure_front
    with tunnel_to(front) as tunnel:
        monkeypatch.setenv("SSL_CERT_FILE", certificate)
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{tunnel.server_address[1]}")
        assert push_in_new_process(project, front.url) == "acknowledged"
        assert len(tunnel.asked) == len(front.connections) > 0
        tunnel.asked.clear()
        project.push_as("bot", ":work")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert (push_in_new_process(project, front.url), tunnel.asked) == ("acknowledged", [])


async def test_the_first_push_to_an_empty_repository_works(project, gitea):
    gitea.api("POST", "/user/repos", {"name": project.name.split("/")[1] + "-empty"})
    project.name += "-empty"
    commit = project.commit()
    assert (await push(project, commit, token=gitea.tokens["ada"])).outcome == "acknowledged"
    assert project.tip("work") == commit


async def test_the_hook_of_git_lfs_uploads_the_objects(project, monkeypatch):
    monkeypatch.setenv("PATH", f"{programs.find('git-lfs').parent}{os.pathsep}{os.environ['PATH']}")
    project.git("remote", "set-url", "origin", project.url_for("bot"))
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    update = RefUpdate(project.name, "work", project.commit({"model.bin": "weights"}))
    assert await clone_of(project).run_pre_push(update, None)
    assert (await push(project, update.commit)).outcome == "acknowledged"
    shutil.rmtree(project.path / ".git/lfs/objects")
    project.git("lfs", "fetch", "origin", "work")
    assert project.git("lfs", "smudge", input=project.git("show", "HEAD:model.bin") + "\n") == "weights"
