"""`doctor`, on the caller's machine: settings, folders and checkout. The engine's side adds the rest."""

import asyncio
import contextlib
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from onceward.backend import Backend
from onceward.checks import Check, failure
from onceward.fsm.errors import OncewardError, UsageError
from onceward.operations.request import Worktree
from onceward.providers.git import checkout
from onceward.settings import Settings


async def examine(
    settings: Settings, backend: Callable[[], Backend], path: Path, repo: str | None, remote: str | None
) -> tuple[Check, ...]:
    worktree, of_worktree = await asyncio.to_thread(_worktree, path, repo, remote)
    of_settings = await asyncio.to_thread(_settings, settings, worktree)
    checks = (of_settings, await asyncio.to_thread(_privacy, settings), of_worktree)
    try:
        theirs = await backend().diagnose(repo, worktree)
    except OncewardError as error:
        theirs = (failure("broker" if settings.broker_url else "journal", error),)
    # A missing token stops the engine's side too, and saying so once is enough.
    return checks + tuple(each for each in theirs if each.message != of_settings.message)


def _worktree(path: Path, repo: str | None, remote: str | None) -> tuple[Worktree | None, Check]:
    try:
        found = checkout.inspect(path, remote=remote, needs_branch=False)
    except Exception as error:
        can_do_without = repo and isinstance(error, UsageError) and error.code == "no_repository"
        return None, failure("worktree", error, "warning" if can_do_without else "failed")
    worktree = Worktree(
        remote=found.address,
        branch=found.branch or None,
        commit=found.commit,
        dirty=found.dirty,
        under_way=found.under_way,
    )
    message = f"{found.branch or 'HEAD'} is at {found.commit[:10]}, and {found.remote} is {found.address}."
    for applies, problem, remedy in (
        (not found.branch, "No branch is checked out.", "Name the branch to deliver to with --branch."),
        (found.dirty, "There are uncommitted changes, and only commits travel.", "Commit what you want delivered."),
        (found.shallow, "The clone is shallow.", "If a push is blocked for that, run `git fetch --unshallow`."),
    ):
        if applies:
            return worktree, Check("worktree", "warning", f"{message} {problem}", remedy)
    return worktree, Check("worktree", "ok", message)


def _settings(settings: Settings, worktree: Worktree | None) -> Check:
    try:
        if not settings.broker_url:
            login = settings.login(worktree.remote if worktree else None)
            return Check("settings", "ok", f"The forge is {login.url}. Its address and token are from {login.source}.")
        if settings.broker_token:
            return Check("settings", "ok", f"A broker is used, with the token in {settings.broker_credential.source}.")
    except Exception as error:
        return failure("settings", error)
    return Check("settings", "failed", "A broker is set, but no token for it.", "Set ONCEWARD_TOKEN.")


def _privacy(settings: Settings) -> Check:
    if exposed := [str(path) for path in dict.fromkeys(_exposed(settings))]:
        message = f"Other users can read or change {', '.join(exposed)}."
        return Check("privacy", "warning", message, "Run `chmod go-rwx` on each.")
    return Check("privacy", "ok", "No other user can read the journal or a token file, or change the policy.")


def _exposed(settings: Settings) -> Iterator[Path]:
    any_access, writing = stat.S_IRWXG | stat.S_IRWXO, stat.S_IWGRP | stat.S_IWOTH
    tokens = (settings.forge_credential.file, settings.broker_credential.file)
    forbidden = [(Path(file), any_access) for file in tokens if file]
    if not settings.broker_url:
        policy, state = settings.policy_path, settings.state_folder
        forbidden += [(state, writing), (state / "journal.db", any_access), (policy.parent, writing), (policy, writing)]
    for path, bits in forbidden:
        with contextlib.suppress(OSError, RuntimeError):  # What is missing or hidden, another check reports.
            if path.expanduser().stat().st_mode & bits:
                yield path
