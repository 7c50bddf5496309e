"""What the model forge holds, and what people can do to it. It keeps Gitea's habits, including the bad ones."""

import asyncio
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from onceward.fsm.clock import Clock
from onceward.operations.text.references import references
from onceward.testing.commits import Graph

URL = "https://forge.invalid"
OWNER, BOT, COLLEAGUE = USERS = ("ada", "bot", "eve")
PUSH_EVENT_DELAY_S = 1.1  # Gitea shows a push on the timeline about this much later.


@dataclass(eq=False, kw_only=True)
class Event:
    """A row of a timeline. A comment is one too."""

    id: int
    type: str
    user: str
    created_at: float
    updated_at: float
    on: Issue = field(repr=False)
    body: str = ""
    ref_action: str = "none"
    ref_issue: Issue | None = field(default=None, repr=False)
    ref_comment: Event | None = field(default=None, repr=False)


@dataclass(eq=False, kw_only=True)
class Issue:
    id: int
    number: int
    user: str
    title: str
    body: str
    created_at: float
    updated_at: float
    closed_at: float | None = None
    timeline: list[Event] = field(default_factory=list, repr=False)

    @property
    def state(self) -> str:
        return "open" if self.closed_at is None else "closed"

    @property
    def comments(self) -> list[Event]:
        return [event for event in self.timeline if event.type == "comment"]


@dataclass(eq=False, kw_only=True)
class Pull(Issue):
    head: str
    base: str
    head_commit: str  # refs/pull/N/head, which stops following the branch once the pull request is closed.
    merge_base: str
    merge_commit: str | None = None
    labels: tuple[str, ...] = ()
    reviewers: tuple[str, ...] = ()
    assignees: tuple[str, ...] = ()


@dataclass(eq=False)
class Write:
    """One write that left a client, as the forge and the network saw it."""

    kind: str  # push, pr, pr-body, comment or correction
    repository: str
    place: str | int  # The branch, the number of the pull request, or the id of the corrected comment.
    content: dict[str, Any]
    landed: bool | None = None  # None while it is on its way.


