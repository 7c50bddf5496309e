"""Reading a list to its end. A list is a value only once it is shown to be whole and free of duplicates."""

import math
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from onceward.fsm.errors import Refusal
from onceward.providers.concurrency import together
from onceward.providers.gitea.answers import decode
from onceward.providers.ports import Response

PAGE_ITEMS = 50  # What we ask for. The server may cap it.
LIST_ITEMS_MAX = 10_000
PASSES_MAX = 5


class Page[T](NamedTuple):
    items: list[T]
    total: int


def list_incomplete(path: str, cause: str, next_step: str = "Try again when the repository is quieter.") -> Refusal:
    return Refusal("list_incomplete", f"The list at {path} could not be read whole: {cause}. {next_step}")


def decode_page[T](path: str, response: Response, item: type[T]) -> Page[T]:
    items = decode(path, response, list[item])  # type: ignore[valid-type]
    total = response.headers.get("x-total-count", "")
    if not re.fullmatch("[0-9]{1,18}", total):
        raise list_incomplete(path, "the answer has no X-Total-Count", "Let that header through any proxy.")
    _bound(path, int(total))
    return Page(items, int(total))


def distinct[T](path: str, items: Sequence[T]) -> Sequence[T]:
    """Check a list that came in one answer, with no total to hold it against."""
    _bound(path, len(items))
    if _has_duplicates(path, items):
        raise list_incomplete(path, "an entry appears twice")
    return items


async def read_unpaged[T](path: str, read: Callable[[int], Awaitable[Page[T]]]) -> list[T]:
    """`read(pass_number)` should give everything. Gitea counts in a second query, so the two can briefly disagree."""
    for pass_number in range(PASSES_MAX):
        items, total = await read(pass_number)
        if len(items) == total and not _has_duplicates(path, items):
            return items
    raise list_incomplete(path, "its entries do not match their count, or one appears twice")


async def read_paged[T](path: str, read: Callable[[int, int], Awaitable[Page[T]]], page_rows: int | None) -> list[T]:
    """Read pages with `read(pass_number, page_number)` until two passes agree, as a removal shifts later pages.

    `page_rows` is for a list that Gitea filters after paging, whose total counts hidden rows too. In any other list
    the first page shows how long pages are.
    """
    previous: list[int] | None = None
    expected_pages = 1
    for pass_number in range(PASSES_MAX):
        pages = await together(*(read(pass_number, n + 1) for n in range(expected_pages)))
        total = pages[0].total
        rows = page_rows or len(pages[0].items)
        count = math.ceil(total / rows) if total and rows else 1
        pages += await together(*(read(pass_number, n + 1) for n in range(expected_pages, count)))
        expected_pages = count

        items = [item for page in pages for item in page.items]
        counted = len(items) <= total if page_rows else len(items) == total
        if not counted or any(page.total != total for page in pages) or _has_duplicates(path, items):
            previous = None
            continue
        seen = [total, *_ids(path, items)]
        if len(pages) == 1 or seen == previous:
            return items
        previous = seen
    raise list_incomplete(path, f"no two of {PASSES_MAX} passes gave the same distinct entries and count")


def _bound(path: str, length: int) -> None:
    if length > LIST_ITEMS_MAX:
        raise list_incomplete(path, f"it has over {LIST_ITEMS_MAX:,} entries", "Close or delete some, and try again.")


def _has_duplicates(path: str, items: Sequence[object]) -> bool:
    ids = _ids(path, items)
    return len(set(ids)) < len(ids)


def _ids(path: str, items: Sequence[Any]) -> list[int]:
    """A timeline has `None` for a reference whose comment was deleted."""
    ids = [item.get("id") if isinstance(item, dict) else item.id for item in items if item is not None]
    whole = [id_ for id_ in ids if isinstance(id_, int)]
    if len(whole) < len(ids):
        raise list_incomplete(path, "an entry has no id", "Check that the forge is a supported Gitea.")
    return whole
