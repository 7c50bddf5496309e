"""The gate on every part of a real commit object."""

import pygit2
import pytest

from onceward.operations.gate import Gate
from onceward.providers.git import changes

TOKEN = "0f1e2d3c4b" * 4
KEY = "ghp_" + "Zq8xW3vT7nB2mK9dF4hJ6sL1pR5yC0gA3eU7"
SIGNATURE = "-----BEGIN PGP SIGNATURE-----\n \n {}\n =abcd\n -----END PGP SIGNATURE-----\n"


def review(path, committer="Bot", header="", tail=""):
    repo, rest = pygit2.init_repository(path, bare=True), "<bot@example.test> 1700000000 +0000"
    raw = f"tree {repo.TreeBuilder().write()}\nauthor Bot {rest}\ncommitter {committer} {rest}\n{header}\nWork\n{tail}"
    commit = str(repo.odb.write(pygit2.enums.ObjectType.COMMIT, raw.encode()))
    reviewed = Gate("a/b", credentials=[TOKEN]).review_commits(changes.history(repo, commit, ()))
    assert [(each.author, each.subject) for each in reviewed.commits] == [("Bot <bot@example.test>", "Work")]
    return [finding.code for finding in reviewed.findings]


@pytest.mark.parametrize(("value", "code"), [(TOKEN, "credential"), (KEY, "secret")], ids=["credential", "secret"])
@pytest.mark.parametrize(
    ("part", "form"), [("committer", "{}"), ("header", "note {}\n"), ("header", "gpgsig {}\n"), ("tail", "\0 {}\n")]
)
def test_no_part_of_a_commit_goes_unread(tmp_path, part, form, value, code):
    assert review(tmp_path, **{part: form.format(value)}) == [code]


@pytest.mark.parametrize("start", ["gpgsig ", f"mergetag object {'1' * 40}\n type commit\n \n Fixes x/y#1\n "])
def test_a_signature_is_searched_only_for_the_credentials_in_use(tmp_path, start):
    by_chance = "AIza" + KEY[4:39]
    assert review(tmp_path, header=f"note {by_chance}\n") == ["secret"]
    assert review(tmp_path, header=start + SIGNATURE.format(by_chance)) == []
    assert review(tmp_path, header=start + SIGNATURE.format(TOKEN)) == ["credential"]
