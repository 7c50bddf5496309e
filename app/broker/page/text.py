"""Workers' text and diffs, made ready to be shown as text."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pygit2
from markupsafe import Markup, escape
from pygit2.enums import DiffOption

LINE_CHARACTERS_MAX = 2000  # A longer line goes on in the next row, so that it can go on over the next page.
PAGE_LINES_MAX = 1000
PAGE_CHARACTERS_MAX = 100_000

_UNUSUAL = re.compile(r"[^\t\n -~]")
# Python calls these printable, but they draw nothing: joiners, fillers, variation selectors and the blank Braille cell.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_IN_HUNK = {"+": "added", "-": "removed", " ": "kept", "\\": "aside"}
_HEADINGS = {"commit ": "commit", "diff ": "file", "@@": "hunk", "Not shown": "unshown", "[": "notice"}


class Line(NamedTuple):
    kind: str
    text: str


def visible(value: object) -> object:
    """Every value in every template passes here: it is escaped, and what would be unseen is named instead."""
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return Markup(_UNUSUAL.sub(_named, str(escape(value))))


def _named(found: re.Match[str]) -> str:
    character = found[0]
    return (
        character if character.isprintable() and not _BLANK.match(character) else f"<mark>U+{ord(character):04X}</mark>"
    )


def is_web_address(url: str | None) -> bool:
    return re.fullmatch(r"https?://[!-~]+", url or "") is not None


def patch_lines(patches: str) -> Iterator[Line]:
    """Only a line feed ends a line, and in a hunk only its first character counts: content cannot forge a heading."""
    in_hunk = False
    for line in patches.rstrip("\n").split("\n"):
        if in_hunk and line[:1] in _IN_HUNK:
            kind = _IN_HUNK[line[0]]
        else:
            kind = next((kind for start, kind in _HEADINGS.items() if line.startswith(start)), "about")
            in_hunk = kind == "hunk"
        if kind == "about" and line.startswith(("--- ", "+++ ")):
            continue  # They repeat the file's heading.
        for start in range(0, len(line) or 1, LINE_CHARACTERS_MAX):
            yield Line(kind, line[start : start + LINE_CHARACTERS_MAX])


def changed_lines(old: str, new: str) -> list[Line]:
    """The whole of both texts as one diff, or nothing if they are equal. difflib would take quadratic time."""
    before, after = (f"{each}\n".encode() for each in (old, new))
    patch = pygit2.Patch.create_from(before, after, flag=DiffOption.FORCE_TEXT, context_lines=len(before))
    _, start, hunk = patch.data.decode().partition("\n@@")
    return [line for line in patch_lines(start + hunk) if line.kind in _IN_HUNK.values()]


def paged(lines: Iterable[Line]) -> list[list[Line]]:
    pages: list[list[Line]] = [[]]
    characters = 0
    for line in lines:
        characters += len(line.text)
        if len(pages[-1]) == PAGE_LINES_MAX or characters > PAGE_CHARACTERS_MAX:
            pages.append([])
            characters = len(line.text)
        pages[-1].append(line)
    return pages
