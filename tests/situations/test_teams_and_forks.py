"""Organisations, teams, forks and servers with settings of their own."""

import uuid

from onceward import Onceward
from support.project import COLLABORATORS, OWNER
from support.scenes import FIRST, REWORK, blocked, deliver, states


def move_to_organisation(project, **units):
    """`bot` and `eve` then have access only through the team `crew`."""
    gitea, org, name = project.gitea, f"o{uuid.uuid4().hex[:8]}", project.name.split("/")[1]
    gitea.api("POST", "/orgs", {"username": org, "visibility": "private"})
    for user in COLLABORATORS:
        project.api("DELETE", f"collaborators/{user}")
    project.api("POST", "transfer", {"new_owner": org})
    project.name = f"{org}/{name}"
    project.api("DELETE", f"collaborators/{OWNER}")
    units = {f"repo.{unit}": mode for unit, mode in units.items()}
    team = gitea.api("POST", f"/orgs/{org}/teams", {"name": "crew", "permission": "read", "units_map": units})["id"]
    gitea.api("PUT", f"/teams/{team}/repos/{project.name}")
    for user in COLLABORATORS:
        gitea.api("PUT", f"/teams/{team}/members/{user}")
    project.git("remote", "set-url", "origin", project.url)
    return org


async def test_a_team_with_code_owners_and_no_issues_can_deliver_rework_and_correct(project, forge):
    org = move_to_organisation(project, code="write", pulls="write")
    project.api("PATCH", "", {"has_issues": False})
    project.commit({"CODEOWNERS": f".* @{org}/crew @eve\n"})
    project.push_as("ada", "work:main")
    project.commit()
    assert states(await deliver(forge, reviewers=["eve"], assignees=["eve"])) == FIRST
    project.commit()
    assert states(await deliver(forge, body="New.", note="Old words.")) == REWORK
    assert (await forge.correct(note="Words.", accept_ordinary_patch=True, yes=True)).ok


async def test_the_label_that_was_approved_is_the_one_that_is_set(project, forge):
    org = move_to_organisation(project, code="write", pulls="write", issues="write")
    project.api("POST", "labels", {"name": "deploy", "color": "#ff0000"})
    project.gitea.api("POST", f"/orgs/{org}/labels", {"name": "Deploy", "color": "#00ff00"})
    project.commit()
    assert "case" in blocked(await deliver(forge, labels=["DEPLOY"]), "name_unknown")
    assert states(await deliver(forge, labels=["Deploy"])) == FIRST
    assert [label["name"] for label in project.pulls()[0]["labels"]] == ["Deploy"]


async def test_a_team_that_may_not_see_pull_requests_is_told_so(project, forge):
    move_to_organisation(project, code="write")
    project.commit()
    assert "pull requests" in blocked(await forge.push(yes=True), "not_permitted")


async def test_a_fork_with_the_same_owner_never_opens_a_pull_request_from_the_upstream_branch(project, forge):
    fork = project.api("POST", "forks", {"name": f"f{uuid.uuid4().hex[:8]}"})["full_name"]
    project.gitea.api("PUT", f"/repos/{fork}/collaborators/bot", {"permission": "write"})
    project.git("remote", "set-url", "origin", f"{project.front.url}/{fork}.git")
    project.commit()
    assert "owner" in blocked(await deliver(forge, repo=project.name), "base_invalid")


async def test_an_outside_contributor_may_ask_for_a_review(project, forge):
    project.api("PATCH", "", {"private": False})
    project.api("DELETE", "collaborators/bot")
    fork = project.api("POST", "forks", {}, user="bot")["full_name"]
    project.git("remote", "set-url", "origin", f"{project.front.url}/{fork}.git")
    project.commit()
    assert states(await deliver(forge, repo=project.name, reviewers=["eve"])) == FIRST


async def test_a_draft_takes_the_prefix_that_the_policy_names(project, configured):
    configured.mkdir()
    (configured / "onceward.toml").write_text('draft_prefixes = ["Draft:"]\n')
    project.commit()
    async with Onceward(path=project.path) as forge:
        assert states(await deliver(forge, draft=True)) == FIRST
    assert [(pull["title"], pull["draft"]) for pull in project.pulls()] == [("Draft: Title", True)]
