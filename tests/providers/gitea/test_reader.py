import asyncio
import base64
import hashlib
import urllib.request

import msgspec
import pytest

from onceward.fsm.errors import Refusal
from onceward.providers.gitea.reader import repo_path
from onceward.providers.ports import LfsPointer
from support.reading import HTML, JSON, refused

MINIMAL = ("write:repository", "write:issue", "read:user")


@pytest.fixture
def pull(project):
    project.commit()
    project.push_as("bot", "work")
    return project.open_pull(body="text\r\n")


async def test_the_minimal_token_reads_who_and_where_it_is(client, gitea, project):
    reader = client.reader(token=gitea.token("bot", *MINIMAL))
    await reader.require_scopes("write:repository", "write:issue")
    assert (await reader.account()).login == "bot"
    assert (await reader.capabilities()).provider == "gitea"
    repository = await reader.repository(project.name)
    assert (repository.full_name, repository.default_branch) == (project.name, "main")
    assert repository.permissions.push
    assert {user.login for user in await reader.assignees(project.name)} == {"ada", "bot", "eve"}
    assert "eve" in {user.login for user in await reader.reviewers(project.name)}
    assert await reader.labels(project.name) == ()
    assert project.front.writes() == []


async def test_a_wrong_token_is_rejected(client):
    assert "0123abcd" not in repr(await refused(client.reader(token="0123abcd" * 5).account(), "credential_rejected"))


async def test_a_missing_read_scope_is_named(client, gitea):
    reader = client.reader(token=gitea.token("bot", "write:issue"))
    assert "read:user" in (await refused(reader.account(), "scope_missing")).message


async def test_a_missing_write_scope_is_seen_without_writing(client, gitea, front):
    reader = client.reader(token=gitea.token("bot", "write:repository", "read:issue", "read:user"))
    await reader.require_scopes("write:repository")
    assert "write:issue" in (await refused(reader.require_scopes("write:issue"), "scope_missing")).message
    assert front.writes() == []


async def test_a_token_with_every_scope_passes(client, front):
    await client.reader().require_scopes("write:repository", "write:issue")
    assert len(front.log) == 1


async def test_branches_match_exactly_whatever_their_names(client, project):
    names = ["fix/a#1", "100%25", "a+b&c=d", "żółć/日本", "files", "heads/x", "q'\"<x>;"]
    commit = project.commit()
    project.push_as("bot", *(f"work:refs/heads/{name}" for name in names), "work:refs/tags/only-a-tag")
    reader = client.reader()
    assert [await reader.branch(project.name, name) for name in names] == [commit] * len(names)
    for absent in ("mai", "fix", "100%", "MAIN", "only-a-tag", "main?x", commit):
        assert await reader.branch(project.name, absent) is None


@pytest.mark.parametrize("part", ["..", "a/../b", "a//b", "", "."])
def test_a_name_cannot_climb_out_of_its_path(part):
    with pytest.raises(Refusal, match="Check the name"):
        repo_path("ada/x", "git/refs/heads", part)


async def test_a_branch_is_not_called_absent_unless_gitea_says_so_of_a_repository_it_shows(client, project, front):
    await refused(client.reader().branch("ada/missing", "main"), "not_found")
    front.answer_next("GET", "/heads/main", 404, HTML, b"404 page not found")
    await refused(client.reader().branch(project.name, "main"), "forge_unreadable")


async def test_an_empty_repository_has_no_branch_and_no_pull_requests(client, gitea):
    name = gitea.api("POST", "/user/repos", {"name": "still-empty"}, user="bot")["full_name"]
    reader = client.reader()
    assert await reader.branch(name, "main") is None
    assert await reader.open_pulls(name) == await reader.recently_closed(name) == ()
    await refused(reader.open_pulls("ada/missing"), "not_found")


async def test_a_renamed_repository_is_named_and_not_followed(client, project, front):
    project.api("PATCH", "", {"name": project.name.split("/")[1] + "-new"})
    refusal = await refused(client.reader().open_pulls(project.name), "repository_moved")
    assert f"{project.name}-new" in refusal.message
    assert refusal.lasting
    assert len(front.log) == 1


async def test_a_listed_pull_request_costs_no_request_and_agrees_with_the_single_one(client, project, front, pull):
    label = project.api("POST", "labels", {"name": "bug", "color": "#ff0000"})
    project.api("PATCH", "pulls/1", {"title": "WIP: more", "assignees": ["eve"], "labels": [label["id"]]})
    project.api("POST", "pulls/1/requested_reviewers", {"reviewers": ["eve"]})
    project.api("PUT", "issues/1/lock", {})
    commit = project.commit()
    project.push_as("bot", "work")

    reader = client.reader()
    await reader.open_pulls(project.name)
    listed = await reader.pull(project.name, 1)
    assert len(front.log) == 1
    assert listed.head.sha == commit == await reader.pull_head(project.name, 1)
    assert (listed.draft, listed.is_locked, listed.body) == (True, True, "text\r\n")
    assert msgspec.to_builtins(listed) == msgspec.to_builtins(await client.reader().pull(project.name, 1))


