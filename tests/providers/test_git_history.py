import asyncio
import os
import random

import pygit2
import pytest

from onceward.fsm.errors import Refusal
from onceward.providers.git import changes, history, trees
from onceward.providers.git.packs import open_copy
from onceward.providers.ports import LfsPointer
from support.clones import clone_of
from support.project import git


async def scan(local, *without, path=None, tip=None):
    def review(commits):
        return [{change.path: change for change in found} for _, found in commits]

    bases = [local.git("rev-parse", name) for name in without]
    return await clone_of(local, path).scan(tip or local.git("rev-parse", "HEAD"), bases, review)


def add_commit(repo, date, parents, message=""):
    who = pygit2.Signature("Bot", "bot@example.test", date, 0)
    return str(repo.create_commit(None, who, who, message, repo.TreeBuilder().write(), parents))


@pytest.mark.parametrize("clock", ["steady", "stopped", "random"])
def test_the_walk_agrees_with_plain_reachability_whatever_the_clocks_say(tmp_path, clock):
    repo, chance, reach = pygit2.init_repository(tmp_path, bare=True), random.Random(7), {}
    for number in range(60):
        parents = chance.sample(list(reach)[-6:], min(len(reach), chance.choice([1, 1, 2])))
        date = {"steady": number, "stopped": 5, "random": chance.randrange(100)}[clock]
        oid = add_commit(repo, 10**9 + date, parents, str(number))
        reach[oid] = {oid}.union(*(reach[parent] for parent in parents))
    for _ in range(200):
        tip, one, other = chance.choices(list(reach), k=3)
        new = list(history.new_commits(repo, tip, [one, other, "1" * 40]))
        assert set(new) == reach[tip] - reach[one] - reach[other]
        assert all(reach[oid].isdisjoint(new[place + 1 :]) for place, oid in enumerate(new))
        assert history.descends(repo, tip, one) == (one in reach[tip])
    assert not history.descends(repo, tip, "1" * 40)


@pytest.mark.parametrize("tick", [0, 1])
def test_old_history_is_not_read(tmp_path, monkeypatch, tick):
    repo, line = pygit2.init_repository(tmp_path, bare=True), []
    for number in range(1000):
        line.append(add_commit(repo, 10**9 + number * tick, line[-1:]))
    tip, read, read_node = add_commit(repo, 2 * 10**9, [line[-20]]), [], history.read_node
    monkeypatch.setattr(history, "read_node", lambda repo, oid: read.append(oid) or read_node(repo, oid))
    assert list(history.new_commits(repo, tip, [line[-1]])) == [tip]
    assert not history.descends(repo, tip, line[-1])
    assert set(read).isdisjoint(line[:800])


async def test_a_key_that_a_later_commit_removes_is_still_seen(local):
    local.commit({"src/a": "one\nkey\ntwo\n"})
    local.commit({"src/a": "one\ntwo\nthree", "README.md": None})
    first, second = await scan(local, "main")
    assert (first["src/a"].status, first["src/a"].added_text) == ("added", b"one\nkey\ntwo\n")
    edit, gone = second["src/a"], second["README.md"]
    assert (edit.status, edit.added_text, edit.lines_added, edit.lines_removed) == ("modified", b"three", 1, 1)
    assert (gone.status, gone.lines_removed) == ("deleted", 1)


async def test_an_honest_merge_shows_only_what_no_parent_has(local):
    local.commit({"shared": "ours\n"})
    local.git("switch", "main")
    local.commit({"shared": "theirs\n", ".gitea/workflows/ci.yml": "on: push\n", "README.md": None})
    local.git("switch", "work")
    local.git("merge", "--no-commit", "-Xours", "main")
    local.commit({"shared": "ours\nslipped in\ntheirs\n"})
    _, merge = await scan(local, "main")
    assert {path: change.added_text for path, change in merge.items()} == {"shared": b"slipped in\n"}


async def test_unusual_entries_are_reported_as_what_they_are(local, monkeypatch):
    monkeypatch.setattr(changes, "BLOB_BYTES_MAX", 500)
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12\n"
    files = {"model": pointer, "image": b"\0", "log": "x" * 501, os.fsdecode(b"caf\xe9"): "x"}
    local.commit({"README.md": None, "README.md/inner": "x", **files})
    local.git("update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendor")
    (local.path / "message").write_bytes(b"caf\xe9")
    local.git("-c", "i18n.commitEncoding=latin1", "commit", "-q", "--file=message")
    found, submodule = await scan(local, "main")
    assert found["model"].lfs == LfsPointer("a" * 64, 12)
    assert (found["image"].binary, found["image"].unread) == (True, False)
    assert (found["log"].unread, found["log"].size_bytes) == (True, 501)
    assert [found[path].status for path in ("README.md", "README.md/inner", "caf\\xe9")] == ["deleted", *["added"] * 2]
    assert submodule["vendor"].status == "added"
    assert "    caf\\xe9\n" in await clone_of(local).patches(local.git("rev-parse", "HEAD"), [])


