"""Bodies and notes, from a flag, a file or standard input."""

import codecs
import contextlib
import sys
from pathlib import Path

import click

from onceward.cli.console import Console
from onceward.fsm.errors import UsageError
lazy from onceward.operations.gate.limits import TEXT_BYTES_MAX


def text(console: Console, name: str, inline: str | None, file: str | None) -> str | None:
    """The value of `--NAME` or `--NAME-file`. In either, `-` stands for standard input."""
    if inline is not None and file is not None:
        raise click.UsageError(f"Pass --{name} or --{name}-file, not both.")
    if "-" in (inline, file):
        if console.stdin_is_taken:
            raise click.UsageError("Only one text can come from standard input. Put the other in a file.")
        console.stdin_is_taken = True
        return _read(None, f"The {name} on standard input")
    return inline if file is None else _read(Path(file), f"The {name} file {file}")


def _read(path: Path | None, subject: str) -> str:
    try:
        with path.open("rb") if path else contextlib.nullcontext(sys.stdin.buffer) as stream:
            data = stream.read(TEXT_BYTES_MAX + 1)
            if len(data) > TEXT_BYTES_MAX and data.startswith(codecs.BOM_UTF8):
                data += stream.read(len(codecs.BOM_UTF8))
    except OSError as error:
        message = f"{subject} cannot be read: {error.strerror}. Name a text file that you may read."
        raise UsageError("file_unreadable", message) from None
    if len(data.removeprefix(codecs.BOM_UTF8)) > TEXT_BYTES_MAX:
        # The gate refuses this stand-in. The part that was read might fit once trimmed, and be sent without its end.
        return "x" * (TEXT_BYTES_MAX + 1)
    if b"\0" in data:
        raise UsageError("not_utf8", f"{subject} has NUL bytes, as UTF-16 and binary files do. Save it as UTF-8.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError("not_utf8", f"{subject} is not UTF-8, first on line {line}. Save it as UTF-8.") from None
