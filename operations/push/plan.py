"""Planning a push: where the branch is, which commits are new, and what the gate makes of them."""

import asyncio
from collections.abc import Iterator

from onceward.fsm.findings import Finding
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.states import State
from onceward.operations import branches
from onceward.operations.binding import Binding, branch_target
from onceward.operations.gate.consequences import counted
from onceward.operations.planning import Planning, Step
from onceward.operations.policy import FORCE_OURS
from onceward.operations.push.records import OURS, PushArguments, PushIntent, short
from onceward.operations.shown import Shown, ShownCommit, ShownFile
from onceward.providers.gitea.model import Pull


async def read_ahead(planning: Planning, named_base: str | None) -> None:
    """Ask in one round trip for all that planning and the first preflight will probably want."""
    hint = await planning.hint(planning.repository)
    reads, repository = planning.reads, planning.repository
    reads.ahead(
        reads.open_pulls(repository),
        reads.branch(planning.home, planning.branch),
        reads.branch(repository, named_base or hint.get("default_branch", "main")),
        reads.recently_closed(repository),
        reads.require_scope("write:repository"),
    )


async def base_tip(planning: Planning, base: str) -> str | None:
    """Where the base is on the forge, with its commits at hand."""
    return await _obtained(planning, planning.repository, base)


async def plan_push(
    arguments: PushArguments, planning: Planning, binding: Binding, pull: Pull | None, named_base: str | None
) -> Step:
    branch, commit, clone = planning.branch, planning.commit, await planning.site.clone()
    target = branch_target(binding.forge, binding.home.id, branch)
    base = named_base or (pull.base.label if pull else planning.ground.repository.default_branch)
    old, base_commit = await asyncio.gather(_obtained(planning, planning.home, branch), base_tip(planning, base))
    forge_has = tuple(filter(None, (old, base_commit)))
    fast_forward = old is None or await clone.descends(commit, old)
    reviewed, on_name, (remembered, last_pushed) = await asyncio.gather(
        clone.scan(commit, forge_has, lambda history: planning.gate.review_commits(history, planning.progress)),
        planning.review(branch=branch),
        planning.recall(
            lambda ledger: (branches.remembered_pull(ledger, binding, branch), _last_pushed(ledger, target))
        ),
    )
    lease = arguments.force_with_lease
    if lease == OURS:
        lease = None if fast_forward else last_pushed
    intent = PushIntent(
        binding=binding,
        branch=branch,
        commit=commit,
        named_base=named_base,
        remembered_pull=remembered,
        new_pr=arguments.new_pr,
        old=old,
        fast_forward=fast_forward,
        lease=lease,
        open_pull=pull.number if pull else None,
        no_verify=arguments.no_verify,
        lfs=reviewed.lfs,
    )
    dropped = () if fast_forward or old is None else await clone.commits(old, (commit,))
    shown = Shown(
        summary=f"{'Push' if fast_forward else 'Force-push'} {short(commit)} to {branch} in {planning.home}",
        fields=(("Branch is at", short(old)), *((("Hook", "skipped"),) if arguments.no_verify else ())),
        commits=tuple(ShownCommit(each.oid, each.author, each.subject) for each in reviewed.commits),
        dropped=tuple(ShownCommit(each.oid, each.author, each.message.strip().partition("\n")[0]) for each in dropped),
        files=tuple(ShownFile(each.path, each.status, each.lines_added, each.lines_removed) for each in reviewed.files),
        forge_has=forge_has,
        findings=(*reviewed.findings, *on_name, *_consequences(planning, len(dropped))),
    )
    # With no lease, the machine lets a forced push replace only a merged pull request, which loses nothing either.
    forced = "force" if arguments.force_with_lease not in (None, OURS) else FORCE_OURS
    return Step(
        kind="push",
        intent=intent,
        shown=shown,
        target=target,
        branch=branch,
        commit=commit,
        head_repository=planning.home,
        race=None,
        pull=intent.open_pull,
        size_bytes=reviewed.size_bytes,
        cautions=() if fast_forward else (forced,),
    )


async def _obtained(planning: Planning, repository: str, branch: str) -> str | None:
    tip = await planning.reads.branch(repository, branch)
    if tip is not None:
        await (await planning.site.clone()).obtain(repository, f"refs/heads/{branch}", tip)
    return tip


def _last_pushed(ledger: Ledger, target: str) -> str | None:
    """Never a tracking ref: a background fetch can move that onto a colleague's commit."""
    pushes = ledger.operations.on_target(target, "push", {State.VERIFIED}, 1)
    return pushes[0].proposed.commit if pushes else None


def _consequences(planning: Planning, dropped: int) -> Iterator[Finding]:
    if planning.branch == planning.ground.home.default_branch:
        yield Finding("default-branch", "review", "This pushes straight to the default branch.")
    if dropped:
        yield Finding("drops-commits", "note", f"This takes {counted(dropped, 'commit')} off the branch.")
    if planning.request.worktree and planning.request.worktree.dirty:
        yield Finding("uncommitted-changes", "note", "The checkout has uncommitted changes. Only commits travel.")