async def test_the_preview_is_a_patch_and_says_where_it_stops(local, monkeypatch):
    base, tip = local.commit({"a": "1\n2\n"}), local.commit({"a": "1\n3\n", "b/c": "new\n", "README.md": None})
    text = await clone_of(local).patches(tip, [base])
    local.git("switch", "--detach", base)
    local.git("apply", "--index", input=text)
    assert local.git("write-tree") == local.git("rev-parse", f"{tip}^{{tree}}")
    monkeypatch.setattr(changes, "PREVIEW_BYTES_MAX", 100)
    assert "The preview stops here" in await clone_of(local).patches(tip, [base])


@pytest.mark.parametrize(
    ("module", "limit"), [(history, "COMMITS_MAX"), (trees, "ENTRIES_MAX"), (changes, "CONTENT_BYTES_MAX")]
)
async def test_a_push_past_a_limit_is_refused_for_good(local, monkeypatch, module, limit):
    local.commit(), local.commit()
    monkeypatch.setattr(module, limit, 1)
    with pytest.raises(Refusal) as raised:
        await scan(local, "main")
    assert (raised.value.code, raised.value.lasting) == ("too_large", True)


async def test_obtaining_a_commit_changes_no_ref_and_happens_once(project, front, tmp_path):
    git(tmp_path, "clone", "--no-local", project.path, "ours")
    git(tmp_path / "ours", "fetch")
    theirs = project.commit()
    project.git("tag", "v1")
    project.push_as("eve", "work", "v1")

    def files():
        found = (tmp_path / "ours/.git").rglob("*")
        return {file: file.read_bytes() for file in found if file.is_file() and "objects" not in file.parts}

    before, clone = files(), clone_of(project, tmp_path / "ours")
    await clone.obtain(project.name, "refs/heads/work", theirs)
    front.log.clear()
    await clone.obtain(project.name, "refs/heads/work", theirs)
    assert (files(), front.log) == (before, [])
    git(tmp_path / "ours", "rev-list", "--objects", theirs)
    with pytest.raises(Refusal, match="no longer has"):
        await clone.obtain(project.name, "refs/heads/gone", "1" * 40)


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none"])
async def test_an_incomplete_clone_can_obtain_and_scan(project, tmp_path, option):
    text = "".join(f"line {number}\n" for number in range(500))
    project.commit({"a": text})
    base = project.commit({"a": text + "more\n"})
    project.push_as("eve", "work:main")
    git(tmp_path, "clone", option, project.url_for("bot"), "ours")
    newer = project.commit({"a": text + "other\n"})
    project.push_as("eve", "work:main")
    await clone_of(project, tmp_path / "ours").obtain(project.name, "refs/heads/main", newer)
    [found] = await scan(project, base, path=tmp_path / "ours", tip=newer)
    assert found["a"].added_text == b"other\n"
    git(tmp_path / "ours", "fsck")


async def test_a_shallow_clone_answers_what_it_can_and_names_the_cure(local, tmp_path):
    hidden, parent, tip = local.commit(), local.commit(), local.commit()
    git(tmp_path, "clone", "--depth=1", f"file://{local.path}", "shallow")
    clone = clone_of(local, tmp_path / "shallow")
    assert await clone.descends(tip, parent)
    for question in (clone.descends(tip, hidden), clone.commits(tip, [hidden])):
        with pytest.raises(Refusal) as raised:
            await question
        assert raised.value.code == "history_shallow"
    git(tmp_path / "shallow", *raised.value.next.split()[1:])
    assert [commit.oid for commit in await clone.commits(tip, [hidden])] == [parent, tip]


async def test_fifty_callers_share_one_fetch_and_the_next_brings_only_what_is_new(project, front, tmp_path):
    copy, main = tmp_path / "copy", project.tip("main")
    open_copy(copy)
    await asyncio.gather(
        *(clone_of(project, copy, remote=None).obtain(project.name, "refs/heads/main", main) for _ in range(50))
    )
    assert [method for method, _ in front.log].count("POST") == 1
    project.commit()
    project.push_as("eve", "work")
    await clone_of(project, copy, remote=None).obtain_branches(project.name)
    assert "in-pack: 6\n" in git(copy, "count-objects", "-v")
