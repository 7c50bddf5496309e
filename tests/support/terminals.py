"""The real `onceward` at a pseudo-terminal."""

import contextlib
import os
import pty
import select
import signal
import termios

from support import commands


class Terminal:
    """Standard input and error are the terminal. Standard output is a pipe, and gets the JSON document."""

    def __init__(self, *argv, cwd=None, env=None, columns=80):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, columns))
        environment = {"TERM": "xterm", "NO_COLOR": "1"} | (env or {})
        self.process = commands.start(*argv, cwd=cwd, env=environment, stdin=theirs, stderr=theirs)
        os.close(theirs)
        self._seen, self._answered = b"", 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()
        os.close(self._ours)

    @property
    def text(self):
        return self._seen.decode().replace("\r\n", "\n")

    def answer(self, question, typed):
        """Wait for the question, then type."""
        self.await_text(question)
        os.write(self._ours, typed.encode())

    def interrupt(self, question):
        self.await_text(question)
        self.process.send_signal(signal.SIGINT)

    def await_text(self, text):
        while (found := self._seen.find(text.encode(), self._answered)) < 0:
            assert self._read(), f"It ended without {text!r}:\n{self._seen.decode()}"
        self._answered = found + len(text)

    def finish(self):
        while self._read():
            pass
        return commands.finish(self.process)

    def _read(self):
        assert select.select([self._ours], [], [], commands.RUN_S_MAX)[0], f"It hangs after:\n{self._seen.decode()}"
        with contextlib.suppress(OSError):  # Linux reports the end of a terminal as an error.
            self._seen += (chunk := os.read(self._ours, 65536))
            return bool(chunk)
        return False
