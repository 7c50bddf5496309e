"""A branch's pull requests: those that are open, and the closed one that new work might build on."""

from collections.abc import Iterable
from typing import Any, Protocol

from onceward.fsm.errors import Refusal
from onceward.fsm.facts import Facts
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.machine import guard, require
from onceward.fsm.states import SUCCEEDED
from onceward.fsm.values import Record
from onceward.operations.binding import Binding, Intent, Snapshot, branch_target
from onceward.operations.planning import Planning
from onceward.operations.request import BranchName, Oid
from onceward.operations.site import Reads
from onceward.providers.gitea.model import Pull
from onceward.providers.ports import Clone


class BranchIntent(Intent, frozen=True, kw_only=True):
    branch: BranchName
    commit: Oid
    named_base: BranchName | None  # As given with --base. Without it, a pull request into any base counts.
    remembered_pull: int | None  # The journal's last one for this branch, however long ago it was closed.
    new_pr: bool


class ClosedPull(Record, frozen=True):
    number: int
    head: str
    url: str
    merged: bool
    merged_the_commit: bool
    is_built_on: bool


class HasClosedPull(Protocol):
    @property
    def closed(self) -> ClosedPull | None: ...


@guard("pull_closed", lasting=True)
def builds_on_no_closed_pull(facts: Facts[BranchIntent, Snapshot[Any]]) -> None:
    """The commit does not build on the branch's merged or closed pull request, unless `--new-pr` was approved."""
    held: HasClosedPull = facts.seen.held
    if held.closed and not facts.intent.new_pr:
        ended = "merged. Rebase onto the base branch" if held.closed.merged else "closed. Reopen it"
        require(
            not held.closed.is_built_on,
            f"This builds on pull request #{held.closed.number}, which was {ended}, "
            "or pass --new-pr to go on from there.",
        )


def of_branch(pulls: Iterable[Pull], binding: Binding, branch: str, base: str | None) -> tuple[Pull, ...]:
    """A fork may use the same name, so the repository counts too."""
    from_branch = (pull for pull in pulls if (pull.head.repo_id, pull.head.label) == (binding.home.id, branch))
    return tuple(pull for pull in from_branch if base in (None, pull.base.label))


async def open_pull(planning: Planning, binding: Binding, base: str | None) -> Pull | None:
    """The one open pull request of the checkout's branch, if it has any."""
    pulls = of_branch(await planning.reads.open_pulls(planning.repository), binding, planning.branch, base)
    if len(pulls) > 1:
        numbers = ", ".join(f"#{pull.number} into {pull.base.label}" for pull in pulls[:5])
        message = f"The branch has several open pull requests: {numbers}. Choose with --base or --pr."
        raise Refusal("several_pulls", message, lasting=True)
    return pulls[0] if pulls else None


def remembered_pull(ledger: Ledger, binding: Binding, branch: str) -> int | None:
    last = (
        operation.pull
        for kind, repository in (("pr", binding.repository), ("push", binding.home))
        for operation in ledger.operations.on_target(
            branch_target(binding.forge, repository.id, branch), kind, SUCCEEDED, 1
        )
        if operation.proposed.repository.lower() == binding.repository.name.lower()
    )
    return max(filter(None, last), default=None)


async def closed_pulls(intent: BranchIntent, reads: Reads) -> tuple[Pull, ...]:
    """Those that the forge closed recently and the one that the journal remembers. There is no full search."""
    repository = intent.binding.repository.name
    pulls = await reads.recently_closed(repository)
    if intent.remembered_pull and all(pull.number != intent.remembered_pull for pull in pulls):
        try:
            pulls += (await reads.pull(repository, intent.remembered_pull),)
        except Refusal as refusal:
            if refusal.code != "not_found":  # An administrator can delete a pull request.
                raise
    closed = (pull for pull in pulls if pull.state != "open")
    return of_branch(closed, intent.binding, intent.branch, intent.named_base)


async def last_closed(intent: BranchIntent, reads: Reads) -> ClosedPull | None:
    """How the commit stands to the branch's last closed pull request."""
    pull = max(await closed_pulls(intent, reads), key=lambda pull: pull.number, default=None)
    if pull is None:
        return None
    # `head.sha` goes on following the branch. Only this ref says where the pull request ended.
    head = await reads.pull_head(intent.binding.repository.name, pull.number) or pull.head.sha
    clone = await reads.site.clone()
    on_top = await descends_deepening(
        clone, intent.commit, head, intent.binding.repository.name, f"refs/pull/{pull.number}/head"
    )
    merged_the_commit = pull.merged and head == intent.commit
    if pull.merged and not on_top:
        await clone.obtain(intent.binding.repository.name, f"refs/pull/{pull.number}/head", head)
        merged_the_commit = await clone.descends(head, intent.commit) and not await clone.descends(
            pull.merge_base, intent.commit
        )
    is_built_on = on_top and not await _came_through_base(intent, pull, head, reads)
    return ClosedPull(pull.number, head, pull.html_url, pull.merged, merged_the_commit, is_built_on)


async def descends_deepening(clone: Clone, commit: str, ancestor: str, repository: str, ref: str) -> bool:
    """For a branch that may have been remade. Only the whole history shows that it lacks the old work, at `ref`."""
    try:
        return await clone.descends(commit, ancestor)
    except Refusal as refusal:
        if refusal.code != "history_shallow":
            raise
    await clone.deepen(repository, ref)
    return await clone.descends(commit, ancestor)


async def _came_through_base(intent: BranchIntent, pull: Pull, head: str, reads: Reads) -> bool:
    """Whether the commit has the old work only because the base has it: a branch remade under the same name."""
    clone, repository = await reads.site.clone(), intent.binding.repository.name
    if pull.merged and pull.merge_commit_sha:
        merge = pull.merge_commit_sha
        return await clone.descends(intent.commit, merge) and await clone.descends(merge, head)
    base = await reads.branch(repository, pull.base.label)
    if base is None:
        return False
    await clone.obtain(repository, f"refs/heads/{pull.base.label}", base)
    return await clone.descends(base, head)
