"""Where two lines of history forked: all their merge bases, whatever dates the commits claim.

libgit2 names only one, which an author can choose by those dates, and its search cannot be stopped at a limit.
"""

import heapq
import itertools
from collections.abc import Sequence
from functools import cache, partial

import pygit2

from onceward.providers.git.history import incomplete, read_node
from onceward.providers.git.store import too_large

STEPS_MAX = 5_000_000  # From a commit to a parent, for all the merges of one push.
_ONE, _OTHER, _BEHIND = 1, 2, 4  # Which side has reached a commit, and whether it lies behind one that both have.


class Forks:
    def __init__(self, repo: pygit2.Repository) -> None:
        self._repo, self._node = repo, cache(partial(read_node, repo))
        self._steps = 0

    def of(self, one: str, other: str) -> list[str]:
        """The commits that both have, and that no other such commit descends from. Unrelated histories have none."""
        met = self._meetings(one, other)
        return [oid for oid in met if not any(oid in self._meetings(oid, later) for later in met if later != oid)]

    def _meetings(self, one: str, other: str) -> list[str]:
        """Every fork. Dates only order the search: where they tie or run backwards, it finds older commits too."""
        marks: dict[str, int] = {}
        queue: list[tuple[int, int, str, Sequence[str]]] = []
        promising: set[str] = set()
        order, absent = itertools.count(), []

        def reach(oid: str, mark: int) -> None:
            self._step()
            if (node := self._node(oid)) is None:
                absent.append(oid)
            elif mark & ~marks.setdefault(oid, 0):
                marks[oid] |= mark
                heapq.heappush(queue, (-node.date, next(order), oid, node.parents))
                (promising.discard if marks[oid] & _BEHIND else promising.add)(oid)

        reach(one, _ONE)
        reach(other, _OTHER)
        while promising:
            *_, oid, parents = heapq.heappop(queue)
            promising.discard(oid)
            for parent in parents:
                reach(parent, marks[oid] | (_BEHIND if marks[oid] == _ONE | _OTHER else 0))
        met = [oid for oid, mark in marks.items() if mark == _ONE | _OTHER]
        if absent and not met:
            raise incomplete(self._repo, absent[0])
        return met

    def _step(self) -> None:
        self._steps += 1
        if self._steps > STEPS_MAX:
            raise too_large(f"merges that take more than {STEPS_MAX:,} steps through history to check")
