"""The one planner that renders, parses and migrates the canonical comment.

The marker and the fields are known by position and everything after them is the note, so no note can pass for either.
"""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from onceward.fsm.errors import Refusal, UsageError
from onceward.fsm.values import Private, digest
from onceward.operations.text.lines import unified
from onceward.operations.text.references import References, references
from onceward.providers.gitea.model import Comment

DEFAULT_LABELS = ("Status", "Head", "Evidence")
SOURCE_LABEL = "Source"

CORRELATION_CHARS_MAX = 128
STATUS_CHARS_MAX = 120
LABEL_CHARS_MAX = 40

_CORRELATION = rf"[A-Za-z0-9][A-Za-z0-9._:/-]{{0,{CORRELATION_CHARS_MAX - 1}}}"
# With these a label could end its own emphasis, become markup or a reference, or be ambiguous in OLD=NEW.
_NOT_IN_LABELS = "*`\\<>[]&#!@:="
_ANY_MARKER = re.compile(r"<!-- onceward:handoff (?:[^\r\n]*? )?correlation=(\S+)")
_URL = re.compile(r"://[^\s<>()]+")
_ISSUE_PATH = re.compile(r"/(?:issues|pulls)/[0-9]+")
# A note that starts with an indent or a bullet would read as part of our list, where indented code is prose. A rule
# sets it apart, so that it reads as it does alone. One that starts with such a rule gets another, and so reads back.
_RULE = r"---(?:\r?\n){2}"
_JOINS_THE_LIST = re.compile(rf"(?:{_RULE})*+[\r\n]*+(?:[ \t]|[-+*](?:\s|\Z))")
_FIELDS = re.compile(
    rf"""
    <!--\ onceward:handoff\ v1\ correlation=(?P<correlation>{_CORRELATION})\ -->(?P<eol>\r?\n)
    \#\#\#\ Handoff(?P=eol)(?P=eol)
    -\ \*\*(?P<status_label>[^*\r\n]+):\*\*\ (?P<status>[^\r\n]+)(?P=eol)
    -\ \*\*(?P<head_label>[^*\r\n]+):\*\*\ `(?P<head>[0-9a-f]{{40}}|[0-9a-f]{{64}})`(?P=eol)
    -\ \*\*(?P<evidence_label>[^*\r\n]+):\*\*\ (?P<evidence>[^\r\n]+)
    (?:(?P=eol)-\ \*\*{SOURCE_LABEL}:\*\*\ (?P<tick>`?)\#(?P<source>[1-9][0-9]{{0,18}})(?P=tick))?
    (?:(?P=eol)(?P=eol)|(?P=eol)?\Z)
    """,
    re.VERBOSE,
)


class Handoff(Private, frozen=True):
    correlation: str
    labels: tuple[str, str, str]
    status: str
    head: str
    evidence: str
    source: int | None
    source_linked: bool  # Means nothing without a source; `parse` then gives False.
    note: str


class Migration(Private, frozen=True):
    """All that a correction may do. `relabel` holds (old, new) pairs, and a `note` of None keeps the note."""

    relabel: tuple[tuple[str, str], ...] = ()
    unlink_source: bool = False
    note: str | None = None


def render(handoff: Handoff) -> str:
    return _render(handoff, "\n")


def parse(body: str) -> Handoff:
    """Read a canonical comment, also one that the web editor saved with CRLF. The note keeps its bytes."""
    return _parse(body)[0]


def correlation_of(body: str) -> str | None:
    """The correlation in a first-line marker of any version: to overlook a newer one would be to post a duplicate."""
    marker = _ANY_MARKER.match(body)
    return marker[1] if marker else None


def ours(comments: Iterable[Comment], account_id: int, correlation: str) -> tuple[Comment, ...]:
    """The comments that this account wrote under this correlation. A colleague's copy of the marker is not one."""
    return tuple(c for c in comments if c.user.id == account_id and correlation_of(c.body) == correlation)


def essence(handoff: Handoff) -> str:
    """A digest that two handoffs share if they say the same, whatever their labels, evidence, linking or line ends."""
    return digest((handoff.status, handoff.head, handoff.source, unified(handoff.note)))


def check_correlation(correlation: str) -> None:
    if not re.fullmatch(_CORRELATION, correlation):
        raise UsageError(
            "correlation_invalid",
            f"A correlation is 1 to {CORRELATION_CHARS_MAX} ASCII letters, digits and . _ : / - characters, "
            "and starts with a letter or digit. Choose one such as c-17.",
        )


def check_status(status: str) -> None:
    if not _is_plain(status, STATUS_CHARS_MAX, "<"):
        raise UsageError(
            "status_invalid",
            f"A status is one line of 1 to {STATUS_CHARS_MAX} printable characters, without < or a space at either "
            "end. Choose one such as ready-for-review, and put the rest in the note.",
        )


