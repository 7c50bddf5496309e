"""Remotes, branch names, clones, hooks and networks as people have them."""

import contextlib
import hashlib
import os
import socket

import pytest

from onceward import Onceward
from onceward.lab import programs
from onceward.lab.proxy import proxy
from onceward.operations.push import plan
from onceward.providers.git import push
from support.commands import onceward
from support.networks import tunnel_to
from support.project import git
from support.scenes import FIRST, REWORK, blocked, codes, deliver, is_unchanged, states


async def deliver_from(path, **changes):
    async with Onceward(path=path) as forge:
        return await deliver(forge, **changes)


def shallow_clone(project, folder, branch, option="--depth=1"):
    git(project.path, "clone", option, "--branch", branch, project.url_for("bot"), folder)
    git(folder, "remote", "set-url", "origin", project.url)
    git(folder, "config", "user.name", "Bot")
    git(folder, "config", "user.email", "bot@example.test")
    return folder


def hook(project, script):
    path = project.path / ".git/hooks/pre-push"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.mark.parametrize("ending", ["/", "/api/v1", "/api/v1/"])
async def test_17_a_sub_path_and_other_spellings_of_the_same_place_work(project, configured, gitea, ending):
    project.commit()
    with proxy(gitea.port, prefix="/git/ea") as front:
        project.git("remote", "set-url", "origin", f"{front.url}/{project.name.upper()}")
        async with Onceward(front.url + ending, gitea.tokens["bot"], path=project.path) as forge:
            assert states(await deliver(forge)) == FIRST
            project.git("remote", "set-url", "origin", f"{front.url}/{project.name}.git/")
            project.commit()
            assert states(await deliver(forge, body="New.")) == REWORK


@pytest.mark.parametrize(
    "form", ["ssh://git@ssh.example.test:2222/{}.git", "git@ssh.example.test:{}", "git@127.0.0.1:{}.git"]
)
async def test_18_an_ssh_remote_is_recognised_and_the_push_goes_to_the_instance_url(project, forge, form):
    project.git("remote", "set-url", "origin", form.format(project.name))
    project.commit()
    assert (states(await deliver(forge)), len(project.front.writes("git-receive-pack"))) == (FIRST, 1)


@pytest.mark.parametrize("form", ["{other}/{name}.git", "{other}/no/such.git", "git@elsewhere.example.test:{name}.git"])
async def test_19_a_remote_on_another_host_is_blocked_and_gets_no_token(project, forge, gitea, form):
    project.commit()
    with proxy(gitea.port) as other:
        project.git("remote", "set-url", "origin", form.format(other=other.url, name=project.name))
        assert "--remote" in blocked(await deliver(forge), "remote_mismatch")
        assert other.connections == []


@pytest.mark.parametrize("branch", ["fix/#12", "100%", "%41", "修正/入力", "files", "fix", "a+b&c=d", "v1.git"])
async def test_20_odd_branch_names_work(project, forge, branch):
    project.commit()
    project.push_as("eve", f"work:refs/heads/{branch}-2")
    project.git("switch", "--create", branch)
    project.commit()
    assert states(await deliver(forge)) == FIRST
    commit = project.commit()
    assert (states(await deliver(forge, body="New.")), project.tip(branch)) == (REWORK, commit)


@pytest.mark.parametrize("while_waiting", [False, True])
async def test_21_a_renamed_repository_blocks_and_names_its_new_place(project, forge, while_waiting):
    project.commit()
    waiting = await deliver(forge, yes=False) if while_waiting else None
    renamed = project.api("PATCH", "", {"name": project.name.split("/")[1] + "-new"})["full_name"]
    result = await (forge.approve(waiting.operations[0].id) if waiting else deliver(forge))
    assert renamed in blocked(result, "repository_moved")
    # libgit2 cannot be kept from asking the new place for its refs, but it gets no token there.
    assert {path for _, path in project.front.log if renamed in path} <= {f"/{renamed}/info/refs"}


