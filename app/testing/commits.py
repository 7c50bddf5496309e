"""A commit graph in memory, which stands for both a checkout's and the forge's."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from onceward.fsm.values import digest
from onceward.providers.ports import Change, Commit


@dataclass(frozen=True)
class Node:
    commit: Commit
    files: Mapping[str, str]  # The text that this commit adds to each path.
    history: frozenset[str]  # Itself and all its ancestors.

    def changes(self) -> Iterator[Change]:
        for path, text in self.files.items():
            added = text.encode()
            yield Change(path, "added", len(added), False, added, len(added.splitlines()), 0)


class Graph:
    def __init__(self) -> None:
        self._nodes: dict[str, Node] = {}  # Parents come before their children.

    def __contains__(self, oid: str) -> bool:
        return oid in self._nodes

    def add(self, *parents: str, author: str, message: str, files: Mapping[str, str] | None = None) -> str:
        oid = digest((len(self._nodes), parents, message))[:40]
        history = frozenset({oid}).union(*(self._nodes[parent].history for parent in parents))
        self._nodes[oid] = Node(Commit(oid, author, message), dict(files or {}), history)
        return oid

    def descends(self, commit: str, ancestor: str) -> bool:
        return ancestor in self._nodes[commit].history

    def merge_base(self, one: str, other: str) -> str:
        shared = self._nodes[one].history & self._nodes[other].history
        return next(oid for oid in reversed(self._nodes) if oid in shared)

    def between(self, tip: str, without: Iterable[str]) -> list[Node]:
        """The commits of `tip` that none of `without` has, oldest first."""
        wanted = self._nodes[tip].history.difference(*(self._nodes[oid].history for oid in without))
        return [node for oid, node in self._nodes.items() if oid in wanted]
