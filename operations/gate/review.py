"""The gate itself: text and commits in, findings out. It reads neither the forge nor the checkout."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence

from onceward.fsm.findings import Finding
from onceward.fsm.values import Private
from onceward.operations.gate.consequences import counted, issue_findings, mention_findings
from onceward.operations.gate.credentials import scrub, spellings
from onceward.operations.gate.hidden import hides_text
from onceward.operations.gate.limits import FILE_BYTES_MAX, TEXT_BYTES_MAX, TITLE_WIDTH_MAX
from onceward.operations.gate.protected import DEFAULT_PROTECTED_PATHS, matcher
from onceward.operations.text.references import plain_references, references
from onceward.providers.ports import Change, Commit, History, LfsPointer
lazy from onceward.operations.gate.secrets import find_secrets

_GRAVEST_FIRST = ("refuse", "review", "note")
_NOT_MARKDOWN = ("branch", "base", "correlation", "key", "label", "reviewer", "assignee")
# The base64 of a signature in a commit's headers, which can match a secret rule by chance.
_SIGNATURE = r"-----BEGIN [A-Z ]{0,20}SIGN[A-Z ]{0,20}-----\n(?: [A-Za-z0-9+/=]*+\n)*+"


class CommitLine(Private, frozen=True):
    oid: str
    author: str
    subject: str


class FileLine(Private, frozen=True):
    path: str
    status: str
    lines_added: int
    lines_removed: int
    size_bytes: int


class Reviewed(Private, frozen=True):
    findings: tuple[Finding, ...]
    commits: tuple[CommitLine, ...]
    files: tuple[FileLine, ...]
    lfs: tuple[LfsPointer, ...]
    size_bytes: int  # Of every new version of every file, before compression.


class Gate:
    """Reviews what is bound for one repository. Its methods use the processor: call them off the event loop."""

    def __init__(
        self,
        repository: str,
        *,
        protected_paths: Sequence[str] = DEFAULT_PROTECTED_PATHS,
        source: int | None = None,
        credentials: Sequence[str] = (),
        forge: str | None = None,
    ) -> None:
        self._repository, self._source, self._forge = repository, source, forge
        self._is_protected = matcher(protected_paths)
        self._credentials = tuple(credentials)
        self._spellings = [form.encode() for form in spellings(credentials)]

    def __repr__(self) -> str:
        return f"<Gate for {self._repository}>"

    def review_text(self, name: str, text: str) -> tuple[Finding, ...]:
        """Review one input. `name`, such as `title` or `body`, says how Gitea reads it and is each finding's path."""
        if refusal := _malformed(name, text):
            return (refusal,)
        findings = list(self._content(text.encode(), name))
        if name == "title":
            findings += issue_findings(plain_references(text), name, self._repository, self._source)
        elif name not in _NOT_MARKDOWN:
            # A status follows its label on one line, where it cannot open a code block.
            found = references(f"Status: {text}" if name == "status" else text, forge=self._forge)
            findings += [*issue_findings(found, name, self._repository, self._source), *mention_findings(found, name)]
            if "\n" not in text.strip() and text.count("\\n") > 1:
                message = r"It is one line with \n in it, which Gitea shows as typed. Pass a file to get line breaks."
                findings.append(Finding("literal-newlines", "note", message, name))
        return _in_order(findings)

    def review_commits(self, history: History, progress: Callable[[int], None] | None = None) -> Reviewed:
        """Review each commit's own text and added lines, a file at a time. `progress` gets the commits done."""
        findings: set[Finding] = set()
        commits: list[CommitLine] = []
        files: dict[str, FileLine] = {}
        lfs: dict[LfsPointer, None] = {}
        binaries: set[str] = set()
        size_bytes = 0
        for commit, changes in history:
            findings.update(self._message(commit))
            for change in changes:
                findings.update(self._change(change, commit))
                files[change.path] = _merged(files.get(change.path), change)
                if change.status != "deleted":
                    size_bytes += change.size_bytes
                    if change.binary and not change.unread:
                        binaries.add(change.path)
                    if change.lfs:
                        lfs[change.lfs] = None
            commits.append(CommitLine(commit.oid, _first_line(commit.author), _first_line(commit.message)))
            if progress:
                progress(len(commits))
        if binaries:
            message = f"No search for secrets in {counted(len(binaries), 'binary file')}."
            findings.add(Finding("binary-files", "note", message))
        lines = tuple(files[path] for path in sorted(files))
        return Reviewed(_in_order(findings), tuple(commits), lines, tuple(lfs), size_bytes)

    def _message(self, commit: Commit) -> Iterator[Finding]:
        path = f"commit-{commit.oid[:10]}"
        unsigned = f"{commit.message}\n{re.sub(_SIGNATURE, '', commit.author)}"
        yield from self._credential(commit.author.encode(errors="replace"), path, None)
        yield from self._content(unsigned.encode(errors="replace"), path)
        yield from issue_findings(plain_references(commit.message), path, self._repository, self._source)

    def _change(self, change: Change, commit: Commit) -> Iterator[Finding]:
        path = change.path
        if self._is_protected(path):
            yield Finding("protected-path", "review", "A protected path changes.", self._public(path))
        if change.status == "deleted":
            return
        if change.unread:
            message = "The file is too large to search for secrets. Check it by other means."
            yield Finding("unscanned", "review", message, self._public(path))
        if change.size_bytes > FILE_BYTES_MAX:
            message = f"The file is over {FILE_BYTES_MAX >> 20} MiB, and every clone will keep it. Consider Git LFS."
            yield Finding("large-file", "review", message, self._public(path))
        name = b"\n" + path.encode(errors="replace")
        if change.binary:  # Rules for text would find only noise in it.
            yield from self._credential(change.added_text, path, commit)
        yield from self._content(name if change.binary else change.added_text + name, path, commit)

    def _credential(self, content: bytes, path: str, commit: Commit | None) -> Iterator[Finding]:
        if any(form in content for form in self._spellings):
            message = f"It holds a credential that is in use{_within(commit)}. Take it out, and replace the credential."
            yield Finding("credential", "refuse", message, self._public(path))

    def _content(self, content: bytes, path: str, commit: Commit | None = None) -> Iterator[Finding]:
        if refusals := list(self._credential(content, path, commit)):
            yield from refusals
            return
        where = _within(commit)
        for rule, line, sample in find_secrets(content, path):
            place = f"added line {line}{where}" if commit else f"line {line}"
            if sample:
                message = f"Taken for a test's or a manual's sample: {rule}, {place}."
                yield Finding("sample-secret", "note", message, self._public(path))
            else:
                yield Finding("secret", "review", f"Looks like a secret: {rule}, {place}.", self._public(path))
        if hides_text(content, path):
            message = f"Invisible characters hide or reorder text{where}."
            yield Finding("hidden-text", "review", message, self._public(path))

    def _public(self, path: str) -> str:
        return scrub(path, self._credentials)


