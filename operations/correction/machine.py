"""`correction`: edit our canonical comment within narrow bounds, and verify that nothing else moved."""

from onceward.fsm.attempts import Answer
from onceward.fsm.facts import Facts
from onceward.fsm.findings import Finding
from onceward.fsm.machine import Guard, condition, guard, require
from onceward.fsm.values import Private
from onceward.operations.admission import forge_machine
from onceward.operations.base import ForgeOperation
from onceward.operations.binding import Snapshot
from onceward.operations.correction.native import at
from onceward.operations.correction.plan import ORDINARY_PATCH, CorrectionArguments, CorrectionIntent, plan_correction
from onceward.operations.correction.profiles import required_profile
from onceward.operations.correction.reading import read_everything, wait_for_late_events
from onceward.operations.correction.records import PROFILES, REFERENCE_KEPT, REFERENCE_NEUTRALIZATION, STRICT, Readback
from onceward.operations.correction.verify import flaws, verify
from onceward.operations.planning import Planning, Step
from onceward.operations.pulls import head_is_as_approved, pull_is_open
from onceward.operations.site import ForgeSession, Reads, Writes
from onceward.providers.gitea.model import Pull
from onceward.providers.gitea.paths import repo_path


class Prospect(Private, frozen=True):
    """What is known before the edit, beside the readback."""

    pull: Pull
    body: object  # Of the comment, read last of all.
    flaws: tuple[Finding, ...]
    profile: str | None  # The one that could verify this edit.


class Surroundings(Private, frozen=True):
    readback: Readback
    prospect: Prospect | None = None

    @property
    def ahead(self) -> Prospect:
        assert self.prospect is not None, "only the verifier looks at a readback"
        return self.prospect

    @property
    def pull(self) -> Pull:
        return self.ahead.pull


type CorrectionFacts = Facts[CorrectionIntent, Snapshot[Surroundings]]


@condition
def comment_is_already_corrected(facts: CorrectionFacts) -> bool:
    """The comment has the new body."""
    return facts.seen.held.ahead.body == facts.intent.edit.new_body


@guard("capability_unsupported", lasting=True)
def ordinary_patch_replaces_client_cas(facts: CorrectionFacts) -> None:
    """Fails closed. There is no executor or verifier for a conditional edit, whatever the provider claims, so only an
    ordinary PATCH can go ahead, and only if it was asked for."""
    require(
        facts.intent.edit.ordinary_patch,
        "Onceward cannot make an edit conditional on the comment's text, so one made just before ours would be lost "
        "unseen. To accept that, submit again with --accept-ordinary-patch.",
    )


@guard("comment_changed", lasting=True)
def comment_is_as_approved(facts: CorrectionFacts) -> None:
    """The comment, read once more after everything else, has the body that the approver saw."""
    require(facts.seen.held.ahead.body == facts.intent.edit.old_body, "The comment was edited meanwhile. Submit again.")


@guard("readback_unsound")
def readback_could_verify(facts: CorrectionFacts) -> None:
    """The earlier readback is whole, well formed and bound to this provider version, so no attempt is wasted."""
    for flaw in facts.seen.held.ahead.flaws:
        require(
            False, f"The correction could not be verified ({flaw.code} at {flaw.path}): {flaw.message} Submit again."
        )


def _require_granted(facts: CorrectionFacts, name: str) -> None:
    approval = facts.approval
    granted = approval is not None and approval.method != "rule" and name in approval.allowed
    require(granted, f"The approver must grant this by name, with --allow {name}.")


@guard("review_required")
def ordinary_patch_is_granted(facts: CorrectionFacts) -> None:
    """The approver granted `ordinary-patch` by name."""
    _require_granted(facts, ORDINARY_PATCH)


@guard("review_required")
def profile_is_granted(facts: CorrectionFacts) -> None:
    """The profile is `strict`, or the approver granted it by name."""
    for profile in set(PROFILES).intersection(facts.operation.proposed.cautions):
        _require_granted(facts, profile)


