"""Grants: who may use a broker, as what, where and until when. A worker's grant is its delegation."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from typing import Literal

from msgspec.structs import replace

from onceward.fsm.journal.store import Sql, damaged, decode
from onceward.fsm.records import Proposal, Scope
from onceward.fsm.states import State
from onceward.fsm.values import Record, encode, sha256

Role = Literal["worker", "approver", "runner"]


def repository_matches(repository: str, patterns: tuple[str, ...]) -> bool:
    """The forge ignores case in names."""
    return any(fnmatchcase(repository.lower(), pattern.lower()) for pattern in patterns)


def branch_matches(branch: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(branch, pattern) for pattern in patterns)


class Grant(Record, frozen=True, kw_only=True):
    id: str
    name: str
    role: Role
    expires_at: float
    repositories: tuple[str, ...] = ("*",)
    branches: tuple[str, ...] = ("*",)
    kinds: tuple[str, ...] | None = None  # None is every kind.
    source: int | None = None
    revoked_at: float | None = None

    def lapse(self, now: float) -> str | None:
        """How the grant has ended, if it has."""
        if self.revoked_at is not None:
            return "was revoked"
        return "has expired" if self.expires_at <= now else None

    def covers_repository(self, repository: str | None) -> bool:
        return "*" in self.repositories if repository is None else repository_matches(repository, self.repositories)

    def gap(self, kind: str, proposal: Proposal) -> str | None:
        """What of this operation lies outside the grant, if anything."""
        for repository in (proposal.repository, proposal.head_repository):
            if not self.covers_repository(repository):
                return f"does not cover {repository or 'the fork that holds this branch'}"
        if not branch_matches(proposal.branch, self.branches):
            return f"does not cover branch {proposal.branch}"
        if self.kinds is not None and kind not in self.kinds:
            return f"does not cover {kind} operations"
        if self.source is not None and proposal.source != self.source:
            return f"is for work on issue #{self.source} (--source {self.source})"
        return None


def _hash(token: str) -> str:
    return sha256(token.encode(errors="surrogatepass"))  # A caller may present any bytes as a token.


class Grants:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def add(self, grant: Grant, token: str) -> None:
        """Only a hash of the token is kept. Tokens are long and random, so a fast hash is enough."""
        statement = "INSERT INTO grants VALUES (?, ?, ?, ?)"
        self._sql.run(statement, grant.id, grant.name, _hash(token), encode(grant))

    def get(self, id: str) -> Grant:
        for grant in self._select("id = ?", id):
            return grant
        raise damaged(f"grant {id} is missing")

    def for_token(self, token: str) -> Grant | None:
        return next(iter(self._select("token_hash = ?", _hash(token))), None)

    def named(self, name: str) -> list[Grant]:
        return self._select("name = ?", name)

    def revoke(self, grant: Grant) -> None:
        revoked = replace(grant, revoked_at=self._sql.now)
        self._sql.run("UPDATE grants SET record = ? WHERE id = ?", encode(revoked), grant.id)

    def delete(self, grant: Grant) -> None:
        """Only for one that no operation, approval or evidence names."""
        self._sql.run("DELETE FROM grants WHERE id = ?", grant.id)

    def stored_bytes(self, scope: Scope, states: Collection[State]) -> int:
        """The payloads of a grant's operations in these states, and the uploads of their deliveries."""
        chosen = f"FROM operations WHERE scope = ? AND state IN ({', '.join('?' * len(states))})"
        queries = (
            f"SELECT SUM(LENGTH(record)) FROM payloads WHERE operation IN (SELECT id {chosen})",
            f"SELECT SUM(LENGTH(content)) FROM uploads WHERE delivery IN (SELECT delivery {chosen})",
        )
        return sum(self._sql.run(query, scope.key, *(each.value for each in states))[0][0] or 0 for query in queries)

    def _select(self, where: str, *parameters: object) -> list[Grant]:
        return [decode(row[0], Grant) for row in self._sql.run(f"SELECT record FROM grants WHERE {where}", *parameters)]
