"""The commits of a delivery, in a user's checkout or in a broker's bare copy."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import pygit2

from onceward.fsm.errors import Refusal
from onceward.fsm.values import digest
from onceward.providers.git import changes, history, hooks, lfs, packs
from onceward.providers.git.fetch import fetch
from onceward.providers.git.network import Endpoint
from onceward.providers.git.push import GitPushLine
from onceward.providers.git.store import with_repository
from onceward.providers.ports import Commit, History, PushLine, RefUpdate

_FETCH = 0  # GIT_DIRECTION_FETCH
_locks: dict[str, threading.Lock] = {}


class GitClone:
    """`url` is the forge's root. `remote` names a checkout's remote; without it this is a broker's copy."""

    def __init__(
        self, path: str | Path, *, url: str, token: str | None, timeout_s: float, remote: str | None = None
    ) -> None:
        self._path, self._remote = str(path), remote
        self._url, self._token, self._timeout_s = url, token, timeout_s

    async def obtain(self, repository: str, ref: str, commit: str) -> None:
        def work(repo: pygit2.Repository) -> None:
            if commit in repo.odb:
                return
            with _writing(self._path):
                if commit not in repo.odb:  # The caller ahead of us may have fetched it.
                    self._fetch(repo, repository, ref)
            if commit not in repo.odb:
                raise Refusal("commit_missing", f"The forge's {ref} no longer has {commit}. Try again.")

        await with_repository(self._path, work)

    async def obtain_branches(self, repository: str) -> None:
        """Fetch every branch, for an upload that builds on commits which only the forge has."""

        def work(repo: pygit2.Repository) -> None:
            with _writing(self._path):
                self._fetch(repo, repository, "refs/heads/*")

        await with_repository(self._path, work)

    async def deepen(self, repository: str, ref: str) -> None:
        def work(repo: pygit2.Repository) -> None:
            with _writing(self._path):
                fetch(repo, self._endpoint(repository), ref, unshallow=True)

        await with_repository(self._path, work)

    async def keeps_lfs_elsewhere(self, repository: str, commit: str) -> bool:
        server = await with_repository(self._path, lambda repo: lfs.named_server(repo, commit, self._remote))
        ours = f"{self._url}/{repository}".lower()
        return server is not None and not server.lower().startswith((f"{ours}/", f"{ours}.git/"))

    async def descends(self, commit: str, ancestor: str) -> bool:
        return await with_repository(self._path, lambda repo: history.descends(repo, commit, ancestor))

    async def commits(self, tip: str, without: Sequence[str]) -> tuple[Commit, ...]:
        def work(repo: pygit2.Repository) -> tuple[Commit, ...]:
            return tuple(history.describe(repo, oid) for oid in history.new_commits(repo, tip, without))

        return await with_repository(self._path, work)

    async def scan[T](self, tip: str, without: Sequence[str], review: Callable[[History], T]) -> T:
        return await with_repository(self._path, lambda repo: review(changes.history(repo, tip, without)))

    async def patches(self, tip: str, without: Sequence[str]) -> str:
        return await with_repository(self._path, lambda repo: changes.patches(repo, tip, without))

    async def run_pre_push(self, update: RefUpdate, old: str | None) -> bool:
        if (remote := self._remote) is None:
            return False
        hook = await with_repository(self._path, lambda repo: hooks.find_pre_push(repo, remote, update, old))
        if hook:
            await hooks.run(hook)
        return hook is not None

    def connect(self, update: RefUpdate) -> PushLine:
        return GitPushLine(self._path, self._endpoint(update.repository), update)

    async def track(self, update: RefUpdate) -> None:
        if (remote := self._remote) is None:
            return

        def work(repo: pygit2.Repository) -> None:
            ref, origin = f"refs/heads/{update.branch}", repo.remotes[remote]
            with _writing(self._path):
                for refspec in map(origin.get_refspec, range(origin.refspec_count)):
                    if refspec.direction == _FETCH and refspec.dst and refspec.src_matches(ref):
                        repo.create_reference_direct(refspec.transform(ref), update.commit, True, "update by push")
                if ref in repo.references:
                    repo.config[f"branch.{update.branch}.remote"] = remote
                    repo.config[f"branch.{update.branch}.merge"] = ref

        await with_repository(self._path, work)

    async def adopt(self, borrower: str, update: RefUpdate) -> None:
        """For a copy: take a commit that is known to be on the forge from the upload that brought it."""

        def work(repo: pygit2.Repository) -> None:
            with _writing(self._path):
                packs.adopt(repo, borrower, update.commit)
                if update.commit in repo.odb:
                    _note_tip(repo, update.repository, f"refs/heads/{update.branch}", update.commit)

        await with_repository(self._path, work)

    def _endpoint(self, repository: str) -> Endpoint:
        return Endpoint(f"{self._url}/{repository}.git", self._token, self._timeout_s)

    def _fetch(self, repo: pygit2.Repository, repository: str, ref: str) -> None:
        fetched = fetch(repo, self._endpoint(repository), ref)
        if self._remote is None:
            for name, tip in fetched.items():
                _note_tip(repo, repository, name, tip)


def _note_tip(copy: pygit2.Repository, repository: str, ref: str, tip: pygit2.Oid | str) -> None:
    # Named by digest, since `fix` and a later `fix/typo` could not both be files.
    copy.create_reference_direct(f"refs/onceward/{digest([repository.lower(), ref])}", tip, True)


def _writing(path: str) -> threading.Lock:
    """Git's lock files fail instead of waiting, so this process's writers to one repository take turns."""
    return _locks.setdefault(path, threading.Lock())
