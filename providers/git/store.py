"""Opening a repository, and working on it off the event loop."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path

import pygit2
from pygit2.enums import RepositoryOpenFlag

from onceward.fsm.errors import Refusal

NO_COMMIT = "0" * 40


@contextlib.contextmanager
def opened(path: str | Path) -> Iterator[pygit2.Repository]:
    """A handle for this thread alone: libgit2 does not promise that one can be shared."""
    try:
        repo = pygit2.Repository(str(path), RepositoryOpenFlag.NO_SEARCH)
    except pygit2.GitError, OSError:
        raise Refusal(
            "worktree_missing", f"The repository at {path} is gone or cannot be opened. Restore it, then resume."
        ) from None
    try:
        yield repo
    except (pygit2.GitError, OSError) as error:
        raise Refusal(
            "worktree_unusable", f"The repository at {path} cannot be used: {error}. Check the disk and run `git fsck`."
        ) from None
    finally:
        repo.free()


def common_folder(repo: pygit2.Repository) -> Path:
    """The folder with the objects and hooks, which linked worktrees share."""
    pointer = Path(repo.path, "commondir")
    return Path(repo.path, pointer.read_text().rstrip("\n") if pointer.exists() else "").resolve()


def is_shallow(repo: pygit2.Repository) -> bool:
    """libgit2's own answer is always no in a linked worktree."""
    boundary = common_folder(repo) / "shallow"
    return boundary.exists() and boundary.stat().st_size > 0


def setting(repo: pygit2.Repository, name: str) -> str | None:
    try:
        return repo.config[name]
    except KeyError:
        return None


def missing(oid: object) -> Refusal:
    return Refusal(
        "commit_missing",
        f"Object {oid} is not in the repository, so the commit is not whole. Fetch or restore it, then try again.",
    )


def too_large(what: str) -> Refusal:
    return Refusal("too_large", f"The push has {what}. Deliver it in smaller parts.", lasting=True)


def promise[T]() -> Future[T]:
    """A future that a cancelled waiter leaves alone, so that its thread can always settle it."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    return future


def start[T](work: Callable[[], T]) -> Future[T]:
    """Run `work` in a daemon thread. An executor's threads are joined at exit, where a stalled one would hang."""
    future: Future[T] = promise()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="onceward-git", daemon=True).start()
    return future


async def with_repository[T](path: str | Path, work: Callable[[pygit2.Repository], T]) -> T:
    def run() -> T:
        with opened(path) as repo:
            return work(repo)

    return await asyncio.wrap_future(start(run))
