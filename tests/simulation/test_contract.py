"""One suite for the model forge and for real Gitea, through the seams that the engine uses."""

import asyncio
import json

import pytest

from onceward.fsm.attempts import Permit
from onceward.fsm.clock import Clock
from onceward.fsm.errors import Refusal
from onceward.providers.gitea.paths import repo_path
from onceward.providers.gitea.reader import Reader
from onceward.providers.gitea.transport import HttpTransport
from onceward.providers.ports import RefUpdate
from onceward.testing import Checkout, Faults, ModelForge, SkippingClock
from onceward.testing.link import Link, ModelClone
from support.clones import clone_of


class Side:
    """`bot` and `eve` are transports. What Onceward never asks of a forge, each side does in its own way."""

    def reader(self):
        return Reader(self.bot)

    async def call(self, method, path, body=None, *, by=None):
        route, mark, query = path.partition("?")
        target = repo_path(self.name, *filter(None, [route])) + mark + query
        answer = await (by or self.bot).request(method, target, body=body and json.dumps(body).encode())
        return answer.status, json.loads(answer.body or "null")

    async def get(self, path):
        status, value = await self.call("GET", path)
        assert status == 200
        return value

    async def push(self, commit, old=None, branch="work"):
        line = self.clone.connect(RefUpdate(self.name, branch, commit))
        await line.ready()
        return (await line.send(Permit("op"), old)).outcome

    async def open_pull(self, branch="work", **more):
        commit = self.commit()
        assert await self.push(commit, branch=branch) == "acknowledged"
        status, pull = await self.call("POST", "pulls", {"head": branch, "base": "main", "title": "Work"} | more)
        assert status == 201
        return commit, pull


class Model(Side):
    name = "ada/project"

    def __init__(self):
        self.clock = SkippingClock()
        self.forge = ModelForge(self.clock)
        self.home = self.forge.create(self.name)
        self.bot, self.eve = Link(self.forge, Faults()), Link(self.forge, Faults(), "eve")
        self.clone, self.checkout = ModelClone(self.bot), Checkout(self.forge.graph, self.home, "work")

    def commit(self):
        return self.checkout.commit({"work.txt": "work\n"})

    def open_issue(self):
        self.home.open_issue("The task")

    def add_labels(self, names):
        self.home.labels += names

    def close(self, number):
        self.home.close(self.home.issues[number])

    async def merge(self, number):
        self.home.merge(self.home.issues[number])

    def protect(self, branch):
        self.home.protected.add(branch)

    def archive(self):
        self.home.archived = True


class Real(Side):
    clock = Clock()

    def __init__(self, project):
        self.project, self.name, self.clone = project, project.name, clone_of(project)
        self.bot, self.eve = (
            HttpTransport(project.gitea.url, project.gitea.tokens[user], timeout_s=30) for user in ("bot", "eve")
        )

    def commit(self):
        return self.project.commit()

    def open_issue(self):
        self.project.api("POST", "issues", {"title": "The task"})

    def add_labels(self, names):
        for name in names:
            self.project.api("POST", "labels", {"name": name, "color": "#ff0000"})

    def close(self, number):
        self.project.api("PATCH", f"pulls/{number}", {"state": "closed"})

    async def merge(self, number):
        async def merged():  # It answers 405 until it has checked for conflicts.
            return (await self.call("POST", f"pulls/{number}/merge", {"Do": "merge"}))[0] == 200

        await until(self, merged)

    def protect(self, branch):
        self.project.protect(branch)

    def archive(self):
        self.project.api("PATCH", "", {"archived": True})


async def until(side, holds):
    for _ in range(300):
        if await holds():
            return
        await side.clock.sleep(0.1)
    pytest.fail("It never came about.")


@pytest.fixture
async def real(project):
    side = Real(project)
    yield side
    await side.bot.close()
    await side.eve.close()


@pytest.fixture(params=["model", "gitea"])
def side(request):
    return Model() if request.param == "model" else request.getfixturevalue("real")


