"""Planning a correction: find our comment, and let the canonical planner say what it becomes."""

from collections.abc import Iterator
from typing import Annotated

import msgspec
from msgspec.structs import replace

from onceward.fsm.errors import Refusal, UsageError
from onceward.fsm.findings import Finding
from onceward.fsm.states import IN_FLIGHT, State
from onceward.fsm.values import Private
from onceward.operations import pulls
from onceward.operations.binding import pull_target
from onceward.operations.comment import NOW, WAS, default_correlation
from onceward.operations.correction import records
from onceward.operations.correction.records import PROFILES, STRICT
from onceward.operations.planning import Planning, Step
from onceward.operations.pulls import PullIntent
from onceward.operations.request import Name, Number
from onceward.operations.shown import Shown
from onceward.operations.text import handoff

ORDINARY_PATCH = "ordinary-patch"
RACE = "An edit of the comment between our last read and our write is overwritten, and no readback can show it."


class CorrectionArguments(Private, frozen=True, kw_only=True):
    pr: Number | None = None
    correlation: str | None = None
    relabel: Annotated[tuple[tuple[Name, Name], ...], msgspec.Meta(max_length=10)] = ()
    unlink_source: bool = False
    note: str | None = None
    accept_ordinary_patch: bool = False
    profile: str = STRICT

    def __post_init__(self) -> None:
        if self.correlation is not None:
            handoff.check_correlation(self.correlation)
        if self.profile not in PROFILES:
            raise UsageError("profile_unsupported", f"The profiles are {', '.join(PROFILES)}. Choose one of them.")
        if not (self.relabel or self.unlink_source or self.note is not None):
            raise UsageError("nothing_to_correct", "Say what to correct: --relabel, --unlink-source or --note-file.")


class CorrectionIntent(PullIntent, frozen=True, kw_only=True):
    edit: records.Intent
    earlier: tuple[str, ...]  # The operations that wrote this comment.


async def plan_correction(arguments: CorrectionArguments, planning: Planning) -> Step:
    binding, pull = await pulls.chosen_pull(planning, arguments.pr)
    correlation = arguments.correlation or default_correlation(pull.head.sha)
    ours = handoff.ours(
        await planning.reads.comments(planning.repository, pull.number), binding.account.id, correlation
    )
    if len(ours) != 1:
        code = "correlation_ambiguous" if ours else "comment_missing"
        message = f"{len(ours)} comments of ours on #{pull.number} have this correlation, not one. Check --correlation."
        raise Refusal(code, message, lasting=True)
    old_body, target = ours[0].body, pull_target(binding, pull.number, correlation)
    labels = " ".join(new for _, new in arguments.relabel)
    note = arguments.note and await planning.markdown(arguments.note)
    findings = await planning.review(note=note or "", label=labels)
    migration = handoff.Migration(arguments.relabel, arguments.unlink_source, note)
    new_body = await planning.site.clock.compute(lambda: handoff.migrate(old_body, migration))
    old = handoff.parse(old_body)
    edit = records.Intent(
        schema=records.SCHEMA,
        provider=planning.ground.capabilities.provider,
        provider_version=planning.ground.capabilities.version,
        repository=planning.repository,
        repository_id=binding.repository.id,
        number=pull.number,
        head=pull.head.sha,
        account_id=binding.account.id,
        correlation=correlation,
        comment_id=ours[0].id,
        old_body=old_body,
        new_body=new_body,
        migration=migration,
        profile=arguments.profile,
        ordinary_patch=arguments.accept_ordinary_patch,
        source=old.source or planning.request.source,
    )
    spent = {State.VERIFIED, State.PARTIAL, *IN_FLIGHT}
    earlier = await planning.recall(
        lambda ledger: [
            each.id for kind in ("comment", "correction") for each in ledger.operations.on_target(target, kind, spent)
        ]
    )
    grants = tuple(_grants(arguments))
    intent = CorrectionIntent(
        # A correction vouches for no commit, so the policy's evidence does not apply.
        binding=replace(binding, evidence=planning.request.require_evidence),
        number=pull.number,
        head=pull.head.sha,
        edit=edit,
        earlier=tuple(earlier),
    )
    shown = Shown(
        summary=f"Correct our comment on #{pull.number} in {planning.repository}",
        fields=(("Profile", arguments.profile),),
        text=new_body,
        old_text=old_body,
        findings=grants + findings,
    )
    return Step(
        kind="correction",
        intent=intent,
        shown=shown,
        target=target,
        branch=pull.head.label,
        commit=pull.head.sha,
        head_repository=pulls.head_repository(binding, pull),
        race=RACE,
        pull=pull.number,
        correlation=correlation,
        cautions=("correction", *(grant.code for grant in grants)),
        marks={WAS: handoff.essence(old), NOW: handoff.essence(handoff.parse(new_body))},
    )


def _grants(arguments: CorrectionArguments) -> Iterator[Finding]:
    """What the flags ask for. Only the approver grants it."""
    if arguments.accept_ordinary_patch:
        yield Finding(ORDINARY_PATCH, "review", f"This is an ordinary PATCH. {RACE}")
    if arguments.profile != STRICT:
        yield Finding(arguments.profile, "review", "This profile lets the edit change the source issue's timeline.")
