"""The user's own `pre-push` hook, which libgit2 would skip."""

import asyncio
import os
from pathlib import Path
from typing import NamedTuple

import pygit2

from onceward.fsm.errors import Refusal
from onceward.providers import processes
from onceward.providers.git.store import NO_COMMIT, common_folder, setting
from onceward.providers.ports import RefUpdate

_WITHHELD = (
    *("GITEA_TOKEN", "GITEA_TOKEN_FILE", "ONCEWARD_TOKEN", "ONCEWARD_TOKEN_FILE"),
    *("ONCEWARD_DATABASE_URL", "PGPASSWORD", "PGPASSFILE"),
)
_STDERR = 2


class Hook(NamedTuple):
    command: tuple[str, ...]
    folder: Path
    line: str


def find_pre_push(repo: pygit2.Repository, remote: str, update: RefUpdate, old: str | None) -> Hook | None:
    folder = Path(repo.workdir or repo.path)
    configured = setting(repo, "core.hooksPath")
    hooks = folder / Path(configured).expanduser() if configured else common_folder(repo) / "hooks"
    program = hooks / "pre-push"
    if not (program.is_file() and os.access(program, os.X_OK)):
        return None
    ref = f"refs/heads/{update.branch}"
    local = repo.references.get(ref)
    source = ref if local and str(local.target) == update.commit else update.commit
    url = repo.remotes[remote].push_url or repo.remotes[remote].url or remote
    return Hook((str(program), remote, url), folder, f"{source} {update.commit} {ref} {old or NO_COMMIT}\n")


async def run(hook: Hook) -> None:
    # At a terminal the hook may prompt, and Ctrl-C reaches its children. Elsewhere a session lets us end them all.
    own_session = not os.isatty(_STDERR)
    # Through the shell's `exec`, a script without a #! line runs as it does under Git.
    process = await processes.start(
        ("/bin/sh", "-c", 'exec "$0" "$@"', *hook.command),
        cwd=hook.folder,
        env={name: value for name, value in os.environ.items() if name not in _WITHHELD},
        stdin=asyncio.subprocess.PIPE,
        stdout=_STDERR,
        own_session=own_session,
    )
    try:
        await process.communicate(hook.line.encode())
    except BaseException:
        await processes.end(process, own_session=own_session)
        raise
    if process.returncode:
        raise Refusal(
            "hook_failed",
            f"The pre-push hook failed with status {process.returncode}. "
            "Commit the fix and run the command again, or pass --no-verify.",
            lasting=True,  # A hook tests the checkout as it is now, while `resume` would push the commit that failed.
        )