async def test_it_says_who_and_where_we_are(side):
    reader = side.reader()
    repository = await reader.repository(side.name.upper())
    assert (repository.full_name, repository.default_branch, repository.permissions.push) == (side.name, "main", True)
    assert ((await reader.account()).login, (await reader.capabilities()).whole_timelines) == ("bot", True)
    await reader.require_scopes("write:issue")
    for people in (await reader.assignees(side.name), await reader.reviewers(side.name)):
        assert {"ada", "eve"} <= {each.login for each in people}
    with pytest.raises(Refusal) as missing:
        await reader.branch("ada/nothing", "main")
    assert missing.value.code == "not_found"
    paths = (
        "pulls/9",
        "pulls/9/reviews",
        "issues/9",
        "issues/comments/99999",
        "issues/9/comments",
        "issues/9/timeline",
    )
    assert [(await side.call("GET", path))[0] for path in paths] == [404, 404, 404, 404, 500, 500]


async def test_a_push_is_a_compare_and_swap_and_refs_match_by_prefix(side):
    first, second = side.commit(), side.commit()
    assert await side.push(second) == "acknowledged"
    assert [await side.push(first, old) for old in (None, first)] == ["not_sent", "not_sent"]
    assert await side.push(first, second) == "acknowledged"
    side.protect("work")
    assert await side.push(second, first) == "refused"
    assert [await side.reader().branch(side.name, name) for name in ("work", "wor", "x")] == [first, None, None]
    assert [ref["ref"] for ref in await side.get("git/refs/heads/wor")] == ["refs/heads/work"]


async def test_of_two_pushes_from_one_old_commit_only_one_lands(side):
    commits = side.commit(), side.commit()
    outcomes = await asyncio.gather(*map(side.push, commits))
    assert sorted(outcomes) in (["acknowledged", "refused"], ["acknowledged", "not_sent"])
    assert await side.reader().branch(side.name, "work") == commits[outcomes.index("acknowledged")]


async def test_a_clone_tells_ancestry_and_new_commits(side):
    base, clone = await side.reader().branch(side.name, "main"), side.clone
    first, second = side.commit(), side.commit()
    await clone.obtain(side.name, "refs/heads/main", base)
    assert [await clone.descends(*pair) for pair in ((second, base), (first, first), (first, second))] == [1, 1, 0]
    assert [commit.oid for commit in await clone.commits(second, [base])] == [first, second]
    added = await clone.scan(second, [first], lambda history: [each.lines_added for _, all in history for each in all])
    assert added == [1]
    assert "\n+work\n" in await clone.patches(second, [first])
    assert not await clone.run_pre_push(RefUpdate(side.name, "work", second), None)


async def test_a_pull_request_is_opened_once_and_read_back(side):
    side.add_labels(["bug"])
    (label,) = await side.reader().labels(side.name)
    asked = {
        "title": " WIP: Work ",
        "body": "a\r\nb ",
        "labels": [label.id],
        "reviewers": ["ada"],
        "assignees": ["eve"],
    }
    commit, answer = await side.open_pull(**asked)
    (pull,) = await side.reader().open_pulls(side.name)
    assert (pull.id, pull.number, pull.title, pull.body, pull.draft) == (answer["id"], 1, "WIP: Work", "a\r\nb ", True)
    assert (pull.user.login, pull.head.sha, pull.head.label, pull.base.label) == ("bot", commit, "work", "main")
    assert (pull.labels, pull.requested_reviewers[0].login, pull.assignees[0].login) == ((label,), "ada", "eve")
    assert pull.merge_base == await side.reader().branch(side.name, "main")
    again = [
        await side.call("POST", "pulls", {"head": head, "base": "main", "title": "T"}) for head in ("work", "x", "main")
    ]
    assert [status for status, _ in again] == [409, 404, 422]


async def test_concurrent_requests_can_open_duplicate_pull_requests(side):
    await side.push(side.commit())
    asked = {"head": "work", "base": "main", "title": "Work"}
    answers = await asyncio.gather(*(side.call("POST", "pulls", asked) for _ in range(4)))
    assert len(await side.reader().open_pulls(side.name)) == [status for status, _ in answers].count(201) > 1


async def test_lists_are_paged_and_capped(side):
    names = [f"label-{number:02}" for number in range(52)]
    side.add_labels(names)
    assert [len(await side.get(f"labels?limit=99&page={page}")) for page in (1, 2, 3)] == [50, 2, 0]
    assert [label.name for label in await side.reader().labels(side.name)] == names
    for branch in ("one", "two"):
        await side.open_pull(branch)
    pages = [await side.get(f"pulls?state=open&sort=oldest&limit=1&page={page}") for page in (1, 2, 3)]
    assert [[pull["number"] for pull in page] for page in pages] == [[1], [2], []]
    assert await side.reader().reviews(side.name, 1) == []


