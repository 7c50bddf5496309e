"""`pr`: open one pull request for a branch that is at the approved commit."""

from collections.abc import Iterable, Iterator, Sequence

from onceward.fsm.attempts import Answer
from onceward.fsm.facts import Facts
from onceward.fsm.findings import DIVERGED, NOT_OBSERVED, Finding, mismatch
from onceward.fsm.machine import condition, guard, require
from onceward.fsm.values import Private
from onceward.operations import branches
from onceward.operations.admission import forge_machine
from onceward.operations.base import ForgeOperation
from onceward.operations.binding import Binding, Snapshot, branch_target
from onceward.operations.branches import BranchIntent, ClosedPull, builds_on_no_closed_pull
from onceward.operations.planning import Planning, Step
from onceward.operations.policy import Policy
from onceward.operations.push.plan import base_tip, read_ahead
from onceward.operations.request import BranchName, Names
from onceward.operations.shown import Shown
from onceward.operations.site import Reads, Writes
from onceward.operations.text import section
from onceward.providers.concurrency import together
from onceward.providers.gitea.model import Label, Pull, User
from onceward.providers.gitea.paths import repo_path

RACE = "Someone outside this journal can open a pull request, or move the branch, between our read and our write."


class PrArguments(Private, frozen=True, kw_only=True):
    title: str
    body: str
    base: BranchName | None = None
    draft: bool = False
    labels: Names = ()
    reviewers: Names = ()
    assignees: Names = ()
    new_pr: bool = False


class PrIntent(BranchIntent, frozen=True, kw_only=True):
    base: str
    title: str
    text: str
    draft: bool
    labels: tuple[str, ...]
    reviewers: tuple[str, ...]
    assignees: tuple[str, ...]
    adds_commits: bool

    @property
    def body(self) -> str:
        return section.render(self.text, self.commit)


class Pulls(Private, frozen=True, kw_only=True):
    """`matching` are the open and the recently closed pull requests from this branch into this base."""

    matching: tuple[Pull, ...]
    tip: str | None = None
    base_tip: str | None = None
    closed: ClosedPull | None = None
    labels: tuple[Label, ...] = ()
    reviewers: tuple[User, ...] = ()
    assignees: tuple[User, ...] = ()

    @property
    def open(self) -> tuple[Pull, ...]:
        return tuple(pull for pull in self.matching if pull.state == "open")


type PrFacts = Facts[PrIntent, Snapshot[Pulls]]


def is_as_intended(pull: Pull, intent: PrIntent) -> bool:
    """Whether `pull` is what the intent would make, apart from text that people added around our section."""
    ours = section.find(pull.body) if pull.user.id == intent.binding.account.id else None
    return ours is not None and section.holds(ours, intent.text) and not any(_differences(pull, intent))


@condition
def pull_is_there_or_merged(facts: PrFacts) -> bool:
    """Our one open pull request is as intended, or the branch's pull request has since merged the commit."""
    held = facts.seen.held
    if held.open:
        return len(held.open) == 1 and is_as_intended(held.open[0], facts.intent)
    return held.closed is not None and held.closed.merged_the_commit


@guard("base_invalid")
def base_can_take_it(facts: PrFacts) -> None:
    """The repository takes pull requests, and the base exists and is not the head, and a fork has another owner."""
    intent, repository = facts.intent, facts.seen.around.repository
    require(repository.has_pull_requests, f"{repository.full_name} has pull requests turned off. Ask its owner.")
    require(facts.seen.held.base_tip, f"{repository.full_name} has no branch {intent.base}. Check --base.")
    same = (intent.binding.home.id, intent.branch) == (repository.id, intent.base)
    require(not same, f"{intent.branch} is the base itself. Deliver from another branch, or name one with --branch.")
    home = facts.seen.around.home
    require(
        home.id == repository.id or _owner(home.full_name) != _owner(repository.full_name),
        "Gitea knows a fork only by its owner, and this one has the upstream's. Push upstream, or to another fork.",
    )


@guard("pull_exists", lasting=True)
def no_pull_is_open(facts: PrFacts) -> None:
    """No pull request is open for this head repository, head and base."""
    for pull in facts.seen.held.open:
        require(
            False,
            f"Pull request #{pull.number} is already open for this branch. "
            "Update it with `onceward deliver` or `onceward pr-body`.",
        )


@guard("nothing_to_deliver", lasting=True)
def branch_adds_commits(facts: PrFacts) -> None:
    """The base did not have the commit at submission. Gitea would open an empty pull request."""
    require(
        facts.intent.adds_commits, f"{facts.intent.base} already has this commit. Commit your work, and submit again."
    )


