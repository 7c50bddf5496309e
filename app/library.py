"""The library. The CLI and the MCP server are built on it, so all three behave alike."""

import asyncio
import contextlib
import getpass
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal, Self, TypedDict, Unpack

from onceward.backend import Backend, CheckoutRef, Commits, Decision, Watcher
from onceward.callers import Caller
from onceward.checks import Check
from onceward.engine.granting import Terms
from onceward.fsm.errors import OncewardError, UsageError
from onceward.fsm.journal.operations import Query
from onceward.fsm.states import State
from onceward.fsm.values import encode
from onceward.operations.evidence import TIMEOUT_S as EVIDENCE_TIMEOUT_S
from onceward.operations.evidence import Assignment, EvidenceView
from onceward.operations.request import SETTLE_S, Options, Request, Worktree, checked
from onceward.results import Preview, Result
from onceward.settings import Settings
lazy from onceward import runner
lazy from onceward.broker.client import BrokerClient
lazy from onceward.doctor import examine
lazy from onceward.engine.engine import Engine
lazy from onceward.engine.service import Service
lazy from onceward.forges import ConfiguredForges
lazy from onceward.providers.git import checkout


class Common(TypedDict, total=False):
    """What all six writing methods take. The names are those of the command line's flags."""

    yes: bool
    allow: Sequence[str]
    dry_run: bool
    key: str | None
    supersedes: str | None
    require_evidence: Sequence[str]
    source: int | None
    repo: str | None
    remote: str | None
    branch: str | None
    defuse: bool
    ephemeral_journal: bool
    settle: float
    wait: bool


