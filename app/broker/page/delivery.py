"""Everything that the page says about one delivery."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from onceward.broker.page import drawing, text
from onceward.engine import deliveries, stored
from onceward.engine.service import Service
from onceward.fsm import diagram
from onceward.fsm.entries import Entry, Receipt, Transition
from onceward.fsm.errors import UsageError
from onceward.fsm.findings import Finding
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.machine import Guard
from onceward.fsm.records import Operation
from onceward.fsm.states import SUCCEEDED, State
from onceward.fsm.values import digest
from onceward.operations.registry import OPERATIONS
from onceward.results import OperationPreview, Preview

ROWS_PER_PAGE = 100
FILES_WITH_DIFF_MAX = 500  # Unpacking more would hold up the delivery's page, so that then links to the diff.
DIFFS_KEPT_MAX = 8
STEPS_SHOWN_MAX = 40  # Each reconciliation adds steps and a receipt, and there can be any number of those.


class Part:
    """One operation, with its history."""

    def __init__(self, preview: OperationPreview, record: Operation, entries: list[Entry]) -> None:
        self.view, self.shown, self.record = preview.operation, preview.shown, record
        self.history = [entry for entry in entries if isinstance(entry, Transition)]
        self.receipts = [entry for entry in entries if isinstance(entry, Receipt)]
        self.taken = {(step.source, step.target) for step in self.history}
        self.visited = {step.source for step in self.history}
        self.steps_omitted = max(len(self.history) - STEPS_SHOWN_MAX, 0)
        self._machine = OPERATIONS[record.kind].machine

    @property
    def findings(self) -> tuple[Finding, ...]:
        """With their private details, unless the content was refused or pruned."""
        return self.shown.findings + self.record.verdict if self.shown else self.view.findings

    @property
    def arrows(self) -> list[drawing.Arrow]:
        return drawing.arrows(self._machine)

    @cached_property
    def guards(self) -> dict[str, Guard]:
        return diagram.guards(self._machine)


@dataclass(frozen=True, repr=False)
class Delivery:
    preview: Preview
    parts: list[Part]
    patches: str | None  # None if they were not loaded.
    patches_problem: str | None

    @property
    def id(self) -> str:
        return self.parts[0].record.delivery

    @property
    def ticks(self) -> list[tuple[str, Finding]]:
        """For each name that must be allowed: the value of its checkbox, and what was found."""
        findings = {finding.name: finding for part in self.parts for finding in part.view.findings}
        return [(value, findings[name]) for value, name in needs(self.preview).items()]

    @property
    def state(self) -> State:
        """That of the operation which says most about the whole."""
        states = [part.record.state for part in self.parts]
        unfinished = (state for state in states if state not in SUCCEEDED)
        return next(unfinished, State.VERIFIED if State.VERIFIED in states else State.UNCHANGED)

    @property
    def supersedable(self) -> list[Operation]:
        return [part.record for part in self.parts if part.record.may_still_land and part.record.state is State.PARTIAL]

    @property
    def offers(self) -> set[str]:
        """The buttons worth showing. Whether an action is allowed is still for the machines to say."""
        records = [part.record for part in self.parts]
        states = {record.state for record in records}
        unsettled = any(record.unsettled for record in records)
        paused = states & {State.BLOCKED, State.APPROVED, State.PREFLIGHTED}
        applies = {
            "approve": State.AWAITING_APPROVAL in states,
            "deny": any(map(deliveries.can_be_denied, records)),
            "resume": paused and not unsettled and not any(record.failed_for_good for record in records),
            "reconcile": unsettled,
            "abandon": any(record.unsettled and record.state is State.PARTIAL for record in records),
            "supersede": self.supersedable,
        }
        return {action for action, holds in applies.items() if holds}

    def pages(self, what: str) -> Sequence[Sequence[object]]:
        """A push's `diff`, `commits`, `dropped` or `files`, a page at a time. Call it off the event loop."""
        if what == "diff":
            return self._diff
        rows = getattr(self.parts[0].shown, what, ())
        return [rows[start : start + ROWS_PER_PAGE] for start in range(0, len(rows), ROWS_PER_PAGE)]

    @cached_property
    def _diff(self) -> list[list[text.Line]]:
        return text.paged(text.patch_lines(self.patches)) if self.patches else []


def needs(preview: Preview) -> dict[str, str]:
    """Names by their digests, because a name can hold a path with characters that a form would change."""
    return {digest(name): name for operation in preview.operations for name in operation.needs}


class Diffs:
    """The latest that were made. A delivery's never changes, and making it unpacks the whole upload."""

    def __init__(self) -> None:
        self._kept: dict[str, str] = {}

    async def of(self, service: Service, delivery: str) -> str:
        patches = self._kept[delivery] = self._kept.pop(delivery, "") or await service.patches(delivery)
        if len(self._kept) > DIFFS_KEPT_MAX:
            del self._kept[next(iter(self._kept))]
        return patches


async def load(service: Service, id: str, diffs: Diffs, only: str | None = None) -> Delivery:
    """`only` is the one long list that is wanted. The preview decides whether the caller may see any content."""
    preview = await service.preview(id)

    def parts(ledger: Ledger) -> list[Part]:
        records = stored.delivery_of(ledger, service.caller, id)
        return [
            Part(each, record, [link.entry() for link in ledger.history.links(record)])
            for each, record in zip(preview.operations, records, strict=False)
        ]

    found = await service.engine.journal.read(parts)
    if (shown := found[0].shown) is None:
        return Delivery(preview, found, "", None)
    if only != "diff" and (only or len(shown.files) > FILES_WITH_DIFF_MAX):
        return Delivery(preview, found, None, None)
    try:
        return Delivery(preview, found, await diffs.of(service, found[0].record.delivery), None)
    except UsageError as error:
        return Delivery(preview, found, "", error.message)
