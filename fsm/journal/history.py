"""Each operation's append-only, hash-chained history."""

from collections.abc import Sequence

from msgspec.structs import replace

from onceward.fsm.entries import Entry, Receipt, Transition
from onceward.fsm.journal.store import Sql, damaged, decode
from onceward.fsm.records import Operation
from onceward.fsm.values import Record, encode, sha256


class Link(Record, frozen=True):
    """An entry as it was written. Its hash covers those exact bytes and the hash before it."""

    hash: str
    text: str

    def entry(self) -> Transition | Receipt:
        entry: Transition | Receipt = decode(self.text.encode(), Entry)  # type: ignore[arg-type]
        return entry


def chain_hash(previous: str, record: bytes) -> str:
    return sha256(previous.encode() + record)


def first_break(operation: Operation, links: Sequence[Link]) -> int | None:
    """The position of the first entry that is changed, missing or surplus."""
    previous = ""
    for position, link in enumerate(links):
        if link.hash != chain_hash(previous, link.text.encode()):
            return position
        previous = link.hash
    return None if (len(links), previous) == (operation.sequence, operation.chain) else len(links)


class History:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def append(self, operation: Operation, entry: Transition | Receipt) -> Operation:
        record = encode(entry)
        hash = chain_hash(operation.chain, record)
        self._sql.run("INSERT INTO history VALUES (?, ?, ?, ?)", operation.id, operation.sequence, hash, record)
        return replace(operation, sequence=operation.sequence + 1, chain=hash)

    def links(self, operation: Operation) -> list[Link]:
        rows = self._sql.run("SELECT hash, record FROM history WHERE operation = ? ORDER BY sequence", operation.id)
        links = [Link(hash, record.decode(errors="replace")) for hash, record in rows]
        if (position := first_break(operation, links)) is not None:
            raise damaged(f"the history of operation {operation.id} breaks at entry {position}")
        return links
