"""`deliver`: a plan of several operations. It is no transaction, and undoes nothing."""

import dataclasses
from collections.abc import Sequence

import msgspec

from onceward.fsm.findings import Finding
from onceward.fsm.states import SUCCEEDED
from onceward.fsm.values import Private
from onceward.operations import branches
from onceward.operations.binding import Binding
from onceward.operations.comment import CommentArguments, plan_comment
from onceward.operations.planning import Planner, Planning, Step
from onceward.operations.pr import PrArguments, PrIntent, full_title, is_as_intended, plan_pr
from onceward.operations.pr_body import PrBodyArguments, plan_pr_body
from onceward.operations.push.machine import Push
from onceward.operations.push.plan import plan_push, read_ahead
from onceward.operations.push.records import Lease, PushArguments
from onceward.operations.text import section
from onceward.providers.concurrency import together
from onceward.providers.gitea.model import Pull


class DeliverArguments(PrArguments, frozen=True, kw_only=True):
    force_with_lease: Lease | None = None
    no_verify: bool = False
    overwrite: bool = False
    note: str | None = None
    correlation: str | None = None
    status: str | None = None
    no_comment: bool = False

    def __post_init__(self) -> None:
        self.part(CommentArguments)

    def part[P: Private](self, kind: type[P]) -> P:
        """The arguments that one of the operations takes."""
        return msgspec.convert(self, kind, from_attributes=True)


class Deliver(Planner[DeliverArguments]):
    command, first_kind, arguments_type = "deliver", "push", DeliverArguments

    async def start_early(self, planning: Planning) -> Sequence[str]:
        return (*await Push().start_early(planning), await planning.likely_target(planning.repository))

    async def plan(self, arguments: DeliverArguments, planning: Planning) -> list[Step]:
        await read_ahead(planning, arguments.base)
        if not arguments.no_comment:
            await _read_comments_ahead(planning)
        binding = await planning.bind()
        pull = await branches.open_pull(planning, binding, arguments.base)
        push, rest = await together(
            plan_push(arguments.part(PushArguments), planning, binding, pull, arguments.base),
            _after_the_push(arguments, planning, binding, pull),
        )
        return [push, *rest]


async def _read_comments_ahead(planning: Planning) -> None:
    """Of the pull request that the journal remembers. Asking once the forge has named it costs a round trip."""
    if await planning.hint(planning.repository):
        target = await planning.likely_target(planning.repository)
        opened = await planning.recall(lambda ledger: ledger.operations.on_target(target, "pr", SUCCEEDED, 1))
        reads = planning.reads
        reads.ahead(*(reads.comments(planning.repository, each.pull) for each in opened if each.pull))


async def _after_the_push(
    arguments: DeliverArguments, planning: Planning, binding: Binding, pull: Pull | None
) -> list[Step]:
    ours = section.find(pull.body) if pull else None
    at_first_commit = ours is not None and ours.opened_at == planning.commit
    if pull is None or at_first_commit:
        first = await plan_pr(arguments, arguments.note, planning, binding, pull)
        assert isinstance(first.intent, PrIntent)
        if pull is None or is_as_intended(pull, first.intent):
            return [_noted(first, _unused(arguments))]  # A first delivery, or a repeat of it.

    # Where no comment is due, the note goes into the body, as on a first delivery.
    comment_is_due = not (at_first_commit or arguments.no_comment)
    text = arguments.body if comment_is_due else section.compose(arguments.body, arguments.note)
    body = PrBodyArguments(body=text, overwrite=arguments.overwrite)
    notes = _kept(arguments, planning, pull) + (() if comment_is_due else _unused(arguments))
    steps = [plan_pr_body(body, planning, binding, pull)]
    if comment_is_due:
        steps.append(plan_comment(arguments.part(CommentArguments), planning, binding, pull))
    first, *rest = await together(*steps)
    return [_noted(first, notes), *rest]


def _unused(arguments: DeliverArguments) -> tuple[Finding, ...]:
    message = "No handoff comment is due, so --status and --correlation are not used. Post one with `onceward comment`."
    return (Finding("no-handoff", "note", message),) if arguments.status or arguments.correlation else ()


def _noted(step: Step, notes: tuple[Finding, ...]) -> Step:
    return dataclasses.replace(step, shown=msgspec.structs.replace(step.shown, findings=step.shown.findings + notes))


def _kept(arguments: DeliverArguments, planning: Planning, pull: Pull) -> tuple[Finding, ...]:
    """A rework changes only our section, and says so where the caller may expect more."""
    notes = []
    if pull.title not in (arguments.title.strip(), full_title(arguments, planning.policy)):
        notes.append(Finding("title-kept", "note", "The pull request keeps its title, which differs from --title."))
    if arguments.labels or arguments.reviewers or arguments.assignees or arguments.draft:
        notes.append(
            Finding("settings-kept", "note", "A rework leaves labels, reviewers, assignees and draft as they are.")
        )
    return tuple(notes)
