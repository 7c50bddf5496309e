"""What the library, the CLI and the MCP server work against: this machine's engine, or a broker's."""

from collections.abc import Callable
from typing import Literal, Protocol

from onceward.callers import Caller
from onceward.checks import Check
from onceward.engine.granting import Terms
from onceward.fsm.journal.operations import Query
from onceward.fsm.values import Private, Record
from onceward.operations.evidence import EvidenceView, Report
from onceward.operations.request import SETTLE_S, Allowance, Options, Request, Seconds, Worktree
from onceward.results import Preview, Progress, Result

type Watcher = Callable[[Progress], None]


class Commits(Private, frozen=True):
    """Where a request's commits are: `ref` is for `Forges.clone`, and `upload` is what a worker sent along."""

    ref: str
    upload: bytes | None = None


class CheckoutRef(Record, frozen=True, tag="checkout"):
    """The JSON in the `ref` of commits that stay in the caller's checkout."""

    path: str
    remote: str


class Decision(Record, frozen=True, kw_only=True):
    allow: tuple[Allowance, ...] = ()
    digest: str | None = None  # Of the preview that was shown.
    method: Literal["terminal", "command", "page"] = "command"
    settle: Seconds = SETTLE_S


class Backend(Protocol):
    """Bound to one caller. `blocked` and `partial` are results; only `OncewardError` is raised."""

    async def submit(self, request: Request, options: Options, commits: Commits | None) -> Result: ...

    async def preview(self, id: str) -> Preview: ...

    async def patches(self, id: str) -> str: ...

    async def approve(self, id: str, decision: Decision) -> Result: ...

    async def deny(self, id: str, reason: str | None) -> Result: ...

    async def abandon(self, id: str, reason: str | None) -> Result: ...

    async def resume(self, id: str, settle: float) -> Result: ...

    async def reconcile(self, id: str | None, settle: float) -> Result: ...

    async def supersede(self, id: str) -> Result: ...

    async def status(self, id: str) -> Result: ...

    async def wait(self, id: str, timeout: float | None) -> Result: ...

    async def show(self, id: str) -> Result: ...

    async def list(self, query: Query) -> Result: ...

    async def identity(self) -> Caller: ...

    async def record_evidence(self, report: Report) -> EvidenceView: ...

    async def export(self, id: str) -> bytes: ...

    async def diagnose(self, repo: str | None, worktree: Worktree | None) -> tuple[Check, ...]: ...

    async def grant(self, terms: Terms) -> str: ...

    async def revoke(self, name: str) -> None: ...

    async def prune(self) -> int: ...

    async def void_approvals(self) -> int: ...