async def test_21_a_new_repository_under_the_old_name_is_not_the_approved_one(project, forge, gitea):
    project.commit()
    waiting = await deliver(forge, yes=False)
    name = project.name.split("/")[1]
    project.api("PATCH", "", {"name": f"{name}-old"})
    gitea.api("POST", "/user/repos", {"name": name, "auto_init": True})
    project.api("PUT", "collaborators/bot", {"permission": "write"})
    blocked(await forge.approve(waiting.operations[0].id), "repository_replaced")


async def test_22_a_shallow_clone_works_also_after_the_base_moved(project, configured, tmp_path):
    project.colleague_commits("main")
    clone = shallow_clone(project, tmp_path / "shallow", "main")
    project.colleague_commits("main")
    git(clone, "switch", "--create", "work")
    git(clone, "commit", "--allow-empty", "--message=One")
    assert states(await deliver_from(clone)) == FIRST
    again = shallow_clone(project, tmp_path / "again", "work")
    assert is_unchanged(await deliver_from(again))
    git(again, "commit", "--allow-empty", "--message=Two")
    assert states(await deliver_from(again, body="New.")) == REWORK


async def test_22_where_ancestry_cannot_be_shown_it_names_the_command_that_deepens(project, configured, tmp_path):
    project.push_as("bot", f"{project.commit()}:refs/heads/target")
    project.commit()
    project.commit()
    project.push_as("bot", "work")
    clone = shallow_clone(project, tmp_path / "shallow", "work")
    assert "git fetch" in blocked(await deliver_from(clone, branch="target"), "history_shallow")
    git(clone, "fetch", "--unshallow", project.url_for("bot"), "work")
    assert states(await deliver_from(clone, branch="target")) == FIRST


async def test_22_a_detached_head_a_linked_worktree_and_a_subfolder_work(project, configured, tmp_path):
    project.commit({"deep/er/file": "x"})
    assert states(await deliver_from(project.path / "deep/er")) == FIRST
    project.git("worktree", "add", "-b", "linked", tmp_path / "linked")
    assert states(await deliver_from(tmp_path / "linked")) == FIRST
    project.git("switch", "--detach")
    assert states(await deliver_from(project.path, branch="from-ci")) == FIRST
    async with Onceward(path=project.path) as forge:
        assert (await forge.comment(pr=3, yes=True)).ok
    async with Onceward(path=tmp_path) as forge:
        assert (await forge.comment(pr=2, repo=project.name, yes=True)).ok


async def test_22_a_blobless_clone_obtains_a_base_that_changed_a_file_it_lacks(project, configured, tmp_path):
    def main_moves(lines):
        project.commit({"big.txt": "".join(f"{hashlib.sha256(bytes(n)).hexdigest()}\n" for n in range(lines))})
        project.push_as("eve", "work:main")

    main_moves(300)
    clone = shallow_clone(project, tmp_path / "blobless", "main", "--filter=blob:none")
    main_moves(299)
    git(clone, "-c", f"url.{project.url_for('bot')}.insteadOf={project.url}", "fetch")
    main_moves(298)
    git(clone, "commit", "--allow-empty", "--message=One")
    assert states(await deliver_from(clone, branch="topic")) == FIRST


@pytest.mark.parametrize("delete_branch", [True, False])
async def test_32_a_nightly_job_remakes_its_branch_in_a_shallow_clone(project, forge, tmp_path, delete_branch):
    def night(name):
        for _ in range(2):
            who = ("-c", "user.name=Eve", "-c", "user.email=eve@example.test")
            tip = git(project.bare, *who, "commit-tree", "main^{tree}", "-p", "main", "-m", "By day")
            git(project.bare, "update-ref", "refs/heads/main", tip)
        clone = shallow_clone(project, tmp_path / name, "main")
        git(clone, "switch", "--create", "work")
        git(clone, "commit", "--allow-empty", f"--message={name}")
        return clone

    project.commit()
    assert states(await deliver(forge)) == FIRST
    project.merge(1, "squash", delete_branch=delete_branch)
    assert states(await deliver_from(night("second"))) == FIRST
    assert git(tmp_path / "second", "rev-list", "--count", "HEAD") == "2"
    if delete_branch:
        assert (await deliver_from(night("third"), force_with_lease="ours", no_comment=True)).ok