class Onceward:
    """Use as `async with Onceward() as forge`. What is not passed comes from the environment.

    `blocked` and `partial` are results. `UsageError` is raised for bad usage, and `JournalError` if the journal fails.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        path: str | Path = ".",
        home: str | Path | None = None,
        broker_url: str | None = None,
        broker_token: str | None = None,
        database_url: str | None = None,
        timeout: float | None = None,
        on_progress: Watcher | None = None,
    ) -> None:
        self.path = Path(path).absolute()
        self.settings = Settings.load(
            url=url,
            token=token,
            home=home,
            broker_url=broker_url,
            broker_token=broker_token,
            database_url=database_url,
            timeout_s=timeout,
        )
        self._on_progress = on_progress
        self._backend: Backend | OncewardError | None = None
        self._open = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        try:
            self._backend = await self._connect()
        except OncewardError as error:
            self._backend = error  # Raised on first use, so that `doctor` can report it with the rest.
        return self

    async def __aexit__(self, *_: object) -> None:
        self._backend = None
        await self._open.aclose()

    @property
    def backend(self) -> Backend:
        if self._backend is None:
            raise UsageError("not_open", "Use Onceward inside `async with Onceward() as forge:`.")
        if isinstance(self._backend, OncewardError):
            raise self._backend
        return self._backend

    async def deliver(
        self,
        *,
        title: str,
        body: str,
        note: str | None = None,
        base: str | None = None,
        draft: bool = False,
        labels: Sequence[str] = (),
        reviewers: Sequence[str] = (),
        assignees: Sequence[str] = (),
        force_with_lease: str | None = None,
        new_pr: bool = False,
        no_verify: bool = False,
        overwrite: bool = False,
        no_comment: bool = False,
        correlation: str | None = None,
        status: str | None = None,
        **common: Unpack[Common],
    ) -> Result:
        """Push the branch and open its pull request, or else update that one's body and post a handoff comment."""
        return await self.submit("deliver", _arguments(locals()), **common)

    async def push(
        self,
        *,
        force_with_lease: str | None = None,
        new_pr: bool = False,
        no_verify: bool = False,
        **common: Unpack[Common],
    ) -> Result:
        """Move the branch on the forge to the checkout's commit."""
        return await self.submit("push", _arguments(locals()), **common)

    async def pr(
        self,
        *,
        title: str,
        body: str,
        base: str | None = None,
        draft: bool = False,
        labels: Sequence[str] = (),
        reviewers: Sequence[str] = (),
        assignees: Sequence[str] = (),
        new_pr: bool = False,
        **common: Unpack[Common],
    ) -> Result:
        """Open a pull request for a branch that is already pushed."""
        return await self.submit("pr", _arguments(locals()), **common)

    async def pr_body(
        self, *, body: str, pr: int | None = None, overwrite: bool = False, **common: Unpack[Common]
    ) -> Result:
        """Replace our section of a pull request's body."""
        return await self.submit("pr-body", _arguments(locals()), **common)

    async def comment(
        self,
        *,
        pr: int | None = None,
        note: str | None = None,
        correlation: str | None = None,
        status: str | None = None,
        **common: Unpack[Common],
    ) -> Result:
        """Post the canonical handoff comment."""
        return await self.submit("comment", _arguments(locals()), **common)

    async def correct(
        self,
        *,
        pr: int | None = None,
        correlation: str | None = None,
        relabel: Mapping[str, str] | Iterable[tuple[str, str]] = (),
        unlink_source: bool = False,
        note: str | None = None,
        accept_ordinary_patch: bool = False,
        profile: str = "strict",
        **common: Unpack[Common],
    ) -> Result:
        """Edit our handoff comment: rename labels (old to new), unlink its source, or reword its note."""
        relabel = list(relabel.items() if isinstance(relabel, Mapping) else relabel)
        return await self.submit("correct", _arguments(locals()), **common)

    async def submit(self, command: str, arguments: Mapping[str, object], **common: Unpack[Common]) -> Result:
        """Run any registered command with its own arguments."""
        if unknown := common.keys() - Common.__annotations__.keys():
            raise UsageError("input_invalid", f"There is no argument {min(unknown)!r}. Check its spelling.")
        arguments = dict(arguments)
        worktree, commits = await asyncio.to_thread(_capture, self.path, arguments, common)
        request = {"command": command, "arguments": arguments, "worktree": worktree} | _fields(common, Request)
        options = checked(_fields(common, Options), Options)
        result = await self.backend.submit(checked(request, Request), options, commits)
        id = result.operations[0].id
        return await self.wait(id) if common.get("wait") and id and result.exit_code == 4 else result

    async def preview(self, id: str) -> Preview:
        """The content of the operation's delivery, for its approver."""
        return await self.backend.preview(id)

    async def approve(
        self,
        id: str,
        *,
        allow: Sequence[str] = (),
        digest: str | None = None,
        settle: float = SETTLE_S,
        method: Literal["command", "terminal"] = "command",
    ) -> Result:
        """Approve the operation's delivery and run it. `digest` ties the approval to a preview."""
        decision = {"allow": allow, "digest": digest, "settle": settle, "method": method}
        return await self.backend.approve(id, checked(decision, Decision))

    async def deny(self, id: str, *, reason: str | None = None) -> Result:
        return await self.backend.deny(id, reason)

    async def abandon(self, id: str, *, reason: str | None = None) -> Result:
        """Stop reconciling a `partial`. If its write could still land, it goes on holding its target."""
        return await self.backend.abandon(id, reason)

    async def resume(self, id: str, *, settle: float = SETTLE_S) -> Result:
        """Go on with a delivery that was blocked or interrupted. Every guard is checked again."""
        return await self.backend.resume(id, settle)

    async def reconcile(self, id: str | None = None, *, settle: float = SETTLE_S) -> Result:
        """Read what became of a spent attempt, or of all that are open. It sends nothing."""
        return await self.backend.reconcile(id, settle)

    async def status(self, id: str) -> Result:
        """The operation's delivery, as the command that made it would report it now."""
        return await self.backend.status(id)

    async def wait(self, id: str, *, timeout: float | None = None) -> Result:
        """`status`, once the delivery has an outcome or `timeout` seconds have passed."""
        return await self.backend.wait(id, timeout)

    async def show(self, id: str) -> Result:
        """One operation, with its history and its last receipt."""
        return await self.backend.show(id)

    async def evidence_run(
        self,
        name: str,
        command: Sequence[str],
        *,
        repo: str | None = None,
        remote: str | None = None,
        branch: str | None = None,
        operation: str | None = None,
        timeout: float | None = None,
        env: Sequence[str] = (),
        on_output: Callable[[str], object] | None = None,
    ) -> EvidenceView:
        """Run `command` in a clean export of the checkout's commit, or of `operation`'s, and record how it ended.

        `env` names more variables to pass on. `on_output` gets the output as it comes, without known credentials.
        """
        asked = {"name": name, "command": command, "timeout": EVIDENCE_TIMEOUT_S if timeout is None else timeout}
        assignment = checked(asked | {"env": env}, Assignment)
        if operation is None:
            source = await asyncio.to_thread(runner.source_in, self.path, repo, remote, branch)
        elif repo or remote or branch:
            raise UsageError("input_invalid", "An operation names its commit. Leave out --repo, --remote and --branch.")
        else:
            source = await runner.source_of(operation, self.backend, self.path)
        return await runner.run_and_record(assignment, source, self.backend, self.settings, on_output)

    async def export(self, id: str) -> bytes:
        """The bundle of an operation's delivery. Given a commit or a revision, the bundle of its evidence."""
        if not re.fullmatch(r"[0-9a-f]{24}", checked(id, str)):
            with contextlib.suppress(UsageError):  # What is no revision either is an unknown id.
                id = await asyncio.to_thread(checkout.resolve, self.path, id)
        return await self.backend.export(id)

    async def doctor(self, repo: str | None = None, remote: str | None = None) -> tuple[Check, ...]:
        """Check all that a delivery from here needs. It sends no write."""
        return await examine(self.settings, lambda: self.backend, self.path, repo, remote)

    async def grant(
        self,
        name: str,
        *,
        role: str,
        repos: Sequence[str] = (),
        branches: Sequence[str] = (),
        kinds: Sequence[str] = (),
        source: int | None = None,
        days: float = 30,
    ) -> str:
        """Let `name` use the brokers on this journal. Returns its token, which is shown only this once."""
        limits = {"repositories": repos, "branches": branches, "kinds": kinds, "source": source, "days": days}
        return await self.backend.grant(checked({"name": name, "role": role} | limits, Terms))

    async def revoke(self, name: str) -> None:
        """End a grant. What it submitted or approved and has not yet been sent is blocked."""
        await self.backend.revoke(checked(name, str))

    async def prune(self) -> int:
        """Delete private content past its retention. Returns the number of operations that had some."""
        return await self.backend.prune()

    async def void_approvals(self) -> int:
        """After restoring a journal: take back every unspent approval. Returns how many there were."""
        return await self.backend.void_approvals()

    async def list(
        self,
        *,
        state: State | str | None = None,
        pr: int | None = None,
        commit: str | None = None,
        approver: str | None = None,
        since: datetime | None = None,
        before: str | None = None,
        limit: int = 50,
    ) -> Result:
        """Operations, newest first. `before` is the last id of the previous page."""
        if not isinstance(since, datetime | None):
            raise UsageError("input_invalid", "`since` takes a datetime, such as datetime.now() - timedelta(hours=2).")
        filters = {"state": state, "pull": pr, "commit": commit, "approver": approver}
        paging = {"since": since.timestamp() if since else None, "before": before, "limit": limit}
        return await self.backend.list(checked(filters | paging, Query))

    async def _connect(self) -> Backend:
        if self.settings.broker_url:
            return await self._open.enter_async_context(BrokerClient(self.settings, self._on_progress))

        engine = Engine.open(self.settings, ConfiguredForges(self.settings), policy_on_demand=True)
        self._open.push_async_callback(engine.close)
        return Service(engine, Caller(local_user()), self._on_progress)


def local_user() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A container may run under an id that has no name.
        return "unnamed"


def _arguments(parameters: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in parameters.items() if name not in ("self", "common")}


def _fields(common: Mapping[str, object], kind: type[Request | Options]) -> dict[str, object]:
    return {name: value for name, value in common.items() if name in kind.__struct_fields__}


def _capture(path: Path, arguments: dict[str, object], common: Common) -> tuple[Worktree | None, Commits | None]:
    """Pin the commit, and any commit that `arguments` name, so that later changes to the checkout change nothing."""
    names_pull = arguments.get("pr") is not None
    try:
        found = checkout.inspect(
            path, branch=common.get("branch"), remote=common.get("remote"), needs_branch=not names_pull
        )
    except UsageError:
        if names_pull and common.get("repo"):
            return None, None  # It needs no checkout.
        raise
    if isinstance(lease := arguments.get("force_with_lease"), str) and lease != "ours":
        arguments["force_with_lease"] = checkout.resolve(path, lease)
    worktree = Worktree(
        remote=found.address,
        branch=found.branch or None,
        commit=found.commit,
        dirty=found.dirty,
        under_way=found.under_way,
    )
    return worktree, Commits(encode(CheckoutRef(found.path, found.remote)).decode())
