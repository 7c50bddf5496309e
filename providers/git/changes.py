"""What new commits do to files: as records for the input gate, and as patches for an approver."""

import io
import re
from collections.abc import Iterator, Sequence

import pygit2
from pygit2.enums import DiffOption

from onceward.providers.git.history import describe, new_commits, readable
from onceward.providers.git.store import too_large
from onceward.providers.git.trees import Comparison, Difference, Entry
from onceward.providers.ports import Change, History, LfsPointer

BLOB_BYTES_MAX = 32 * 2**20  # A larger file is reported as `unread`.
CONTENT_BYTES_MAX = 4 * 2**30  # All new versions of files in one push, uncompressed.
PREVIEW_BYTES_MAX = 2 * 2**20
_BINARY_PROBE_BYTES = 8000  # Git calls a file binary if it has a NUL this early.
_LFS_POINTER_BYTES_MAX = 1024
_LFS_POINTER = re.compile(
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n(?:ext-.*\n)*"
    rb"oid sha256:([0-9a-f]{64})\r?\nsize (\d{1,18})\s*"
)


def history(repo: pygit2.Repository, tip: str, without: Sequence[str]) -> History:
    files = _Files(repo)
    commits = new_commits(repo, tip, without)
    return ((describe(repo, oid), map(files.change, files.changed(oid, parents))) for oid, parents in commits.items())


def patches(repo: pygit2.Repository, tip: str, without: Sequence[str]) -> str:
    shown = bytearray()
    for piece in _patch_pieces(repo, tip, without):
        shown += piece
        if len(shown) > PREVIEW_BYTES_MAX:
            return readable(bytes(shown[:PREVIEW_BYTES_MAX])) + (
                f"\n\n[The preview stops here, after {PREVIEW_BYTES_MAX:,} bytes. The push goes on to {tip}.]\n"
            )
    return readable(bytes(shown))


def _patch_pieces(repo: pygit2.Repository, tip: str, without: Sequence[str]) -> Iterator[bytes]:
    files = _Files(repo)
    for oid, parents in new_commits(repo, tip, without).items():
        commit = describe(repo, oid)
        merge = "Merge: files that differ from every parent, compared with the first\n" if len(parents) > 1 else ""
        # Indented, so that a message cannot pass for a patch.
        message = "".join(f"    {line}\n" for line in commit.message.splitlines())
        yield f"commit {oid}\n{merge}Author: {commit.author}\n\n{message}\n".encode()
        yield from map(files.patch, files.changed(oid, parents))
        yield b"\n"


class _Files:
    def __init__(self, repo: pygit2.Repository) -> None:
        self._trees = Comparison(repo)
        self._content_bytes = 0

    def changed(self, commit: str, parents: Sequence[str]) -> Iterator[Difference]:
        return (found for found in self._trees.differences(commit, parents) if not (found.new and found.new.is_folder))

    def change(self, found: Difference) -> Change:
        path, size = readable(found.path), self._size_bytes(found.new)
        status = "deleted" if found.new is None else "modified" if any(found.old) else "added"
        self._content_bytes += size
        if self._content_bytes > CONTENT_BYTES_MAX:
            raise too_large(f"more than {CONTENT_BYTES_MAX:,} bytes of new file content")
        new = self._read(found.new)
        if new is None or _is_binary(new):
            return Change(path, status, size, new is not None, new or b"", 0, 0, unread=new is None)
        lines = io.BytesIO(new).readlines()
        edits = [_edit(self._read_old(entry) or b"", new, len(lines)) for entry in found.old]
        added = sorted(set.intersection(*(numbers for numbers, _ in edits)))
        text, removed = b"".join(lines[number] for number in added), min(count for _, count in edits)
        pointer = _LFS_POINTER.fullmatch(new) if size < _LFS_POINTER_BYTES_MAX else None
        lfs = LfsPointer(pointer[1].decode(), int(pointer[2])) if pointer else None
        return Change(path, status, size, False, text, len(added), removed, lfs)

    def patch(self, found: Difference) -> bytes:
        before, path = found.old[0], readable(found.path)
        name = path if path.isprintable() else ascii(path)
        header = f"diff --git a/{name} b/{name}\n"
        if before and found.new and before.mode != found.new.mode:
            header += f"old mode {before.mode:o}\nnew mode {found.new.mode:o}\n"
        elif found.new and not before:
            header += f"new file mode {found.new.mode:o}\n"
        elif before and not found.new:
            header += f"deleted file mode {before.mode:o}\n"
        old, new = self._read_old(before), self._read(found.new)
        if old is None or new is None or _is_binary(new):
            return f"{header}Not shown: binary or too large, now {self._size_bytes(found.new):,} bytes\n".encode()
        source, target = f"a/{name}" if before else "/dev/null", f"b/{name}" if found.new else "/dev/null"
        old = b"" if _is_binary(old) else old
        _, start, hunks = pygit2.Patch.create_from(old, new, flag=DiffOption.FORCE_TEXT).data.partition(b"\n@@")
        return (f"{header}--- {source}\n+++ {target}" if hunks else header).encode() + start + hunks

    def _size_bytes(self, entry: Entry | None) -> int:
        return 0 if entry is None or entry.is_submodule else self._trees.size_bytes(entry)

    def _read(self, entry: Entry | None) -> bytes | None:
        """The content, which is empty for an absent file and `None` for one too large to read."""
        if entry is None:
            return b""
        if entry.is_submodule:
            return f"Subproject commit {entry.oid}\n".encode()
        return None if self._size_bytes(entry) > BLOB_BYTES_MAX else self._trees.repo.odb.read(entry.oid)[1]

    def _read_old(self, entry: Entry | None) -> bytes | None:
        # A partial clone may lack an earlier version. Every line then counts as added, which hides nothing.
        return self._read(entry) if entry and (entry.is_submodule or entry.oid in self._trees.repo.odb) else b""


def _is_binary(content: bytes) -> bool:
    return b"\0" in content[:_BINARY_PROBE_BYTES]


def _edit(old: bytes, new: bytes, new_lines: int) -> tuple[set[int], int]:
    """The indexes of the lines that `new` adds, and how many lines it removes."""
    if not old or _is_binary(old):
        return set(range(new_lines)), 0
    patch = pygit2.Patch.create_from(old, new, flag=DiffOption.FORCE_TEXT, context_lines=0)
    added = {hunk.new_start - 1 + offset for hunk in patch.hunks for offset in range(hunk.new_lines)}
    return added, patch.line_stats[2]