@pytest.mark.parametrize("named_in", [".git/config", ".lfsconfig"])
async def test_23_lfs_objects_on_another_server_are_not_looked_for_on_the_forge(project, forge, named_in):
    project.git("config", "--file", named_in, "lfs.url", f"{project.url}/info/lfs")
    project.commit({"model.bin": f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 5000\n"})
    blocked(await forge.push(yes=True), "lfs_missing")
    project.git("config", "--file", named_in, "lfs.url", "https://lfs.example.test/store")  # Nothing connects there.
    project.commit()
    result = await forge.push(yes=True)
    assert (result.ok, codes(result, "note")) == (True, {"lfs-elsewhere"})


async def test_a_large_push_does_not_count_on_a_connection_that_idled_while_it_packed(project, forge, monkeypatch):
    negotiate = push._Connection.push_negotiation

    def then_the_proxy_hangs_up(connection, updates):
        negotiate(connection, updates)
        for each in project.front.connections:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    monkeypatch.setattr(push._Connection, "push_negotiation", then_the_proxy_hangs_up)
    project.commit({"picture.png": bytes(plan.BULKY_BYTES + 1)})
    assert states(await forge.push(yes=True, settle=0)) == [("push", "verified")]


async def test_23_missing_lfs_objects_block_until_they_are_pushed(project, forge, gitea, monkeypatch):
    content = b"large" * 1000
    oid = hashlib.sha256(content).hexdigest()
    project.commit(
        {"model.bin": f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(content)}\n"}
    )
    result = await deliver(forge)
    assert "git lfs push" in blocked(result, "lfs_missing")
    stored = project.path / ".git/lfs/objects" / oid[:2] / oid[2:4] / oid
    stored.parent.mkdir(parents=True)
    stored.write_bytes(content)
    monkeypatch.setenv("PATH", str(programs.find("git-lfs").parent), prepend=os.pathsep)
    project.git("remote", "add", "direct", project.url_for("bot"))
    project.git("lfs", "push", "direct", "work")
    assert states(await forge.resume(result.operations[0].id)) == FIRST


async def test_24_the_pre_push_hook_runs_before_the_attempt_and_can_block(project, forge, tmp_path):
    commit = project.commit()
    hook(project, f'echo "$1" > {tmp_path}/called; cat >> {tmp_path}/called; exit 1')
    assert (await deliver(forge, dry_run=True)).ok
    assert not (tmp_path / "called").exists()
    failed = await deliver(forge)
    assert "--no-verify" in blocked(failed, "hook_failed")
    assert failed.operations[0].final  # To resume would push this commit, and not the one that mends it.
    remote, _, *update = (tmp_path / "called").read_text().split()
    assert (remote, update) == ("origin", [commit, "refs/heads/work", "0" * 40])
    assert states(await deliver(forge, no_verify=True)) == FIRST


async def test_24_what_changes_while_the_hook_runs_is_seen(project, forge):
    project.commit()
    hook(project, f"git push --quiet --no-verify {project.url_for('eve')} main:refs/heads/work")
    blocked(await deliver(forge), "remote_moved")


def test_25_a_private_authority_and_a_proxy_serve_both_api_and_git(project, configured, secure_front, monkeypatch):
    front, certificate = secure_front
    project.commit()
    project.git("remote", "set-url", "origin", f"{front.url}/{project.name}.git")
    monkeypatch.setenv("GITEA_INSTANCE_URL", front.url)
    command = ("deliver", "--title", "T", "--body", "B", "--yes")
    assert (onceward(*command, cwd=project.path).code, front.log) == (3, [])
    front.connections.clear()
    with tunnel_to(front) as tunnel:
        monkeypatch.setenv("SSL_CERT_FILE", certificate)
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{tunnel.server_address[1]}")
        assert onceward(*command, cwd=project.path).code == 0
        assert (len(front.writes()), len(tunnel.asked)) == (2, len(front.connections))


async def test_uncommitted_changes_are_a_note_and_an_unfinished_merge_blocks(project, forge):
    commit = project.commit()
    (project.path / "README.md").write_text("Changed.\n")
    assert codes(await deliver(forge, dry_run=True), "note") == {"uncommitted-changes"}
    (project.path / ".git/MERGE_HEAD").write_text(commit + "\n")
    assert "merge" in blocked(await deliver(forge), "worktree_busy")
