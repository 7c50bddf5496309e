"""What happened in one schedule, as seen from outside the engine."""

from collections import Counter
from dataclasses import dataclass, field

from onceward.fsm.clock import Clock
from onceward.operations.request import Request
from onceward.results import OperationView
from onceward.testing.forge import Write


@dataclass
class Consent:
    """A command in which a person said yes: to a request with `--yes`, or to a delivery by its id."""

    approver: str
    subject: Request | str
    ended_s: float = float("inf")


@dataclass
class Spend:
    """The moment at which an attempt was committed, and what followed on the forge."""

    operation: str
    kind: str
    request: Request
    writes: list[Write] = field(default_factory=list)
    answer: str | None = None  # What its sender knew of the write, if it lived to record that.
    held: bool = False  # The forge has since held what the request asks for, if only for a moment.


@dataclass
class Record:
    clock: Clock
    trace: list[str] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    violations: list[tuple[str, str]] = field(default_factory=list)  # The invariant's name, and what broke it.
    requests: dict[str, Request] = field(default_factory=dict)  # By the id of each operation that it made.
    consents: list[Consent] = field(default_factory=list)
    revoked: set[str] = field(default_factory=set)
    voided_s: float = -1  # When the last command began that took back every unspent approval.
    spends: dict[str, Spend] = field(default_factory=dict)
    reported: list[OperationView] = field(default_factory=list)
    _names: dict[str, str] = field(default_factory=dict)

    def name(self, id: str) -> str:
        """Ids are random, so a trace numbers operations in the order in which it meets them."""
        return self._names.setdefault(id, f"op{len(self._names) + 1}")

    def note(self, line: str, count: str | None = None) -> None:
        self.trace.append(f"{self.clock.elapsed_s():8.3f} {line}")
        if count:
            self.counts[count] += 1

    def require(self, holds: object, invariant: str, operation: str | None = None, detail: str = "") -> None:
        if not holds:
            what = f"{self.name(operation) if operation else ''} {detail}".strip()
            self.violations.append((invariant, what))
            self.note(f"VIOLATED {invariant}: {what}")
