"""The arguments, the intent and the snapshot of a push."""

from typing import Annotated

import msgspec

from onceward.fsm.values import Private
from onceward.operations.branches import BranchIntent, ClosedPull
from onceward.providers.ports import LfsPointer, RefUpdate

OURS = "ours"
Lease = Annotated[str, msgspec.Meta(pattern=r"\A(ours|[0-9a-f]{40})\Z")]


class PushArguments(Private, frozen=True, kw_only=True):
    force_with_lease: Lease | None = None
    new_pr: bool = False
    no_verify: bool = False


class PushIntent(BranchIntent, frozen=True, kw_only=True):
    old: str | None  # No default: creating a branch is asked for with an explicit null.
    fast_forward: bool
    lease: str | None  # The commit that may be overwritten.
    open_pull: int | None
    no_verify: bool
    lfs: tuple[LfsPointer, ...]
    recreate: bool = False  # Make the branch again, although its pull request has merged this commit.
    bulky: bool = False

    @property
    def update(self) -> RefUpdate:
        return RefUpdate(self.binding.home.name, self.branch, self.commit, self.bulky)


class Branch(Private, frozen=True):
    tip: str | None
    pull_state: str | None = None  # Of the pull request that was open at submission: open, merged or closed.
    closed: ClosedPull | None = None
    missing_lfs: int = 0


def is_merged(tip: str | None, closed: ClosedPull | None) -> bool:
    """Whether the branch ends where its merged pull request did, so that to replace it loses nothing."""
    return closed is not None and closed.merged and closed.head == tip


def short(commit: str | None) -> str:
    return commit[:10] if commit else "nothing"
