"""A bundle: one JSON document, whose content is sealed by a digest of its exact bytes."""

from typing import Literal

import msgspec

from onceward.fsm.errors import UsageError
from onceward.fsm.journal.evidence import Evidence
from onceward.fsm.journal.history import Link
from onceward.fsm.records import Operation
from onceward.fsm.values import Private, Record, encode, sha256

BUNDLE_FORMAT = 1
BUNDLE_BYTES_MAX = 128 * 1024 * 1024
_OPENING = b'{"onceward_bundle":'

Absence = Literal["pruned", "holds a credential"]


class BundledOperation(Private, frozen=True, kw_only=True):
    """`documents` are its intent and snapshots, by digest. Only an operation that was attempted has any."""

    record: Operation
    history: tuple[Link, ...]
    documents: dict[str, msgspec.Raw]
    missing: dict[str, Absence]


class BundledRun(Private, frozen=True):
    repository: str
    run: Evidence


class Content(Private, frozen=True, kw_only=True):
    exported_at: float
    exported_by: str
    operations: tuple[BundledOperation, ...]
    evidence: tuple[BundledRun, ...]


class _Envelope(Record, frozen=True):
    onceward_bundle: int
    sha256: str
    content: msgspec.Raw


class _Version(msgspec.Struct):
    onceward_bundle: int


class Unsound(Exception):
    """The bytes are not a whole bundle that this release can read."""


def seal(content: bytes) -> bytes:
    return encode(_Envelope(BUNDLE_FORMAT, sha256(content), msgspec.Raw(content)))


def write(content: Content) -> bytes:
    data = seal(encode(content))
    if len(data) > BUNDLE_BYTES_MAX:
        message = f"The bundle would be over {BUNDLE_BYTES_MAX:,} bytes. `onceward prune` deletes old outputs."
        raise UsageError("too_large", message)
    return data


def read(data: bytes) -> Content:
    if len(data) > BUNDLE_BYTES_MAX:
        raise Unsound(f"The file is over {BUNDLE_BYTES_MAX:,} bytes, which no bundle is.")
    if not _OPENING.startswith(data[: len(_OPENING)]):
        raise Unsound("The file does not begin as a bundle does. It is something else, or was changed.")
    try:
        version = msgspec.json.decode(data, type=_Version).onceward_bundle
        if version != BUNDLE_FORMAT:
            raise Unsound(f"The bundle has format {version}, and this release reads {BUNDLE_FORMAT}. Upgrade Onceward.")
        content = bytes(msgspec.json.decode(data, type=_Envelope).content)
        if data != seal(content):
            raise Unsound("The bundle does not match its digest: it was changed after it was exported.")
        return msgspec.json.decode(content, type=Content)
    except msgspec.ValidationError as error:
        raise Unsound(f"The bundle was changed, or holds a newer kind of record: {str(error)[:200]!a}.") from None
    except msgspec.DecodeError, UnicodeError, RecursionError:
        raise Unsound("The bundle is not whole JSON: its end is cut off, or it was changed.") from None
