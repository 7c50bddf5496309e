"""The form that Gitea's answers must have before they can be compared, and safe ways into ones that may lack it."""

import re
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Annotated, Any

import msgspec

from onceward.fsm.findings import Finding, mismatch
from onceward.operations.correction.records import SOURCE_COLLECTIONS, Readback

type Shape = Mapping[str, Shape] | Callable[[Any], bool]

_Instant = Annotated[datetime, msgspec.Meta(tz=True)]
_FIELD_NAME = re.compile(r"[\w:./-]{1,80}", re.ASCII)


def at(value: object, *names: str) -> Any:
    """The value under these nested field names, or None if there is none."""
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def entries(value: object) -> list[Any]:
    """The entries of a list. Gitea writes an empty timeline as null."""
    return list(value) if isinstance(value, list | tuple) else []


def instant(value: object) -> datetime | None:
    """An RFC 3339 timestamp with its zone, or None."""
    try:
        return msgspec.convert(value, _Instant)
    except msgspec.ValidationError, UnicodeError:
        return None


def child(path: str, name: object) -> str:
    """The path of a field. Paths are public, so a name that could be somebody's text is left out."""
    return f"{path}.{name if _FIELD_NAME.fullmatch(str(name)) else '?'}"


def _integer(value: object) -> bool:
    return type(value) is int


def _text(value: object) -> bool:
    return isinstance(value, str)


def _timestamp(value: object) -> bool:
    return instant(value) is not None


def _timestamp_or_null(value: object) -> bool:
    return value is None or _timestamp(value)


def _present(value: object) -> bool:
    return True


_ID: dict[str, Shape] = {"id": _integer}
_WRITTEN: dict[str, Shape] = {**_ID, "body": _text, "created_at": _timestamp, "updated_at": _timestamp}
_COMMENT: dict[str, Shape] = {**_WRITTEN, "user": _ID, "pull_request_url": _text}
_TOPIC: dict[str, Shape] = {
    **_WRITTEN,
    "user": _ID,
    "number": _integer,
    "title": _text,
    "state": _text,
    "html_url": _text,
    "labels": _present,
    "assignees": _present,
    "milestone": _present,
    "closed_at": _timestamp_or_null,
}
_ISSUE: Shape = {**_TOPIC, "repository": _ID}
_PULL: Shape = {**_TOPIC, "head": {"sha": _text}, "base": {"repo": {**_ID, "full_name": _text}}}
# A review that was asked of a team has no user, and neither has an event that was imported.
_REVIEW: Shape = {
    **_ID,
    "user": _present,
    "state": _text,
    "body": _text,
    "comments_count": _integer,
    "submitted_at": _timestamp,
    "updated_at": _timestamp,
}
_INLINE: Shape = {**_WRITTEN, "user": _present, "path": _text}
_EVENT: dict[str, Shape] = {
    **_WRITTEN,
    "user": _present,
    "type": _text,
    "ref_action": _text,
    "ref_issue": _present,
    "ref_comment": _present,
}
_EMBEDDED = {"ref_issue": _ISSUE, "ref_comment": _COMMENT}


def malformed(readback: Readback, *, with_source: bool) -> Iterator[Finding]:
    """Missing fields, values of the wrong type, bad timestamps and duplicate ids."""
    yield from _misfits(readback.user, _ID, "user")
    yield from _misfits(readback.pull, _PULL, "pull")
    yield from _list(readback.pull_comments, _COMMENT, "pull_comments")
    yield from _timeline(readback.pull_timeline, "pull_timeline")
    yield from _list(readback.reviews, _REVIEW, "reviews")
    if isinstance(readback.inline_comments, dict):
        seen: set[int] = set()
        for review_id, comments in readback.inline_comments.items():
            yield from _list(comments, _INLINE, child("inline_comments", review_id), seen)
    else:
        yield _wrong_type("inline_comments")
    if with_source:
        yield from _misfits(readback.source_issue, _ISSUE, "source_issue")
        yield from _list(readback.source_comments, _COMMENT, "source_comments")
        yield from _timeline(readback.source_timeline, "source_timeline")
    else:
        for name in ("source_issue", *SOURCE_COLLECTIONS):
            if getattr(readback, name):
                yield mismatch("source_mismatch", "The correction has no source, yet one was read.", name)


def _timeline(events: object, path: str) -> Iterator[Finding]:
    if events is None:
        return
    yield from _list(events, _EVENT, path)
    for index, event in enumerate(entries(events)):
        for name, shape in _EMBEDDED.items():
            if (copy := at(event, name)) is not None:
                yield from _misfits(copy, shape, f"{path}[{index}].{name}")


def _list(items: object, shape: Shape, path: str, seen: set[int] | None = None) -> Iterator[Finding]:
    if not isinstance(items, list | tuple):
        yield _wrong_type(path)
        return
    seen = set() if seen is None else seen
    for index, item in enumerate(items):
        if item is None and shape is _EVENT:
            continue  # A reference whose comment was deleted.
        yield from _misfits(item, shape, f"{path}[{index}]")
        if _integer(item_id := at(item, "id")):
            if item_id in seen:
                yield mismatch("duplicate_id", "An earlier entry has the same id.", f"{path}[{index}].id")
            seen.add(item_id)


def _misfits(value: object, shape: Shape, path: str) -> Iterator[Finding]:
    if callable(shape):
        if shape(value):
            return
        if shape in (_timestamp, _timestamp_or_null):
            yield mismatch("timestamp_malformed", "This is not an RFC 3339 timestamp with a zone.", path)
        else:
            yield _wrong_type(path)
    elif isinstance(value, dict):
        for name, inner in shape.items():
            if name in value:
                yield from _misfits(value[name], inner, f"{path}.{name}")
            else:
                yield mismatch("field_missing", "The forge's answer lacks this field.", f"{path}.{name}")
    else:
        yield _wrong_type(path)


def _wrong_type(path: str) -> Finding:
    return mismatch("field_malformed", "The forge's answer has a value of the wrong type here.", path)
