"""Reading all that a correction is verified against."""

from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.values import sha256
from onceward.operations.correction.native import at, entries, instant
from onceward.operations.correction.records import PULL_COLLECTIONS, SOURCE_COLLECTIONS, Intent, Readback
from onceward.operations.site import ForgeSession, Reads
from onceward.providers.concurrency import together
from onceward.providers.gitea.model import Native
from onceward.providers.gitea.paths import api_path

LATE_EVENTS_WAIT_MAX_S = 6.0
POLL_S = 0.2
QUIET_S = 0.7  # Gitea goes on for half a second after it shows a push.


async def read_everything(edit: Intent, earlier: tuple[str, ...], reads: Reads) -> Readback:
    """`earlier` are the operations whose stored snapshots and history must survive."""
    repository = edit.repository

    async def conversation(kind: str, number: int | None) -> tuple[object, object, object]:
        if number is None:
            return None, None, None
        return await together(
            reads.native(repository, f"{kind}/{number}"),
            reads.native_comments(repository, number),
            reads.timeline(repository, number),
        )

    async def reviewed() -> tuple[list[Native], dict[str, list[Native]]]:
        reviews = await reads.reviews(repository, edit.number)
        ids = [review["id"] for review in reviews if review.get("comments_count")]
        inline = await together(*(reads.inline_comments(repository, edit.number, id) for id in ids))
        return reviews, dict(zip(map(str, ids), inline, strict=True))

    server, user, pull, (reviews, inline), source, stored = await together(
        reads.capabilities(),
        reads.get(api_path("user"), Native),
        conversation("pulls", edit.number),
        reviewed(),
        conversation("issues", edit.source),
        reads.site.journal.read(lambda ledger: _stored(ledger, earlier)),
    )
    # The Reader returns a list only once it has shown it to be whole.
    complete = PULL_COLLECTIONS + (() if edit.source is None else SOURCE_COLLECTIONS)
    return Readback(server.provider, server.version, user, *pull, reviews, inline, *source, complete, stored)


async def wait_for_late_events(edit: Intent, session: ForgeSession) -> None:
    """Gitea puts a push on the timeline a second later. Between our two reads, that would be an unknown change."""
    deadline_s = session.clock.elapsed_s() + LATE_EVENTS_WAIT_MAX_S
    last: tuple[object, ...] | None = None
    while session.clock.elapsed_s() < deadline_s:
        reads = session.reads
        pull, timeline = await together(
            reads.native(edit.repository, f"pulls/{edit.number}"), reads.timeline(edit.repository, edit.number)
        )
        pushes = [event for event in entries(timeline) if at(event, "type") == "pull_push"]
        shown = any(edit.head in str(at(event, "body")) for event in pushes[-1:])
        now = (at(pull, "updated_at"), at(pull, "merge_base"), len(timeline))
        if at(pull, "head", "sha") != edit.head or (shown and (last == now or not _is_recent(pushes[-1], session))):
            break
        last = now if shown else None
        await session.wait(QUIET_S if shown else POLL_S)
    session.end_round()


def _is_recent(event: object, session: ForgeSession) -> bool:
    created = instant(at(event, "created_at"))
    return created is None or session.clock.now() - created.timestamp() < 2 + QUIET_S  # It is cut to whole seconds.


def _stored(ledger: Ledger, operations: tuple[str, ...]) -> dict[str, str]:
    stored: dict[str, str] = {}
    for id in operations:
        stored |= {
            f"{id}/history/{n}": link.hash for n, link in enumerate(ledger.history.links(ledger.operations.get(id)))
        }
        stored |= {f"{id}/snapshot/{name}": sha256(record) for name, record in ledger.snapshots.of(id).items()}
    return stored
