import asyncio
import os
import subprocess

import pytest

from onceward.fsm.errors import Refusal, UsageError
from onceward.providers.git.checkout import export_tree, inspect, resolve
from onceward.providers.ports import RefUpdate
from support.clones import URL, clone_of
from support.project import git


def refusal(path, **options):
    with pytest.raises(UsageError) as raised:
        inspect(path, **options)
    return raised.value


def write_hook(folder, script):
    folder.mkdir(exist_ok=True)
    (folder / "pre-push").write_text(script)
    (folder / "pre-push").chmod(0o755)


def test_a_subfolder_of_a_linked_worktree_names_that_worktree(local, tmp_path):
    commit = local.commit({"src/a.py": "a\n"})
    local.git("worktree", "add", "-b", "fix/#12", tmp_path / "linked")
    found = inspect(tmp_path / "linked/src")
    assert (found.path, found.branch, found.commit) == (str(tmp_path / "linked"), "fix/#12", commit)
    assert (found.remote, found.address.path, found.under_way, found.shallow) == ("origin", "ada/tool", None, False)


def test_a_named_branch_is_the_local_one_unless_head_is_detached(local):
    main, head = local.git("rev-parse", "main"), local.commit()
    assert (inspect(local.path, branch="main").commit, inspect(local.path, branch="new").commit) == (main, head)
    local.git("switch", "--detach")
    assert inspect(local.path, branch="main").commit == head
    assert refusal(local.path).code == "head_detached"


def test_only_tracked_files_make_a_checkout_dirty(local):
    (local.path / "untracked").touch()
    assert not inspect(local.path).dirty
    (local.path / "README.md").write_text("Changed, and longer.\n")
    assert inspect(local.path).dirty


def test_an_unfinished_merge_is_named(local):
    local.commit()
    local.git("switch", "main")
    local.git("merge", "--no-ff", "--no-commit", "work")
    assert inspect(local.path).under_way == "merge"


def test_the_remote_is_the_one_git_push_would_choose(local):
    local.git("remote", "rename", "origin", "only")
    assert inspect(local.path).remote == "only"
    for name, key in (("a", "branch.work.remote"), ("b", "remote.pushDefault"), ("c", "branch.work.pushRemote")):
        local.git("remote", "add", name, f"{URL}/{name}/tool")
        local.git("config", key, name)
        assert inspect(local.path).remote == name
    local.git("config", f"url.{URL}/.insteadOf", "forge:")
    local.git("config", "remote.c.pushurl", "forge:fork/tool")
    assert str(inspect(local.path).address) == f"{URL}/fork/tool"


@pytest.mark.parametrize("name", ["", "a b", "a..b", "a:b", "-f", "HEAD", "x.lock", "a\0b", "\udcff", "refs/heads/a"])
def test_an_invalid_branch_name_is_refused(local, name):
    assert refusal(local.path, branch=name).code == "branch_invalid"


def test_what_cannot_be_delivered_from_is_explained(local, tmp_path):
    assert refusal(tmp_path).code == refusal(tmp_path / "absent").code == "no_repository"
    git(tmp_path, "init", "empty")
    assert refusal(tmp_path / "empty").code == "no_commit"
    git(tmp_path, "init", "--object-format=sha256", "long")
    assert "SHA-256" in refusal(tmp_path / "long").message
    git(tmp_path / "empty", "config", "core.repositoryFormatVersion", "1")
    with (tmp_path / "empty/.git/config").open("a") as config:
        config.write("[extensions]\nrefStorage = reftable\n")
    assert "git refs migrate" in refusal(tmp_path / "empty").message
    assert refusal(local.path, remote="nope").code == "remote_unknown"
    local.git("remote", "set-url", "origin", "../elsewhere")
    assert refusal(local.path).code == "remote_unsupported"
    local.git("remote", "remove", "origin")
    assert refusal(local.path).code == "no_remote"


def test_a_lease_may_be_abbreviated_or_unknown_here(local):
    commit = local.commit()
    assert (resolve(local.path, commit[:8]), resolve(local.path, "A" * 40)) == (commit, "a" * 40)
    for revision in ("abcdef12", "HEAD:README.md", ""):
        with pytest.raises(UsageError):
            resolve(local.path, revision)


