"""Everything that a guard may look at in one step."""

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from onceward.fsm.attempts import Answer
from onceward.fsm.errors import Refusal
from onceward.fsm.findings import Finding
from onceward.fsm.journal.leases import Lease
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.records import Approval, Operation
from onceward.fsm.states import State

# Declared covariant, so that one guard serves several kinds. It cannot be inferred for a class whose fields change.
I = TypeVar("I", covariant=True)  # noqa: E741
S = TypeVar("S", covariant=True)


@dataclass(frozen=True, repr=False)
class Live[S]:
    """A snapshot read from the forge by this process. One from the journal is never wrapped in this."""

    snapshot: S
    # The lease under which the reads began, if they began after this command's last write and wait.
    under: Lease | None = None
    pull: int | None = None
    url: str | None = None


@dataclass(repr=False)
class Facts(Generic[I, S]):  # noqa: UP046
    """Also the model that `transitions` moves. `ledger` is the open transaction that will record the step."""

    ledger: Ledger
    operation: Operation
    state: State
    actor: str | None = None
    actor_grant: str | None = None  # Of one who denies or abandons. The journal's owner has none.
    planned: I | None = None
    reading: Live[S] | None = None
    obstacle: Refusal | None = None  # Why there is no plan or no reading, or why the operation is being stopped.
    approval: Approval | None = None  # The one on offer.
    answer: Answer | None = None
    verdict: tuple[Finding, ...] | None = None
    successor: str | None = None
    results: dict[str, bool] = field(default_factory=dict)
    refusal: Refusal | None = None

    @property
    def intent(self) -> I:
        assert self.planned is not None, "guards on the intent come after plan_was_made"
        return self.planned

    @property
    def live(self) -> Live[S]:
        assert self.reading is not None, "guards on the forge come after forge_was_read"
        return self.reading

    @property
    def seen(self) -> S:
        return self.live.snapshot


type AnyFacts = Facts[Any, Any]
