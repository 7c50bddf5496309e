"""How a worker's commits travel to a broker: as a Git pack without deltas.

pygit2 cannot index a pack that it did not fetch. Without deltas one is read in a single pass, and each object
states its size before it is inflated, so that every limit holds before memory is spent.
"""

import hashlib
import struct
import tempfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pygit2
from pygit2.enums import ObjectType

from onceward.fsm.errors import Refusal
from onceward.providers.git.fetch import tips
from onceward.providers.git.history import check_count, new_commits, oldest_first, read_node
from onceward.providers.git.store import missing, opened, too_large
from onceward.providers.git.trees import Comparison

PACK_BYTES_MAX = 256 * 2**20
OBJECT_BYTES_MAX = 256 * 2**20
INFLATED_BYTES_MAX = 2 * 2**30
OBJECTS_MAX = 250_000
ADOPTED_OBJECTS_MAX = 1000  # Each takes a file. More are better fetched as one pack.
_HEADER = struct.Struct(">8sI")
_SIGNATURE = b"PACK\0\0\0\2"
_CHECKSUM_BYTES = 20
_CHUNK_BYTES = 16_384

EMPTY = _HEADER.pack(_SIGNATURE, 0) + hashlib.sha1(_HEADER.pack(_SIGNATURE, 0), usedforsecurity=False).digest()


def tracking_tips(path: str | Path, remote: str) -> dict[str, str]:
    """The commit that each of the remote's branches was last seen at."""
    prefix = f"refs/remotes/{remote}/"
    with opened(path) as repo:
        return {name.removeprefix(prefix): str(oid) for name, oid in tips(repo, prefix).items()}


def make_pack(path: str | Path, commit: str, without: Sequence[str]) -> bytes:
    with opened(path) as repo:
        objects = _objects(repo, new_commits(repo, commit, without))
        pack, inflated_bytes = bytearray(_HEADER.pack(_SIGNATURE, len(objects))), 0
        for oid in objects:
            kind, size = repo.odb.read_header(oid)
            inflated_bytes += size
            _check_limits(objects=len(objects), object_bytes=size, inflated_bytes=inflated_bytes)
            pack += _object_header(kind, size) + zlib.compress(repo.odb.read(oid)[1])
            _check_limits(pack_bytes=len(pack) + _CHECKSUM_BYTES)
    return bytes(pack + _checksum(pack))


def open_copy(folder: str | Path) -> None:
    """Create the bare copy if it is missing. It appears whole or not at all, however many callers race."""
    folder = Path(folder)
    if (folder / "HEAD").exists():
        return
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        fresh = Path(scratch, "copy")
        fresh.mkdir(0o700)
        pygit2.init_repository(fresh, bare=True).free()
        try:
            fresh.rename(folder)
        except OSError:
            if not (folder / "HEAD").exists():
                raise


def open_borrower(folder: Path, copies: Sequence[Path]) -> None:
    """Create a repository that reads the objects of these copies, and keeps what is added to it to itself."""
    for copy in copies:
        open_copy(copy)
    (folder / "objects" / "info").mkdir(parents=True)
    (folder / "objects" / "info" / "alternates").write_bytes(b"".join(b"%s/objects\n" % bytes(each) for each in copies))
    (folder / "refs").mkdir()
    (folder / "HEAD").write_text("ref: refs/heads/none\n")
    (folder / "config").write_text("[core]\nbare = true\n")


def held(copies: Sequence[Path], commits: Sequence[str]) -> list[str]:
    """Those of `commits` that one of the copies has."""
    found: set[str] = set()
    for folder in copies:
        open_copy(folder)
        with opened(folder) as copy:
            found.update(commit for commit in commits if commit in copy.odb)
    return sorted(found)


def accept_pack(folder: str | Path, pack: bytes, commit: str) -> None:
    """Add `commit` to the copy if it is whole, and nothing else from the pack.

    Every commit in the copy is therefore whole, and a check can stop at the first that it finds there.
    `commit_missing` may only mean that the copy is behind the forge: fetch, and offer the pack again.
    """
    with opened(folder) as copy, tempfile.TemporaryDirectory(prefix="upload-", dir=folder) as scratch:
        quarantine = pygit2.init_repository(scratch, bare=True)
        quarantine.odb.add_disk_alternate(str(Path(copy.path, "objects")))
        try:
            for kind, data in _unpack(pack):
                quarantine.odb.write(kind, data)
            objects = _objects(quarantine, _uploaded_commits(quarantine, copy, commit))
        except pygit2.GitError, zlib.error, struct.error, IndexError, ValueError:
            raise Refusal(
                "pack_invalid", "The upload is not a sound pack of commits. Submit it again.", lasting=True
            ) from None
        for oid in objects:
            copy.odb.write(*quarantine.odb.read(oid))


