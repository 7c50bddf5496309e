"""The guards that all five machines have on the forge, the account, the worktree, the source and the evidence."""

from collections.abc import Sequence
from typing import Any

from onceward.fsm.errors import Refusal
from onceward.fsm.facts import Facts
from onceward.fsm.journal.evidence import Evidence
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.operations import Query
from onceward.fsm.lifecycle import Guards, lifecycle
from onceward.fsm.machine import Guard, Machine, guard, require
from onceward.fsm.states import SUCCEEDED
from onceward.operations.binding import Binding, Intent, Snapshot
from onceward.providers.git.remotes import RemoteAddress, is_on

type Bound = Facts[Intent, Snapshot[Any]]


@guard("wrong_account")
def account_is_as_approved(facts: Bound) -> None:
    """The token belongs to the account that the intent names."""
    approved, acting = facts.intent.binding.account, facts.seen.around.account
    require(
        acting.id == approved.id,
        f"This is for account {approved.name}, but the token is {acting.login}'s. Use a token of {approved.name}.",
    )


@guard("repository_replaced", lasting=True)
def repository_is_as_approved(facts: Bound) -> None:
    """The repository's name still leads to the same id."""
    binding, ground = facts.intent.binding, facts.seen.around
    for bound, found in ((binding.repository, ground.repository), (binding.home, ground.home)):
        require(found.id == bound.id, f"{bound.name} is now another repository. Submit again.")


def require_on_forge(remote: RemoteAddress | None, forge: str, ssh_url: str) -> None:
    if remote is not None and not is_on(remote, forge, ssh_url):
        message = (
            f"The Git remote, {remote}, is not on {forge}. Choose another with --remote, or mend GITEA_INSTANCE_URL."
        )
        raise Refusal("remote_mismatch", message, lasting=True)


@guard("remote_mismatch", lasting=True)
def remote_is_the_target(facts: Bound) -> None:
    """The checkout's remote is on this forge, and is the repository or related to it as a fork."""
    binding, home, repository = facts.intent.binding, facts.seen.around.home, facts.seen.around.repository
    require_on_forge(binding.remote, binding.forge, home.ssh_url)
    families = [{each.id, each.parent.id if each.parent else each.id} for each in (home, repository)]
    related = home.id in families[1] or repository.id in families[0]
    require(
        related,
        f"The Git remote is {home.full_name}, which is no fork of {repository.full_name}. Check --repo and --remote.",
    )


@guard("worktree_busy", lasting=True)
def worktree_was_at_rest(facts: Bound) -> None:
    """No merge, rebase or the like was under way in the checkout."""
    under_way = facts.intent.binding.under_way
    require(under_way is None, f"A git {under_way} is under way. Finish or abort it, and submit again.")


@guard("journal_ephemeral", lasting=True)
def journal_will_last(facts: Bound) -> None:
    """The journal outlives this job, or `--ephemeral-journal` accepts that it does not."""
    require(
        facts.intent.binding.journal != "ephemeral",
        "This job's journal would vanish with it, so a rerun could not know of a write that may still land. Set "
        "ONCEWARD_URL, ONCEWARD_DATABASE_URL or a lasting ONCEWARD_HOME, or accept that with --ephemeral-journal.",
    )


@guard("repository_archived")
def repository_is_not_archived(facts: Bound) -> None:
    """The repository is not archived. Gitea itself lets some writes through."""
    repository = facts.seen.around.repository
    require(not repository.archived, f"{repository.full_name} is archived. Ask its owner to unarchive it.")


@guard("source_changed", lasting=True)
def source_is_as_approved(facts: Bound) -> None:
    """The title and body of the source issue are as they were at submission."""
    if source := facts.intent.binding.source:
        unchanged = facts.seen.around.source_digest == source.digest
        require(unchanged, f"Issue #{source.number} was edited since this was submitted. Read it, and submit again.")


def passed_evidence(ledger: Ledger, binding: Binding, commit: str) -> dict[str, Evidence]:
    """Each name whose last run on this very commit passed, under a runner whose grant was not revoked since."""
    runs = [
        run
        for repository in dict.fromkeys((binding.home.name, binding.repository.name))
        for run in ledger.evidence.latest(repository, commit).values()
    ]
    last = {run.name: run for run in sorted(runs, key=lambda run: run.at)}
    return {
        name: run
        for name, run in sorted(last.items())
        if run.exit_code == 0 and not (run.grant and ledger.grants.get(run.grant).lapse(ledger.now))
    }


def _require_evidence(facts: Bound) -> None:
    operation = facts.operation
    binding, commit = facts.intent.binding, operation.proposed.commit
    passed = passed_evidence(facts.ledger, binding, commit) if binding.evidence else {}
    who, flag = ("Have a runner record", f" --operation {operation.id}") if operation.grant else ("Record", "")
    for name in binding.evidence:
        require(
            name in passed,
            f"There is no passing run of {name} on {commit[:10]}. "
            f"{who} one: onceward evidence run {name}{flag} -- COMMAND",
        )


@guard("evidence_missing")
def evidence_passed_or_can_follow(facts: Bound) -> None:
    """The named evidence has passed, or a runner can still record it while a worker's submission waits."""
    if facts.operation.grant is None:
        _require_evidence(facts)


@guard("evidence_missing")
def evidence_passed(facts: Bound) -> None:
    """The last run of each required or cited command passed on this very commit, and its runner is still granted."""
    _require_evidence(facts)


def _unless_a_push_comes_first(at_head: Guard) -> Guard:
    def check(facts: Bound) -> bool:
        if facts.operation.after is not None:  # In a delivery, which begins with its push.
            return True
        others = facts.ledger.operations.search(Query(commit=facts.operation.proposed.commit))
        pushes = (each for each in others if each.kind == "push" and not each.failed_for_good)
        return any(each.state not in SUCCEEDED for each in pushes) or at_head.check(facts)

    meaning = f"`{at_head.name}` holds, or a push of that commit is still to come."
    return Guard(f"{at_head.name}_or_will_be", meaning, at_head.code, check)


def forge_machine(
    name: str,
    version: int,
    *,
    already_so: Guard,
    admission: Guards,
    routes: Sequence[Guards] = ((),),
    approval: Guards = (),
    at_head: Guards = (),
    preflight: Guards = (),
) -> Machine:
    """The shared life cycle, with the guards above around an operation's own.

    at_head: the forge has the approved commit. At review, a push that is still to come stands in for that.
    """
    return lifecycle(
        name,
        version,
        identity=(account_is_as_approved, repository_is_as_approved, remote_is_the_target),
        already_so=already_so,
        admission=(
            journal_will_last,
            worktree_was_at_rest,
            repository_is_not_archived,
            source_is_as_approved,
            *admission,
        ),
        routes=routes,
        review=(*map(_unless_a_push_comes_first, at_head), evidence_passed_or_can_follow),
        approval=approval,
        preflight=(*at_head, *preflight, evidence_passed),
        at_attempt=(evidence_passed,),
    )
