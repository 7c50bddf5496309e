"""What a caller asks for. The same records travel to a broker, so they hold no path of the caller's machine."""

from typing import Annotated, Any

import msgspec

from onceward.fsm.errors import UsageError
from onceward.fsm.values import Private, Record
from onceward.providers.git.remotes import BRANCH_NAME, RemoteAddress

SETTLE_S = 5.0
SETTLE_S_MAX = 3600
NAMES_MAX = 100

Oid = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{40}\Z")]
Number = Annotated[int, msgspec.Meta(ge=1, lt=2**53)]
Name = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00-\x1f\x7f]{1,255}\Z")]
BranchName = Annotated[str, msgspec.Meta(pattern=BRANCH_NAME)]
Names = Annotated[tuple[Name, ...], msgspec.Meta(max_length=NAMES_MAX)]
EvidenceName = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9._-]{0,63}\Z")]
Allowance = Annotated[str, msgspec.Meta(max_length=5000)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=SETTLE_S_MAX)]


class Worktree(Record, frozen=True, kw_only=True):
    """The caller's checkout, as it was at submission."""

    remote: RemoteAddress
    branch: BranchName | None  # None on a detached head.
    commit: Oid
    dirty: bool = False
    under_way: Name | None = None


class Request(Private, frozen=True, kw_only=True):
    """What is to be written. `arguments` are the command's own, which its planner checks."""

    command: str
    arguments: dict[str, Any]
    repo: str | None = None
    worktree: Worktree | None = None
    source: Number | None = None
    supersedes: Name | None = None
    require_evidence: Annotated[tuple[EvidenceName, ...], msgspec.Meta(max_length=NAMES_MAX)] = ()
    defuse: bool = False
    ephemeral_journal: bool = False


class Options(Record, frozen=True, kw_only=True):
    """How to go about it. None of this changes what is written."""

    yes: bool = False
    allow: tuple[Allowance, ...] = ()
    key: Name | None = None
    dry_run: bool = False
    settle: Seconds = SETTLE_S


def checked[T](values: object, kind: type[T]) -> T:
    """`values` as a `kind`, with every constraint applied, also to records that were built by hand."""
    try:
        return msgspec.json.decode(msgspec.json.encode(values), type=kind)
    except UnicodeError:
        raise UsageError("input_invalid", "Some text is not valid Unicode. Pass it as UTF-8.") from None
    except (msgspec.ValidationError, TypeError) as error:
        problem, _, where = str(error).partition(" - at `$.")
        if repr(BRANCH_NAME) in problem:
            problem = "Git takes no such branch name"
        subject = f"The value of {where.rstrip('`')}" if where else "The input"
        raise UsageError("input_invalid", f"{subject} is not valid: {problem}. Correct it and try again.") from None
