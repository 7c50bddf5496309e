"""What a user's checkout says about a delivery: its commit, branch and remote."""

import os
import re
from pathlib import Path

import pygit2
from pygit2.enums import FileMode, RepositoryState

from onceward.fsm.errors import Refusal, UsageError
from onceward.fsm.values import Record
from onceward.providers.git.history import load_commit, readable
from onceward.providers.git.remotes import BRANCH_NAME, RemoteAddress, parse_remote
from onceward.providers.git.store import is_shallow, opened, setting
from onceward.providers.git.trees import Comparison

EXPORT_BYTES_MAX = 4 * 2**30  # A small pack can name one file a million times.
_UNDER_WAY = {
    RepositoryState.MERGE: "merge",
    RepositoryState.REVERT: "revert",
    RepositoryState.REVERT_SEQUENCE: "revert",
    RepositoryState.CHERRYPICK: "cherry-pick",
    RepositoryState.CHERRYPICK_SEQUENCE: "cherry-pick",
    RepositoryState.BISECT: "bisect",
    RepositoryState.REBASE: "rebase",
    RepositoryState.REBASE_INTERACTIVE: "rebase",
    RepositoryState.REBASE_MERGE: "rebase",
    RepositoryState.APPLY_MAILBOX: "am",
    RepositoryState.APPLY_MAILBOX_OR_REBASE: "rebase",
}
# libgit2's words for what it cannot open, with the cause and the next step.
_CANNOT_OPEN = {
    "not owned": "belongs to another user. If you trust it, add it with `git config --global --add safe.directory`",
    "sha256": "uses SHA-256 ids, which libgit2 cannot read. Deliver from a SHA-1 repository",
    "refstorage": "keeps its refs in a reftable, which libgit2 cannot read. Run `git refs migrate --ref-format=files`",
}


class Checkout(Record, frozen=True):
    path: str
    branch: str
    commit: str
    remote: str
    address: RemoteAddress
    dirty: bool  # Tracked files only.
    under_way: str | None  # The Git command that is unfinished.
    shallow: bool


def inspect(
    path: str | Path, *, branch: str | None = None, remote: str | None = None, needs_branch: bool = True
) -> Checkout:
    """Without `needs_branch`, a detached head is no error, and its `branch` is empty."""
    repo = _discover(path)
    try:
        under_way = _UNDER_WAY.get(repo.state())
        nameless = repo.head_is_detached and branch is None and not needs_branch
        name, commit = ("", str(repo.head.target)) if nameless else _source(repo, branch, under_way)
        remote = _choose_remote(repo, name, remote)
        address = parse_remote(repo.remotes[remote].push_url or repo.remotes[remote].url or "")
        return Checkout(_root(repo), name, commit, remote, address, _is_dirty(repo), under_way, is_shallow(repo))
    except (pygit2.GitError, OSError, UnicodeError) as error:
        raise _unreadable(path, error) from None


def resolve(path: str | Path, revision: str) -> str:
    """The full id of a commit. One given in full need not be here: it may be known only to the forge."""
    if re.fullmatch(r"[0-9a-fA-F]{40}", revision):
        return revision.lower()
    repo = _discover(path)
    try:
        return str(repo.revparse_single(revision).peel(pygit2.Commit).id)
    except pygit2.GitError, KeyError, ValueError:
        raise UsageError(
            "commit_unknown", f"{revision!r} does not name exactly one commit here. Give its full 40-digit id."
        ) from None