def _within(commit: Commit | None) -> str:
    return f" in commit {commit.oid[:10]}" if commit else ""


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0].strip()


def _width(character: str) -> int:
    """As Gitea measures a title. Marks, format characters and spaces are narrow, but for the ideographic space."""
    is_narrow = character <= "\xff" or unicodedata.category(character).startswith(("M", "Cf", "Z"))
    return 1 if is_narrow and character != "\u3000" else 2


def _malformed(name: str, text: str) -> Finding | None:
    if name == "title" and sum(map(_width, text[: TITLE_WIDTH_MAX + 1])) > TITLE_WIDTH_MAX:
        message = (
            f"The title has {len(text)} characters. Gitea keeps {TITLE_WIDTH_MAX}, and counts most of those outside "
            "Latin-1 twice. Shorten it."
        )
        return Finding("too_large", "refuse", message, name)
    try:
        too_large = len(text) > TEXT_BYTES_MAX or len(text.encode()) > TEXT_BYTES_MAX
    except UnicodeEncodeError:
        return Finding("invalid_text", "refuse", f"The {name} is not valid Unicode. Save it as UTF-8.", name)
    if too_large:
        message = f"The {name} is over the limit of {TEXT_BYTES_MAX:,} bytes. Shorten it, or link to the rest."
        return Finding("too_large", "refuse", message, name)
    if name == "title" and len(text.strip().splitlines()) != 1:
        return Finding("invalid_title", "refuse", "The title must be one line, and not empty.", name)
    return None


def _merged(earlier: FileLine | None, change: Change) -> FileLine:
    if earlier is None:
        return FileLine(change.path, change.status, change.lines_added, change.lines_removed, change.size_bytes)
    kept = "added" if earlier.status == "added" else "modified"
    status = "deleted" if change.status == "deleted" else kept
    added, removed = earlier.lines_added + change.lines_added, earlier.lines_removed + change.lines_removed
    return FileLine(change.path, status, added, removed, change.size_bytes)


def _in_order(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(findings, key=lambda f: (_GRAVEST_FIRST.index(f.severity), f.code, f.path or "", f.message)))
