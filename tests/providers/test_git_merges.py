"""What a merge does beyond joining its parents, and what a small push may cost to compare."""

import itertools
import tracemalloc

import pygit2
import pytest

from onceward.fsm.errors import Refusal
from onceward.operations.gate import Gate
from onceward.providers.git import changes, packs, trees

OWNERS = "docs/CODEOWNERS"


class Commits:
    def __init__(self, path):
        self.repo, self._serial = pygit2.init_repository(path, bare=True), itertools.count()

    def add(self, files, *parents, date=10**9):
        """A commit with exactly these files. All share one date, so that none can help to find a fork."""
        index, who = pygit2.Index(), pygit2.Signature("Bot", "bot@example.test", date, 0)
        for path, text in files.items():
            index.add(pygit2.IndexEntry(path, self.repo.create_blob(text.encode()), pygit2.enums.FileMode.BLOB))
        tree = index.write_tree(self.repo)
        return str(self.repo.create_commit(None, who, who, f"Work {next(self._serial)}", tree, list(parents)))

    def review(self, tip, *without):
        return Gate("a/b").review_commits(changes.history(self.repo, tip, without))

    def changed(self, tip, *without):
        return {file.path: file.status for file in self.review(tip, *without).files}


@pytest.fixture
def commits(tmp_path):
    return Commits(tmp_path)


@pytest.mark.parametrize("parents", ["main old", "old main", "work main", "main middle old"])
def test_a_merge_that_takes_files_back_is_shown_and_reviewed(commits, parents):
    before, after = {"auth": "pass\n", "hole": "open\n"}, {"auth": "check\n", OWNERS: "* @ada\n"}
    old = commits.add(before)
    middle = commits.add(after, old)
    named = {"old": old, "middle": middle, "main": commits.add(after, middle), "work": commits.add(before, old)}
    merge, forge_has = commits.add(before, *map(named.get, parents.split())), (named["work"], named["main"])
    assert commits.changed(merge, *forge_has) == {"auth": "modified", OWNERS: "deleted", "hole": "added"}
    assert [finding.name for finding in commits.review(merge, *forge_has).findings] == [f"protected-path:{OWNERS}"]
    assert "-check\n+pass\n" in changes.patches(commits.repo, merge, forge_has)


def test_a_line_that_a_merge_takes_back_is_shown_whichever_parent_is_first(commits):
    old = commits.add({"auth": "start\n"})
    main = commits.add({"auth": "start\ncheck\n"}, old)
    merge = commits.add({"auth": "comment\nstart\n"}, old, main)
    assert "\n-check\n" in changes.patches(commits.repo, merge, [main])


def test_honest_merges_of_the_base_change_nothing_however_often(commits):
    main = commits.add({OWNERS: "0", "gone": "x"})
    work = commits.add({OWNERS: "0", "gone": "x", "docs/ours": "y"}, main)
    for number in "123":
        main = commits.add({OWNERS: number}, commits.add({OWNERS: "between"}, main))
        pushed, work = work, commits.add({OWNERS: number, "docs/ours": "y"}, work, main)
        assert commits.changed(work, pushed, main) == {}


def test_a_merge_of_an_unrelated_history_changes_nothing(commits):
    ours, theirs = commits.add({"a": "1"}), commits.add({OWNERS: "2"})
    assert commits.changed(commits.add({"a": "1", OWNERS: "2"}, ours, theirs), ours, theirs) == {}


def test_false_dates_cannot_pass_an_older_commit_off_as_the_fork(commits):
    first = commits.add({})
    holed = commits.add({"hole": "open"}, first)
    line = main = commits.add({}, holed)
    for _ in range(70):
        line = commits.add({}, line, date=1)
    merge = commits.add({"hole": "open"}, holed, commits.add({}, line, first))
    assert commits.changed(merge, main) == {"hole": "added"}


def test_of_two_forks_the_merge_cannot_choose_the_one_that_suits_it(commits):
    root = commits.add({})
    one, other = commits.add({"hole": "open"}, root), commits.add({}, root)
    main = commits.add({}, commits.add({"hole": "open"}, one, other))
    merge = commits.add({"hole": "open"}, commits.add({"hole": "open"}, other, one), main)
    assert commits.changed(merge, main) == {"hole": "added"}


def test_the_search_for_forks_has_a_limit(commits, monkeypatch):
    line = root = commits.add({})
    for _ in range(20):
        line = commits.add({}, line)
    monkeypatch.setattr("onceward.providers.git.forks.STEPS_MAX", 10)
    with pytest.raises(Refusal, match="more than 10 steps"):
        commits.review(commits.add({}, root, line), line)


def test_a_commit_has_a_limited_number_of_parents(commits):
    parents = [commits.add({}) for _ in range(17)]
    packs.make_pack(commits.repo.path, commits.add({}, *parents[:16]), ())
    with pytest.raises(Refusal, match="more than 16 parents"):
        packs.make_pack(commits.repo.path, commits.add({}, *parents), ())


@pytest.mark.parametrize(("limit", "value"), [("LISTED_BYTES_MAX", 20_000), ("FOLDER_BYTES_MAX", 2_000)])
def test_entries_that_do_not_differ_count_towards_a_limit(commits, monkeypatch, limit, value):
    same = {f"file{number}": "" for number in range(100)}
    tip = base = commits.add(same)
    for number in "12345":
        tip = commits.add(same | {"last": number}, tip)
    monkeypatch.setattr(trees, limit, value)
    with pytest.raises(Refusal, match=f"more than {value:,} bytes"):
        packs.make_pack(commits.repo.path, tip, [base])


def test_earlier_versions_count_towards_a_limit(commits, monkeypatch):
    base = commits.add({"a": "x" * 101})
    monkeypatch.setattr(changes, "CONTENT_BYTES_MAX", 100)
    with pytest.raises(Refusal, match="more than 100 bytes"):
        commits.review(commits.add({}, base), base)


@pytest.mark.parametrize("before", [{}, {"a": "first\n"}], ids=["added", "modified"])
def test_the_memory_for_a_file_follows_its_bytes_and_not_its_lines(commits, before):
    base, text = commits.add(before), "\u200d" + "\n" * 2**19
    tip = commits.add({"a": text}, base)
    commits.review(base)
    Gate("a/b").review_text("body", "Loads the rules.")
    tracemalloc.start()
    [file] = commits.review(tip, base).files
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (file.lines_added, file.lines_removed) == (2**19, len(before))
    assert peak_bytes < 10 * len(text)
