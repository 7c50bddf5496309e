"""The base of our own records, and how they are digested."""

import hashlib

import msgspec


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Frozen and strict: a field that this release does not know fails to decode."""


class Private(Record, frozen=True):
    """A record that holds users' content, which must not reach a log or a traceback through `repr`."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}, private>"

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return []


encode = msgspec.json.Encoder(order="deterministic").encode


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(value: object) -> str:
    """SHA-256 of the compact JSON form of `value`."""
    return sha256(encode(value))
