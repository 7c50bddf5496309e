"""`doctor` finds what would block a delivery, and sends no write."""

import pytest

from onceward import Onceward
from support.scenes import blocked


@pytest.fixture
def examine(project, configured):
    """What is not well, by the name of its check. Each run must reach its last check, with no write and no token."""

    async def troubles(*arguments, path=project.path, **settings):
        sent = project.front.writes()
        async with Onceward(path=path, **settings) as forge:
            checks = await forge.doctor(*arguments)
        assert (checks[-1].name, checks[-1].status) == ("gate", "ok")
        assert project.front.writes() == sent
        assert project.gitea.tokens["bot"] not in repr(checks)
        assert all(check.remedy for check in checks if check.status != "ok")
        return {check.name: check for check in checks if check.status != "ok"}

    return troubles


def statuses(troubles):
    return {name: check.status for name, check in troubles.items()}


async def test_a_sound_setup_passes_and_says_where_its_settings_are_from(forge):
    checks = {check.name: check for check in await forge.doctor()}
    assert {check.status for check in checks.values()} == {"ok"}
    assert {"policy", "journal", "forge", "account", "scopes", "repository", "permissions", "worktree"} <= checks.keys()
    assert "GITEA_INSTANCE_URL and GITEA_TOKEN" in checks["settings"].message


async def test_it_goes_on_past_a_broken_policy_journal_and_checkout(examine, configured, tmp_path):
    configured.mkdir(0o700)
    (configured / "onceward.toml").write_text("label = 1")
    (configured / "onceward.toml").chmod(0o600)
    (configured / "journal.db").write_text("Not a database. " * 100)
    (configured / "journal.db").chmod(0o644)
    found = statuses(await examine(path=tmp_path))
    assert found == {"policy": "failed", "journal": "failed", "worktree": "failed", "privacy": "warning"}


async def test_a_missing_token_is_reported_once(examine, monkeypatch):
    monkeypatch.delenv("GITEA_TOKEN")
    assert statuses(await examine()) == {"settings": "failed"}


async def test_a_rejected_token_and_a_missing_scope_are_told_apart(examine, gitea):
    assert statuses(await examine(token="0" * 40)).keys() <= {"forge", "account"}
    assert await examine(token="0" * 40)
    (scopes,) = (await examine(token=gitea.token("bot", "write:repository", "read:user"))).values()
    assert (scopes.name, "write:issue" in scopes.message) == ("scopes", True)


async def test_a_forge_that_is_too_old_or_no_forge_at_all_fails(examine, front):
    for kind, body in (("application/json", b'{"version": "1.20.0"}'), ("text/html", b"<html>Sign in</html>")):
        front.answer_next("GET", "/version", 200, {"Content-Type": kind}, body)
        assert statuses(await examine()) == {"forge": "failed"}


async def test_a_jobs_automatic_token_is_a_warning(examine, front):
    as_gitea_answers = b'{"id": -2, "login": "gitea-actions"}'
    front.answer_next("GET", "/user", 200, {"Content-Type": "application/json"}, as_gitea_answers)
    assert statuses(await examine()) == {"account": "warning"}


async def test_it_says_what_admission_says(examine, project, forge):
    (project.path / ".git/MERGE_HEAD").write_text(project.commit() + "\n")
    (project.path / "README.md").write_text("Changed.")
    troubles = await examine()
    assert statuses(troubles) == {"worktree": "warning", "worktree at rest": "failed"}
    busy = troubles["worktree at rest"]
    assert blocked(await forge.push(yes=True), "worktree_busy") == f"{busy.message} {busy.remedy}"


async def test_a_repository_that_is_missing_read_only_or_elsewhere_fails(examine, project):
    assert statuses(await examine("ada/missing")) == {"repository": "failed"}
    project.api("PUT", "collaborators/bot", {"permission": "read"})
    project.git("remote", "set-url", "origin", f"https://elsewhere.example.test/{project.name}")
    assert statuses(await examine()) == {"permissions": "failed", "remote": "failed"}


async def test_a_write_that_may_still_land_is_named(examine, project, forge):
    project.commit()
    project.front.break_next("POST", "git-receive-pack", "lost")
    (lost,) = (await forge.push(yes=True, settle=0)).operations
    assert lost.id in (await examine())["attempts"].message
