"""One round of live reads: each distinct request is made once, and retried within bounds."""

import asyncio
from collections.abc import Awaitable, Callable

from onceward.fsm.errors import Refusal
from onceward.providers.concurrency import may_go_unawaited, together
from onceward.providers.gitea import answers, paging
from onceward.providers.gitea.model import ApiSettings
from onceward.providers.gitea.paths import api_path, git_path
from onceward.providers.ports import NoResponse, Response, Transport

CONCURRENT_READS_MAX = 12
RETRY_PAUSES_S = (0.1, 0.3, 0.6)
RETRY_AFTER_S_MAX = 15  # A longer wait is the caller's to choose.
RETRIED_STATUSES = (429, 502, 503, 504)

_LIVE = {"Cache-Control": "no-cache, no-store", "Pragma": "no-cache"}
_LFS = {"Accept": "application/vnd.git-lfs+json", "Content-Type": "application/vnd.git-lfs+json"}


class Round:
    """Callers share answers and failures alike, so fresh data takes a new round. Every failure is a `Refusal`."""

    def __init__(self, transport: Transport, sleep: Callable[[float], Awaitable[object]] = asyncio.sleep) -> None:
        self._transport, self._sleep = transport, sleep
        self._requests: dict[tuple[str, bytes | None, int], asyncio.Task[Response]] = {}
        self._slots = asyncio.Semaphore(CONCURRENT_READS_MAX)
        self._closed = False

    def close(self) -> None:
        """Cancel whatever is still under way. Answers that have come stay readable."""
        self._closed = True
        for request in self._requests.values():
            request.cancel()

    async def get[T](self, path: str, shape: type[T]) -> T:
        """Read the quoted `path` as `shape`."""
        return answers.decode(path, await self._answer(path), shape)

    async def paged[T](self, path: str, item: type[T], *, filtered: bool = False) -> list[T]:
        """Read every page of a list whose entries have an `id`. `filtered`: Gitea hides some rows after paging."""

        async def read(pass_number: int, page: int) -> paging.Page[T]:
            query = f"{'&' if '?' in path else '?'}limit={paging.PAGE_ITEMS}&page={page}"
            return paging.decode_page(path, await self._answer(path + query, pass_number=pass_number), item)

        page_rows = None
        if filtered:
            settings, _ = await together(self.get(api_path("settings", "api"), ApiSettings), read(0, 1))
            page_rows = min(paging.PAGE_ITEMS, settings.max_response_items)
        return await paging.read_paged(path, read, page_rows)

    async def _lfs_batch[T](self, repo: str, query: bytes, shape: type[T]) -> T:
        """The one read that is not a GET."""
        path = git_path(repo, "info/lfs/objects/batch")
        response = await self._answer(path, lfs_query=query)
        if response.status == 404:
            raise Refusal("not_found", f"The forge serves no LFS for {repo}. Ask its administrator to turn LFS on.")
        return answers.decode(path, response, shape)

    async def _answer(self, path: str, *, lfs_query: bytes | None = None, pass_number: int = 0) -> Response:
        """The shared answer, of any status. A list that must be read again asks under another `pass_number`."""
        key = (path, lfs_query, pass_number)
        if key not in self._requests:
            if self._closed:
                raise asyncio.CancelledError  # As for a caller that was a step further when the round closed.
            request = self._requests[key] = asyncio.create_task(self._ask(path, lfs_query))
            may_go_unawaited(request)  # Its callers may have left.
        return await asyncio.shield(self._requests[key])

    async def _ask(self, path: str, lfs_query: bytes | None) -> Response:
        method, headers = ("GET", _LIVE) if lfs_query is None else ("POST", _LIVE | _LFS)
        pauses_s = iter(RETRY_PAUSES_S)
        while True:
            pause_s = next(pauses_s, None)
            try:
                async with self._slots:
                    response = await self._transport.request(method, path, body=lfs_query, headers=headers)
            except answers.Futile as failure:
                raise Refusal(failure.code, f"{self._cannot_read(failure)} {failure.advice}") from None
            except NoResponse as failure:
                if pause_s is None:
                    advice = "Check GITEA_INSTANCE_URL and the network, and try again."
                    raise Refusal("forge_unreachable", f"{self._cannot_read(failure)} {advice}") from None
            else:
                if answers.is_cached(response):
                    raise Refusal(
                        "cached_answer",
                        f"A proxy answered {path} from its cache, so the answer may be stale. "
                        "Turn caching off for the forge's /api/ paths.",
                    )
                if response.status not in RETRIED_STATUSES:
                    return response
                asked_s = answers.retry_after_s(response) or 0
                if pause_s is None or asked_s > RETRY_AFTER_S_MAX:
                    raise answers.refusal(path, response)
                pause_s = max(pause_s, asked_s)
            await self._sleep(pause_s)

    def _cannot_read(self, failure: NoResponse) -> str:
        return f"Cannot read the forge at {self._transport.url}: {failure.cause}."
