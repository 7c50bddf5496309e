"""The MCP server, as a real client meets it."""

import json
import sys

import pytest
from mcp import Client, StdioServerParameters

from onceward import mcp_server
from support.brokers import read_only_clone, standing
from support.scenes import states


def summary(answer):
    assert not answer.is_error, answer.content
    assert json.loads(answer.content[0].text) == answer.structured_content
    return [(each["kind"], each["state"]) for each in answer.structured_content["operations"]]


def first_id(answer):
    return answer.structured_content["operations"][0]["id"]


async def test_an_agent_with_no_forge_token_delivers_reworks_and_proposes_a_correction(project, broker, approver):
    clone = read_only_clone(project)
    hook = clone.path / ".git" / "hooks" / "pre-push"
    hook.parent.mkdir()
    hook.write_text("#!/bin/sh\necho 'not protocol'\n")
    hook.chmod(0o755)
    environment = broker.environment_of(broker.grant("robin"))
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "onceward", "mcp"], env=environment, cwd=clone.path
    )
    async with Client(server) as agent:
        for kinds in (["push", "pr"], ["push", "pr-body", "comment"]):
            commit = clone.commit()
            waiting = await agent.call_tool(
                "deliver", {"title": "T", "body": f"Private {commit}", "note": "Old words."}
            )
            assert summary(waiting) == [(kind, "awaiting_approval") for kind in kinds]
            assert f"wait with id {first_id(waiting)}" in waiting.structured_content["next_step"]
            assert "Private" not in waiting.model_dump_json()
            assert (await approver.approve(first_id(waiting))).ok
            done = await agent.call_tool("wait", {"id": first_id(waiting)})
            assert (summary(done), done.structured_content["ok"]) == ([(kind, "verified") for kind in kinds], True)
            assert project.tip("work") == clone.git("rev-parse", "@{upstream}") == commit
        asked = await agent.call_tool("correct", {"note": "New words.", "accept_ordinary_patch": True})
        await approver.deny(first_id(asked), reason="Leave it as it is.")
        denied = await agent.call_tool("status", {"id": first_id(asked)})
        assert "Leave it as it is." in denied.structured_content["next_step"]
    assert len(project.front.writes()) == 5


async def test_no_tool_approves_or_takes_yes_and_every_argument_is_described(project, forge):
    project.commit()
    async with Client(mcp_server.build(forge)) as agent:
        tools = (await agent.list_tools()).tools
        assert [tool.name for tool in tools] == ["deliver", "push", "comment", "correct", "wait", "status"]
        assert all(each["description"] for tool in tools for each in tool.input_schema["properties"].values())
        for name, arguments in (("push", {"yes": True}), ("push", {"allow": ["x"]}), ("approve", {"id": "a"})):
            assert (await agent.call_tool(name, arguments)).is_error
    assert ((await forge.list()).operations, project.front.writes()) == ((), [])


async def test_in_direct_mode_a_person_approves_and_a_dry_run_shows_no_content(project, forge):
    project.commit()
    arguments = {"title": "T", "body": "Private words."}
    async with Client(mcp_server.build(forge)) as agent:
        rehearsed = await agent.call_tool("deliver", arguments | {"dry_run": True})
        assert rehearsed.structured_content["ok"]
        assert "Private" not in rehearsed.model_dump_json()
        waiting = await agent.call_tool("deliver", arguments)
        still = await agent.call_tool("wait", {"id": first_id(waiting), "timeout": 0})
        assert (summary(still)[0], project.front.writes()) == (("push", "awaiting_approval"), [])
    assert states(await forge.approve(first_id(waiting))) == [("push", "verified"), ("pr", "verified")]


@pytest.fixture
def rule(configured):
    configured.mkdir(0o700, exist_ok=True)
    (configured / "onceward.toml").write_text(standing())


async def test_a_standing_approval_runs_it_and_a_key_gives_the_same_operation(project, rule, forge):
    project.commit()
    async with Client(mcp_server.build(forge)) as agent:
        once, again = [await agent.call_tool("push", {"key": "k"}) for _ in range(2)]
    assert (summary(once), first_id(once)) == ([("push", "verified")], first_id(again))
    assert len(project.front.writes()) == 1
