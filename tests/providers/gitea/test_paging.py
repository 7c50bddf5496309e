"""Lists, on a Gitea whose pages hold seven entries."""

import pytest

from onceward.lab.gitea import boot
from onceward.providers.gitea.paging import LIST_ITEMS_MAX, PASSES_MAX
from onceward.providers.gitea.reader import Reader
from support.project import COLLABORATORS, OWNER
from support.reading import answer_list, refused

PAGE = 7


@pytest.fixture(scope="module")
def gitea():
    with boot((OWNER, *COLLABORATORS), {"api": {"MAX_RESPONSE_ITEMS": str(PAGE)}}) as server:
        yield server


class Meddling:
    """A transport that lets something happen just before each read of a second page."""

    def __init__(self, transport, meanwhile):
        self.url, self.transport, self.meanwhile = transport.url, transport, meanwhile

    async def request(self, method, path, **options):
        if path.endswith("page=2"):
            self.meanwhile()
        return await self.transport.request(method, path, **options)


def add_label(project, name):
    return project.api("POST", "labels", {"name": name, "color": "#ff0000"})["id"]


async def test_no_open_pull_request_is_missed_when_one_closes_between_pages(client, project):
    project.commit()
    project.push_as("bot", *(f"work:refs/heads/b{n}" for n in range(PAGE + 2)))
    numbers = [project.open_pull(f"b{n}")["number"] for n in range(PAGE + 2)]
    assert [pull.number for pull in await client.reader().open_pulls(project.name)] == numbers

    shifting = Meddling(client.transport(), lambda: project.api("PATCH", "pulls/1", {"state": "closed"}))
    assert [pull.number for pull in await Reader(shifting).open_pulls(project.name)] == numbers[1:]


@pytest.mark.parametrize(("count", "requests"), [(0, 1), (PAGE, 1), (PAGE + 1, 4), (2 * PAGE + 1, 6)])
async def test_one_page_is_read_once_and_more_are_read_twice(client, project, front, count, requests):
    names = [add_label(project, f"{n:02}") for n in range(count)]
    assert [label.id for label in await client.reader().labels(project.name, [])] == names
    assert len(front.log) == requests


async def test_a_shift_that_keeps_the_total_is_noticed(client, project):
    ids = [add_label(project, f"{n:02}") for n in range(PAGE + 2)]

    def swap_once():
        if len(ids) == PAGE + 2:
            project.api("DELETE", f"labels/{ids[0]}")
            ids.append(add_label(project, "last"))

    labels = await Reader(Meddling(client.transport(), swap_once)).labels(project.name)
    assert [label.id for label in labels] == ids[1:]


async def test_a_list_that_never_holds_still_is_incomplete(client, project):
    for n in range(PAGE + 1):
        add_label(project, f"{n:02}")
    growing = Meddling(client.transport(), lambda: add_label(project, "more"))
    await refused(Reader(growing).labels(project.name), "list_incomplete")


@pytest.mark.parametrize(("read", "suffix"), [(Reader.native_comments, "/comments"), (Reader.reviews, "/reviews")])
@pytest.mark.parametrize(
    ("items", "total"),
    [
        ([{"id": 1}, {"id": 1}], 2),
        ([{"id": 1}, {"id": 2}], 1),
        ([{"id": 1}], None),
        ([{"id": [1]}], 1),
        ([{"id": 1}], LIST_ITEMS_MAX + 1),
    ],
    ids=["duplicate", "overfull", "no total", "no id", "too long"],
)
async def test_a_list_that_cannot_be_shown_whole_is_no_value(client, front, read, suffix, items, total):
    answer_list(front, suffix, items, total, times=PASSES_MAX)
    await refused(read(client.reader(), "ada/x", 1), "list_incomplete")


async def test_a_cut_off_list_is_no_value(client, front):
    answer_list(front, "/comments", [{"id": 1}], 2, times=PASSES_MAX)
    await refused(client.reader().native_comments("ada/x", 1), "list_incomplete")
    answer_list(front, "/pulls", [], 2, times=PASSES_MAX)
    await refused(client.reader().open_pulls("ada/x"), "list_incomplete")


async def test_a_timeline_may_have_gaps_but_no_duplicates(client, front):
    answer_list(front, "/timeline", [None, {"id": 1}, None], 3)
    assert await client.reader().timeline("ada/x", 1) == [None, {"id": 1}, None]
    answer_list(front, "/timeline", [{"id": 1}, {"id": 1}], 2)
    await refused(client.reader().timeline("ada/x", 1), "list_incomplete")


async def test_comments_come_whole_even_after_a_miscount(client, project, front):
    project.api("POST", "issues", {"title": "Busy"})
    ids = [project.api("POST", "issues/1/comments", {"body": str(n)})["id"] for n in range(PAGE + 2)]
    answer_list(front, "/comments", [], 1)
    reader = client.reader()
    assert [comment.id for comment in await reader.comments(project.name, 1)] == ids
    assert [comment["id"] for comment in await reader.native_comments(project.name, 1)] == ids
    assert [event["id"] for event in await reader.timeline(project.name, 1)] == ids


async def test_reviews_are_read_past_a_page_that_a_hidden_one_shortens(client, project):
    project.commit({"a.txt": "line\n" * 9})
    project.push_as("bot", "work")
    project.open_pull()
    project.api("POST", "pulls/1/reviews", {"event": "PENDING", "body": "draft"}, user="eve")
    inline = [{"path": "a.txt", "new_position": n + 1, "body": str(n)} for n in range(PAGE + 1)]
    reviews = [{"event": "COMMENT", "body": "seen", "comments": inline if n == 0 else []} for n in range(PAGE + 1)]
    ids = [project.api("POST", "pulls/1/reviews", review)["id"] for review in reviews]

    reader = client.reader()
    assert [review["id"] for review in await reader.reviews(project.name, 1)] == ids
    comments = await reader.inline_comments(project.name, 1, ids[0])
    assert [comment["body"] for comment in comments] == [comment["body"] for comment in inline]
