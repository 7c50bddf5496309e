"""A checkout with no files."""

from collections.abc import Mapping

from onceward.operations.request import Worktree
from onceward.providers.git.remotes import parse_remote
from onceward.testing.commits import Graph
from onceward.testing.forge import BOT, URL, Repository


class Checkout:
    """It starts on a new branch at the tip of `main`. Set `branch` to switch, and `head` to reset."""

    def __init__(self, graph: Graph, remote: Repository, branch: str) -> None:
        self._graph, self._address = graph, parse_remote(f"{URL}/{remote.name}.git")
        self.branch, self.head = branch, remote.branches["main"]

    def commit(self, files: Mapping[str, str] | None = None, message: str = "Change the project") -> str:
        """Commit `{path: added text}`, which the input gate will review. Returns the commit's id."""
        self.head = self._graph.add(self.head, author=BOT, message=message, files=files)
        return self.head

    def worktree(self, branch: str | None = None) -> Worktree:
        return Worktree(remote=self._address, branch=branch or self.branch, commit=self.head)
