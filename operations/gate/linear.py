"""Matching on bytes with RE2, whose time is linear in the text whatever the pattern."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import re2  # type: ignore[import-untyped]

_OPTIONS = re2.Options()
_OPTIONS.encoding = re2.Options.Encoding.LATIN1
_OPTIONS.log_errors = False
_OPTIONS.never_capture = True


@cache
def _compiled(pattern: bytes) -> Any:
    return re2.compile(pattern, _OPTIONS)


def spans(pattern: bytes, text: bytes) -> Iterator[tuple[int, int]]:
    return (match.span() for match in _compiled(pattern).finditer(text))


def accepts(pattern: bytes) -> bool:
    try:
        _compiled(pattern)
    except re2.error:
        return False
    return True


class AnyOf:
    """Finds in one pass which of many patterns a text has."""

    def __init__(self, patterns: Sequence[bytes]) -> None:
        self._count = len(patterns)
        self._set = re2.Set.SearchSet(_OPTIONS)
        # RE2 answers "none" when it runs out of memory. The last pattern always matches, which tells the two apart.
        for pattern in (*patterns, b"^"):
            self._set.Add(pattern)
        self._set.Compile()

    def matching(self, text: bytes) -> Sequence[int]:
        found = self._set.Match(text)
        return sorted(found)[:-1] if found else range(self._count)
