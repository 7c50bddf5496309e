import asyncio

import pytest

from onceward.fsm.attempts import Permit
from onceward.lab.gitea import free_port
from onceward.providers.gitea.reader import repo_path
from onceward.providers.gitea.writer import Writer
from support.reading import HTML, JSON

TEXT = "private words"


@pytest.fixture
def repo(project):
    project.api("POST", "issues", {"title": "Target"})
    return project.name


def comment(transport, repo, permit=None):
    return Writer(transport, permit or Permit("op")).send(
        "POST", repo_path(repo, "issues", 1, "comments"), {"body": TEXT}
    )


async def test_a_permit_is_good_for_one_write(client, project, repo, front):
    permit = Permit("op")
    answer = await comment(client.transport(), repo, permit)
    assert (answer.outcome, answer.status) == ("acknowledged", 201)
    with pytest.raises(RuntimeError, match="already used"):
        await comment(client.transport(), repo, permit)
    assert [posted["body"] for posted in project.comments(1)] == [TEXT]
    assert len(front.log) == 1


@pytest.mark.parametrize(("fault", "landed"), [("drop", 1), ("502", 1), ("lost", 0), ("late", 1), ("stall", 1)])
async def test_a_lost_answer_is_uncertain_and_never_resent(client, project, repo, front, fault, landed):
    front.break_next("POST", "/comments", fault)
    answer = await comment(client.transport(timeout_s=0.5 if fault == "stall" else 30), repo)
    assert answer.outcome == "uncertain"
    front.release.set()
    if landed:
        assert await asyncio.to_thread(front.landed.wait, 30)
    assert (len(front.writes()), len(project.comments(1))) == (1, landed)


async def test_a_write_that_found_no_connection_was_not_sent(client):
    assert (await comment(client.transport(f"http://127.0.0.1:{free_port()}"), "ada/x")).outcome == "not_sent"


@pytest.mark.parametrize("status", [400, 401, 403, 404, 409, 413, 422, 423, 429])
async def test_a_refusal_echoes_neither_text_nor_token(client, front, status):
    front.answer_next("POST", "/comments", status, JSON | {"Retry-After": "7"}, f'"{TEXT} {client.token}"'.encode())
    answer = await comment(client.transport(), "ada/x")
    assert (answer.outcome, answer.status, answer.retry_after_s) == ("refused", status, 7)
    assert TEXT not in repr(answer)
    assert client.token not in repr(answer)
    assert len(front.log) == 1


@pytest.mark.parametrize(
    ("status", "headers", "body"),
    [
        (200, HTML, b"<html>Sign in</html>"),
        (201, JSON, b'{"id": 1'),
        (200, JSON, b'{"status": "queued"}'),
        (202, JSON, b'{"id": 1}'),
        (204, {}, b""),
        (307, {"Location": "/api/v1/repos/ada/y/issues/1/comments"}, b""),
        (408, {}, b""),
        (500, JSON, b"{}"),
    ],
)
async def test_any_other_answer_is_uncertain(client, front, status, headers, body):
    front.answer_next("POST", "/comments", status, headers, body)
    answer = await comment(client.transport(), "ada/x")
    assert (answer.outcome, answer.status, len(front.log)) == ("uncertain", status, 1)


async def test_a_write_without_its_scope_is_refused_by_name(client, gitea, repo):
    answer = await comment(client.transport(token=gitea.token("bot", "read:issue")), repo)
    assert answer.outcome == "refused"
    assert "write:issue" in answer.detail
