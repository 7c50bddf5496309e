"""Turning a request into steps: what every planner needs, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

from onceward.fsm.errors import Refusal, UsageError
from onceward.fsm.findings import Finding
from onceward.fsm.journal.ledger import Ledger
from onceward.operations.admission import require_on_forge
from onceward.operations.binding import Binding, Ground, Intent, JournalLife, Named, Source, branch_target, read_ground
from onceward.operations.gate import DEFAULT_PROTECTED_PATHS, Gate
from onceward.operations.gate.limits import TEXT_BYTES_MAX
from onceward.operations.policy import Policy
from onceward.operations.request import Request
from onceward.operations.shown import Shown
from onceward.operations.site import ForgeSession, Reads, Site
from onceward.operations.text.references import defuse
from onceward.providers.git.remotes import check_repository_name, repository_of


@dataclass(frozen=True, kw_only=True, repr=False)
class Step:
    """One operation of a plan. The gate's findings are in `shown`."""

    kind: str
    intent: Intent
    shown: Shown
    target: str
    branch: str
    commit: str
    head_repository: str | None
    race: str | None  # What can slip in between our read and our write. None if the forge checks a precondition.
    pull: int | None = None
    correlation: str | None = None
    size_bytes: int = 0
    cautions: tuple[str, ...] = ()
    marks: dict[str, str] = field(default_factory=dict)


class Planning:
    """One request, and the reads and rules by which it is planned."""

    def __init__(
        self,
        request: Request,
        submitter: str,
        session: ForgeSession,
        site: Site,
        policy: Policy,
        credentials: Sequence[str],
        journal: JournalLife,
        progress: Callable[[int], None] | None = None,
    ) -> None:
        self.request, self.submitter, self.site, self.policy, self.progress = request, submitter, site, policy, progress
        self._session, self._credentials, self._journal = session, credentials, journal
        self.repository, self.home = repositories(request, site.url)
        self.ground: Ground  # Set by `bind`.
        self._hints: dict[str, dict[str, str]] = {}

    @property
    def reads(self) -> Reads:
        return self._session.reads

    @property
    def branch(self) -> str:
        if self.request.worktree is None or self.request.worktree.branch is None:
            raise UsageError("branch_unknown", "No branch is checked out. Name one with --branch, or pass --pr.")
        return self.request.worktree.branch

    @property
    def commit(self) -> str:
        if self.request.worktree is None:
            raise UsageError("not_a_repository", "This command needs a checkout. Run it in a Git repository.")
        return self.request.worktree.commit

    @cached_property
    def gate(self) -> Gate:
        paths = self.policy.protected_paths
        return Gate(
            self.repository,
            protected_paths=DEFAULT_PROTECTED_PATHS if paths is None else paths,
            source=self.request.source,
            credentials=self._credentials,
            forge=self.site.url,
        )

    async def review(self, **texts: str) -> tuple[Finding, ...]:
        """The gate's findings on each text, by the name of the input."""
        return await self.site.clock.compute(
            lambda: tuple(finding for name, text in texts.items() for finding in self.gate.review_text(name, text))
        )

    async def markdown(self, text: str) -> str:
        """Text as it will be sent. What is too large stays as it is, for the gate to refuse."""
        if not self.request.defuse or len(text) > TEXT_BYTES_MAX:
            return text
        return await self.site.clock.compute(lambda: defuse(text, self.repository))

    async def recall[T](self, question: Callable[[Ledger], T]) -> T:
        return await self.site.journal.read(question)

    async def hint(self, repository: str) -> dict[str, str]:
        """The repository's `id` and `default_branch` as last seen, if it ever was."""
        if repository not in self._hints:
            self._hints[repository] = await self.recall(lambda ledger: ledger.hints.get(self._hint_name(repository)))
        return self._hints[repository]

    async def likely_target(self, repository: str) -> str:
        """The branch's target, known early enough to take its lease before the reads of planning."""
        id = (await self.hint(repository)).get("id") or (await self.reads.repository(repository)).id
        return branch_target(self.site.url, int(id), self.branch)

    def save_hints(self, ledger: Ledger) -> None:
        for name, found in ((self.repository, self.ground.repository), (self.home, self.ground.home)):
            hint = {"id": str(found.id), "default_branch": found.default_branch}
            if hint != self._hints.get(name, hint):
                ledger.hints.put(self._hint_name(name), hint)

    async def bind(self) -> Binding:
        request, worktree = self.request, self.request.worktree
        try:
            self.ground = ground = await read_ground(self.reads, self.repository, self.home, request.source)
        except Refusal as refusal:
            if refusal.code == "not_found" and worktree and worktree.remote.scheme != "ssh":
                require_on_forge(worktree.remote, self.site.url, "")  # The likelier cause, if it is one.
            raise
        return Binding(
            forge=self.site.url,
            account=Named(ground.account.id, ground.account.login),
            repository=Named(ground.repository.id, self.repository),
            home=Named(ground.home.id, self.home),
            remote=worktree.remote if worktree else None,
            under_way=worktree.under_way if worktree else None,
            source=Source(request.source, ground.source_digest) if request.source and ground.source_digest else None,
            evidence=tuple(sorted({*request.require_evidence, *self.policy.required_evidence})),
            journal=self._journal,
        )

    def _hint_name(self, repository: str) -> str:
        return f"{self.site.url} {repository.lower()}"


def repositories(request: Request, forge: str) -> tuple[str, str]:
    """The repository of the pull request, and the one that the checkout's remote names."""
    home = repository_of(request.worktree.remote, forge) if request.worktree else request.repo
    if home is None:
        raise UsageError("not_a_repository", "Run this in a Git checkout, or pass --repo and --pr.")
    repository = check_repository_name(request.repo or home)
    return repository, repository if repository.lower() == home.lower() else home


class Planner[A](ABC):
    """A command: its arguments `A`, and how they become steps. Raises `Refusal` where no plan can be made."""

    command: ClassVar[str]
    first_kind: ClassVar[str]  # What is recorded if planning fails.
    arguments_type: type[A]

    async def start_early(self, planning: Planning) -> Sequence[str]:
        """Begin what a command that will run at once needs anyway. Returns the targets that are already known."""
        return ()

    @abstractmethod
    async def plan(self, arguments: A, planning: Planning) -> list[Step]: ...
