"""`doctor`, on the engine's side: grant, policy, journal, forge and admission. It holds no Writer."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any, NoReturn

from onceward.callers import Caller
from onceward.checks import Check, failure
from onceward.engine.engine import Engine
from onceward.fsm.errors import Refusal, UsageError
from onceward.fsm.journal.grants import Grant
from onceward.fsm.machine import Guard
from onceward.fsm.records import FORMAT
from onceward.fsm.session import Session
from onceward.operations import admission
from onceward.operations.binding import Intent, JournalLife, Snapshot
from onceward.operations.gate.secrets import find_secrets
from onceward.operations.planning import Planning, repositories
from onceward.operations.policy import Policy
from onceward.operations.push.machine import account_may_push
from onceward.operations.registry import OPERATIONS
from onceward.operations.request import Request
from onceward.operations.site import ForgeSession, Reads, Site

EXPIRY_WARNING_S = 3 * 86400
IDS_NAMED_MAX = 5
ACTIONS_ACCOUNT_ID = -2  # Gitea's built-in `gitea-actions`.
# The machines' own guards. These look at nothing but the binding and its live counterpart.
ADMISSION: dict[str, Guard] = {
    "remote": admission.remote_is_the_target,
    "worktree at rest": admission.worktree_was_at_rest,
    "lasting journal": admission.journal_will_last,
    "not archived": admission.repository_is_not_archived,
    "permissions": account_may_push,
}


class Diagnosis:
    def __init__(self, engine: Engine, caller: Caller, request: Request) -> None:
        self._engine, self._caller, self._request = engine, caller, request
        self._checks: list[Check] = []

    async def run(self) -> tuple[Check, ...]:
        if grant := self._caller.grant:
            await self._check("grant", lambda: self._grant(grant))
        await self._check("policy", self._policy)
        if await self._check("journal", self._journal):
            await self._check("attempts", self._attempts)
        try:
            async with self._session() as (site, session):
                await self._on_forge(site, session)
        except Exception as error:
            self._checks.append(failure("forge", error))
        await self._check("gate", self._gate)
        return tuple(self._checks)

    async def _check(self, name: str, look: Callable[[], Awaitable[str | tuple[str, str]]]) -> bool:
        """`look` returns what is well, or a warning with its remedy, or raises."""
        try:
            found = await look()
        except Exception as error:
            self._checks.append(failure(name, error))
            return False
        self._checks.append(Check(name, "ok", found) if isinstance(found, str) else Check(name, "warning", *found))
        return True

    @contextlib.asynccontextmanager
    async def _session(self) -> AsyncIterator[tuple[Site, ForgeSession]]:
        async def no_clone() -> NoReturn:
            raise AssertionError("no check reads commits")

        engine, worktree = self._engine, self._request.worktree
        site = Site(
            engine.forges.transport(worktree.remote if worktree else None), no_clone, engine.journal, engine.clock
        )
        async with Session(engine.journal, site, engine.clock, None) as session:
            yield site, session

    async def _on_forge(self, site: Site, session: ForgeSession) -> None:
        reads = session.reads
        self._checks.append(Check("forge", "ok", f"{site.url} is Gitea {(await reads.capabilities()).version}."))
        if not await self._check("account", lambda: _account(reads)):
            return
        await self._check("scopes", lambda: _scopes(reads))
        if self._request.worktree or self._request.repo:
            await self._check("repository", lambda: self._admit(site, session))

    async def _admit(self, site: Site, session: ForgeSession) -> str:
        for repository in repositories(self._request, site.url):
            if not self._caller.covers(repository):  # Before any read, which could tell the caller what is there.
                message = f"The grant of {self._caller.name} does not cover {repository}. Ask for one that does."
                raise UsageError("not_permitted", message)
        life: JournalLife = "ephemeral" if self._engine.journal_is_ephemeral else "lasting"
        planning = Planning(self._request, self._caller.name, session, site, Policy(), (), life)
        intent = Intent(binding=await planning.bind())
        facts: Any = SimpleNamespace(intent=intent, seen=Snapshot(None, planning.ground))
        for name, guard in ADMISSION.items():
            try:
                guard.check(facts)
            except Refusal as refusal:
                self._checks.append(failure(name, refusal))
            else:
                self._checks.append(Check(name, "ok", guard.meaning))
        found = planning.ground.repository
        return f"{found.full_name} can be read, and its default branch is {found.default_branch}."

    async def _grant(self, grant: Grant) -> str | tuple[str, str]:
        limits = {"repositories": grant.repositories, "branches": grant.branches, "kinds": grant.kinds or ("*",)}
        listed = "; ".join(f"{name} {', '.join(patterns)}" for name, patterns in limits.items())
        source = f"; issue #{grant.source}" if grant.source else ""
        until = datetime.fromtimestamp(grant.expires_at, UTC)
        message = f"{grant.name} has the {grant.role} role until {until:%Y-%m-%d %H:%M} UTC, for {listed}{source}."
        if grant.expires_at - await self._engine.journal.read(lambda ledger: ledger.now) < EXPIRY_WARNING_S:
            return message, "It ends soon. Ask the broker's owner for a new grant."
        return message

    async def _policy(self) -> str:
        policy = await self._engine.clock.compute(lambda: self._engine.policy)
        changed = [key for key in Policy.__struct_fields__ if getattr(policy, key) != getattr(Policy(), key)]
        where = self._engine.policy_source if self._caller.grant is None else "The broker's policy"
        return f"{where} sets {', '.join(changed)}." if changed else f"{where} is missing or sets only the defaults."

    async def _journal(self) -> str:
        await self._engine.journal.transact(lambda ledger: ledger.hints.put("doctor", {}), "rehearsal")
        where = self._engine.journal.store.description if self._caller.grant is None else "The broker's journal"
        return f"{where} has format {FORMAT} and can be written."

    async def _attempts(self) -> str | tuple[str, str]:
        unsettled = await self._engine.journal.read(lambda ledger: ledger.operations.unsettled())
        ids = [each.id for each in unsettled if each.may_still_land and self._caller.sees(each)]
        if not ids:
            return "No write may still land."
        return (
            f"Writes that may still land: {len(ids)} ({', '.join(ids[:IDS_NAMED_MAX])}).",
            "Run `onceward reconcile`.",
        )

    async def _gate(self) -> str:
        await self._engine.clock.compute(lambda: list(find_secrets(b"", "")))
        return "The rules that find secrets are loaded."


async def _account(reads: Reads) -> str | tuple[str, str]:
    account = await reads.account()
    if account.id == ACTIONS_ACCOUNT_ID:
        problem = "This is a job's automatic token, with which Gitea 1.25 takes a push but refuses a pull request."
        return problem, "Set GITEA_TOKEN to a bot account's token, from a secret."
    return f"The token belongs to {account.login}."


async def _scopes(reads: Reads) -> str:
    needed = sorted({operation.scope for operation in OPERATIONS.values()})
    await reads.require_scopes(*needed)
    return f"The forge does not report {' or '.join(needed)} as missing from the token."
