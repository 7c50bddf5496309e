"""What new commits do to files: as records for the input gate, and as patches for an approver."""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import compress

import pygit2
from pygit2.enums import DiffOption

from onceward.providers.git.forks import Forks
from onceward.providers.git.history import describe, describe_whole, new_commits, readable
from onceward.providers.git.store import too_large
from onceward.providers.git.trees import Comparison, Difference, Entry
from onceward.providers.ports import Change, History, LfsPointer

BLOB_BYTES_MAX = 32 * 2**20  # A larger file is reported as `unread`.
CONTENT_BYTES_MAX = 4 * 2**30  # All new versions of files in one push, uncompressed. Likewise all that they replace.
PREVIEW_BYTES_MAX = 2 * 2**20
_BINARY_PROBE_BYTES = 8000  # Git calls a file binary if it has a NUL this early.
# libgit2's diff takes some hundred bytes a line, so it gets only so many lines, and more as they are longer.
_DIFF_LINES = 100_000
_DIFF_BYTES_PER_LINE_MIN = 16
_LFS_POINTER_BYTES_MAX = 1024
_LFS_POINTER = re.compile(
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n(?:ext-.*\n)*"
    rb"oid sha256:([0-9a-f]{64})\r?\nsize (\d{1,18})\s*"
)


def history(repo: pygit2.Repository, tip: str, without: Sequence[str]) -> History:
    files = _Files(repo)
    commits = new_commits(repo, tip, without)
    return (
        (describe_whole(repo, oid), map(files.change, files.changed(oid, parents))) for oid, parents in commits.items()
    )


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
        merge = (
            "Merge: what it does beyond joining its parents, compared with each that it overrides\n"
            if len(parents) > 1
            else ""
        )
        # Indented, so that a message cannot pass for a patch.
        message = "".join(f"    {line}\n" for line in commit.message[:PREVIEW_BYTES_MAX].splitlines())
        yield f"commit {oid}\n{merge}Author: {commit.author}\n\n{message}\n".encode()
        for found in files.changed(oid, parents):
            yield from (files.patch(found, before) for before in dict.fromkeys(found.old))
        yield b"\n"


class _Files:
    def __init__(self, repo: pygit2.Repository) -> None:
        self._trees = Comparison(repo, Forks(repo).of)
        self._content_bytes = self._replaced_bytes = 0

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
        added = bytearray(b"\1") * _lines(new)
        removed = min(_unmark_kept(self._read_old(entry) or b"", new, added) for entry in found.old)
        text = _marked_lines(new, added)
        pointer = _LFS_POINTER.fullmatch(new) if size < _LFS_POINTER_BYTES_MAX else None
        lfs = LfsPointer(pointer[1].decode(), int(pointer[2])) if pointer else None
        return Change(path, status, size, False, text, added.count(1), removed, lfs)

    def patch(self, found: Difference, before: Entry | None) -> bytes:
        path = readable(found.path)
        name = path if path.isprintable() else ascii(path)
        header = f"diff --git a/{name} b/{name}\n"
        if before and found.new and before.mode != found.new.mode:
            header += f"old mode {before.mode:o}\nnew mode {found.new.mode:o}\n"
        elif found.new and not before:
            header += f"new file mode {found.new.mode:o}\n"
        elif before and not found.new:
            header += f"deleted file mode {before.mode:o}\n"
        old, new = self._read_old(before), self._read(found.new)
        old = b"" if old and _is_binary(old) else old
        if old is None or new is None or _is_binary(new) or not _can_diff(old, new):
            return f"{header}Not shown: binary or too large, now {self._size_bytes(found.new):,} bytes\n".encode()
        source, target = f"a/{name}" if before else "/dev/null", f"b/{name}" if found.new else "/dev/null"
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
        old = self._read(entry) if entry and (entry.is_submodule or entry.oid in self._trees.repo.odb) else b""
        self._replaced_bytes += len(old or b"")
        if self._replaced_bytes > CONTENT_BYTES_MAX:
            raise too_large(f"more than {CONTENT_BYTES_MAX:,} bytes of replaced or deleted file content")
        return old


def _is_binary(content: bytes) -> bool:
    return b"\0" in content[:_BINARY_PROBE_BYTES]


def _lines(content: bytes) -> int:
    return content.count(b"\n") + (content[-1:] not in (b"", b"\n"))


def _can_diff(old: bytes, new: bytes) -> bool:
    return _lines(old) + _lines(new) <= _DIFF_LINES + (len(old) + len(new)) // _DIFF_BYTES_PER_LINE_MIN


def _unmark_kept(old: bytes, new: bytes, added: bytearray) -> int:
    """Clear the byte in `added` of each line of `new` that comes from `old`. Returns how many lines are removed."""
    if not old or _is_binary(old):
        return 0
    if not new or not _can_diff(old, new):
        return _lines(old)  # As if it were written anew, which hides nothing.
    patch, kept_from = pygit2.Patch.create_from(old, new, flag=DiffOption.FORCE_TEXT, context_lines=0), 0
    for hunk in patch.hunks:
        if hunk.new_lines:
            start = hunk.new_start - 1
            added[kept_from:start] = bytes(start - kept_from)
            kept_from = start + hunk.new_lines
    added[kept_from:] = bytes(len(added) - kept_from)
    return patch.line_stats[2]


def _marked_lines(content: bytes, marks: bytearray) -> bytes:
    if 0 not in marks:
        return content
    text = io.BytesIO()
    text.writelines(compress(io.BytesIO(content), marks))
    return text.getvalue()