def adopt(copy: pygit2.Repository, borrower: str | Path, commit: str) -> None:
    """Take `commit` over from a repository that borrows from the copy, unless it is large."""
    with opened(borrower) as source:
        objects = _objects(source, _uploaded_commits(source, copy, commit))
        if len(objects) <= ADOPTED_OBJECTS_MAX:
            for oid in objects:
                copy.odb.write(*source.odb.read(oid))


def _uploaded_commits(quarantine: pygit2.Repository, copy: pygit2.Repository, tip: str) -> dict[str, Sequence[str]]:
    parents: dict[str, Sequence[str]] = {}
    stack = [tip]
    while stack:
        oid = stack.pop()
        if oid in parents or read_node(copy, oid):
            continue
        if (node := read_node(quarantine, oid)) is None:
            raise missing(oid)
        parents[oid] = node.parents
        check_count(len(parents))
        stack.extend(node.parents)
    return oldest_first(tip, parents)


def _objects(repo: pygit2.Repository, commits: Mapping[str, Sequence[str]]) -> list[str]:
    """All that these commits add, shown to be present. Each commit comes after what it needs."""
    trees = Comparison(repo)
    objects: dict[str, None] = {}
    for commit, parents in commits.items():
        for _, entry, _ in trees.differences(commit, parents):
            if entry and not entry.is_submodule:
                if not entry.is_folder:
                    trees.size_bytes(entry)
                objects[str(entry.oid)] = None
        objects[commit] = None
    return list(objects)


def _unpack(pack: bytes) -> Iterator[tuple[int, bytes]]:
    body = memoryview(pack)[:-_CHECKSUM_BYTES]
    _check_limits(pack_bytes=len(pack))
    signature, count = _HEADER.unpack_from(body)
    if signature != _SIGNATURE or _checksum(body) != pack[-_CHECKSUM_BYTES:]:
        raise ValueError("not a pack")
    _check_limits(objects=count)
    at, inflated_bytes = _HEADER.size, 0
    for _ in range(count):
        kind, size, shift = body[at] >> 4 & 7, body[at] & 15, 4
        while body[at] & 128 and shift < 64:
            at += 1
            size |= (body[at] & 127) << shift
            shift += 7
        if kind not in (ObjectType.COMMIT, ObjectType.TREE, ObjectType.BLOB):
            raise ValueError("a tag or a delta")
        inflated_bytes += size
        _check_limits(object_bytes=size, inflated_bytes=inflated_bytes)
        data, at = _inflate(body, at + 1, size)
        yield kind, data
    if at != len(body):
        raise ValueError("bytes after the last object")


def _inflate(body: memoryview, at: int, size: int) -> tuple[bytes, int]:
    """The object that starts at `at`, and where it ends."""
    stream, data = zlib.decompressobj(), bytearray()
    while not stream.eof and len(data) <= size and (chunk := body[at : at + _CHUNK_BYTES]):
        data += stream.decompress(chunk, size + 1 - len(data))
        at += len(chunk)
    if not stream.eof or len(data) != size:
        raise ValueError("an object is not of its stated size")
    return bytes(data), at - len(stream.unused_data)


def _object_header(kind: int, size: int) -> bytearray:
    """The kind and the low four bits of the size, then seven bits a byte; a set top bit says that more follow."""
    header = bytearray([kind << 4 | size & 15])
    size >>= 4
    while size:
        header[-1] |= 128
        header.append(size & 127)
        size >>= 7
    return header


def _checksum(body: bytearray | memoryview) -> bytes:
    return hashlib.sha1(body, usedforsecurity=False).digest()


def _check_limits(*, pack_bytes: int = 0, objects: int = 0, object_bytes: int = 0, inflated_bytes: int = 0) -> None:
    for amount, limit, unit in (
        (pack_bytes, PACK_BYTES_MAX, "bytes to upload"),
        (objects, OBJECTS_MAX, "objects"),
        (object_bytes, OBJECT_BYTES_MAX, "bytes in one file"),
        (inflated_bytes, INFLATED_BYTES_MAX, "bytes of content"),
    ):
        if amount > limit:
            raise too_large(f"more than {limit:,} {unit}")
