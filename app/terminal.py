"""Writing to a terminal. Text from users, workers and servers gets there only through `visible`."""

import contextlib
import os
import re
import unicodedata
from collections.abc import Iterable
from typing import TextIO

import click

GUTTER = "│ "
COLUMNS_MIN = 10  # What is left for text however narrow the terminal is.
HELD_CHARACTERS_MAX = 65536  # Of a streamed line that has not ended yet.
ERASE_LINE = "\r\x1b[K"
_PLAIN_SYMBOLS = str.maketrans({"│": "|", "→": ">", "✓": "+", "✗": "x", "·": "-", "─": "-"})


def visible(text: str) -> str:
    """`text` on one line, with control characters, escapes, bidi controls and other invisible ones spelled out."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


class Screen:
    """One output stream. If its reader has gone, the command goes on and keeps its exit code."""

    def __init__(self, stream: TextIO, *, essential: bool = True) -> None:
        self._stream = stream
        self._ignored = BrokenPipeError if essential else OSError
        self.is_terminal = stream.isatty()
        self.can_redraw = self.is_terminal and os.environ.get("TERM") != "dumb"
        self._has_color = self.can_redraw and not os.environ.get("NO_COLOR")

    def write(self, text: str) -> None:
        with contextlib.suppress(self._ignored):
            self._stream.write(text)
            self._stream.flush()

    def lines(self, lines: Iterable[str]) -> None:
        self.write("".join(f"{line}\n" for line in lines))

    def style(self, text: str, color: str | None = None, *, bold: bool = False, dim: bool = False) -> str:
        if not self._has_color or not (color or bold or dim):
            return text
        return click.style(text, fg=color, bold=bold or None, dim=dim or None)

    def symbol(self, symbols: str) -> str:
        return symbols if self._stream.encoding.lower() == "utf-8" else symbols.translate(_PLAIN_SYMBOLS)

    def hanging(self, label: str, text: str, color: str | None = None) -> list[str]:
        """Our `label`, then anybody's `text`, which stays to the right of it however long it is."""
        indent = len(click.unstyle(label))
        rows = self._fold(visible(text), indent)
        return [(" " * indent if index else label) + self.style(row, color) for index, row in enumerate(rows)]

    def quoted(self, text: str, *, is_diff: bool = False) -> list[str]:
        """Anybody's lines behind a gutter, so that none of them can pass for one of ours."""
        gutter = "  " + self.symbol(GUTTER)
        margin, rows = self.style(gutter, dim=True), []
        for line in text.replace("\r\n", "\n").removesuffix("\n").split("\n"):
            color = {"+": "green", "-": "red", "@": "cyan"}.get(line[:1]) if is_diff else None
            rows += [margin + self.style(row, color) for row in self._fold(visible(line.expandtabs(4)), len(gutter))]
        return rows

    def _fold(self, line: str, indent: int) -> list[str]:
        """Left to the terminal, the rest of a long line would start in the first column, where our own lines do."""
        if not self.is_terminal or not line:
            return [line]
        room = self._columns() - indent
        line = line.encode(self._stream.encoding, "backslashreplace").decode(self._stream.encoding)
        if not line.isascii() and any(unicodedata.east_asian_width(each) in "WF" or each == "\ufe0f" for each in line):
            room //= 2
        room = max(room, COLUMNS_MIN)
        return re.findall(rf".{{1,{room}}}\Z|.{{1,{room - 1}}} |.{{{room}}}", line)

    def _columns(self) -> int:
        try:
            return os.get_terminal_size(self._stream.fileno()).columns or 80
        except OSError:  # The terminal was closed under us.
            return 80


class Stream:
    """Another program's output, quoted line by line as it arrives."""

    def __init__(self, screen: Screen) -> None:
        self._screen, self._held = screen, ""

    def write(self, text: str) -> None:
        whole, newline, self._held = (self._held + text).rpartition("\n")
        if newline:
            self._screen.lines(self._screen.quoted(whole + newline))
        if len(self._held) > HELD_CHARACTERS_MAX:
            self.flush()

    def flush(self) -> None:
        if self._held:
            self._screen.lines(self._screen.quoted(self._held))
        self._held = ""