@guard("name_unknown")
def labels_and_people_are_known(facts: PrFacts) -> None:
    """Each label exists, and each reviewer and assignee can be named. Gitea drops some, and fails halfway on others."""
    intent, held = facts.intent, facts.seen.held
    askable = (user.login.lower() for user in held.reviewers if user.id != intent.binding.account.id)
    for name in _lacking(intent.labels, (label.name for label in held.labels)):
        require(False, f"The repository has no label {name!r}. Check its spelling and case, or create it.")
    for name in _lacking(intent.reviewers, askable):
        require(False, f"{name!r} cannot be asked to review: unknown, without access, or the author. Leave them out.")
    for name in _lacking(intent.assignees, (user.login.lower() for user in held.assignees)):
        require(False, f"{name!r} cannot be assigned: unknown, or without write access. Leave them out.")


@guard("head_moved")
def branch_is_at_the_commit(facts: PrFacts) -> None:
    """The branch on the forge is at the approved commit. Gitea takes no commit with a new pull request."""
    tip = facts.seen.held.tip
    require(
        tip == facts.intent.commit,
        f"The branch is at {tip[:10] if tip else 'nothing'} on the forge, not at {facts.intent.commit[:10]}. "
        "Push that commit, or deliver again.",
    )


class Pr(ForgeOperation[PrArguments, PrIntent, Pulls]):
    command = first_kind = "pr"
    arguments_type, intent_type, snapshot_type = PrArguments, PrIntent, Snapshot[Pulls]
    scope = "write:repository"
    machine = forge_machine(
        "pr",
        1,
        already_so=pull_is_there_or_merged,
        admission=(
            base_can_take_it,
            no_pull_is_open,
            builds_on_no_closed_pull,
            branch_adds_commits,
            labels_and_people_are_known,
        ),
        at_head=(branch_is_at_the_commit,),
    )

    async def start_early(self, planning: Planning) -> Sequence[str]:
        return (await planning.likely_target(planning.repository),)

    async def plan(self, arguments: PrArguments, planning: Planning) -> list[Step]:
        await read_ahead(planning, arguments.base)
        binding = await planning.bind()
        pull = await branches.open_pull(planning, binding, arguments.base)
        return [await plan_pr(arguments, None, planning, binding, pull)]

    async def read(self, intent: PrIntent, reads: Reads) -> Pulls:
        repository = intent.binding.repository.name

        async def names() -> tuple[tuple[Label, ...], tuple[User, ...], tuple[User, ...]]:
            return await together(
                reads.labels(repository, intent.labels) if intent.labels else _none(),
                reads.reviewers(repository) if intent.reviewers else _none(),
                reads.assignees(repository) if intent.assignees else _none(),
            )

        open_, earlier, tip, base, (labels, reviewers, assignees) = await together(
            reads.open_pulls(repository),
            reads.recently_closed(repository),
            reads.branch(intent.binding.home.name, intent.branch),
            reads.branch(repository, intent.base),
            names(),
        )
        matching = _matching(open_ + earlier, intent)
        closed = None if _matching(open_, intent) else await branches.last_closed(intent, reads)
        return Pulls(
            matching=matching,
            tip=tip,
            base_tip=base,
            closed=closed,
            labels=labels,
            reviewers=reviewers,
            assignees=assignees,
        )

    async def write(self, intent: PrIntent, before: Snapshot[Pulls], writer: Writes) -> Answer:
        binding = intent.binding
        fork = "" if binding.home.id == binding.repository.id else _owner(binding.home.name) + ":"
        label_ids = {label.name: label.id for label in reversed(before.held.labels)}
        request = {
            "head": fork + intent.branch,
            "base": intent.base,
            "title": intent.title,
            "body": intent.body,
            "labels": [label_ids[name] for name in intent.labels],
            "reviewers": intent.reviewers,
            "assignees": intent.assignees,
        }
        return await writer.send("POST", repo_path(binding.repository.name, "pulls"), request)

    async def read_after(self, intent: PrIntent, reads: Reads) -> Pulls:
        repository = intent.binding.repository.name
        matching = _matching(await reads.open_pulls(repository), intent)
        return Pulls(matching=matching or _matching(await reads.recently_closed(repository), intent))

    def compare(self, intent: PrIntent, before: Pulls, after: Pulls) -> tuple[Finding, ...]:
        newest_before = max((pull.number for pull in before.matching), default=0)
        new = [pull for pull in after.matching if pull.number > newest_before]
        ours = [pull for pull in new if _is_ours(pull, intent)]
        if not new:
            return (mismatch(NOT_OBSERVED, "The branch has no new pull request.", "pulls"),)
        if not ours:
            return (mismatch(DIVERGED, f"Pull request #{new[0].number} has another author or body.", "pull.body"),)
        findings = list(_differences(ours[0], intent))
        if ours[0].body != intent.body:
            findings.append(mismatch("body_differs", "The body has changed around our section.", "pull.body"))
        if len(after.open) > 1 or len(ours) > 1:
            findings.append(mismatch("duplicate", "The branch has more than one pull request.", "pulls"))
        return tuple(findings)

    def locate(self, intent: PrIntent, snapshot: Snapshot[Pulls]) -> tuple[int | None, str | None]:
        held = snapshot.held
        for pull in held.open or (pull for pull in held.matching if _is_ours(pull, intent)):
            return pull.number, pull.html_url
        return (held.closed.number, held.closed.url) if held.closed else (None, None)


