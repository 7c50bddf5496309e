"""Kingfisher's secret rules in a form that loads in a millisecond.

Loading the library's own catalog takes seconds, so that is done once for each installation and the result is kept,
as Python keeps bytecode. A copy that is stale or damaged fails its digest and is derived again.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import msgspec
lazy import platformdirs

from onceward.fsm.values import Record
lazy from onceward.operations.gate.derive import derive

_DIGEST_BYTES = hashlib.sha256().digest_size


class Rule(Record, frozen=True, array_like=True):
    name: str
    keywords: bytes  # A pattern of plain words, one of which every match contains. Empty if none is known.
    patterns: tuple[bytes, ...]  # The secret's own, then those of the parts that must come with it.
    path: str | None  # The rule applies only to paths that match.
    definition: bytes  # A compressed rule file that holds this rule and those it depends on.


def load() -> tuple[Rule, ...]:
    key = _installation()
    name = f"secret-rules-{key.hex()[:16]}"
    for folder in _folders():
        with suppress(OSError):
            stored = (folder / name).read_bytes()
            digest, body = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if digest == _digest(key, body):
                return msgspec.msgpack.decode(body, type=tuple[Rule, ...])

    rules = derive()
    body = msgspec.msgpack.encode(rules)
    for folder in _folders():
        with suppress(OSError):  # With nowhere to write, each process derives the rules for itself.
            _store(folder / name, _digest(key, body) + body)
            break
    return rules


def _folders() -> Iterator[Path]:
    # Beside the bytecode first: CI jobs and sandboxes share an installation more often than a home.
    yield Path(__file__).with_name("__pycache__")

    yield platformdirs.user_cache_path("onceward")


def _installation() -> bytes:
    """Changes with the library or with our way of reading it. Asking for the version would cost 20 ms of imports."""
    library = find_spec("kingfisher_sdk")
    if library is None or library.origin is None:
        raise ModuleNotFoundError("kingfisher-secret-scanner is missing. Install Onceward again.")
    files = [*Path(library.origin).parent.glob("_native.*"), Path(__file__), Path(__file__).with_name("derive.py")]
    stamps = sorted((status.st_size, status.st_mtime_ns) for status in map(Path.stat, files))
    return hashlib.sha256(repr(stamps).encode()).digest()


def _digest(key: bytes, body: bytes) -> bytes:
    return hashlib.sha256(key + body).digest()


def _store(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_bytes(content)
    draft.replace(path)
