"""`comment`: post the canonical comment, once per account and correlation."""

from msgspec.structs import replace

from onceward.fsm.attempts import Answer
from onceward.fsm.facts import Facts
from onceward.fsm.findings import DIVERGED, NOT_OBSERVED, Finding, mismatch
from onceward.fsm.machine import condition, guard, require
from onceward.fsm.states import State
from onceward.fsm.values import Private
from onceward.operations import pulls
from onceward.operations.admission import forge_machine, passed_evidence
from onceward.operations.base import ForgeOperation
from onceward.operations.binding import Binding, Snapshot, pull_target
from onceward.operations.planning import Planning, Step
from onceward.operations.pulls import PullIntent, head_is_as_approved, pull_is_open
from onceward.operations.request import Number
from onceward.operations.shown import Shown
from onceward.operations.site import Reads, Writes
from onceward.operations.text import handoff
from onceward.operations.text.handoff import Handoff
from onceward.providers.concurrency import together
from onceward.providers.gitea.model import Comment, Pull
from onceward.providers.gitea.paths import repo_path

DEFAULT_STATUS = "ready-for-review"
RACE = "Someone outside this journal can post the same comment, or move the head, between our read and our write."
WAS, NOW = "handoff_was", "handoff_now"  # The marks of a correction: the comment's essence before and after.


class CommentArguments(Private, frozen=True, kw_only=True):
    pr: Number | None = None
    note: str | None = None
    correlation: str | None = None
    status: str | None = None

    def __post_init__(self) -> None:
        if self.correlation is not None:
            handoff.check_correlation(self.correlation)
        if self.status is not None:
            handoff.check_status(self.status)


class CommentIntent(PullIntent, frozen=True, kw_only=True):
    handoff: Handoff


class Conversation(Private, frozen=True):
    pull: Pull
    ours: tuple[Comment, ...]  # By our account, with this correlation.


type CommentFacts = Facts[CommentIntent, Snapshot[Conversation]]


@condition
def comment_is_there_or_corrected(facts: CommentFacts) -> bool:
    """Our one comment says the same, or the journal shows that it did until we corrected it."""
    if len(facts.seen.held.ours) != 1:
        return False
    sayings = {handoff.essence(facts.intent.handoff)}
    corrections = facts.ledger.operations.on_target(
        facts.operation.proposed.target, "correction", {State.VERIFIED, State.PARTIAL}
    )
    for correction in reversed(corrections):
        if correction.proposed.marks[WAS] in sayings:
            sayings.add(correction.proposed.marks[NOW])
    return handoff.essence(handoff.parse(facts.seen.held.ours[0].body)) in sayings


@guard("conversation_locked")
def conversation_is_open_to_us(facts: CommentFacts) -> None:
    """The conversation is not locked, or the account has write access."""
    shut_out = facts.seen.held.pull.is_locked and not facts.seen.around.repository.permissions.push
    require(not shut_out, f"The conversation of #{facts.intent.number} is locked. Ask a maintainer to unlock it.")


@guard("correlation_taken", lasting=True)
def correlation_is_unused(facts: CommentFacts) -> None:
    """No comment of ours has this correlation."""
    wanted = facts.intent.handoff
    for comment in facts.seen.held.ours:
        if handoff.essence(replace(handoff.parse(comment.body), note=wanted.note)) == handoff.essence(wanted):
            cause = "To reword its note, run `onceward correct --correlation C --note-file F`."
        else:
            cause = "It has another status, head or source, which `onceward correct` cannot change."
        require(
            False,
            f"A comment of ours already has this correlation. {cause} "
            "Post a new one with another --correlation, or deliver without one with --no-comment.",
        )


class PostComment(ForgeOperation[CommentArguments, CommentIntent, Conversation]):
    command = first_kind = "comment"
    arguments_type, intent_type, snapshot_type = CommentArguments, CommentIntent, Snapshot[Conversation]
    scope = "write:issue"
    machine = forge_machine(
        "comment",
        1,
        already_so=comment_is_there_or_corrected,
        admission=(pull_is_open, conversation_is_open_to_us, correlation_is_unused),
        at_head=(head_is_as_approved,),
    )

    async def plan(self, arguments: CommentArguments, planning: Planning) -> list[Step]:
        binding, pull = await pulls.chosen_pull(planning, arguments.pr)
        return [await plan_comment(arguments, planning, binding, pull)]

    async def read(self, intent: CommentIntent, reads: Reads) -> Conversation:
        repository = intent.binding.repository.name
        pull, comments = await together(
            reads.pull(repository, intent.number), reads.comments(repository, intent.number)
        )
        return Conversation(pull, handoff.ours(comments, intent.binding.account.id, intent.handoff.correlation))

    async def write(self, intent: CommentIntent, before: Snapshot[Conversation], writer: Writes) -> Answer:
        path = repo_path(intent.binding.repository.name, "issues", intent.number, "comments")
        return await writer.send("POST", path, {"body": handoff.render(intent.handoff)})

    def compare(self, intent: CommentIntent, before: Conversation, after: Conversation) -> tuple[Finding, ...]:
        findings = pulls.head_findings(intent, after.pull)
        if not after.ours:
            return (mismatch(NOT_OBSERVED, "No comment of ours has this correlation.", "comments"), *findings)
        if all(comment.body != handoff.render(intent.handoff) for comment in after.ours):
            findings += (mismatch(DIVERGED, "Our comment with this correlation has another body.", "comment.body"),)
        if len(after.ours) > 1:
            findings += (mismatch("duplicate", "Several comments of ours have this correlation.", "comments"),)
        return findings

    def locate(self, intent: CommentIntent, snapshot: Snapshot[Conversation]) -> tuple[int | None, str | None]:
        return intent.number, snapshot.held.ours[0].html_url if snapshot.held.ours else None


def default_correlation(head: str) -> str:
    return f"head-{head[:12]}"


async def plan_comment(arguments: CommentArguments, planning: Planning, binding: Binding, pull: Pull) -> Step:
    reads = planning.reads
    reads.ahead(reads.comments(planning.repository, pull.number), reads.require_scope(PostComment.scope))
    head = pulls.bound_head(planning, binding, pull)
    # What the comment cites, its machine requires. So the field is true when it is sent, whatever happens meanwhile.
    cited = sorted({*binding.evidence, *await planning.recall(lambda ledger: passed_evidence(ledger, binding, head))})
    written = Handoff(
        correlation=arguments.correlation or default_correlation(head),
        labels=planning.policy.labels or handoff.DEFAULT_LABELS,
        status=arguments.status or DEFAULT_STATUS,
        head=head,
        evidence=", ".join(f"{name} passed" for name in cited) or "none",
        source=planning.request.source,
        source_linked=planning.request.source is not None,
        note=await planning.markdown(arguments.note or ""),
    )
    shown = Shown(
        summary=f"Comment on #{pull.number} in {planning.repository}",
        text=handoff.render(written),
        findings=await planning.review(note=written.note, status=written.status, correlation=written.correlation),
    )
    return Step(
        kind="comment",
        intent=CommentIntent(
            binding=replace(binding, evidence=tuple(cited)), number=pull.number, head=head, handoff=written
        ),
        shown=shown,
        target=pull_target(binding, pull.number, written.correlation),
        branch=pull.head.label,
        commit=head,
        head_repository=pulls.head_repository(binding, pull),
        race=RACE,
        pull=pull.number,
        correlation=written.correlation,
    )
