"""The worker's side of a submission: what Git would do in its checkout around a push."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence

import msgspec

from onceward.backend import CheckoutRef, Commits
from onceward.fsm.errors import Refusal, UsageError
from onceward.operations.request import Worktree
from onceward.providers.git import packs
from onceward.providers.git.clone import GitClone
from onceward.providers.ports import RefUpdate


class Checkout:
    def __init__(self, commits: Commits, worktree: Worktree) -> None:
        self._ref = msgspec.json.decode(commits.ref, type=CheckoutRef)
        self._update = RefUpdate(worktree.remote.path, worktree.branch or "", worktree.commit)
        self._clone = GitClone(self._ref.path, url="", token=None, timeout_s=0, remote=self._ref.remote)

    async def seen_on_forge(self) -> dict[str, str]:
        """Where each branch of the remote was at the last fetch."""
        with _as_usage():
            return await asyncio.to_thread(packs.tracking_tips, self._ref.path, self._ref.remote)

    async def run_pre_push(self) -> None:
        old = (await self.seen_on_forge()).get(self._update.branch)
        with _as_usage():
            await self._clone.run_pre_push(self._update, old)

    async def pack(self, without: Sequence[str]) -> bytes:
        with _as_usage():
            return await asyncio.to_thread(packs.make_pack, self._ref.path, self._update.commit, without)

    async def track(self) -> None:
        with contextlib.suppress(Refusal, KeyError):  # The checkout or its remote may be gone. A fetch does the same.
            await self._clone.track(self._update)


@contextlib.contextmanager
def _as_usage() -> Iterator[None]:
    """Nothing has been submitted yet, so there is no operation to block."""
    try:
        yield
    except Refusal as refusal:
        raise UsageError(refusal.code, refusal.message) from None
