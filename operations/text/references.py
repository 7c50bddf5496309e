"""The issues and people that a text refers to, as Gitea reads it with its default keywords.

`forge` is the instance's URL. Without it a link to an issue on any host counts, which errs towards reporting.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from onceward.fsm.values import Private, Record
from onceward.operations.text.prose import Prose, prose_of

Action = Literal["none", "closes", "reopens"]

# Strings, not compiled patterns: most texts refer to nothing and should not pay for compiling.
_SPACE = rb"\t\n\f\r "
_START = rb"(?<![^" + _SPACE + rb"(\[])"
_END = rb"(?=[:;,.?!]?(?:[" + _SPACE + rb"]|\Z)|[)\]%s])"
_REPOSITORY = rb"(?P<repository>[-.\w]++/[-.\w]++)"
_NUMBER = rb"0*(?P<number>[0-9]{1,19})"
_LOCAL = rb"(?<![^" + _SPACE + rb"""(\['"])[#!]""" + _NUMBER + _END % b"'\""
_QUALIFIED = _START + _REPOSITORY + rb"[#!]" + _NUMBER + _END % b""
_MENTION = _START + rb"@([-\w][-.\w]*?(?:/[-\w][-.\w]*?)?)" + _END % b"'"
_ISSUE_PATH = rb"/" + _REPOSITORY + rb"(?<!/-)/(?:issues|pulls)/" + _NUMBER  # The `/-/` is GitLab's.
_ANY_ROOT = rb"[^/\s]++(?:/[^/\s]++)*?"
_KEYWORD = rb"(?i)" + _START + rb"(?:(?P<closes>close[sd]?|fix(?:e[sd])?|resolve[sd]?)|reopen(?:s|ed)?):? \Z"
_KEYWORD_BYTES_MAX = len("resolves: ")
_ANY_REFERENCE = re.compile(r"[#!][0-9]|@[-\w]|/(?:issues|pulls)/[0-9]")


class IssueRef(Record, frozen=True):
    repository: str | None  # owner/name in lower case; None for a bare `#N`.
    number: int
    action: Action

    def is_foreign_to(self, repository: str) -> bool:
        return self.repository not in (None, repository.lower())


class References(Private, frozen=True):
    issues: frozenset[IssueRef] = frozenset()
    mentions: frozenset[str] = frozenset()  # Users and org/team names in lower case, without the `@`.


class _Found(NamedTuple):
    target: IssueRef | str
    start: int
    end: int


def references(text: str, *, forge: str | None = None) -> References:
    """What a Markdown body or comment refers to. Code spans and code blocks refer to nothing."""
    if not _ANY_REFERENCE.search(text):
        return References()
    prose = prose_of(text.encode())
    return _collect({*(found.target for found in _in_prose(prose)), *_linked(prose, forge)})


def plain_references(text: str) -> References:
    """What a commit message or a title refers to. Backticks mean nothing there, and nobody is notified.

    A link can close an issue here, so one on any host counts: Gitea goes by its ROOT_URL, which may not be our way in.
    """
    if not _ANY_REFERENCE.search(text):
        return References()
    patterns = (_LOCAL, _QUALIFIED, _START + _origin(None) + _ISSUE_PATH + _END % b"")
    return _collect({found.target for found in _issues(text.encode(errors="replace"), *patterns)})


def defuse(text: str, repository: str) -> str:
    """Put mentions, and references that close or reopen issues outside `repository`, into code spans.

    Only backticks are added. Where they cannot help, the reference stays, and `references` still reports it.
    """
    source = text.encode()
    spans = sorted(
        (start, end)
        for target, start, end in _in_prose(prose_of(source))
        if isinstance(target, str) or (target.action != "none" and target.is_foreign_to(repository))
    )
    # A run of a length that the text does not have cannot pair with a stray backtick of the author's.
    taken = {len(run) for run in re.findall(rb"`+", source)}
    fence = b"`" * min(set(range(1, len(taken) + 2)) - taken)
    pieces, done = [], 0
    for start, end in spans:
        # Next to another backtick a fence would merge with it, and undo the author's own code span.
        if start >= done and b"`" not in (source[start - 1 : start], source[end : end + 1]):
            pieces += [source[done:start], fence, source[start:end], fence]
            done = end
    return b"".join([*pieces, source[done:]]).decode()


def _collect(targets: set[IssueRef | str]) -> References:
    mentions = frozenset(target for target in targets if isinstance(target, str))
    return References(frozenset(target for target in targets if isinstance(target, IssueRef)), mentions)


def _in_prose(prose: Prose) -> Iterator[_Found]:
    text = bytes(prose.text)
    mentions = (_Found(match[1].decode().lower(), *match.span()) for match in re.finditer(_MENTION, text))
    for target, start, end in (*_issues(text, _LOCAL, _QUALIFIED), *mentions):
        yield _Found(target, prose.source_offset(start), prose.source_offset(end - 1) + 1)


def _linked(prose: Prose, forge: str | None) -> Iterator[IssueRef]:
    """In Markdown, Gitea 1.25 links an issue's URL but ignores a keyword in front of it."""
    if b"://" in prose.text:
        for bare in re.finditer(_START + _origin(forge) + _ISSUE_PATH + rb"(?![-/\w])", bytes(prose.text)):
            yield _issue(bare, "none")
    for link in prose.links:
        if match := re.match(rb"(?:" + _origin(forge) + rb")?" + _ISSUE_PATH + rb"(?:[?#]|\Z)", link):
            yield _issue(match, "none")


def _origin(forge: str | None) -> bytes:
    """A pattern for what comes before `/owner/name` in an issue's URL. Gitea ignores the scheme."""
    place = re.escape(forge.partition("://")[2].rstrip("/")).encode() if forge else _ANY_ROOT
    return rb"(?i:https?://" + place + rb")"


def _issues(text: bytes, *patterns: bytes) -> Iterator[_Found]:
    for pattern in patterns:
        for match in re.finditer(pattern, text):
            yield _Found(_issue(match, _action(text, match.start())), *match.span())


def _issue(match: re.Match[bytes], action: Action) -> IssueRef:
    repository = match.groupdict().get("repository")
    return IssueRef(repository.decode().lower() if repository else None, int(match["number"]), action)


def _action(text: bytes, start: int) -> Action:
    keyword = re.compile(_KEYWORD).search(text, max(0, start - _KEYWORD_BYTES_MAX), start)
    if keyword is None:
        return "none"
    return "closes" if keyword["closes"] else "reopens"
