"""The two seams to the outside: HTTP to the forge, and a store of commits. Simulation replaces exactly these."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol

from onceward.fsm.attempts import Answer, Permit
from onceward.fsm.values import Private, Record


class Response(Private, frozen=True):
    status: int
    headers: Mapping[str, str]  # Names in lower case.
    body: bytes


class NoResponse(Exception):
    """An exchange failed. `sent` is false only if it is certain that no byte of the request left."""

    def __init__(self, cause: str, *, sent: bool) -> None:
        super().__init__(cause)
        self.cause, self.sent = cause, sent


class Transport(Protocol):
    """One exchange with one forge: no retry and no redirect. `path` is quoted, and relative to the instance URL."""

    url: str

    async def request(
        self, method: str, path: str, *, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Response: ...

    async def close(self) -> None: ...


class LfsPointer(Record, frozen=True):
    oid: str
    size: int


class Change(Private, frozen=True):
    """One file in one commit. A rename is a deletion and an addition."""

    path: str
    status: str  # added, modified or deleted
    size_bytes: int
    binary: bool
    added_text: bytes  # The lines that this commit adds, joined. Of a binary file, every byte.
    lines_added: int
    lines_removed: int
    lfs: LfsPointer | None = None
    unread: bool = False  # Too large to read, so it may hold text that `added_text` does not show.


class Commit(Private, frozen=True):
    oid: str
    author: str  # In a History, the commit's other headers follow on further lines.
    message: str


# A commit and, lazily, its changes. For a merge, only what it does beyond joining its parents.
type History = Iterator[tuple[Commit, Iterator[Change]]]


class RefUpdate(Record, frozen=True):
    repository: str  # owner/name on the forge
    branch: str
    commit: str
    bulky: bool = False  # Packing it may take longer than a server keeps an idle connection.


class PushLine(Protocol):
    """A push that has connected and waits, with nothing sent, for its permit."""

    async def ready(self) -> None:
        """Wait until it is connected and signed in. Raises `Refusal` if it cannot be."""

    async def send(self, permit: Permit, old: str | None) -> Answer:
        """Move the branch only if it is at `old` (`None`: absent)."""

    def close(self) -> None:
        """Hang up. Before `send`, nothing has been or will be sent."""


class Clone(Protocol):
    """The commits that a delivery is made of: the caller's checkout, or a broker's copy. Raises `Refusal`."""

    async def obtain(self, repository: str, ref: str, commit: str) -> None:
        """Have `commit` here, fetching the forge's `ref` if it is missing."""

    async def deepen(self, repository: str, ref: str) -> None:
        """Have the forge's `ref`, and the history that a shallow clone lacks. To Git, the clone stays as shallow."""

    async def keeps_lfs_elsewhere(self, repository: str, commit: str) -> bool:
        """Whether Git LFS is told to use another server than the forge's `repository`."""

    async def descends(self, commit: str, ancestor: str) -> bool:
        """Whether `ancestor` is `commit` or in its history."""

    async def commits(self, tip: str, without: Sequence[str]) -> tuple[Commit, ...]:
        """The commits of `tip` that none of `without` has, oldest first."""

    async def scan[T](self, tip: str, without: Sequence[str], review: Callable[[History], T]) -> T:
        """Call `review` on those same commits, off the event loop."""

    async def patches(self, tip: str, without: Sequence[str]) -> str:
        """Those same commits as unified diffs, for an approver to read."""

    async def run_pre_push(self, update: RefUpdate, old: str | None) -> bool:
        """Run the user's own hook as Git would. Returns whether there is one."""

    def connect(self, update: RefUpdate) -> PushLine: ...

    async def track(self, update: RefUpdate) -> None:
        """Set the tracking ref and upstream as `git push -u` would."""