def check_labels(labels: Sequence[str]) -> None:
    if len(labels) != len(DEFAULT_LABELS):
        problem = "There are exactly three labels. Give one each for the status, the head and the evidence."
    elif not all(_is_plain(label, LABEL_CHARS_MAX, _NOT_IN_LABELS) for label in labels):
        problem = (
            f"A label is one line of 1 to {LABEL_CHARS_MAX} printable characters, with no space at either end and "
            f"none of {' '.join(_NOT_IN_LABELS)}. Use plain words."
        )
    elif len({label.casefold() for label in (*labels, SOURCE_LABEL)}) <= len(labels):
        problem = f"The three labels must differ from each other and from {SOURCE_LABEL}. Choose another name."
    else:
        return
    raise UsageError("labels_invalid", problem)


def migrate(body: str, migration: Migration) -> str:
    """The comment after `migration`, in the line ends that it has. To apply it again changes nothing."""
    old, eol = _parse(body)
    new = replace(old, labels=_relabelled(old.labels, migration.relabel))
    if migration.unlink_source:
        if old.source is None:
            raise _invalid("The comment has no source to unlink. Leave out --unlink-source.")
        new = replace(new, source_linked=False)
    if migration.note is not None and unified(migration.note) != unified(old.note):
        new = replace(new, note=migration.note)
        if _reach(new) != _reach(old):
            raise _invalid(
                "The new note changes what the comment references or whom it mentions. "
                "Keep those as they are, or post a new comment with another --correlation."
            )
    return body if new == old else _render(new, eol)


def _render(handoff: Handoff, eol: str) -> str:
    values = (handoff.status, f"`{handoff.head}`", handoff.evidence)
    fields = list(zip(handoff.labels, values, strict=True))
    if handoff.source is not None:
        fields.append((SOURCE_LABEL, f"#{handoff.source}" if handoff.source_linked else f"`#{handoff.source}`"))
    lines = [f"<!-- onceward:handoff v1 correlation={handoff.correlation} -->", "### Handoff", ""]
    lines += [f"- **{label}:** {value}" for label, value in fields]
    header = eol.join(lines)
    if header.count("\n") != len(lines) - 1 or not _FIELDS.fullmatch(header):
        raise UsageError(
            "handoff_invalid",
            "The comment could not be read back. Give each field one line, the head as a full commit id, "
            "and the source as an issue number.",
        )
    rule = ["---"] if _JOINS_THE_LIST.match(handoff.note) else []
    return (eol * 2).join([header, *rule, handoff.note]) if handoff.note else header


def _parse(body: str) -> tuple[Handoff, str]:
    found = _FIELDS.match(body)
    note = _note(body[found.end() :], found["eol"]) if found else None
    if found is None or note is None:
        raise Refusal(
            "comment_unrecognised",
            "Our comment is not in a form that this release knows: its fields were edited, or a newer release wrote "
            "it. Restore the fields, upgrade Onceward, or post a new comment with another --correlation.",
        )
    handoff = Handoff(
        correlation=found["correlation"],
        labels=(found["status_label"], found["head_label"], found["evidence_label"]),
        status=found["status"],
        head=found["head"],
        evidence=found["evidence"],
        source=int(found["source"]) if found["source"] else None,
        source_linked=found["tick"] == "",
        note=note,
    )
    return handoff, found["eol"]


def _note(after_fields: str, eol: str) -> str | None:
    """The note without our rule. None if someone has added to the list of fields."""
    if not _JOINS_THE_LIST.match(after_fields):
        return after_fields
    rule = f"---{eol}{eol}"
    return after_fields.removeprefix(rule) if after_fields.startswith(rule) else None


def _relabelled(labels: tuple[str, str, str], pairs: Sequence[tuple[str, str]]) -> tuple[str, str, str]:
    if not pairs:
        return labels
    renames = dict(pairs)
    if len(pairs) > len(labels):
        raise _invalid("A comment has three labels, so at most three can be renamed. Drop the extra --relabel.")
    if SOURCE_LABEL in renames:
        raise _invalid(f"The {SOURCE_LABEL} label cannot be renamed. Drop that --relabel.")
    if len(set(renames.values())) != len(pairs):
        raise _invalid("Two renames share a label. Name each old and each new label once.")
    # Nothing in a comment shows whether a swap or a chain was applied already, so a repeat would apply it again.
    if any(new != old and new in renames for old, new in pairs):
        raise _invalid("One rename's new label is another's old label. Make that change in separate corrections.")
    if any(old not in labels and new not in labels for old, new in pairs):
        raise _invalid("A rename names a label that the comment does not have. Spell it as the comment does.")
    status, head, evidence = (renames.get(label, label) for label in labels)
    try:
        check_labels((status, head, evidence))
    except UsageError as error:
        raise _invalid(error.message) from None
    return status, head, evidence


def _reach(handoff: Handoff) -> tuple[References, set[str]]:
    """What the comment refers to apart from its source, and the issue links in its note.

    Links are compared with their host, because a plan does not know which host is the forge.
    """
    links = {url[: path.end()].lower() for url in _URL.findall(handoff.note) if (path := _ISSUE_PATH.search(url))}
    return references(render(replace(handoff, source_linked=False))), links


def _is_plain(text: str, chars_max: int, forbidden: str) -> bool:
    return 0 < len(text) <= chars_max and text.isprintable() and text == text.strip() and not set(text) & set(forbidden)


def _invalid(message: str) -> Refusal:
    return Refusal("correction_invalid", message, lasting=True)
