"""Finds secrets with Kingfisher's rules, offline.

Keywords pick the few rules that could match, and RE2 tries their patterns. Only a rule that passes both is handed to
Kingfisher, which has the last word. Most pushes therefore never import it.
"""

import re
import threading
import zlib
from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple
lazy from tempfile import TemporaryDirectory

lazy from kingfisher_sdk import Rules, ScanInput, Scanner

from onceward.operations.gate import catalog
from onceward.operations.gate.linear import AnyOf, spans
from onceward.operations.gate.samples import is_sample

# Kingfisher's time grows with the square of some inputs, so it sees only a window around each candidate.
_CANDIDATE_BYTES_MAX = 16 * 1024
_CONTEXT_BYTES = 4 * 1024

# The token of a broker's grant, which Kingfisher does not know.
_GRANT = rb"\bow_[-\w]{43}(?:[^-\w]|$)"

_loading = threading.Lock()


class Secret(NamedTuple):
    rule: str
    line: int
    sample: bool


def find_secrets(content: bytes, path: str) -> Iterator[Secret]:
    """The first secret of each kind in `content`, or failing that the first sample of the kind."""
    yield from islice(_grants(content), 1)
    with _loading:
        rules, keywords = _rules()
    for index in keywords.matching(content.lower()):
        rule = rules[index]
        if rule.path and not re.search(rule.path, path):
            continue
        if not all(any(spans(pattern, content)) for pattern in rule.patterns):
            continue
        if first := min(_confirmed(rule, content, path), default=None):
            sample, offset = first
            yield Secret(rule.name, content.count(b"\n", 0, offset) + 1, sample)


def _grants(content: bytes) -> Iterator[Secret]:
    for start, end in spans(_GRANT, content):
        random_part = content[start + len("ow_") : end]
        if random_part not in (random_part.lower(), random_part.upper()):  # In one case it is a name or a placeholder.
            yield Secret("onceward-grant", content.count(b"\n", 0, start) + 1, False)


@cache
def _rules() -> tuple[tuple[catalog.Rule, ...], AnyOf]:
    rules = catalog.load()
    return rules, AnyOf([rule.keywords for rule in rules])


def _confirmed(rule: catalog.Rule, content: bytes, path: str) -> Iterator[tuple[bool, int]]:
    """Whether each match is a sample, and its offset. It stops at the first window that holds a real one."""
    seen_until = 0
    for start, end in spans(rule.patterns[0], content):
        if end <= seen_until:
            continue
        if end - start > _CANDIDATE_BYTES_MAX:
            matches = [(False, start)]  # Too long to confirm, so it is reported.
        else:
            left, seen_until = max(0, start - _CONTEXT_BYTES), start + _CANDIDATE_BYTES_MAX
            window = ScanInput(path=path, data=content[left : seen_until + _CONTEXT_BYTES])
            matches = [
                (is_sample(rule.name, path, each.secret, each.captures), left + each.location["start_offset"])
                for each in _scanner(rule.definition).scan_input(window)
                if rule.name in each.rule_id  # The scanner also reports the parts that the rule depends on.
            ]
        yield from matches
        if not all(sample for sample, _ in matches):
            return


@cache
def _scanner(definition: bytes) -> Scanner:
    with TemporaryDirectory() as folder:
        file = Path(folder, "rules.yml")
        file.write_bytes(zlib.decompress(definition))
        return Scanner(Rules([file], builtins=False, cache=False), base64=False)
