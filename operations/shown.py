"""What an approver is shown of an intent. It is private, and is stored with the payload."""

from onceward.fsm.findings import Finding
from onceward.fsm.values import Private


class ShownCommit(Private, frozen=True):
    oid: str
    author: str
    subject: str


class ShownFile(Private, frozen=True):
    path: str
    status: str
    lines_added: int
    lines_removed: int


class Shown(Private, frozen=True, kw_only=True, omit_defaults=True):
    summary: str
    fields: tuple[tuple[str, str], ...] = ()
    text: str | None = None
    old_text: str | None = None  # What `text` replaces, to be shown as a diff.
    commits: tuple[ShownCommit, ...] = ()
    dropped: tuple[ShownCommit, ...] = ()
    files: tuple[ShownFile, ...] = ()
    forge_has: tuple[str, ...] = ()  # The tips that `commits` were counted from.
    findings: tuple[Finding, ...] = ()
