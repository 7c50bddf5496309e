"""Our marked section in the body of a pull request.

Both markers carry the digest of what lies between them. No text holds its own digest, so none can end its section
early: it needs no escaping, and markers inside it (a pasted earlier body, say) are only text.

A marker counts only at the start of a line, so a quoted or indented copy is not one. Markdown is not interpreted:
an unclosed code fence can change how a marker looks on the page, but never where the section is.
"""

import re
from typing import NamedTuple

from onceward.fsm.errors import Refusal
from onceward.fsm.values import Private, digest
from onceward.operations.text.lines import unified

_MARKER = re.compile(r"(?<![^\r\n])<!-- onceward:section(?:-end)? ")
_START = re.compile(
    r"<!-- onceward:section v1(?: opened=(?P<opened_at>[0-9a-f]{40}|[0-9a-f]{64}))? digest=(?P<digest>[0-9a-f]{64}) -->"
)


class Section(Private, frozen=True):
    text: str
    opened_at: str | None  # The commit that we opened the pull request at; None if somebody else opened it.
    seal: str  # The digest in its markers, of what was last written there.
    intact: bool  # Nobody has edited it since we wrote it, line ends aside.


class _Located(NamedTuple):
    start: int
    end: int
    section: Section


def find(body: str) -> Section | None:
    located = _locate(body)
    return located.section if located else None


def render(text: str, opened_at: str | None) -> str:
    inner = _padded(text)
    seal = _seal(inner, opened_at)
    opened = "" if opened_at is None else f" opened={opened_at}"
    return f"<!-- onceward:section v1{opened} digest={seal} -->{inner}{_end_marker(seal)}"


def place(body: str, text: str, opened_at: str | None) -> str:
    """`body` with our section replaced, or appended if it has none. Every other byte stays."""
    section = render(text, opened_at)
    if located := _locate(body):
        return body[: located.start] + section + body[located.end :]
    return f"{body}\n\n{section}" if body else section


def holds(section: Section, text: str) -> bool:
    """Whether we wrote this very text there and nobody has edited it, line ends aside."""
    return section.intact and unified(_padded(section.text)) == unified(_padded(text))


def is_in(body: str, text: str) -> bool:
    """Whether `body` has a section that holds this text, whatever stands around it."""
    try:
        section = find(body)
    except Refusal:
        return False
    return section is not None and holds(section, text)


def fingerprint(body: str) -> str | None:
    """A digest of the section as it stands, with any edits: what an approval to overwrite it destroys."""
    located = _locate(body)
    return digest(unified(body[located.start : located.end])) if located else None


def compose(body_text: str, note: str | None) -> str:
    """The text of a first delivery, which has no comment to put its note in."""
    return "\n\n".join(part for part in (body_text, note) if part)


def _locate(body: str) -> _Located | None:
    first = _MARKER.search(body)
    if first is None:
        return None
    start = _START.match(body, first.start())
    if start is None:
        raise _unrecognised("The first marker of our section is missing, damaged or from a newer release.")
    end_marker = _end_marker(start["digest"])
    inner_end = body.find(end_marker, start.end())
    if inner_end < 0:
        raise _unrecognised("The last marker of our section is missing or damaged.")
    end = inner_end + len(end_marker)
    if _MARKER.search(body, end):
        raise _unrecognised("There are markers of more than one section of ours.")
    inner, opened_at, seal = body[start.end() : inner_end], start["opened_at"], start["digest"]
    padding = "\r\n\r\n" if inner.startswith("\r\n") else "\n\n"
    text = inner.removeprefix(padding).removesuffix(padding)
    return _Located(start.start(), end, Section(text, opened_at, seal, _seal(inner, opened_at) == seal))


def _padded(text: str) -> str:
    return f"\n\n{text}\n\n"  # Blank lines keep the markers out of the text's first and last Markdown block.


def _seal(inner: str, opened_at: str | None) -> str:
    return digest((opened_at, unified(inner)))


def _end_marker(seal: str) -> str:
    return f"<!-- onceward:section-end digest={seal} -->"


def _unrecognised(cause: str) -> Refusal:
    return Refusal(
        "body_unrecognised",
        f"{cause} Edit the pull request's body so that it has one pair of onceward:section markers, or none.",
    )