def _require_foreseen(facts: CorrectionFacts, *profiles: str) -> None:
    needed = facts.seen.held.ahead.profile
    advice = f"Submit again with --profile {needed}." if needed else "No profile permits that. Post a new comment."
    require(needed in profiles, f"This edit would change the source issue's timeline beyond its profile. {advice}")


@guard("profile_required", lasting=True)
def source_timeline_will_not_change(facts: CorrectionFacts) -> None:
    """The edit will leave the source issue's timeline as it is."""
    _require_foreseen(facts, STRICT)


@guard("profile_required", lasting=True)
def only_the_embedded_copy_will_change(facts: CorrectionFacts) -> None:
    """At most the copy of this comment inside its `comment_ref` event will change."""
    _require_foreseen(facts, STRICT, REFERENCE_KEPT)


@guard("profile_required", lasting=True)
def only_our_reference_will_be_neutered(facts: CorrectionFacts) -> None:
    """At most this comment's existing `comment_ref` will go from `none` to `neutered`."""
    _require_foreseen(facts, STRICT, REFERENCE_NEUTRALIZATION)


def _profile_is(profile: str) -> Guard:
    name = f"profile_is_{profile.replace('-', '_')}"
    return Guard(
        name, f"The intent names the profile `{profile}`.", None, lambda facts: facts.intent.edit.profile == profile
    )


class Correction(ForgeOperation[CorrectionArguments, CorrectionIntent, Surroundings]):
    command, first_kind, corrects = "correct", "correction", "comment"
    arguments_type, intent_type, snapshot_type = CorrectionArguments, CorrectionIntent, Snapshot[Surroundings]
    scope = "write:issue"
    machine = forge_machine(
        "correction",
        1,
        already_so=comment_is_already_corrected,
        admission=(ordinary_patch_replaces_client_cas, pull_is_open, head_is_as_approved, comment_is_as_approved),
        routes=(
            (_profile_is(STRICT), source_timeline_will_not_change),
            (_profile_is(REFERENCE_KEPT), only_the_embedded_copy_will_change),
            (_profile_is(REFERENCE_NEUTRALIZATION), only_our_reference_will_be_neutered),
        ),
        approval=(ordinary_patch_is_granted, profile_is_granted),
        preflight=(readback_could_verify,),
    )

    async def plan(self, arguments: CorrectionArguments, planning: Planning) -> list[Step]:
        return [await plan_correction(arguments, planning)]

    async def prepare(self, intent: CorrectionIntent, session: ForgeSession) -> None:
        session.reads.require_forge(intent.binding.forge)
        await wait_for_late_events(intent.edit, session)

    async def read(self, intent: CorrectionIntent, reads: Reads) -> Surroundings:
        edit = intent.edit
        readback = await read_everything(edit, intent.earlier, reads)
        pull = await reads.pull(edit.repository, edit.number)
        found, profile = await reads.site.clock.compute(
            lambda: (flaws(edit, readback), required_profile(edit, readback))
        )
        comment = await reads.comment(edit.repository, edit.comment_id)  # Last, to keep the race as short as it can be.
        return Surroundings(readback, Prospect(pull, at(comment, "body"), found, profile))

    async def write(self, intent: CorrectionIntent, before: Snapshot[Surroundings], writer: Writes) -> Answer:
        path = repo_path(intent.edit.repository, "issues", "comments", intent.edit.comment_id)
        return await writer.send("PATCH", path, {"body": intent.edit.new_body})

    async def read_after(self, intent: CorrectionIntent, reads: Reads) -> Surroundings:
        return Surroundings(await read_everything(intent.edit, intent.earlier, reads))

    def compare(self, intent: CorrectionIntent, before: Surroundings, after: Surroundings) -> tuple[Finding, ...]:
        return verify(intent.edit, before.readback, after.readback)

    def locate(self, intent: CorrectionIntent, snapshot: Snapshot[Surroundings]) -> tuple[int | None, str | None]:
        edit = intent.edit
        return (
            edit.number,
            f"{intent.binding.forge}/{edit.repository}/pulls/{edit.number}#issuecomment-{edit.comment_id}",
        )