async def test_a_pull_request_from_a_fork_is_always_read_alone(client, gitea, project, front):
    fork = project.api("POST", "forks", {}, user="eve")["full_name"]
    gitea.api("POST", f"/repos/{fork}/contents/a.txt", {"content": "YQ==", "new_branch": "work"}, user="eve")
    project.open_pull("eve:work", user="eve")
    reader = client.reader()
    [listed] = await reader.open_pulls(project.name)
    assert (await reader.pull(project.name, 1)).head == listed.head
    assert len(front.log) == 2


async def test_a_closed_pull_request_lists_the_commit_that_it_closed_at(client, project, pull):
    project.api("PATCH", "pulls/1", {"state": "closed"})
    later = project.commit()
    project.push_as("bot", "work")
    reader = client.reader()
    [closed] = await reader.recently_closed(project.name)
    assert closed.head.sha == pull["head"]["sha"] == await reader.pull_head(project.name, 1)
    assert (await reader.pull(project.name, 1)).head.sha == later


async def test_a_closed_pull_request_keeps_its_branch_name_after_the_branch_is_deleted(client, project, pull):
    project.api("PATCH", "pulls/1", {"state": "closed"})
    project.push_as("bot", ":work")
    reader = client.reader()
    [closed] = await reader.recently_closed(project.name)
    assert closed.head == (await reader.pull(project.name, 1)).head
    assert (closed.head.label, closed.head.sha) == ("work", pull["head"]["sha"])
    assert await reader.open_pulls(project.name) == ()
    assert await reader.pull_head(project.name, 2) is None


async def test_the_lists_of_a_missing_issue_are_not_found(client, project):
    reader = client.reader()
    for read in (reader.issue, reader.comments, reader.native_comments, reader.timeline, reader.pull, reader.reviews):
        await refused(read(project.name, 9), "not_found")


async def test_a_comment_reads_back_exactly_and_another_event_is_not_one(client, project):
    project.api("POST", "issues", {"title": "Source"})
    posted = project.api("POST", "issues/1/comments", {"body": " é\r\n"})
    project.api("PATCH", "issues/1", {"state": "closed"})
    reader = client.reader()
    assert await reader.comment(project.name, posted["id"]) == posted
    assert (await reader.native(project.name, "issues/1"))["title"] == "Source"
    _, closing = await reader.timeline(project.name, 1)
    await refused(reader.comment(project.name, closing["id"]), "not_found")


async def test_a_short_timeline_is_whole_only_on_a_version_known_not_to_page(client, project, front):
    project.api("POST", "issues", {"title": "Source"})
    assert await client.reader().timeline(project.name, 1) == []
    front.answer_next("GET", "/version", 200, JSON, b'{"version": "1.27.0"}', times=2)
    await refused(client.reader().timeline(project.name, 1), "list_incomplete")
    for body in "ab":
        project.api("POST", "issues/1/comments", {"body": body})
    assert len(await client.reader().timeline(project.name, 1)) == 2


async def test_an_organisations_labels_are_included_and_need_their_scope_only_if_wanted(client, gitea):
    gitea.api("POST", "/orgs", {"username": "labelled"}, user="bot")
    gitea.api("POST", "/orgs/labelled/repos", {"name": "x"}, user="bot")
    gitea.api("POST", "/orgs/labelled/labels", {"name": "shared", "color": "#ff0000"}, user="bot")
    gitea.api("POST", "/repos/labelled/x/labels", {"name": "own", "color": "#ff0000"}, user="bot")
    assert [label.name for label in await client.reader().labels("labelled/x")] == ["own", "shared"]

    narrow = client.reader(token=gitea.token("bot", *MINIMAL))
    assert [label.name for label in await narrow.labels("labelled/x", ["own"])] == ["own"]
    assert "read:organization" in (await refused(narrow.labels("labelled/x", ["shared"]), "scope_missing")).message


async def test_lfs_objects_that_were_never_uploaded_are_missing(client, gitea, project, front):
    content = project.name.encode()
    uploaded = LfsPointer(hashlib.sha256(content).hexdigest(), len(content))
    login = base64.b64encode(f"bot:{client.token}".encode()).decode()
    url = f"{gitea.url}/{project.name}.git/info/lfs/objects/{uploaded.oid}/{uploaded.size}"
    upload = urllib.request.Request(url, content, {"Authorization": f"Basic {login}"}, method="PUT")
    (await asyncio.to_thread(urllib.request.build_opener().open, upload)).close()

    absent = [LfsPointer(f"{n:064x}", 3) for n in range(120)] + [LfsPointer(uploaded.oid, 1)]
    reader = client.reader(token=gitea.token("bot", *MINIMAL))
    assert await reader.missing_lfs(project.name, [*absent, uploaded, absent[0]]) == tuple(absent)
    assert await reader.missing_lfs(project.name, []) == ()
    assert (len(front.log), front.writes()) == (2, [])

    front.answer_next("POST", "/objects/batch", 404)
    assert "LFS" in (await refused(reader.missing_lfs(project.name, [uploaded]), "not_found")).message