def export_tree(path: str | Path, commit: str, folder: str | Path) -> str:
    """Write the commit's files, unfiltered, into an empty folder. Returns the id of its tree."""
    with opened(_root(_discover(path))) as repo:
        trees = Comparison(repo)
        Path(folder).mkdir(parents=True, exist_ok=True)
        made, size_bytes = {b""}, 0
        for name, entry, _ in trees.differences(commit, ()):
            if entry is None or not name:
                continue
            # Only into folders made here, and never over anything: so no write can go through a link or upwards.
            parent, _slash, leaf = name.rpartition(b"/")
            if parent not in made or name.startswith(b"/") or leaf.lower() in (b"", b".", b"..", b".git"):
                raise Refusal("path_unsafe", f"Git would not check out {readable(name)!r}. Remove it.", lasting=True)
            target = Path(folder, os.fsdecode(name))
            if entry.is_folder or entry.is_submodule:
                target.mkdir()
                made.add(name)
                continue
            size_bytes += trees.size_bytes(entry)  # Refuses a file that a partial clone lacks.
            if size_bytes > EXPORT_BYTES_MAX:
                message = f"The commit's files are over {EXPORT_BYTES_MAX >> 30} GiB. Move large ones to Git LFS."
                raise Refusal("too_large", message, lasting=True)
            content = repo.odb.read(entry.oid)[1]
            if entry.mode == FileMode.LINK:
                target.symlink_to(os.fsdecode(content.partition(b"\0")[0]))
            else:
                target.touch(0o777 if entry.mode == FileMode.BLOB_EXECUTABLE else 0o666, exist_ok=False)
                target.write_bytes(content)
        return str(load_commit(repo, commit).tree_id)


def _discover(path: str | Path) -> pygit2.Repository:
    try:
        if found := pygit2.discover_repository(str(path)):
            return pygit2.Repository(found)
    except (pygit2.GitError, OSError, ValueError) as error:
        raise _unreadable(path, error) from None
    raise UsageError("no_repository", f"{Path(path).absolute()} is not in a Git repository. Run this in your checkout.")


def _unreadable(path: str | Path, error: Exception) -> UsageError:
    known = (advice for words, advice in _CANNOT_OPEN.items() if words in str(error).rpartition(": ")[2].lower())
    problem = next(known, f"cannot be read ({error}). See what `git status` says there")
    return UsageError("repository_unsupported", f"The repository at {Path(path).absolute()} {problem}.")


def _root(repo: pygit2.Repository) -> str:
    return str(Path(repo.workdir or repo.path))


def _source(repo: pygit2.Repository, branch: str | None, under_way: str | None) -> tuple[str, str]:
    if branch is None and repo.head_is_detached:
        step = f"Finish or abort the {under_way}" if under_way else "Name the branch to deliver to with --branch"
        raise UsageError("head_detached", f"HEAD is not on a branch. {step}.")
    if branch is not None and not re.match(BRANCH_NAME, branch):
        raise UsageError("branch_invalid", f"{branch!r} is not a valid branch name. Give a plain one, like fix/typo.")
    local = None if branch is None or repo.head_is_detached else repo.references.get(f"refs/heads/{branch}")
    if local is None and repo.head_is_unborn:
        raise UsageError("no_commit", "This branch has no commit yet. Commit your work first.")
    source = local or repo.head
    return branch or source.raw_name.decode().removeprefix("refs/heads/"), str(source.peel(pygit2.Commit).id)


def _choose_remote(repo: pygit2.Repository, branch: str, asked: str | None) -> str:
    names = [name for name in repo.remotes.names() if name]
    keys = (f"branch.{branch}.pushRemote", "remote.pushDefault", f"branch.{branch}.remote")
    # A branch that follows another local one has "." for its remote.
    configured = (name for key in keys if (name := setting(repo, key)) and name != ".")
    chosen = asked or next(configured, names[0] if len(names) == 1 else "origin")
    if not names:
        raise UsageError("no_remote", "This repository has no remote. Add the forge with `git remote add origin URL`.")
    if chosen not in names:
        # The name is not repeated: it may be a URL with a password.
        raise UsageError(
            "remote_unknown", f"Choose one of this repository's remotes with --remote: {', '.join(names)}."
        )
    return chosen


def _is_dirty(repo: pygit2.Repository) -> bool:
    try:
        return not repo.is_bare and bool(repo.status(untracked_files="no"))
    except pygit2.GitError:
        return False  # libgit2 cannot read a sparse or split index. Only commits travel, so this costs just a note.
