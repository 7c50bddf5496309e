"""A broker's forge and commits.

It keeps a bare copy of each repository, which holds only what the forge has had. An upload lives in the
journal, and is unpacked into a repository of its own for as long as one call needs it. So no worker can name a commit
that only another has sent, any broker on the journal can push it, and nothing refused or pruned stays on the disk.
"""

import asyncio
import contextlib
import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from onceward.forges import ConfiguredForges
from onceward.fsm.errors import Refusal
from onceward.fsm.values import Record, digest
from onceward.providers.git import packs
from onceward.providers.git.clone import GitClone
from onceward.providers.git.remotes import RemoteAddress
from onceward.providers.gitea.reader import Reader
from onceward.providers.ports import Clone, RefUpdate, Transport
from onceward.settings import Settings

UNPACKING_AT_ONCE_MAX = 2

type Upload = Callable[[], Awaitable[bytes | None]]


class UploadRef(Record, frozen=True, tag="upload"):
    """The JSON in the `ref` of uploaded commits. Only the broker makes one, from what the caller's grant covers."""

    commit: str
    repositories: tuple[str, ...]


@dataclass(repr=False)
class _Visit:
    token: str | None
    clones: dict[str, asyncio.Task[Clone]] = field(default_factory=dict)
    folders: list[Path] = field(default_factory=list)


_visit: ContextVar[_Visit] = ContextVar("visit")


class BrokerForges(ConfiguredForges):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._folder = settings.state_folder / "broker"
        self._unpacking = asyncio.Semaphore(UNPACKING_AT_ONCE_MAX)
        self._fetching: dict[Path, asyncio.Lock] = {}
        self._fetched_at_s: dict[Path, float] = {}
        self._claims = contextlib.ExitStack()

    async def open(self) -> None:
        self.scratch = await asyncio.to_thread(self._claims.enter_context, _own_folder(self._folder / "uploads"))

    async def close(self) -> None:
        await super().close()
        await asyncio.to_thread(self._claims.close)

    @property
    def credentials(self) -> tuple[str, ...]:
        visit = _visit.get(None)
        return (*super().credentials, *([visit.token] if visit and visit.token else []))

    def transport(self, remote: RemoteAddress | None) -> Transport:
        return super().transport(None)  # A caller's remote never chooses among the owner's logins.

    @contextlib.asynccontextmanager
    async def visit(self, token: str | None = None) -> AsyncIterator[None]:
        """One call's use of commits. What it unpacks goes when it ends, and the gate refuses its caller's `token`."""
        visit = _Visit(token)
        mark = _visit.set(visit)
        try:
            yield
        finally:
            _visit.reset(mark)
            await asyncio.gather(*visit.clones.values(), return_exceptions=True)
            for folder in visit.folders:
                await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    async def clone(self, url: str, ref: str, upload: Upload) -> Clone:
        try:
            wanted = msgspec.json.decode(ref, type=UploadRef)
        except msgspec.ValidationError:
            message = "Its commits are in a checkout, where a broker never goes. Resume it there, without ONCEWARD_URL."
            raise Refusal("worktree_missing", message) from None
        clones = _visit.get().clones
        if ref not in clones:
            clones[ref] = asyncio.create_task(self._unpack(url, wanted, upload))
        return await asyncio.shield(clones[ref])

    async def held(self, url: str, repositories: Sequence[str], commits: Sequence[str]) -> list[str]:
        """Those of `commits` that the forge's copies have."""
        copies = [self._copy(url, name) for name in repositories]
        return await asyncio.to_thread(lambda: packs.held(list(filter(Path.exists, copies)), commits))

    async def _unpack(self, url: str, wanted: UploadRef, upload: Upload) -> Clone:
        began_s, copies = time.monotonic(), {name: self._copy(url, name) for name in wanted.repositories}
        folder = self.scratch / os.urandom(12).hex()
        _visit.get().folders.append(folder)

        async def accept() -> None:
            async with self._unpacking:  # The pack is loaded in here, which bounds the memory that packs take.
                await asyncio.to_thread(packs.accept_pack, folder, await upload() or packs.EMPTY, wanted.commit)

        for name, copy in copies.items():
            if not await asyncio.to_thread(os.path.exists, copy):  # A name that a worker made up leaves no copy.
                with contextlib.closing(Reader(self.transport(None))) as reader:
                    await reader.repository(name)
        try:
            await asyncio.to_thread(packs.open_borrower, folder, list(copies.values()))
        except OSError as error:
            raise Refusal("worktree_unusable", f"The broker cannot use its disk: {error.strerror}.") from None
        try:
            await accept()
        except Refusal as refusal:
            if refusal.code != "commit_missing":
                raise
            for name, copy in copies.items():
                await self._catch_up(url, name, copy, began_s)
            await accept()
        token, timeout_s = self._tokens[url], self._settings.timeout_s
        return _Borrower(folder, copies, url=url, token=token, timeout_s=timeout_s)

    async def _catch_up(self, url: str, repository: str, copy: Path, since_s: float) -> None:
        """One fetch serves everyone who asked before it began."""
        async with self._fetching.setdefault(copy, asyncio.Lock()):
            if self._fetched_at_s.get(copy, -1.0) < since_s:
                began_s = time.monotonic()
                clone = GitClone(copy, url=url, token=self._tokens[url], timeout_s=self._settings.timeout_s)
                await clone.obtain_branches(repository)
                self._fetched_at_s[copy] = began_s

    def _copy(self, url: str, repository: str) -> Path:
        return self._folder / "copies" / f"{digest([url, repository.lower()])}.git"


class _Borrower(GitClone):
    """One upload, on top of the forge's copies. What it fetches goes into those, for all to use."""

    def __init__(self, folder: Path, copies: dict[str, Path], *, url: str, token: str, timeout_s: float) -> None:
        super().__init__(folder, url=url, token=token, timeout_s=timeout_s)
        self._copies = {
            name: GitClone(copy, url=url, token=token, timeout_s=timeout_s) for name, copy in copies.items()
        }

    async def obtain(self, repository: str, ref: str, commit: str) -> None:
        await self._copies[repository].obtain(repository, ref, commit)

    async def track(self, update: RefUpdate) -> None:
        """The forge has the commit now. Keeping it spares the next push a fetch."""
        copy, *others = self._copies.values()
        if not others:  # A fork's copy may lack much of the history that we borrow.
            await copy.adopt(self._path, update)


@contextlib.contextmanager
def _own_folder(parent: Path) -> Iterator[Path]:
    """A folder that is locked while this process lives. Those of killed brokers are not, and are cleared away."""
    parent.parent.mkdir(0o700, parents=True, exist_ok=True)
    parent.mkdir(0o700, exist_ok=True)
    with contextlib.ExitStack() as held:
        with _locked(parent, fcntl.LOCK_EX):
            for other in parent.iterdir():
                with contextlib.suppress(OSError), _locked(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(other)
            folder = Path(tempfile.mkdtemp(dir=parent))
            held.enter_context(_locked(folder, fcntl.LOCK_EX))
        held.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


@contextlib.contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
