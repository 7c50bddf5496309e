"""What a commit changes in its parents' trees. Unlike libgit2's diff, this never enters an unchanged folder."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import pygit2
from pygit2.enums import FileMode, ObjectType

from onceward.providers.git.history import load_commit
from onceward.providers.git.store import missing, too_large

ENTRIES_MAX = 1_000_000
LISTED_BYTES_MAX = 512 * 2**20  # Every version of every folder that is compared: some twelve million entries.
FOLDER_BYTES_MAX = 32 * 2**20
PARENTS_MAX = 16
PATH_BYTES_MAX = 4096


class Entry(NamedTuple):
    oid: pygit2.Oid
    mode: int

    @property
    def is_folder(self) -> bool:
        return self.mode == FileMode.TREE

    @property
    def is_submodule(self) -> bool:
        return self.mode == FileMode.COMMIT


class Difference(NamedTuple):
    """A path that a commit changes: a file in all versions that have it, or a folder in all."""

    path: bytes
    new: Entry | None
    old: Sequence[Entry | None]  # What it replaces: one for each parent that it overrides.


# The commits that have one path, and what they have there. Unrelated histories fork at `None`, which has nothing.
_Versions = Mapping[str | None, Entry]
_Forks = Mapping[frozenset[str], Sequence[str | None]]  # Of each two parents.


class Comparison:
    """Compares the commits of one push. A few small trees can nest into billions of paths, so it keeps count.

    A merge changes a path that differs from every parent. Given `forks`, it also changes one where it takes one
    parent's version and so discards what another did since the two forked.
    """

    def __init__(self, repo: pygit2.Repository, forks: Callable[[str, str], Sequence[str]] | None = None) -> None:
        self.repo, self._forks = repo, forks
        self._roots: dict[str, Entry] = {}
        self._entries = self._listed_bytes = 0

    def differences(self, commit: str, parents: Sequence[str]) -> Iterator[Difference]:
        """Changed files, and new folders before their contents. The root has the empty path."""
        if len(parents) > PARENTS_MAX:
            raise too_large(f"a commit with more than {PARENTS_MAX} parents")
        pairs = combinations(dict.fromkeys(parents), 2)
        forks: _Forks = {frozenset(pair): self._forks(*pair) or [None] for pair in pairs} if self._forks else {}
        compared = {commit, *parents}.union(oid for each in forks.values() for oid in each if oid)
        stack: list[tuple[bytes, _Versions]] = [(b"", {oid: self._root(oid) for oid in compared})]
        while stack:
            path, versions = stack.pop()
            if not (old := _overridden(versions, commit, parents, forks)):
                continue
            self._count(path)
            new = versions.get(commit)
            is_folder = any(entry and entry.is_folder for entry in (new, *old))
            if new or not is_folder:
                yield Difference(path, new, old)
            if is_folder:
                stack.extend(self._inside(path, versions, commit, parents))

    def size_bytes(self, entry: Entry) -> int:
        try:
            kind, size = self.repo.odb.read_header(entry.oid)
        except KeyError:
            raise missing(entry.oid) from None
        if kind != (ObjectType.TREE if entry.is_folder else ObjectType.BLOB):
            raise missing(entry.oid)
        return size

    def _root(self, commit: str) -> Entry:
        if commit not in self._roots:
            self._roots[commit] = Entry(load_commit(self.repo, commit).tree_id, FileMode.TREE)
        return self._roots[commit]

    def _inside(
        self, path: bytes, folders: _Versions, commit: str, parents: Sequence[str]
    ) -> Iterator[tuple[bytes, _Versions]]:
        """The entries of a folder that differ from some parent's."""
        listings = {oid: self._listing(folder) for oid, folder in folders.items()}
        new, old = listings.get(commit, {}), [listings.get(parent, {}) for parent in parents] or [{}]
        prefix = path + b"/" if path else b""
        for key in sorted({key for listing in old for key, _ in new.items() ^ listing.items()}, reverse=True):
            self._count_listing(len(prefix) + len(listings))  # Looking an entry up in each costs too.
            yield prefix + key[0], {oid: Entry(*listing[key]) for oid, listing in listings.items() if key in listing}

    def _listing(self, folder: Entry) -> dict[tuple[bytes, bool], tuple[pygit2.Oid, int]]:
        """Keyed by name and kind, so that a file which became a folder is a deletion and an addition."""
        self._count_listing(self.size_bytes(folder))
        tree = self.repo.get(folder.oid)
        if not isinstance(tree, pygit2.Tree):
            raise missing(folder.oid)
        listing = {(item.raw_name or b"", item.type_str == "tree"): (item.id, int(item.filemode)) for item in tree}
        if len(listing) != len(tree):
            # The twin would be pushed without having been looked at.
            raise pygit2.GitError(f"tree {folder.oid} has two entries of one name")
        return listing

    def _count(self, path: bytes) -> None:
        self._entries += 1
        if self._entries > ENTRIES_MAX:
            raise too_large(f"more than {ENTRIES_MAX:,} changes to files and folders")
        if len(path) > PATH_BYTES_MAX:
            raise too_large(f"a path of more than {PATH_BYTES_MAX:,} bytes")

    def _count_listing(self, size_bytes: int) -> None:
        self._listed_bytes += size_bytes
        if size_bytes > FOLDER_BYTES_MAX:
            raise too_large(f"a folder that takes more than {FOLDER_BYTES_MAX:,} bytes to list")
        if self._listed_bytes > LISTED_BYTES_MAX:
            raise too_large(f"more than {LISTED_BYTES_MAX:,} bytes of folder listings to compare")


def _overridden(versions: _Versions, commit: str, parents: Sequence[str], forks: _Forks) -> list[Entry | None]:
    """The parents' versions that `commit` replaces, but for those that merely give way to another parent's change."""
    new = versions.get(commit)
    sources = [parent for parent in parents if versions.get(parent) == new]

    def gives_way(parent: str, source: str) -> bool:
        return all(versions.get(fork) == versions.get(parent) for fork in forks.get(frozenset((parent, source)), ()))

    others = (parent for parent in parents if parent not in sources)
    old = [versions.get(parent) for parent in others if not any(gives_way(parent, source) for source in sources)]
    return old if parents else [None]
