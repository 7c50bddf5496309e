"""What every intent is bound to: forge, account, repository, source and evidence."""

from typing import Literal

from onceward.fsm.errors import Refusal
from onceward.fsm.values import Private, Record, digest
from onceward.operations.site import Reads
from onceward.providers.capabilities import Capabilities
from onceward.providers.concurrency import together
from onceward.providers.git.remotes import RemoteAddress
from onceward.providers.gitea.model import Issue, Repository, User

JournalLife = Literal["lasting", "ephemeral", "ephemeral_accepted"]


class Named(Record, frozen=True):
    """An account or a repository. Names can be given up and reused, so the id decides."""

    id: int
    name: str


class Source(Record, frozen=True):
    number: int
    digest: str


class Binding(Record, frozen=True, kw_only=True):
    forge: str
    account: Named
    repository: Named  # Where the pull request is.
    home: Named  # Where the checkout's remote points: the same repository, or a fork.
    remote: RemoteAddress | None
    under_way: str | None
    source: Source | None
    evidence: tuple[str, ...]
    journal: JournalLife


class Intent(Private, frozen=True, kw_only=True):
    binding: Binding


class Ground(Record, frozen=True):
    """The live counterpart of a binding."""

    account: User
    capabilities: Capabilities
    repository: Repository
    home: Repository
    source_digest: str | None


class Snapshot[H](Private, frozen=True):
    """`held` is what the forge holds at the target. A readback checks only that, and has no `ground`."""

    held: H
    ground: Ground | None = None

    @property
    def around(self) -> Ground:
        assert self.ground is not None, "guards on identity run at review and preflight"
        return self.ground


def issue_digest(issue: Issue) -> str:
    return digest((issue.id, issue.title, issue.body))


async def read_ground(reads: Reads, repository: str, home: str, source: int | None) -> Ground:
    async def source_digest() -> str | None:
        return None if source is None else issue_digest(await reads.issue(repository, source))

    return Ground(
        *await together(
            reads.account(), reads.capabilities(), reads.repository(repository), reads.repository(home), source_digest()
        )
    )


async def require_same_repository(reads: Reads, bound: Named) -> None:
    if (await reads.repository(bound.name)).id != bound.id:
        raise Refusal("repository_replaced", f"{bound.name} is now another repository. Submit again.", lasting=True)


def branch_target(forge: str, repository_id: int, branch: str) -> str:
    return f"{forge} {repository_id} branch {branch}"


def pull_target(binding: Binding, number: int, correlation: str | None = None) -> str:
    pull = f"{binding.forge} {binding.repository.id} pull {number}"
    return pull if correlation is None else f"{pull} correlation {correlation}"
