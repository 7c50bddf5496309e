"""Which commits are new, at a cost that follows their number and not the length of history.

libgit2's own walk stops silently at a shallow boundary, and cannot be interrupted at a limit.
"""

import heapq
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pygit2
from pygit2.enums import ObjectType

from onceward.fsm.errors import Refusal
from onceward.providers.git.store import is_shallow, missing, too_large
from onceward.providers.ports import Commit

COMMITS_MAX = 20_000
# How far to read on once dates say that the answer is known, since clocks tie and run backwards. Worse skew can
# only make an old commit look new, never the reverse.
_SKEW_COMMITS = 64
_PARENTS = re.compile(rb"tree [0-9a-f]{40}\n((?:parent [0-9a-f]{40}\n)*)")
_DATE = re.compile(rb"^committer [^\n]*> (\d{1,18})", re.MULTILINE)


class Node(NamedTuple):
    date: int
    parents: Sequence[str]


def read_node(repo: pygit2.Repository, oid: str) -> Node | None:
    """Read from the raw commit, because libgit2 hides the parents of one at a shallow boundary."""
    try:
        kind, data = repo.odb.read(oid)
    except KeyError:
        return None
    if kind != ObjectType.COMMIT or not (header := _PARENTS.match(data)):
        return None
    date = _DATE.search(data)
    return Node(int(date[1]) if date else 0, header[1].decode().split()[1::2])


class _Walk:
    """Goes back from a tip and from the excluded commits together, newest first, until the two sides have met."""

    def __init__(self, repo: pygit2.Repository, tip: str, without: Iterable[str]) -> None:
        self.new: dict[str, Sequence[str]] = {}  # Visited and not excluded so far, with their parents.
        self._repo = repo
        self._nodes: dict[str, Node | None] = {}
        self._queue: list[tuple[int, int, str, Node]] = []
        self._order = itertools.count()
        self._excluded: set[str] = set()
        self._pending: set[str] = set()
        self._absent: set[str] = set()
        self._exclude(without)
        self._reach(tip)
        if self._nodes[tip] is None:
            raise missing(tip)

    def __iter__(self) -> Iterator[Node]:
        """Yields each commit that the tip reaches before the excluded side does."""
        oldest, spare = float("inf"), _SKEW_COMMITS
        while self._queue and (self._pending or (spare and self.new)):
            *_, oid, node = heapq.heappop(self._queue)
            if oid in self._excluded:
                spare -= not self._pending and node.date <= oldest
                self._exclude(node.parents)
                continue
            self._pending.remove(oid)
            self.new[oid], oldest = node.parents, min(oldest, node.date)
            for parent in node.parents:
                self._reach(parent)
            yield node
        if self._absent:
            raise incomplete(self._repo, min(self._absent))

    def _reach(self, oid: str) -> None:
        if oid in self._nodes:
            return
        node = self._nodes[oid] = read_node(self._repo, oid)
        if node:
            heapq.heappush(self._queue, (-node.date, next(self._order), oid, node))
        if oid not in self._excluded:
            (self._pending if node else self._absent).add(oid)

    def _exclude(self, oids: Iterable[str]) -> None:
        stack = list(oids)
        while stack:
            oid = stack.pop()
            self._excluded.add(oid)
            self._pending.discard(oid)
            self._absent.discard(oid)
            self._reach(oid)
            stack.extend(self.new.pop(oid, ()))


def incomplete(repo: pygit2.Repository, absent: str) -> Refusal:
    if not is_shallow(repo):
        return missing(absent)
    return Refusal(
        "history_shallow",
        "This clone is too shallow to show how the commit relates to the forge's. Run `git fetch --unshallow`.",
        next="git fetch --unshallow",
    )


def descends(repo: pygit2.Repository, commit: str, ancestor: str) -> bool:
    walk = _Walk(repo, commit, [ancestor])
    if not is_shallow(repo) and read_node(repo, ancestor) is None:
        return False
    return commit == ancestor or any(ancestor in node.parents for node in walk)


def new_commits(repo: pygit2.Repository, tip: str, without: Sequence[str]) -> dict[str, Sequence[str]]:
    """The commits of `tip` that none of `without` has, each with its parents and after them."""
    walk = _Walk(repo, tip, without)
    for _ in walk:
        check_count(len(walk.new))
    return oldest_first(tip, walk.new)


def check_count(commits: int) -> None:
    if commits > COMMITS_MAX:
        raise too_large(f"more than {COMMITS_MAX:,} new commits")


def oldest_first(tip: str, parents: Mapping[str, Sequence[str]]) -> dict[str, Sequence[str]]:
    ordered: dict[str, Sequence[str]] = {}
    seen: set[str] = set()
    stack = [(tip, False)]
    while stack:
        oid, parents_placed = stack.pop()
        if parents_placed:
            ordered[oid] = parents[oid]
        elif oid in parents and oid not in seen:
            seen.add(oid)
            stack.append((oid, True))
            stack.extend((parent, False) for parent in reversed(parents[oid]))
    return ordered


def load_commit(repo: pygit2.Repository, oid: str) -> pygit2.Commit:
    commit = repo.get(oid)
    if not isinstance(commit, pygit2.Commit):
        raise missing(oid)
    return commit


def describe(repo: pygit2.Repository, oid: str) -> Commit:
    commit = load_commit(repo, oid)
    author = b"%s <%s>" % (commit.author.raw_name, commit.author.raw_email)
    return Commit(oid, readable(author), readable(commit.raw_message))


def describe_whole(repo: pygit2.Repository, oid: str) -> Commit:
    """With every byte that a push would publish: the headers follow the author's line, and a NUL ends nothing."""
    author = describe(repo, oid).author
    headers, _, message = repo.odb.read(oid)[1].partition(b"\n\n")
    return Commit(oid, f"{author}\n{readable(_PARENTS.sub(b'', headers, count=1))}", readable(message))


def readable(data: bytes) -> str:
    """Git stores bytes. Those that are not UTF-8 are shown as escapes, so two names never look alike."""
    return data.decode(errors="backslashreplace")