class Repository:
    """Every user may write to it. Its methods act at once, and are no part of the forge's log of writes."""

    def __init__(self, forge: ModelForge, name: str) -> None:
        self.id, self.name, self._forge = next(forge.ids), name, forge
        self.branches = {"main": forge.graph.add(author=OWNER, message="Start the project")}
        self.issues: dict[int, Issue] = {}  # Pull requests too, as they share the numbers.
        self.labels: list[str] = []
        self.protected: set[str] = set()  # Branches that decline every push.
        self.archived = False
        self._late_events: list[tuple[float, Pull, str, str]] = []

    @property
    def pulls(self) -> list[Pull]:
        return [issue for issue in self.issues.values() if isinstance(issue, Pull)]

    def open_pulls(self, head: str) -> list[Pull]:
        return [pull for pull in self.pulls if pull.head == head and pull.state == "open"]

    def events(self) -> Iterator[Event]:
        return (event for issue in self.issues.values() for event in issue.timeline)

    def push(self, branch: str, commit: str, *, user: str = COLLEAGUE) -> None:
        """Move the branch, by force if need be."""
        self.branches[branch] = commit
        for pull in self.open_pulls(branch):
            pull.head_commit = commit
            self._late_events.append((self._now() + PUSH_EVENT_DELAY_S, pull, user, commit))
        self._forge.changed()

    def commit(self, branch: str, *, user: str = COLLEAGUE) -> str:
        """Push a new commit on top of the branch, or of `main` if there is no such branch."""
        parent = self.branches.get(branch, self.branches["main"])
        self.push(branch, commit := self._forge.graph.add(parent, author=user, message="Add to the work"), user=user)
        return commit

    def open_issue(self, title: str, body: str = "", *, user: str = OWNER) -> Issue:
        return self._file(Issue(**self._topic(title, body, user)))

    def open_pull(self, head: str, base: str = "main", *, title: str, body: str = "", user: str = COLLEAGUE) -> Pull:
        tip = self.branches[head]
        fork_point = self._forge.graph.merge_base(tip, self.branches[base])
        pull = Pull(**self._topic(title, body, user), head=head, base=base, head_commit=tip, merge_base=fork_point)
        if tip != fork_point:
            self._show_push(pull, user, tip)
        self._file(pull)
        return pull

    def comment(self, issue: Issue, body: str, *, user: str = COLLEAGUE) -> Event:
        comment = self._event(issue, "comment", user, body=body)
        self._link(issue, comment)
        return comment

    def edit(self, written: Issue | Event, body: str) -> None:
        """Anyone may. The author stays, and no event shows it."""
        if isinstance(written, Issue) or written.body != body:
            written.body, written.updated_at = body, self._now()
        if isinstance(written, Issue):
            self._link(written, None)
        else:
            self._link(written.on, written)

    def close(self, issue: Issue, *, user: str = OWNER) -> None:
        issue.closed_at = self._now()
        self._event(issue, "close", user)
        self._forge.changed()

    def merge(self, pull: Pull, *, user: str = OWNER) -> None:
        parents = self.branches[pull.base], pull.head_commit
        pull.merge_commit = self._forge.graph.add(*parents, author=user, message=f"Merge {pull.head}")
        pull.closed_at = self._now()
        self._event(pull, "merge_pull", user)
        self.push(pull.base, pull.merge_commit, user=user)

    def catch_up(self) -> None:
        """Do the background work that is due."""
        while self._late_events and self._late_events[0][0] <= self._now():
            at, pull, user, commit = self._late_events.pop(0)
            event = self._show_push(pull, user, commit)
            event.created_at = event.updated_at = at

    def _now(self) -> float:
        return self._forge.clock.now()

    def _topic(self, title: str, body: str, user: str) -> dict[str, Any]:
        identity = {"id": next(self._forge.ids), "number": len(self.issues) + 1, "user": user}
        return identity | {"title": title, "body": body, "created_at": self._now(), "updated_at": self._now()}

    def _file(self, issue: Issue) -> Issue:
        self.issues[issue.number] = issue
        self._link(issue, None)
        return issue

    def _show_push(self, pull: Pull, user: str, commit: str) -> Event:
        return self._event(pull, "pull_push", user, body=f'{{"commit_ids":["{commit}"]}}')

    def _event(self, on: Issue, type: str, user: str, **more: Any) -> Event:
        on.updated_at = now = self._now()
        event = Event(id=next(self._forge.ids), type=type, user=user, created_at=now, updated_at=now, on=on, **more)
        on.timeline.append(event)
        return event

    def _link(self, issue: Issue, comment: Event | None) -> None:
        """Bring the references of a body or a comment up to date. A neutered one is never revived."""
        written = comment or issue
        found = sorted(references(written.body, forge=URL).issues, key=lambda ref: (ref.number, ref.action != "none"))
        wanted: dict[int, str] = {ref.number: ref.action for ref in found if not ref.is_foreign_to(self.name)}
        for event in self.events():
            if (event.ref_issue, event.ref_comment) != (issue, comment) or event.ref_action == "neutered":
                continue
            if wanted.get(event.on.number) == event.ref_action:
                del wanted[event.on.number]
            else:
                event.ref_action, event.updated_at = "neutered", self._now()
        type = "comment_ref" if comment else "pull_ref" if isinstance(issue, Pull) else "issue_ref"
        for number, action in wanted.items():
            if (other := self.issues.get(number)) and other is not issue:
                self._event(other, type, written.user, ref_action=action, ref_issue=issue, ref_comment=comment)
        self._forge.changed()


class ModelForge:
    """A Gitea 1.25 in memory. `writes` logs each write that a client sent, whether or not it landed."""

    def __init__(self, clock: Clock, *, page_items_max: int = 50) -> None:
        self.clock, self.page_items_max = clock, page_items_max
        self.graph = Graph()
        self.ids = itertools.count(1)
        self.repositories: dict[str, Repository] = {}
        self.writes: list[Write] = []
        self.watchers: list[Callable[[], None]] = []  # Each is called after every change.
        self.arriving: list[asyncio.Task[Any]] = []  # A write goes on, whatever becomes of its sender.

    def create(self, name: str) -> Repository:
        self.repositories[name.lower()] = repository = Repository(self, name)
        return repository

    def changed(self) -> None:
        for watch in self.watchers:
            watch()

    async def settle(self) -> None:
        """Wait until no write is on its way."""
        while self.arriving:
            await self.arriving.pop()
