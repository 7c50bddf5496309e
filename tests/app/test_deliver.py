"""The main job, from a first delivery through reworks to corrections."""

import pytest

from onceward import Onceward
from support.scenes import FIRST, REWORK, states


async def test_a_first_delivery_pushes_and_opens_one_pull_request(project, forge):
    commit = project.commit()
    result = await forge.deliver(title=" Add a limit ", body="The body.", note="The note.", yes=True)
    assert states(result) == FIRST
    (pull,) = project.pulls()
    assert (pull["title"], pull["head"]["sha"], pull["user"]["login"]) == ("Add a limit", commit, "bot")
    assert "The body.\n\nThe note." in pull["body"]
    assert (result.operations[1].pull, result.operations[1].url) == (1, pull["html_url"])
    assert [each.atomic_client_precondition for each in result.operations] == [True, False]
    assert len(project.front.writes()) == 2
    assert project.git("rev-parse", "@{upstream}") == commit


async def test_draft_labels_reviewers_and_assignees_are_set_and_verified(project, forge):
    project.api("POST", "labels", {"name": "bug", "color": "#ff0000"})
    project.commit()
    options = {"draft": True, "labels": ["bug"], "reviewers": ["Ada"], "assignees": ["eve"]}
    assert states(await forge.deliver(title="Fix", body="", yes=True, **options)) == FIRST
    (pull,) = project.pulls()
    assert (pull["draft"], pull["labels"][0]["name"]) == (True, "bug")
    assert (pull["requested_reviewers"][0]["login"], pull["assignees"][0]["login"]) == ("ada", "eve")


@pytest.mark.parametrize("option", [{"labels": ["nope"]}, {"reviewers": ["bot"]}, {"assignees": ["nobody"]}])
async def test_an_unknown_name_blocks_the_whole_delivery_before_its_push(project, forge, option):
    project.commit()
    result = await forge.deliver(title="Fix", body="", yes=True, **option)
    assert [each.reason for each in result.operations] == ["delivery_stopped", "name_unknown"]
    assert (result.exit_code, project.front.writes()) == (3, [])


async def test_a_delivery_two_reworks_and_each_profile_verify_and_repeat_without_a_write(project, forge, tmp_path):
    project.api("POST", "issues", {"title": "The task"})

    async def twice(method, **arguments):
        result = await getattr(forge, method)(yes=True, **arguments)
        sent = len(project.front.writes())
        async with Onceward(path=project.path, home=tmp_path / f"empty-{sent}") as elsewhere:
            for repeater in (forge, elsewhere):
                again = await getattr(repeater, method)(yes=True, **arguments)
                assert states(again) == [(kind, "unchanged") for kind, _ in states(result)]
        assert len(project.front.writes()) == sent
        return states(result)

    project.commit()
    assert await twice("deliver", title="T", body="One") == FIRST
    project.commit()
    assert await twice("deliver", title="T", body="Two", note="Second.", correlation="plain") == REWORK
    project.commit()
    last = {"title": "T", "body": "Three", "note": "Third.", "correlation": "linked", "source": 1}
    assert states(await forge.deliver(yes=True, **last)) == REWORK
    for edit in (
        {"correlation": "plain", "relabel": {"Status": "State"}},
        {"correlation": "linked", "note": "Reworded.", "profile": "reference-kept"},
        {"correlation": "linked", "unlink_source": True, "profile": "reference-neutralization"},
    ):
        assert await twice("correct", accept_ordinary_patch=True, **edit) == [("correction", "verified")]

    assert {state for _, state in states(await forge.deliver(yes=True, **last))} == {"unchanged"}
    plain, linked = (comment["body"] for comment in project.comments(2))
    assert "- **State:** ready-for-review" in plain
    assert linked.endswith("- **Source:** `#1`\n\nReworded.")
    assert len(project.front.writes()) == 2 + 3 + 3 + 3
