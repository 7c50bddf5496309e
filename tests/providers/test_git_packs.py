import hashlib
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from onceward.fsm.errors import Refusal
from onceward.providers.git import packs
from onceward.providers.git.packs import accept_pack, make_pack, open_copy, tracking_tips
from support.clones import clone_of, push
from support.project import git


@pytest.fixture
def copy(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(open_copy, [tmp_path / "copies/tool"] * 8))
    return tmp_path / "copies/tool"


def objects_in(copy):
    return git(copy, "cat-file", "--batch-all-objects", "--batch-check").splitlines()


async def test_a_broker_pushes_an_upload_once_it_has_what_that_builds_on(project, copy):
    project.commit({"a/b": random.Random(1).randbytes(100_000)})
    commit = project.commit()
    pack = make_pack(project.path, commit, [*tracking_tips(project.path, "origin").values()])
    with pytest.raises(Refusal) as raised:
        accept_pack(copy, pack, commit)
    assert (raised.value.code, raised.value.lasting, objects_in(copy)) == ("commit_missing", False, [])
    await clone_of(project, copy, remote=None).obtain_branches(project.name)
    accept_pack(copy, pack, commit)
    accept_pack(copy, pack, commit)
    assert (await push(project, commit, path=copy, remote=None)).outcome == "acknowledged"
    assert project.tip("work") == commit


def test_git_itself_reads_the_pack(local, copy):
    commit = local.commit({"a/b/c": "x" * 5000, "empty": ""})
    subprocess.run(
        ["git", "-C", copy, "unpack-objects", "--strict"], input=make_pack(local.path, commit, []), check=True
    )
    assert objects_in(copy) == objects_in(local.path)


def test_a_commit_that_lacks_any_object_leaves_nothing_behind(local, copy):
    commit = local.commit({"a/b": "x"})
    needed = local.git("rev-list", "--objects", "--no-object-names", commit).split()
    for absent in needed:
        listed = "".join(f"{oid}\n" for oid in needed if oid != absent).encode()
        pack = subprocess.check_output(
            ["git", "-C", local.path, "pack-objects", "--stdout", "--window=0"], input=listed
        )
        with pytest.raises(Refusal, match=absent):
            accept_pack(copy, pack, commit)
    assert objects_in(copy) == []


def test_a_damaged_pack_is_refused_even_under_a_good_checksum(local, copy):
    commit, chance = local.commit(), random.Random(3)
    body = make_pack(local.path, commit, [])[:-20]
    places = chance.sample(range(len(body)), 40)
    damaged = [body[:at] for at in places] + [body[:at] + bytes([body[at] ^ 255]) + body[at + 1 :] for at in places]
    for pack in (b"", b"garbage" * 9, body + bytes(20), *(bad + hashlib.sha1(bad).digest() for bad in damaged)):
        with pytest.raises(Refusal):
            accept_pack(copy, pack, commit)
    assert objects_in(copy) == []


@pytest.mark.parametrize("limit", ["PACK_BYTES_MAX", "OBJECT_BYTES_MAX", "INFLATED_BYTES_MAX", "OBJECTS_MAX"])
def test_both_ends_refuse_a_pack_past_a_limit(local, copy, monkeypatch, limit):
    commit = local.commit()
    pack = make_pack(local.path, commit, [])
    monkeypatch.setattr(packs, limit, 2)
    with pytest.raises(Refusal, match="more than 2"):
        make_pack(local.path, commit, [])
    with pytest.raises(Refusal, match="more than 2"):
        accept_pack(copy, pack, commit)
