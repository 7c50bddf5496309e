"""What a tree has that its parents' trees lack. Unlike libgit2's diff, this never enters an unchanged folder."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pygit2
from pygit2.enums import FileMode, ObjectType

from onceward.providers.git.history import load_commit
from onceward.providers.git.store import missing, too_large

ENTRIES_MAX = 1_000_000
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
    """A path that differs from every parent: a file in all versions that have it, or a folder in all."""

    path: bytes
    new: Entry | None
    old: Sequence[Entry | None]  # One for each parent.


class Comparison:
    """Compares the commits of one push. A few small trees can nest into billions of paths, so it keeps count."""

    def __init__(self, repo: pygit2.Repository) -> None:
        self.repo = repo
        self._entries = 0

    def differences(self, commit: str, parents: Sequence[str]) -> Iterator[Difference]:
        """Changed files, and new folders before their contents. The root has the empty path."""
        new, *old = (Entry(load_commit(self.repo, oid).tree_id, FileMode.TREE) for oid in (commit, *parents))
        stack = [] if new in old else [Difference(b"", new, old or [None])]
        while stack:
            found = stack.pop()
            self._count(found.path)
            is_folder = any(entry and entry.is_folder for entry in (found.new, *found.old))
            if found.new or not is_folder:
                yield found
            if is_folder:
                stack.extend(self._inside(found))

    def size_bytes(self, file: Entry) -> int:
        try:
            kind, size = self.repo.odb.read_header(file.oid)
        except KeyError:
            raise missing(file.oid) from None
        if kind != ObjectType.BLOB:
            raise missing(file.oid)
        return size

    def _inside(self, folder: Difference) -> Iterator[Difference]:
        new, *old = (self._listing(entry) for entry in (folder.new, *folder.old))
        prefix = folder.path + b"/" if folder.path else b""
        for key in sorted({key for key, _ in new.items() ^ old[0].items()}, reverse=True):
            entry, before = new.get(key), [listing.get(key) for listing in old]
            if entry not in before:
                yield Difference(prefix + key[0], entry and Entry(*entry), [was and Entry(*was) for was in before])

    def _listing(self, folder: Entry | None) -> dict[tuple[bytes, bool], tuple[pygit2.Oid, int]]:
        """Keyed by name and kind, so that a file which became a folder is a deletion and an addition."""
        if folder is None:
            return {}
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
