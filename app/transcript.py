"""A command's output: scrubbed as it arrives, passed on, and kept within a bound."""

import codecs
import re
from collections.abc import Callable, Iterable

from onceward.operations.evidence import OUTPUT_END_BYTES
from onceward.operations.gate.credentials import REDACTED, spellings


class Transcript:
    """Scrubbing comes before cutting, so a cut cannot leave half of a credential."""

    def __init__(self, credentials: Iterable[str], on_output: Callable[[str], object] | None = None) -> None:
        self._forms, self._on_output = spellings(credentials), on_output
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""  # What could still turn out to be the start of a credential.
        self._head = self._tail = b""
        self._size_bytes = 0

    def write(self, chunk: bytes, *, final: bool = False) -> None:
        text = self._scrubbed(self._held + self._decoder.decode(chunk, final), final)
        data = text.encode()
        room = OUTPUT_END_BYTES - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-OUTPUT_END_BYTES:]
        self._size_bytes += len(data)
        if text and self._on_output:
            self._on_output(text)

    def close(self) -> tuple[str, int]:
        """The text to store, and how many bytes of its middle are left out."""
        self.write(b"", final=True)
        omitted = self._size_bytes - len(self._head) - len(self._tail)
        gap = f"\n[{omitted:,} bytes omitted]\n" if omitted else ""
        return (self._head + gap.encode() + self._tail).decode(errors="replace"), omitted

    def _scrubbed(self, text: str, final: bool) -> str:
        undecided = len(text) if final else self._first_undecided(text)
        parts, done = [], 0
        if present := [form for form in self._forms if form in text]:
            for found in re.finditer("|".join(map(re.escape, present)), text):
                if found.start() >= undecided:
                    break
                parts += [text[done : found.start()], REDACTED]
                done = found.end()
        self._held = text[max(done, undecided) :]
        return "".join(parts) + text[done:undecided]

    def _first_undecided(self, text: str) -> int:
        longest = len(self._forms[0]) if self._forms else 0
        for start in range(max(0, len(text) - longest), len(text)):
            end = text[start:]
            if any(form != end and form.startswith(end) for form in self._forms):
                return start
        return len(text)
