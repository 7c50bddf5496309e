"""What the three operations on an existing pull request share."""

from typing import Any, Protocol

from onceward.fsm.errors import Refusal
from onceward.fsm.facts import Facts
from onceward.fsm.findings import Finding, mismatch
from onceward.fsm.machine import guard, require
from onceward.operations import branches
from onceward.operations.binding import Binding, Intent, Snapshot
from onceward.operations.planning import Planning
from onceward.providers.gitea.model import Pull


class PullIntent(Intent, frozen=True, kw_only=True):
    number: int
    head: str


class HasPull(Protocol):
    @property
    def pull(self) -> Pull: ...


type PullFacts = Facts[PullIntent, Snapshot[Any]]


@guard("pull_closed")
def pull_is_open(facts: PullFacts) -> None:
    """The pull request is open. Gitea itself would write to a merged one."""
    held: HasPull = facts.seen.held
    ended = "merged" if held.pull.merged else "closed"
    require(held.pull.state == "open", f"Pull request #{held.pull.number} is {ended}. Reopen it, or deliver a new one.")


@guard("head_moved")
def head_is_as_approved(facts: PullFacts) -> None:
    """The pull request's head is the approved commit."""
    held: HasPull = facts.seen.held
    head, approved = held.pull.head.sha, facts.intent.head
    require(
        head == approved,
        f"Pull request #{held.pull.number} is at {head[:10]}, not at {approved[:10]}. Push or fetch, and submit again.",
    )


def head_findings(intent: PullIntent, pull: Pull) -> tuple[Finding, ...]:
    moved = mismatch("head_moved", f"The head moved to {pull.head.sha[:10]} meanwhile.", "pull.head.sha")
    return () if pull.head.sha == intent.head else (moved,)


async def chosen_pull(planning: Planning, number: int | None) -> tuple[Binding, Pull]:
    """The pull request of `--pr`, or else the branch's."""
    reads, repository = planning.reads, planning.repository
    reads.ahead(reads.open_pulls(repository) if number is None else reads.pull(repository, number))
    binding = await planning.bind()
    pull = await (branches.open_pull(planning, binding, None) if number is None else reads.pull(repository, number))
    if pull is None:
        message = f"Branch {planning.branch} has no open pull request. Pass --pr, or open one with `onceward deliver`."
        raise Refusal("pull_missing", message, lasting=True)
    return binding, pull


def bound_head(planning: Planning, binding: Binding, pull: Pull) -> str:
    """On the pull request's own branch, text describes the checkout's commit. From elsewhere, the forge's."""
    worktree = planning.request.worktree
    on_branch = worktree and worktree.branch and branches.of_branch((pull,), binding, worktree.branch, None)
    return planning.commit if on_branch else pull.head.sha


def head_repository(binding: Binding, pull: Pull) -> str | None:
    return next((each.name for each in (binding.repository, binding.home) if each.id == pull.head.repo_id), None)
