"""Everything that Onceward reads from Gitea. A Reader cannot write."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence

from onceward.fsm.errors import Refusal
from onceward.fsm.values import encode
from onceward.providers.capabilities import Capabilities, capabilities
from onceward.providers.concurrency import together
from onceward.providers.gitea import answers, paging
from onceward.providers.gitea.model import Comment, Issue, Label, LfsBatch, Native, Pull, Ref, Repository, Server, User
from onceward.providers.gitea.paths import api_path, repo_path
from onceward.providers.gitea.round import Round
from onceward.providers.ports import LfsPointer, Response, Transport

__all__ = ["Reader", "repo_path"]


LFS_BATCH_OBJECTS = 100  # What git-lfs sends, so servers accept it.


class Reader(Round):
    """One round of live reads. `repo` is "owner/name". Lists are whole, or raise `list_incomplete`."""

    def __init__(self, transport: Transport, sleep: Callable[[float], Awaitable[object]] = asyncio.sleep) -> None:
        super().__init__(transport, sleep)
        self._listed: dict[tuple[str, int], Pull] = {}

    async def account(self) -> User:
        return await self.get(api_path("user"), User)

    async def server(self) -> Server:
        return await self.get(api_path("version"), Server)

    async def capabilities(self) -> Capabilities:
        return capabilities(await self.server())

    async def require_scopes(self, *scopes: str) -> None:
        """Raise `scope_missing` if the token is seen to lack one of these write scopes.

        Gitea tells a token its scopes only when it refuses it, so this asks for the count of notifications, which a
        token made for Onceward may not read. One that may stays unknown, and passes: its write would be refused.
        """
        held = answers.held_scopes(await self._answer(api_path("notifications", "new")))
        for scope in scopes:
            if held is not None and scope not in held:
                raise answers.scope_missing(scope)

    async def repository(self, repo: str) -> Repository:
        return await self.get(repo_path(repo), Repository)

    async def branch(self, repo: str, name: str) -> str | None:
        """The branch's commit, or `None` if the repository is there and the branch is not."""
        return await self._ref(repo, f"refs/heads/{name}")

    async def pull_head(self, repo: str, number: int) -> str | None:
        return await self._ref(repo, f"refs/pull/{number}/head")

    async def open_pulls(self, repo: str) -> tuple[Pull, ...]:
        # Oldest first, so that a new one shifts no page.
        pulls = await self._pulls(repo, self.paged(repo_path(repo, "pulls") + "?state=open&sort=oldest", Pull))
        # A list shows refs/pull/N/head, which is only known to keep step with a branch of this same repository.
        self._listed.update(((repo, pull.number), pull) for pull in pulls if pull.head.repo_id == pull.base.repo_id)
        return pulls

    async def recently_closed(self, repo: str) -> tuple[Pull, ...]:
        """One page only, the most recently updated first."""
        query = f"?state=closed&sort=recentupdate&limit={paging.PAGE_ITEMS}&page=1"
        return await self._pulls(repo, self.get(repo_path(repo, "pulls") + query, list[Pull]))

    async def pull(self, repo: str, number: int) -> Pull:
        """Costs no request if this round has already listed it as open, unless it comes from a fork."""
        return self._listed.get((repo, number)) or await self.get(repo_path(repo, "pulls", number), Pull)

    async def issue(self, repo: str, number: int) -> Issue:
        return await self.get(repo_path(repo, "issues", number), Issue)

    async def comments(self, repo: str, number: int) -> tuple[Comment, ...]:
        return tuple(await self._comments(repo, number, Comment))

    async def comment(self, repo: str, comment_id: int) -> Native:
        """The id is valid across the repository: check which issue the comment is on."""
        return await self.native(repo, f"issues/comments/{comment_id}")

    async def labels(self, repo: str, wanted: Collection[str] | None = None) -> tuple[Label, ...]:
        """The repository's labels, then its organisation's.

        The latter take the scope read:organization, so they are left out if the former have every name in `wanted`.
        """
        own = await self.paged(repo_path(repo, "labels"), Label)
        if wanted is not None and {label.name for label in own}.issuperset(wanted):
            return tuple(own)
        # No field says what kind of owner a repository has, but only an organisation's has teams.
        if (await self._answer(repo_path(repo, "teams"))).status == 405:
            return tuple(own)
        try:
            return (*own, *await self.paged(api_path("orgs", repo.partition("/")[0], "labels"), Label))
        except Refusal as refusal:
            if refusal.code != "scope_missing":
                raise
            message = f"{repo} lacks a label of that name and case. For its organisation's labels: {refusal.message}"
            raise Refusal(refusal.code, message) from None

    async def assignees(self, repo: str) -> tuple[User, ...]:
        return await self.get(repo_path(repo, "assignees"), tuple[User, ...])

    async def reviewers(self, repo: str) -> tuple[User, ...]:
        """An outside contributor may ask for a review but not see this list, so gets the shorter one of assignees."""
        path = repo_path(repo, "reviewers")
        is_hidden = (await self._answer(path)).status == 403
        return await (self.assignees(repo) if is_hidden else self.get(path, tuple[User, ...]))

    async def missing_lfs(self, repo: str, pointers: Sequence[LfsPointer]) -> tuple[LfsPointer, ...]:
        """The pointers whose objects the forge does not offer for download."""
        asked = list(dict.fromkeys(pointers))
        queries = (
            encode({"operation": "download", "objects": asked[start : start + LFS_BATCH_OBJECTS]})
            for start in range(0, len(asked), LFS_BATCH_OBJECTS)
        )
        batches = await together(*(self._lfs_batch(repo, query, LfsBatch) for query in queries))
        held = {LfsPointer(found.oid, found.size) for batch in batches for found in batch.objects if not found.error}
        return tuple(pointer for pointer in asked if pointer not in held)

    async def native(self, repo: str, subpath: str) -> Native:
        return await self.get(repo_path(repo, subpath), Native)

    async def native_comments(self, repo: str, number: int) -> list[Native]:
        return await self._comments(repo, number, Native)

    async def timeline(self, repo: str, number: int) -> list[Native | None]:
        """`None` stands for a reference whose comment was deleted."""
        path = repo_path(repo, "issues", number, "timeline")
        # A timeline has no true total, and a page of hidden rows looks like its end, so only an unpaged answer is
        # provably whole. A server that pages would obey this limit.
        response = await self._of_issue(repo, number, f"{path}?limit=1")
        events: list[Native | None] | None
        events = answers.decode(path, response, list[Native | None] | None) or []  # type: ignore[arg-type]
        if len(events) < 2 and not (await self.capabilities()).whole_timelines:
            cause = "this version of Gitea may page timelines, and a paged one cannot be proven whole"
            raise paging.list_incomplete(path, cause, "Make this edit in the web interface.")
        return list(paging.distinct(path, events))

    async def reviews(self, repo: str, number: int) -> list[Native]:
        return await self.paged(repo_path(repo, "pulls", number, "reviews"), Native, filtered=True)

    async def inline_comments(self, repo: str, number: int, review_id: int) -> list[Native]:
        """Sorted by id, since Gitea's order is random."""
        path = repo_path(repo, "pulls", number, "reviews", review_id, "comments")
        return sorted(paging.distinct(path, await self.get(path, list[Native])), key=lambda comment: comment["id"])

    async def _ref(self, repo: str, ref: str) -> str | None:
        path = repo_path(repo, "git", ref)  # Read from Git itself, in half the time of /branches.
        response = await self._answer(path)
        if answers.is_absent(response):
            await self.repository(repo)  # A missing or hidden repository gives the very same 404.
            return None
        return next((found.object.sha for found in answers.decode(path, response, list[Ref]) if found.ref == ref), None)

    async def _pulls(self, repo: str, listing: Awaitable[list[Pull]]) -> tuple[Pull, ...]:
        try:
            return tuple(await listing)
        except Refusal as refusal:
            if refusal.code == "not_found":  # Also the answer where there can be no pull requests.
                repository = await self.repository(repo)
                if repository.empty or not repository.has_pull_requests:
                    return ()
                message = f"This account may not see the pull requests of {repo}. Give its team that permission."
                raise Refusal("not_permitted", message) from None
            raise

    async def _comments[T](self, repo: str, number: int, item: type[T]) -> list[T]:
        path = repo_path(repo, "issues", number, "comments")

        async def read(pass_number: int) -> paging.Page[T]:
            return paging.decode_page(path, await self._of_issue(repo, number, path, pass_number), item)

        return await paging.read_unpaged(path, read)

    async def _of_issue(self, repo: str, number: int, path: str, pass_number: int = 0) -> Response:
        response = await self._answer(path, pass_number=pass_number)
        if response.status == 500:
            await self.issue(repo, number)  # The lists of a missing issue answer 500. The issue itself says 404.
        return response