def test_an_export_is_exactly_the_commit(local, tmp_path):
    write_hook(local.path / "bin", "true\n")
    (local.path / "link").symlink_to("bin/pre-push")
    commit = local.commit({"a/b/c": b"\0\r\n", os.fsdecode(b"caf\xe9"): "x"})
    local.commit({"a/b/c": "later"})
    tree = export_tree(local.path, commit, tmp_path / "export")
    git(tmp_path / "export", "init")
    git(tmp_path / "export", "add", ".")
    assert tree == git(tmp_path / "export", "write-tree") == local.git("rev-parse", f"{commit}^{{tree}}")


@pytest.mark.parametrize("name", ["..", ".git"])
def test_an_export_stays_in_its_folder(local, tmp_path, name):
    tree = local.git("mktree", input=f"040000 tree {local.git('rev-parse', 'HEAD^{tree}')}\t{name}\n")
    with pytest.raises(Refusal, match="would not check out"):
        export_tree(local.path, local.git("commit-tree", "-mx", tree), tmp_path / "export")
    assert not list(tmp_path.glob("README.md")) + list((tmp_path / "export").iterdir())


def test_an_export_counts_every_copy_of_a_file_towards_its_limit(local, tmp_path, monkeypatch):
    monkeypatch.setattr("onceward.providers.git.checkout.EXPORT_BYTES_MAX", 2500)
    commit = local.commit(dict.fromkeys("abc", "x" * 1000))
    with pytest.raises(Refusal) as raised:
        export_tree(local.path, commit, tmp_path / "export")
    assert raised.value.code == "too_large"
    assert sum(file.stat().st_size for file in (tmp_path / "export").iterdir()) <= 2500


async def test_the_hook_sees_what_git_would_show_it_but_no_token(local, tmp_path, monkeypatch, capfd):
    commit = local.commit()
    local.git("worktree", "add", "--detach", tmp_path / "linked")
    names = ("GITEA_TOKEN", "GITEA_TOKEN_FILE", "ONCEWARD_TOKEN_FILE", "PGPASSWORD", "PGPASSFILE")
    write_hook(local.path / ".git/hooks", f'echo "$(pwd) $* $(cat) token=${"$".join(names)}"\n')
    for name in names:
        monkeypatch.setenv(name, "secret")
    assert await clone_of(local, tmp_path / "linked").run_pre_push(RefUpdate(local.name, "work", commit), None)
    line = f"refs/heads/work {commit} refs/heads/work {'0' * 40}"
    assert capfd.readouterr() == ("", f"{tmp_path}/linked origin {URL}/ada/tool.git {line} token=\n")


async def test_a_failing_hook_blocks_unless_git_or_a_broker_would_skip_it(local):
    update = RefUpdate(local.name, "work", local.commit())
    write_hook(local.path / "hooks", "#!/bin/sh\nexit 3\n")
    assert not await clone_of(local).run_pre_push(update, None)
    local.git("config", "core.hooksPath", "hooks")
    with pytest.raises(Refusal, match="status 3"):
        await clone_of(local).run_pre_push(update, None)
    assert not await clone_of(local, remote=None).run_pre_push(update, None)
    (local.path / "hooks/pre-push").chmod(0o644)
    assert not await clone_of(local).run_pre_push(update, None)


async def test_cancelling_ends_the_hook_and_its_children(local):
    os.mkfifo(local.path / "pipe")
    write_hook(local.path / ".git/hooks", "#!/bin/sh\nsleep 60 > pipe &\nwait\n")
    update = RefUpdate(local.name, "work", local.git("rev-parse", "HEAD"))
    running = asyncio.create_task(clone_of(local).run_pre_push(update, None))
    with await asyncio.to_thread((local.path / "pipe").open) as pipe:
        running.cancel()
        await asyncio.wait([running])
        subprocess.run(["cat"], stdin=pipe, timeout=20, check=True)  # Ends once no child holds the pipe.