def full_title(arguments: PrArguments, policy: Policy) -> str:
    """Gitea has no draft flag to set: it reads one from the title."""
    title, prefixes = arguments.title.strip(), policy.draft_prefixes
    is_marked = title.upper().startswith(tuple(map(str.upper, prefixes)))
    return f"{prefixes[0]} {title}" if title and arguments.draft and not is_marked else title


async def plan_pr(
    arguments: PrArguments, note: str | None, planning: Planning, binding: Binding, pull: Pull | None
) -> Step:
    branch, commit, title = planning.branch, planning.commit, full_title(arguments, planning.policy)
    base = arguments.base or (pull.base.label if pull else planning.ground.repository.default_branch)
    text = await planning.markdown(section.compose(arguments.body, note))
    lists = {"label": arguments.labels, "reviewer": arguments.reviewers, "assignee": arguments.assignees}
    names = {kind: ", ".join(values) for kind, values in lists.items() if values}
    base_commit, findings, remembered = await together(
        base_tip(planning, base),
        planning.review(title=title, body=text, base=base, **names),
        planning.recall(lambda ledger: branches.remembered_pull(ledger, binding, branch)),
    )
    intent = PrIntent(
        binding=binding,
        branch=branch,
        commit=commit,
        named_base=arguments.base,
        remembered_pull=remembered,
        new_pr=arguments.new_pr,
        base=base,
        title=title,
        text=text,
        draft=arguments.draft,
        labels=tuple(dict.fromkeys(arguments.labels)),
        reviewers=tuple(dict.fromkeys(map(str.lower, arguments.reviewers))),
        assignees=tuple(dict.fromkeys(map(str.lower, arguments.assignees))),
        adds_commits=base_commit is None or not await (await planning.site.clone()).descends(base_commit, commit),
    )
    shown = Shown(
        summary=f"Open a pull request from {branch} into {base} in {planning.repository}",
        fields=(
            ("Title", title),
            *((f"{kind.title()}s", values) for kind, values in names.items()),
            *([("Closed pull request", "may be built on (--new-pr)")] if arguments.new_pr else []),
        ),
        text=text,
        findings=findings,
    )
    target = branch_target(binding.forge, binding.repository.id, branch)
    return Step(
        kind="pr",
        intent=intent,
        shown=shown,
        target=target,
        branch=branch,
        commit=commit,
        head_repository=planning.home,
        race=RACE,
    )


def _is_ours(pull: Pull, intent: PrIntent) -> bool:
    return pull.user.id == intent.binding.account.id and section.is_in(pull.body, intent.text)


def _matching(pulls: Iterable[Pull], intent: PrIntent) -> tuple[Pull, ...]:
    return branches.of_branch(pulls, intent.binding, intent.branch, intent.base)


def _differences(pull: Pull, intent: PrIntent) -> Iterator[Finding]:
    """Where our pull request is not as intended, its body aside. People may add labels, reviewers and assignees."""
    faults = {
        "title": pull.title != intent.title,
        "head.sha": pull.head.sha != intent.commit,
        "labels": _lacking(intent.labels, (label.name for label in pull.labels or ())),
        "requested_reviewers": _lacking(
            intent.reviewers, (user.login.lower() for user in pull.requested_reviewers or () if user)
        ),
        "assignees": _lacking(intent.assignees, (user.login.lower() for user in pull.assignees or ())),
    }
    for field, is_wrong in faults.items():
        if is_wrong:
            yield mismatch("field_differs", f"The pull request's {field} is not as approved.", f"pull.{field}")
    if intent.draft and not pull.draft:
        yield mismatch(
            "field_differs", "It is no draft. Set draft_prefixes in the policy to the forge's.", "pull.draft"
        )


def _lacking(wanted: Iterable[str], present: Iterable[str]) -> list[str]:
    """Logins are compared in lower case. Labels are not: `deploy` and `Deploy` can both exist."""
    known = set(present)
    return [name for name in wanted if name not in known]


def _owner(repository: str) -> str:
    return repository.partition("/")[0]


async def _none() -> tuple[()]:
    return ()
