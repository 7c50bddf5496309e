"""A journal's store that can lose power."""

import random
from collections.abc import Callable

from onceward.fsm.journal.sqlite import SqliteStore
from onceward.fsm.journal.store import Mode, Sql


class Disk(SqliteStore):
    """If it is `fragile`, it keeps an image of each commit since the last one that was synced."""

    def __init__(self, now: Callable[[], float], *, fragile: bool) -> None:
        super().__init__(None, now)
        self.fragile = fragile
        self._images: list[bytes] = []

    def transact[T](self, work: Callable[[Sql], T], mode: Mode) -> T:
        if not self.fragile or mode in ("read", "rehearsal"):
            return super().transact(work, mode)
        with self._opened() as connection:
            self._images = self._images or [connection.serialize()]
            changes = connection.total_changes
            result = super().transact(work, mode)
            if connection.total_changes != changes:  # SQLite syncs nothing for a commit that changed nothing.
                self._images = [*(() if mode == "durable" else self._images), connection.serialize()]
            return result

    def lose_power(self, chance: random.Random) -> None:
        if self._images:
            with self._opened() as connection:
                self._images = [chance.choice(self._images)]
                connection.deserialize(self._images[0])
