"""Planning a push: where the branch is, which commits are new, and what the gate makes of them."""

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
from onceward.providers.concurrency import together
from onceward.providers.gitea.model import Pull

BROUGHT = "brought"  # The mark of a push: the commits that were new to the branch and its base.
BROUGHT_MAX = 200  # Any more are later taken for someone else's, which only asks for a review.
PUSHES_RECALLED_MAX = 1000
# Past either, packing may take more than a moment.
BULKY_BYTES = 4 * 2**20
BULKY_COMMITS = 500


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
    old, base_commit = await together(_obtained(planning, planning.home, branch), base_tip(planning, base))
    forge_has = tuple(filter(None, (old, base_commit)))
    fast_forward = old is None or await _includes(arguments, planning, binding, old)
    reviewed, on_name, (remembered, last_pushed) = await together(
        clone.scan(commit, forge_has, lambda history: planning.gate.review_commits(history, planning.progress)),
        planning.review(branch=branch),
        planning.recall(
            lambda ledger: (branches.remembered_pull(ledger, binding, branch), _last_pushed(ledger, target))
        ),
    )
    lease = arguments.force_with_lease
    if lease == OURS:
        lease = None if fast_forward else last_pushed
    lfs_elsewhere = bool(reviewed.lfs) and await clone.keeps_lfs_elsewhere(planning.home, commit)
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
        lfs=() if lfs_elsewhere else reviewed.lfs,
        # Not in a delivery, which would open no pull request for merged work, and must stay safe to repeat.
        recreate=arguments.new_pr and old is None and planning.request.command == "push",
        bulky=reviewed.size_bytes > BULKY_BYTES or len(reviewed.commits) > BULKY_COMMITS,
    )
    dropped = () if fast_forward or old is None else await clone.commits(old, (commit,))
    foreign = 0
    if arguments.force_with_lease == OURS and lease and lease == old:
        is_own_base = (binding.home.id, branch) == (binding.repository.id, base)
        foreign = await _foreign(planning, target, lease, None if is_own_base else base_commit)
    shown = Shown(
        summary=f"{'Push' if fast_forward else 'Force-push'} {short(commit)} to {branch} in {planning.home}",
        fields=tuple(_fields(intent)),
        commits=tuple(ShownCommit(each.oid, each.author, each.subject) for each in reviewed.commits),
        dropped=tuple(ShownCommit(each.oid, each.author, each.message.strip().partition("\n")[0]) for each in dropped),
        files=tuple(ShownFile(each.path, each.status, each.lines_added, each.lines_removed) for each in reviewed.files),
        forge_has=forge_has,
        findings=(*reviewed.findings, *on_name, *_consequences(planning, len(dropped), foreign, lfs_elsewhere)),
    )
    # With no lease, the machine lets a forced push replace only a merged pull request, which loses nothing either.
    forced = "force" if foreign or arguments.force_with_lease not in (None, OURS) else FORCE_OURS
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
        marks={BROUGHT: " ".join(each.oid for each in reviewed.commits[-BROUGHT_MAX:])},
    )


async def _obtained(planning: Planning, repository: str, branch: str) -> str | None:
    tip = await planning.reads.branch(repository, branch)
    if tip is not None:
        await (await planning.site.clone()).obtain(repository, f"refs/heads/{branch}", tip)
    return tip


async def _includes(arguments: PushArguments, planning: Planning, binding: Binding, old: str) -> bool:
    """Whether the commit has `old`. A shallow clone is deepened only where the branch is likely to have been remade."""
    clone, branch = await planning.site.clone(), planning.branch
    closed = await planning.reads.recently_closed(planning.repository)
    if arguments.force_with_lease or branches.of_branch(closed, binding, branch, None):
        return await branches.descends_deepening(clone, planning.commit, old, planning.home, f"refs/heads/{branch}")
    return await clone.descends(planning.commit, old)


async def _foreign(planning: Planning, target: str, old: str, base: str | None) -> int:
    """How many commits would be lost that this submitter did not bring. Its last push may lie on a colleague's."""
    lost = await (await planning.site.clone()).commits(old, tuple(filter(None, (planning.commit, base))))
    pushes = await planning.recall(
        lambda ledger: ledger.operations.on_target(target, "push", {State.VERIFIED}, PUSHES_RECALLED_MAX)
    )
    ours = (push.proposed.marks.get(BROUGHT, "").split() for push in pushes if push.submitter == planning.submitter)
    return len({each.oid for each in lost}.difference(*ours))


def _last_pushed(ledger: Ledger, target: str) -> str | None:
    """Never a tracking ref: a background fetch can move that onto a colleague's commit."""
    pushes = ledger.operations.on_target(target, "push", {State.VERIFIED}, 1)
    return pushes[0].proposed.commit if pushes else None


def _fields(intent: PushIntent) -> Iterator[tuple[str, str]]:
    yield "Branch is at", short(intent.old)
    if intent.new_pr:
        yield "Closed pull request", "may be built on (--new-pr)"
    if intent.no_verify:
        yield "Hook", "skipped"


def _consequences(planning: Planning, dropped: int, foreign: int, lfs_elsewhere: bool) -> Iterator[Finding]:
    if planning.branch == planning.ground.home.default_branch:
        yield Finding("default-branch", "review", "This pushes straight to the default branch.")
    if dropped:
        yield Finding("drops-commits", "note", f"This takes {counted(dropped, 'commit')} off the branch.")
    if foreign:
        message = f"This drops {counted(foreign, 'commit')} that {planning.submitter} is not known to have pushed."
        yield Finding("drops-others-commits", "review", message)
    if lfs_elsewhere:
        yield Finding("lfs-elsewhere", "note", "LFS objects are kept on another server, which was not checked.")
    if planning.request.worktree and planning.request.worktree.dirty:
        yield Finding("uncommitted-changes", "note", "The checkout has uncommitted changes. Only commits travel.")
