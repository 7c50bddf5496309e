"""Reads Kingfisher's catalog and works out, for each rule, a cheap test that every one of its matches passes."""

import re
import zlib
from collections.abc import Iterable
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import kingfisher_sdk
import msgspec

from onceward.operations.gate.catalog import Rule
from onceward.operations.gate.linear import accepts

# Without the first two, a rule cannot reach the network even by mistake. The third is not part of a rule file.
_LEFT_OUT = ("validation", "revocation", "detection_regex")
_SPELLINGS_MAX = 32

type Words = frozenset[str]
_NOTHING: Words = frozenset({""})


def derive() -> tuple[Rule, ...]:
    library = kingfisher_sdk.Rules(cache=False)
    details = {each["id"]: library.detail(each["id"]) for each in library.metadata()}
    return tuple(_rule(detail, details) for _, detail in sorted(details.items()) if detail["visible"])


def _rule(detail: dict[str, Any], details: dict[str, dict[str, Any]]) -> Rule:
    parts = [(details[part["rule_id"]], part["optional"]) for part in detail["depends_on_rule"]]
    needed = [each["detection_regex"] for each in (detail, *(part for part, optional in parts if not optional))]
    words = max(map(keywords, needed), key=_rarity)
    rules = [
        {field: value for field, value in each.items() if field not in _LEFT_OUT}
        for each in (detail, *(part for part, _ in parts))
    ]
    return Rule(
        name=re.split("[./]", detail["id"].replace("veles.secrets", "veles"))[1],
        keywords=_any_of(words),
        patterns=tuple(
            each.encode() if accepts(each.encode()) else b"(?i)" + _any_of(keywords(each)) for each in needed
        ),
        path=detail["path"],
        definition=zlib.compress(msgspec.json.encode({"rules": rules})),
    )


def _any_of(words: Words) -> bytes:
    return "|".join(map(re.escape, sorted(words))).encode()


def keywords(pattern: str) -> Words:
    """Words in lower case, one of which is in every match of `pattern`. The empty word if none is known."""
    # Put Rust's syntax into Python's. Case is ignored anyway, and any wide class will do for a named one.
    pattern = re.sub(r"\[:\^?[a-z]+:\]", r"\\w", pattern.replace("(?i)", "")).replace(r"\z", "$")
    try:
        return _required(_parser.parse(pattern))
    except re.error:
        return _NOTHING


def _required(sequence: Iterable[tuple[Any, Any]]) -> Words:
    candidates, run = [], _NOTHING
    for operator, argument in sequence:
        spelled = _spellings(operator.name, argument)
        if spelled and len(run) * len(spelled) <= _SPELLINGS_MAX:
            run = _joined(run, spelled)
            continue
        candidates += [run, _required_within(operator.name, argument)]
        run = spelled or _NOTHING
    return max([*candidates, run], key=_rarity)


def _required_within(operator: str, argument: Any) -> Words:
    if operator == "SUBPATTERN" or (operator in ("MAX_REPEAT", "MIN_REPEAT") and argument[0] > 0):
        return _required(argument[-1])
    if operator == "BRANCH":
        return frozenset().union(*map(_required, argument[1]))
    return _NOTHING


def _spellings(operator: str, argument: Any) -> Words | None:
    """All that one element can match, if that is a few plain words."""
    if operator == "LITERAL" and argument < 128:
        return frozenset(chr(argument).lower())
    if operator == "SUBPATTERN":
        return _spellings("BRANCH", (None, [argument[-1]]))
    if operator == "IN":
        return _spellings("BRANCH", (None, [[member] for member in argument]))
    if operator != "BRANCH":
        return None
    words: set[str] = set()
    for branch in argument[1]:
        run = _NOTHING
        for inner, value in branch:
            spelled = _spellings(inner.name, value)
            if spelled is None or len(run) * len(spelled) > _SPELLINGS_MAX:
                return None
            run = _joined(run, spelled)
        words |= run
    return frozenset(words)


def _joined(heads: Words, tails: Words) -> Words:
    return frozenset(head + tail for head in heads for tail in tails)


def _rarity(words: Words) -> tuple[int, int]:
    return min(map(len, words)), -len(words)
