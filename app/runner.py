"""Exact-source evidence: a command, run in a clean export of one commit. It is no sandbox."""

import asyncio
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import pygit2
from msgspec.structs import replace

from onceward.attesting import require_attester, require_small
from onceward.backend import Backend
from onceward.fsm.errors import Refusal, UsageError
from onceward.operations.evidence import Assignment, EvidenceView, Report
from onceward.operations.gate.credentials import scrub
from onceward.operations.request import checked
from onceward.providers.git import checkout, packs
from onceward.providers.git.remotes import check_repository_name
from onceward.providers.git.store import common_folder, opened
from onceward.settings import CREDENTIAL_VARIABLES, Settings, passwords_in
from onceward.supervision import supervise
from onceward.transcript import Transcript
lazy from onceward.broker.client import BrokerClient

ALLOWED_VARIABLES = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "USER", "LOGNAME")
_SECRET_NAME = re.compile("TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|KEY", re.IGNORECASE)
_REMOTE_ERRORS = ("no_remote", "remote_unknown", "remote_unsupported")


@dataclass(frozen=True, repr=False)
class Source:
    """A commit of `repository`. The clone at `path` has it, or has the history that `pack` builds on."""

    path: Path
    repository: str
    commit: str
    pack: bytes | None = None
    dirty: bool = False


def source_in(path: Path, repo: str | None, remote: str | None, branch: str | None) -> Source:
    """The commit that a delivery with the same flags would send. With `repo`, the clone needs no remote."""
    try:
        found = checkout.inspect(path, branch=branch, remote=remote, needs_branch=False)
    except UsageError as error:
        if error.code not in _REMOTE_ERRORS or remote:
            raise
        if not repo:
            raise UsageError(error.code, f"{error} Or name the repository with --repo OWNER/NAME.") from None
        return Source(path, repo, checkout.resolve(path, f"refs/heads/{branch}" if branch else "HEAD"))
    named = repo or "/".join(found.address.path.split("/")[-2:])
    return Source(path, check_repository_name(named), found.commit, dirty=found.dirty)


async def source_of(operation: str, backend: Backend, path: Path) -> Source:
    """A worker's submitted commit. Its code could read whatever its runner can, so that must not be an approver."""
    if (await backend.identity()).role != "runner":
        raise UsageError(
            "not_permitted",
            "A worker's code runs only under a runner's account, never an approver's. "
            "Set ONCEWARD_URL, and ONCEWARD_TOKEN to the token of a grant with the runner role.",
        )
    return Source(path, *await cast(BrokerClient, backend).upload_of(operation))  # Only a broker has runners.


async def run_and_record(
    assignment: Assignment,
    source: Source,
    backend: Backend,
    settings: Settings,
    on_output: Callable[[str], object] | None,
) -> EvidenceView:
    require_attester(await backend.identity(), source.repository)  # The record checks too, but only after the run.
    assignment = checked(replace(assignment, env=assignment.env + settings.evidence_variables), Assignment)
    report = await _run(assignment, source, await asyncio.to_thread(settings.credentials), on_output)
    notices = ("Uncommitted changes were not part of this run.",) if source.dirty else ()
    return replace(await backend.record_evidence(report), notices=notices)


async def _run(
    assignment: Assignment, source: Source, credentials: Sequence[str], on_output: Callable[[str], object] | None
) -> Report:
    inherited = _inherited(assignment.env, credentials)
    require_small(assignment.command, inherited)
    credentials = (*credentials, *_secrets_in(inherited))
    transcript = Transcript(credentials, on_output)
    scratch = tempfile.TemporaryDirectory(prefix="onceward-", ignore_cleanup_errors=True)
    try:
        tree = await asyncio.to_thread(_export, source, Path(scratch.name))
        environment = {"HOME": str(Path(scratch.name, "home"))} | inherited
        began_s = time.monotonic()
        exit_code = await supervise(
            assignment.command, Path(scratch.name, "source"), environment, assignment.timeout, transcript.write
        )
        duration_s = time.monotonic() - began_s
    finally:
        await asyncio.to_thread(scratch.cleanup)
    output, omitted_bytes = transcript.close()
    return Report(
        name=assignment.name,
        repository=source.repository,
        commit=source.commit,
        tree=tree,
        command=tuple(scrub(word, credentials) for word in assignment.command),
        environment={name: scrub(value, credentials) for name, value in environment.items()},
        exit_code=exit_code,
        output=output,
        output_omitted_bytes=omitted_bytes,
        duration_s=round(duration_s, 3),
    )


def _inherited(asked: Sequence[str], credentials: Sequence[str]) -> dict[str, str]:
    for name in asked:
        value = os.environ.get(name, "")
        if name in CREDENTIAL_VARIABLES or scrub(value, credentials) != value:
            message = f"{name} is or holds a credential of Onceward's, which no command may get. Do not pass it."
            raise UsageError("variable_refused", message)
    names = (*ALLOWED_VARIABLES, *asked)
    return checked({name: os.environ[name] for name in names if name in os.environ}, dict[str, str])


def _secrets_in(environment: dict[str, str]) -> Iterable[str]:
    for name, value in environment.items():
        yield from [value] if _SECRET_NAME.search(name) else passwords_in(value)


def _export(source: Source, scratch: Path) -> str:
    """Make the folders `home` and `source`. Returns the id of the commit's tree."""
    (scratch / "home").mkdir()
    try:
        path = source.path if source.pack is None else _unpacked(source, source.pack, scratch / "upload")
        return checkout.export_tree(path, source.commit, scratch / "source")
    except Refusal as refusal:
        raise UsageError(refusal.code, refusal.message) from None


def _unpacked(source: Source, pack: bytes, folder: Path) -> Path:
    """A repository that borrows the runner's objects, so that a worker's never enter the runner's own clone."""
    found = pygit2.discover_repository(str(source.path))
    if found is None:
        raise UsageError("no_repository", f"Run this in a clone of {source.repository}, which has the older commits.")
    packs.open_copy(folder)
    with opened(found) as clone:
        (folder / "objects/info/alternates").write_bytes(os.fsencode(common_folder(clone) / "objects") + b"\n")
    packs.accept_pack(folder, pack, source.commit)
    return folder
