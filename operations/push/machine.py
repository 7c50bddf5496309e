"""The machine of a push: its guards, its one write and its verifier."""

import contextlib
from collections.abc import Sequence

from onceward.fsm.attempts import Answer
from onceward.fsm.errors import Refusal
from onceward.fsm.facts import Facts
from onceward.fsm.findings import DIVERGED, NOT_OBSERVED, Finding, mismatch
from onceward.fsm.machine import condition, guard, require
from onceward.operations import branches
from onceward.operations.admission import forge_machine
from onceward.operations.base import ForgeOperation
from onceward.operations.binding import Named, Snapshot
from onceward.operations.branches import ClosedPull, builds_on_no_closed_pull
from onceward.operations.planning import Planning, Step
from onceward.operations.push.plan import plan_push, read_ahead
from onceward.operations.push.records import Branch, PushArguments, PushIntent, is_merged, short
from onceward.operations.site import ForgeSession, Reads, Site, Writes
from onceward.providers.concurrency import together
from onceward.providers.ports import RefUpdate

type PushFacts = Facts[PushIntent, Snapshot[Branch]]


@condition
def branch_is_there_or_merged(facts: PushFacts) -> bool:
    """The branch is at the commit, or its pull request has merged that commit and it is not to be made again."""
    held = facts.seen.held
    merged = held.closed is not None and held.closed.merged_the_commit
    return held.tip == facts.intent.commit or (merged and not facts.intent.recreate)


@guard("not_permitted")
def account_may_push(facts: PushFacts) -> None:
    """The account has write access to the repository that holds the branch."""
    home, account = facts.seen.around.home, facts.seen.around.account
    require(
        home.permissions.push and not home.archived,
        f"{account.login} may not push to {home.full_name}. Get write access, or push to a fork with --remote.",
    )


@guard("pull_closed", lasting=True)
def pull_is_still_open(facts: PushFacts) -> None:
    """The pull request that was open at submission still is."""
    state = facts.seen.held.pull_state
    require(
        state in (None, "open"),
        f"Pull request #{facts.intent.open_pull} was {state} meanwhile. "
        "Rebase onto the base branch, or submit again with --new-pr.",
    )


@guard("remote_moved", lasting=True)
def branch_is_as_approved(facts: PushFacts) -> None:
    """The branch on the forge is where it was at submission."""
    tip, old = facts.seen.held.tip, facts.intent.old
    require(tip == old, f"The branch moved from {short(old)} to {short(tip)} on the forge. Fetch, and submit again.")


@guard("not_fast_forward", lasting=True)
def no_commit_is_lost_unnamed(facts: PushFacts) -> None:
    """It is a fast-forward, or the branch is at the commit of `--force-with-lease`, or at a merged pull request."""
    intent = facts.intent
    if intent.lease is not None:
        require(
            intent.lease == intent.old,
            f"The lease names {short(intent.lease)}, but the branch is at {short(intent.old)}. "
            "Fetch, and see who pushed.",
        )
    else:
        require(
            intent.fast_forward or is_merged(intent.old, facts.seen.held.closed),
            f"The branch is at {short(intent.old)}, which this commit does not include. "
            "Fetch and rebase. To replace work that you pushed yourself, pass --force-with-lease ours. "
            f"To overwrite it whoever pushed it, pass --force-with-lease {intent.old}.",
        )


@guard("lfs_missing")
def lfs_objects_are_there(facts: PushFacts) -> None:
    """The forge has every LFS object that the new commits point at."""
    missing = facts.seen.held.missing_lfs
    require(
        not missing,
        f"The forge lacks {missing} of the LFS objects that these commits need. "
        "Run `git lfs push REMOTE BRANCH` first. If they are kept on another server, name it in .lfsconfig.",
    )


class Push(ForgeOperation[PushArguments, PushIntent, Branch]):
    command = first_kind = "push"
    arguments_type, intent_type, snapshot_type = PushArguments, PushIntent, Snapshot[Branch]
    scope = "write:repository"
    machine = forge_machine(
        "push",
        1,
        already_so=branch_is_there_or_merged,
        admission=(
            account_may_push,
            pull_is_still_open,
            builds_on_no_closed_pull,
            branch_is_as_approved,
            no_commit_is_lost_unnamed,
        ),
        preflight=(lfs_objects_are_there,),
    )

    async def start_early(self, planning: Planning) -> Sequence[str]:
        await planning.site.connect(RefUpdate(planning.home, planning.branch, planning.commit))
        return (await planning.likely_target(planning.home),)

    async def plan(self, arguments: PushArguments, planning: Planning) -> list[Step]:
        await read_ahead(planning, None)
        binding = await planning.bind()
        pulls = branches.of_branch(await planning.reads.open_pulls(planning.repository), binding, planning.branch, None)
        return [await plan_push(arguments, planning, binding, pulls[0] if pulls else None, None)]

    async def prepare(self, intent: PushIntent, session: ForgeSession) -> None:
        site = session.reads.site
        session.reads.require_forge(intent.binding.forge)
        await site.connect(intent.update)
        if not intent.no_verify and await (await site.clone()).run_pre_push(intent.update, intent.old):
            session.end_round()  # A hook can take minutes, and can upload LFS objects.

    async def read(self, intent: PushIntent, reads: Reads) -> Branch:
        async def lookup_closed() -> ClosedPull | None:
            return None if await _pull_state(intent, reads) == "open" else await branches.last_closed(intent, reads)

        held, closed, missing_lfs = await together(
            self.read_after(intent, reads), lookup_closed(), reads.missing_lfs(intent.binding.home.name, intent.lfs)
        )
        home = await reads.repository(intent.binding.home.name)
        if held.tip != intent.commit and home.permissions.push and not home.archived:  # Else a guard says more.
            await reads.site.connected(intent.update)
        return Branch(held.tip, held.pull_state, closed, len(missing_lfs))

    async def write(self, intent: PushIntent, before: Snapshot[Branch], writer: Writes) -> Answer:
        return await writer.push(intent.update, intent.old)

    async def read_after(self, intent: PushIntent, reads: Reads) -> Branch:
        return Branch(
            *await together(reads.branch(intent.binding.home.name, intent.branch), _pull_state(intent, reads))
        )

    def compare(self, intent: PushIntent, before: Branch, after: Branch) -> tuple[Finding, ...]:
        if after.tip != intent.commit:
            code = NOT_OBSERVED if after.tip == before.tip else DIVERGED
            return (mismatch(code, f"The branch is at {short(after.tip)}, not {short(intent.commit)}.", "branch"),)
        if after.pull_state not in (None, "open"):
            message = (
                f"Pull request #{intent.open_pull} was {after.pull_state} during the push, and may lack this commit."
            )
            return (Finding(f"{after.pull_state}-during-push", "note", message),)
        return ()

    def locate(self, intent: PushIntent, snapshot: Snapshot[Branch]) -> tuple[int | None, str | None]:
        return intent.open_pull, f"{intent.binding.forge}/{intent.binding.home.name}/commit/{intent.commit}"

    def written_to(self, intent: PushIntent) -> Named:
        return intent.binding.home

    async def conclude(self, intent: PushIntent, site: Site) -> None:
        with contextlib.suppress(Refusal):  # The checkout may be gone or busy. A fetch does the same.
            await (await site.clone()).track(intent.update)


async def _pull_state(intent: PushIntent, reads: Reads) -> str | None:
    if intent.open_pull is None:
        return None
    pull = await reads.pull(intent.binding.repository.name, intent.open_pull)
    return "merged" if pull.merged else pull.state
