"""The inbox's lists of deliveries. They are made of public records alone."""

from dataclasses import dataclass, replace

from onceward.engine.service import Service
from onceward.fsm.journal.operations import Query
from onceward.fsm.states import State
from onceward.results import OperationView

DELIVERIES_PER_PAGE = 20
OPERATIONS_READ_AT_ONCE = 100
READS_PER_PAGE_MAX = 10  # Most blocked operations are final. Past this, a page ends with a link to older ones.

# Each list's heading, and the state that puts a delivery in it for as long as that is not final.
LISTS = {
    "waiting": ("Waiting for approval", State.AWAITING_APPROVAL),
    "partial": ("Sent, but not verified", State.PARTIAL),
    "blocked": ("Blocked, and can be resumed", State.BLOCKED),
    "approved": ("Approved, but not run", State.APPROVED),
    "preflighted": ("Checked, but not sent", State.PREFLIGHTED),
    "recent": ("Recent", None),
}


@dataclass(frozen=True)
class Listing:
    name: str
    heading: str
    deliveries: list[tuple[OperationView, ...]]
    older: str | None  # Where the next page begins.


async def overview(service: Service) -> list[Listing]:
    """The first page of each list, with each delivery in the first list that has it."""
    lists, seen = [], set[str | None]()
    for name in LISTS:
        found = await listing(service, name)
        lists.append(replace(found, deliveries=[each for each in found.deliveries if each[0].delivery not in seen]))
        seen |= {each[0].delivery for each in found.deliveries}
    return lists


async def listing(service: Service, name: str, before: str | None = None) -> Listing:
    heading, state = LISTS[name]
    ids, older = await _deliveries(service, state, before)
    return Listing(name, heading, [(await service.status(id)).operations for id in ids], older)


async def _deliveries(service: Service, state: State | None, before: str | None) -> tuple[list[str], str | None]:
    ids: list[str] = []
    for _ in range(READS_PER_PAGE_MAX):
        found = (await service.list(Query(state=state, before=before, limit=OPERATIONS_READ_AT_ONCE))).operations
        for each in found:
            if each.delivery and each.delivery not in ids and not (state and each.final):
                if len(ids) == DELIVERIES_PER_PAGE:
                    return ids, before
                ids.append(each.delivery)
            before = each.id
        if len(found) < OPERATIONS_READ_AT_ONCE:
            return ids, None
    return ids, before
