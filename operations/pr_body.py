"""`pr-body`: replace our section of a pull request's body, and keep every other byte."""

from onceward.fsm.attempts import Answer
from onceward.fsm.facts import Facts
from onceward.fsm.findings import DIVERGED, NOT_OBSERVED, Finding, mismatch
from onceward.fsm.machine import condition, guard, require
from onceward.fsm.values import Private
from onceward.operations import pulls
from onceward.operations.admission import forge_machine
from onceward.operations.base import ForgeOperation
from onceward.operations.binding import Binding, Snapshot, pull_target
from onceward.operations.planning import Planning, Step
from onceward.operations.pulls import PullIntent, head_is_as_approved, pull_is_open
from onceward.operations.request import Number
from onceward.operations.shown import Shown
from onceward.operations.site import Reads, Writes
from onceward.operations.text import section
from onceward.providers.gitea.model import Pull
from onceward.providers.gitea.paths import repo_path

RACE = "An edit of the body between our last read and our write is overwritten, and no readback can show it."


class PrBodyArguments(Private, frozen=True, kw_only=True):
    pr: Number | None = None
    body: str
    overwrite: bool = False


class PrBodyIntent(PullIntent, frozen=True, kw_only=True):
    text: str
    replaces: str | None  # The seal of the section that the preview showed.
    overwrites: str | None  # The digest of the edited section that `--overwrite` may destroy.

    def applied_to(self, body: str) -> str:
        ours = section.find(body)
        return section.place(body, self.text, ours.opened_at if ours else None)


class Body(Private, frozen=True):
    pull: Pull


type BodyFacts = Facts[PrBodyIntent, Snapshot[Body]]


@condition
def section_holds_the_text(facts: BodyFacts) -> bool:
    """Our section already holds this text, on the approved head."""
    pull = facts.seen.held.pull
    return pull.head.sha == facts.intent.head and section.is_in(pull.body, facts.intent.text)


@guard("not_permitted")
def account_may_edit(facts: BodyFacts) -> None:
    """The account wrote the pull request, or has write access."""
    ground, pull = facts.seen.around, facts.seen.held.pull
    allowed = pull.user.id == ground.account.id or ground.repository.permissions.push
    require(allowed, f"{ground.account.login} may not edit pull request #{pull.number}. Get write access.")


@guard("body_changed", lasting=True)
def section_is_the_one_previewed(facts: BodyFacts) -> None:
    """No other section has been written there since submission."""
    ours = section.find(facts.seen.held.pull.body)
    require(
        ours is None or ours.seal == facts.intent.replaces,
        "Another delivery has written our section of the body since this was submitted. Read it, and submit again.",
    )


@guard("body_changed")
def section_is_as_we_wrote_it(facts: BodyFacts) -> None:
    """Nobody edited our section, or `--overwrite` was approved for the very edit that is there."""
    body = facts.seen.held.pull.body
    ours = section.find(body)
    untouched = ours is None or ours.intact or section.fingerprint(body) == facts.intent.overwrites
    require(
        untouched,
        "Someone edited our section of the body, if only a checkbox. Carry their change into your text, "
        "and submit again with --overwrite.",
    )


class PrBody(ForgeOperation[PrBodyArguments, PrBodyIntent, Body]):
    command = first_kind = "pr-body"
    arguments_type, intent_type, snapshot_type = PrBodyArguments, PrBodyIntent, Snapshot[Body]
    scope = "write:repository"
    machine = forge_machine(
        "pr-body",
        1,
        already_so=section_holds_the_text,
        admission=(pull_is_open, account_may_edit, section_is_the_one_previewed, section_is_as_we_wrote_it),
        at_head=(head_is_as_approved,),
    )

    async def plan(self, arguments: PrBodyArguments, planning: Planning) -> list[Step]:
        binding, pull = await pulls.chosen_pull(planning, arguments.pr)
        return [await plan_pr_body(arguments, planning, binding, pull)]

    async def read(self, intent: PrBodyIntent, reads: Reads) -> Body:
        return Body(await reads.pull(intent.binding.repository.name, intent.number))

    async def write(self, intent: PrBodyIntent, before: Snapshot[Body], writer: Writes) -> Answer:
        pull = before.held.pull
        # Nothing but the body: Gitea stores it first, and can then fail on another field.
        version = {} if pull.content_version is None else {"content_version": pull.content_version}
        path = repo_path(intent.binding.repository.name, "pulls", intent.number)
        return await writer.send("PATCH", path, {"body": intent.applied_to(pull.body), **version})

    def compare(self, intent: PrBodyIntent, before: Body, after: Body) -> tuple[Finding, ...]:
        moved = pulls.head_findings(intent, after.pull)
        if after.pull.body == intent.applied_to(before.pull.body):
            return moved
        if section.is_in(after.pull.body, intent.text):
            return (mismatch("body_differs", "The text around our section changed meanwhile.", "pull.body"), *moved)
        if after.pull.body == before.pull.body:
            return (mismatch(NOT_OBSERVED, "The body is as it was before.", "pull.body"), *moved)
        return (mismatch(DIVERGED, "The body is neither as it was nor as planned.", "pull.body"), *moved)

    def locate(self, intent: PrBodyIntent, snapshot: Snapshot[Body]) -> tuple[int | None, str | None]:
        return intent.number, snapshot.held.pull.html_url


async def plan_pr_body(arguments: PrBodyArguments, planning: Planning, binding: Binding, pull: Pull) -> Step:
    text, head = await planning.markdown(arguments.body), pulls.bound_head(planning, binding, pull)
    ours = section.find(pull.body)
    overwrites = section.fingerprint(pull.body) if arguments.overwrite and ours and not ours.intact else None
    notes = (
        (Finding("overwrites-edit", "note", "This discards a person's edit inside our section."),) if overwrites else ()
    )
    shown = Shown(
        summary=f"{'Replace' if ours else 'Add'} our section in the body of #{pull.number} in {planning.repository}",
        text=text,
        old_text=ours.text if ours else None,
        findings=await planning.review(body=text) + notes,
    )
    return Step(
        kind="pr-body",
        intent=PrBodyIntent(
            binding=binding,
            number=pull.number,
            head=head,
            text=text,
            replaces=ours.seal if ours else None,
            overwrites=overwrites,
        ),
        shown=shown,
        target=pull_target(binding, pull.number),
        branch=pull.head.label,
        commit=head,
        head_repository=pulls.head_repository(binding, pull),
        race=RACE,
        pull=pull.number,
        cautions=("overwrite",) if arguments.overwrite else (),
    )
