"""The journal's public record of an operation. It holds digests and names, never submitted content."""

import secrets
from typing import Literal

import msgspec

from onceward.fsm.attempts import Answer
from onceward.fsm.findings import Finding
from onceward.fsm.states import STOPPED, Effect, State
from onceward.fsm.values import Record, encode

FORMAT = 1


def new_id() -> str:
    return secrets.token_hex(12)


class Scope(Record, frozen=True):
    """Whose an operation is. From another scope, it and its payload look missing."""

    tenant: str
    user: str
    project: str
    agent: str

    @property
    def key(self) -> str:
        return encode(msgspec.structs.astuple(self)).decode()


class Estimate(Record, frozen=True):
    requests: int
    size_bytes: int


class Proposal(Record, frozen=True, kw_only=True, omit_defaults=True):
    """The public side of an intent: where it writes, and what an approver has to weigh."""

    intent_digest: str
    forge: str
    account: str
    target: str
    repository: str
    head_repository: str | None  # Where the branch lives. None if it is a fork that the intent does not name.
    branch: str
    commit: str
    estimate: Estimate
    pull: int | None = None
    source: int | None = None
    supersedes: str | None = None
    findings: tuple[Finding, ...] = ()
    cautions: tuple[str, ...] = ()  # What it may destroy or repeat. A standing approval must name each one.
    marks: dict[str, str] = msgspec.field(default_factory=dict)  # Digests by which later operations know this one.
    race: str | None = None  # What can still slip in, where the forge checks no precondition.
    ephemeral_journal: bool = False


class Approval(Record, frozen=True, kw_only=True, omit_defaults=True):
    digest: str
    approver: str
    method: Literal["yes", "terminal", "command", "page", "rule"]
    at: float
    expires_at: float
    policy: str  # The digest of the policy in force.
    allowed: tuple[str, ...] = ()
    rule: str | None = None
    grant: str | None = None


class Attempt(Record, frozen=True, kw_only=True, omit_defaults=True):
    at: float
    fence: int
    intent_digest: str
    before_digest: str
    answer: Answer | None = None  # None until the sender records one, and for ever if it crashed.
    after_digest: str | None = None
    seen: bool = False

    @property
    def outcome(self) -> str:
        return self.answer.outcome if self.answer else "uncertain"


class Cause(Record, frozen=True, omit_defaults=True):
    """Why an operation is blocked, denied or partial."""

    code: str
    message: str
    lasting: bool = False
    next: str | None = None


class Operation(Record, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    id: str
    kind: str
    delivery: str  # The id of the delivery's first operation.
    after: str | None  # The operation whose result this one builds on.
    scope: Scope
    submitter: str
    grant: str | None  # The delegation, if it came through a broker.
    request_digest: str
    created_at: float
    updated_at: float
    state: State
    versions: tuple[int, int] = (0, 0)  # Of the machine and the coordinator that last moved it.
    sequence: int = 0  # How many entries its history has.
    chain: str = ""  # The hash of the last one.
    payload: str | None = None
    proposal: Proposal | None = None  # None while the forge could not be read to make a plan.
    approval: Approval | None = None
    attempt: Attempt | None = None
    cause: Cause | None = None
    effect: Effect | None = None
    superseded_by: str | None = None
    abandoned_by: str | None = None
    guards: dict[str, bool] = msgspec.field(default_factory=dict)
    verdict: tuple[Finding, ...] = ()
    pull: int | None = None
    url: str | None = None

    @property
    def proposed(self) -> Proposal:
        assert self.proposal is not None, "only an operation with a plan passes review"
        return self.proposal

    @property
    def attempted(self) -> Attempt:
        assert self.attempt is not None, "only a spent attempt is answered or read back"
        return self.attempt

    @property
    def resolved(self) -> bool:
        """Whether its attempt is known to have landed or not to have, or another has taken its place."""
        never_landed = self.effect in (Effect.REFUSED, Effect.NOT_SENT)
        return self.state is State.VERIFIED or never_landed or self.superseded_by is not None

    @property
    def settled(self) -> bool:
        """Whether no later read can change its outcome."""
        return self.resolved or self.abandoned_by is not None

    @property
    def unsettled(self) -> bool:
        return self.attempt is not None and not self.settled

    @property
    def may_still_land(self) -> bool:
        attempt = self.attempt
        return attempt is not None and attempt.outcome == "uncertain" and not attempt.seen and not self.resolved

    @property
    def failed_for_good(self) -> bool:
        if self.state is State.PARTIAL:
            return self.settled
        return self.cause is not None and self.cause.lasting

    def replaces(self, older: Operation) -> bool:
        """Of two on one target. Going back to the commit that the forge has takes back the one that waits."""
        if self.state is State.UNCHANGED:
            return self.proposed.commit != older.proposed.commit
        return self.state not in STOPPED and self.state is not State.SUBMITTED