async def test_an_open_pull_request_follows_its_branch_and_a_closed_one_only_when_read_alone(side):
    first, _ = await side.open_pull()
    await side.push(second := side.commit(), first)

    async def is_shown():
        return any(
            second in each["body"] for each in await side.get("issues/1/timeline") if each["type"] == "pull_push"
        )

    await until(side, is_shown)
    side.close(1)
    await side.push(third := side.commit(), second)
    reader = side.reader()
    (listed,) = await reader.recently_closed(side.name)
    assert (listed.state, listed.merged, await reader.open_pulls(side.name)) == ("closed", False, ())
    assert (listed.head.sha, await reader.pull_head(side.name, 1)) == (second, second)
    assert (await reader.pull(side.name, 1)).head.sha == third


async def test_a_merged_pull_request_still_takes_writes_and_an_archived_repository_some(side):
    await side.open_pull()
    await side.merge(1)
    pull = await side.reader().pull(side.name, 1)
    assert (pull.merged, pull.merge_commit_sha) == (True, await side.reader().branch(side.name, "main"))
    status, comment = await side.call("POST", "issues/1/comments", {"body": "Late."})
    assert status == 201
    side.archive()
    writes = (("PATCH", "pulls/1"), ("POST", "issues/1/comments"), ("PATCH", f"issues/comments/{comment['id']}"))
    assert [(await side.call(*write, {"body": "Later."}))[0] for write in writes] == [201, 423, 423]
    assert (await side.reader().pull(side.name, 1)).body == "Later."


async def test_a_repeated_comment_is_a_second_one_and_anyone_edits_it_unseen(side):
    await side.open_pull()
    answers = [await side.call("POST", "issues/1/comments", {"body": body}) for body in ("Same.", "Same.", "")]
    assert [status for status, _ in answers] == [201, 201, 422]
    before, id = await side.get("issues/1/timeline"), answers[0][1]["id"]
    assert (await side.call("PATCH", f"issues/comments/{id}", {"body": "Hers."}, by=side.eve))[0] == 200
    comments = await side.reader().comments(side.name, 1)
    assert [(each.user.login, each.body) for each in comments] == [("bot", "Hers."), ("bot", "Same.")]
    assert (await side.get(f"issues/comments/{id}"))["pull_request_url"].endswith("/pulls/1")
    after = await side.reader().timeline(side.name, 1)
    assert [each["type"] for each in after] == [each["type"] for each in before] == ["pull_push", "comment", "comment"]
    assert (await side.call("GET", f"issues/comments/{after[0]['id']}"))[0] == 204


async def test_a_reference_is_a_live_copy_and_once_neutered_is_never_revived(side):
    side.open_issue()
    assert await side.get("issues/1/timeline") is None
    await side.open_pull()
    _, comment = await side.call("POST", "issues/2/comments", {"body": "See #1"})
    for body, actions in (
        ("Still #1", ["none"]),
        ("Not `#1`", ["neutered"]),
        ("Again #1", ["neutered", "none"]),
        ("Closes #1", ["neutered", "neutered", "closes"]),
    ):
        await side.call("PATCH", f"issues/comments/{comment['id']}", {"body": body})
        events = await side.reader().timeline(side.name, 1)
        shown = [(each["type"], each["ref_action"], each["ref_comment"]["body"]) for each in events]
        assert shown == [("comment_ref", action, body) for action in actions]
    await side.call("PATCH", "pulls/2", {"body": "For #1"})
    last = (await side.get("issues/1/timeline"))[-1]
    assert (last["type"], last["ref_issue"]["number"], last["ref_comment"]) == ("pull_ref", 2, None)


def assert_has_shape(value, model, path):
    assert type(value) is type(model), path
    if isinstance(model, dict):
        for name, inner in model.items():
            assert_has_shape(value[name], inner, f"{path}.{name}")
    elif isinstance(model, list):
        for theirs, ours in zip(value, model, strict=True):
            assert_has_shape(theirs, ours, f"{path}[]")


async def test_gitea_has_every_field_that_the_model_serves_with_the_same_type(real):
    model = Model()
    for side in (model, real):
        side.open_issue()
        await side.open_pull()
        await side.call("POST", "issues/2/comments", {"body": "See #1"})
    lists = ("pulls", "git/refs/heads/work", "issues/2/comments", "issues/1/timeline", "issues/2/timeline")
    for path in ("", "issues/1", "pulls/2", *lists):
        assert_has_shape(await real.get(path), await model.get(path), path)
