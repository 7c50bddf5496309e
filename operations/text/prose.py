"""The part of a Markdown text in which Gitea looks for references, with the way back to the source.

Gitea drops code, HTML and the labels of links, keeps escapes and entities as typed, and starts a new line wherever
markup interrupts the text. All offsets count bytes of UTF-8, as the parser's do.
"""

import re
from bisect import bisect_right

lazy import pyromark

# Without any of these a text has no code, link, HTML or emphasis, and is its own prose.
_MARKUP = re.compile(rb"[`~<>\[*_|\\\t]|  ")


class Prose:
    def __init__(self) -> None:
        self.text = bytearray()
        self.links: list[bytes] = []  # Destinations.
        self._starts: list[int] = []
        self._source_starts: list[int] = []

    def add(self, source: bytes, start: int, end: int) -> None:
        self._starts.append(len(self.text))
        self._source_starts.append(start)
        self.text += source[start:end]

    def source_offset(self, offset: int) -> int:
        piece = bisect_right(self._starts, offset) - 1
        return self._source_starts[piece] + offset - self._starts[piece]


def prose_of(source: bytes) -> Prose:
    prose = Prose()
    if not _MARKUP.search(source):
        prose.add(source, 0, len(source))
        return prose

    options = pyromark.Options
    extensions = options.ENABLE_TABLES | options.ENABLE_STRIKETHROUGH | options.ENABLE_TASKLISTS
    extensions |= options.ENABLE_FOOTNOTES | options.ENABLE_DEFINITION_LIST
    # To Gitea a lone carriage return is white space that neither ends a line nor indents one, as a form feed is here.
    markdown = re.sub(rb"\r(?!\n)", b"\f", source).decode()
    opaque_until = text_end = 0
    for event, span in pyromark.events_with_range(markdown, options=extensions):
        start, end = span["start"], span["end"]
        if start < opaque_until:
            continue
        match event:
            case {"Text": _}:
                escaped = start > text_end and source[start - 1 : start] == b"\\"
                prose.add(source, start - escaped, end)
                text_end = end
                continue
            case "HardBreak":
                continue  # Gitea joins the two lines with nothing between them.
            case {"Start": {"CodeBlock": _}}:
                opaque_until = end
            case {"Start": {"Link": {"dest_url": str(destination)}}}:
                prose.links.append(destination.encode())
                opaque_until = end
        prose.text += b"\n"
    return prose
