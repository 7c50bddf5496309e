"""A team's rules, as `onceward.toml` sets them. Every key has a safe default."""

from typing import Annotated

import msgspec

from onceward.fsm.journal.grants import branch_matches, repository_matches
from onceward.fsm.values import Record
from onceward.operations.request import EvidenceName, Name

FORCE_OURS = "force-ours"  # The one caution that a standing approval may name.


def could_name_a_repository(pattern: str) -> bool:
    return "/" in pattern or "*" in pattern


class StandingApproval(Record, frozen=True, kw_only=True):
    """Approves in advance whatever matches all four lists. Entries are shell-style patterns."""

    name: Name
    workers: tuple[str, ...]
    repositories: tuple[str, ...]
    branches: tuple[str, ...]
    kinds: tuple[str, ...]
    force_ours: bool = False

    def applies_to(self, worker: str, repository: str | None, branch: str) -> bool:
        named = repository is not None and repository_matches(repository, self.repositories)
        return named and branch_matches(worker, self.workers) and branch_matches(branch, self.branches)

    def covers(self, kind: str) -> bool:
        return branch_matches(kind, self.kinds)


class Policy(Record, frozen=True, kw_only=True):
    labels: tuple[str, str, str] | None = None
    draft_prefixes: Annotated[tuple[Name, ...], msgspec.Meta(min_length=1)] = ("WIP:", "[WIP]")  # Gitea's defaults.
    protected_paths: tuple[str, ...] | None = None
    required_evidence: tuple[EvidenceName, ...] = ()
    approval_expiry_hours: Annotated[float, msgspec.Meta(gt=0, le=24 * 366)] = 24.0
    retention_days: Annotated[float, msgspec.Meta(ge=0, le=36500)] = 30.0
    approve_at_submission: bool = True  # False turns off --yes and --allow.
    standing_approvals: tuple[StandingApproval, ...] = ()
