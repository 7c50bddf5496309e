"""Where a command's output goes: one document or plain words on standard output, all else on standard error."""

import io
import os
import sys
from collections.abc import Iterable
lazy import json

import click
lazy import msgspec

from onceward.terminal import Screen


class Console:
    def __init__(self, *, wants_json: bool) -> None:
        for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
            if getattr(sys, name) is None:  # The caller closed it.
                setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        self.wants_json = wants_json
        self.out, self.err = Screen(sys.stdout), Screen(sys.stderr, essential=False)
        self.can_ask = sys.stdin.isatty() and self.err.is_terminal
        self.stdin_is_taken = False
        self._has_answered = False

    def answer(self, document: object, lines: Iterable[str]) -> None:
        """What the command has to say, in both forms."""
        if self.wants_json:
            self._document(msgspec.to_builtins(document))
        else:
            self.out.lines(lines)

    def fail(self, code: str, message: str) -> None:
        if self.wants_json and not self._has_answered:
            self._document({"error": {"code": code, "message": message}})
        else:
            self.err.lines(self.err.hanging(self.err.style("error: ", "red", bold=True), message))

    def _document(self, document: object) -> None:
        self._has_answered = True
        self.out.lines([json.dumps(document)])  # Pure ASCII: safe in any encoding and on any terminal.


pass_console = click.make_pass_decorator(Console)
