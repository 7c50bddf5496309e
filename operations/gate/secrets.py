"""Finds secrets with Kingfisher's rules, offline.

Keywords pick the few rules that could match, and RE2 tries their patterns. Only a rule that passes both is handed to
Kingfisher, which has the last word. Most pushes therefore never import it.
"""

import re
import threading
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from onceward.operations.gate import catalog
from onceward.operations.gate.linear import AnyOf, searcher

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

_loading = threading.Lock()


class Secret(NamedTuple):
    rule: str
    line: int


def find_secrets(content: bytes, path: str) -> Iterator[Secret]:
    """The first secret of each kind in `content`."""
    with _loading:
        rules, keywords = _rules()
    for index in keywords.matching(content.lower()):
        rule = rules[index]
        if rule.path and not re.search(rule.path, path):
            continue
        if all(searcher(pattern)(content) for pattern in rule.patterns):
            yield from _confirmed(rule, content, path)


@cache
def _rules() -> tuple[tuple[catalog.Rule, ...], AnyOf]:
    rules = catalog.load()
    return rules, AnyOf([rule.keywords for rule in rules])


def _confirmed(rule: catalog.Rule, content: bytes, path: str) -> Iterator[Secret]:
    from kingfisher_sdk import ScanInput

    found = _scanner(rule.definition).scan_input(ScanInput(path=path, data=content))
    if lines := [each.location["line"] for each in found if each.visible]:
        yield Secret(rule.name, min(lines))


@cache
def _scanner(definition: bytes) -> "Scanner":
    from tempfile import TemporaryDirectory

    from kingfisher_sdk import Rules, Scanner

    with TemporaryDirectory() as folder:
        file = Path(folder, "rules.yml")
        file.write_bytes(zlib.decompress(definition))
        return Scanner(Rules([file], builtins=False, cache=False), base64=False)
