"""Lost answers, rate limits, tokens, and commands that are run again."""

import pytest

from onceward import Onceward, UsageError
from support.scenes import FIRST, REWORK, blocked, deliver, is_unchanged, states


@pytest.mark.parametrize("fault", ["502", "drop"])
async def test_01_a_stored_pull_request_behind_a_failing_gateway_is_verified(project, forge, front, fault):
    project.commit()
    front.break_next("POST", "/pulls", fault)
    assert states(await deliver(forge)) == FIRST
    assert (len(project.pulls()), len(front.writes("/pulls"))) == (1, 1)


async def test_02_a_write_that_lands_after_a_second_run_is_sent_once(project, forge, front):
    project.commit()
    front.break_next("POST", "/pulls", "late")
    for _ in range(2):
        result = await deliver(forge, settle=0.1)
        assert (result.exit_code, states(result)) == (5, [("push", "verified"), ("pr", "partial")])
    front.release.set()
    assert front.landed.wait(30)
    assert states(await forge.reconcile(result.operations[1].id)) == [("pr", "verified")]
    assert (len(project.pulls()), len(front.writes("/pulls"))) == (1, 1)


async def test_02_a_repeat_finishes_a_delivery_whose_push_landed_late(project, forge, front):
    project.commit()
    front.break_next("POST", "git-receive-pack", "late")
    first = await deliver(forge, settle=0)
    assert states(first) == [("push", "partial")]
    front.release.set()
    assert front.landed.wait(30)
    (found,) = (await forge.reconcile(first.operations[0].id)).operations
    assert (found.state, found.next, project.pulls()) == ("verified", f"onceward resume {found.id}", [])
    assert states(await deliver(forge)) == FIRST
    assert len(front.writes()) == 2


async def test_26_a_rate_limited_read_waits_and_a_rate_limited_write_is_not_resent(project, forge, front):
    project.commit()
    front.answer_next("GET", "/user", 429, {"Retry-After": "0"}, times=2)
    front.answer_next("POST", "/pulls", 429, {"Retry-After": "90"})
    push, pr = (await deliver(forge)).operations
    assert (push.state, pr.state, pr.effect) == ("verified", "partial", "refused")
    assert ("90 s" in pr.message, len(front.writes("/pulls"))) == (True, 1)


async def test_26_a_read_does_not_wait_without_bound(project, forge, front):
    project.commit()
    front.answer_next("GET", "/user", 429, {"Retry-After": "3600"})
    result = await deliver(forge)
    blocked(result, "rate_limited")
    assert states(await forge.resume(result.operations[0].id)) == FIRST


@pytest.mark.parametrize("path", ["", "/pulls"])
async def test_27_a_sign_in_page_is_unreadable_and_never_an_empty_list(project, forge, front, path):
    project.commit()
    front.answer_next("GET", path, 200, {"Content-Type": "text/html"}, b"<html>Sign in</html>", times=1000)
    blocked(await deliver(forge), "forge_unreadable")


async def test_27_an_answer_from_a_proxys_cache_is_no_live_read(project, forge, front):
    project.commit()
    front.answer_next("GET", "/pulls", 200, {"Age": "30", "Content-Type": "application/json"}, b"[]", times=1000)
    blocked(await deliver(forge), "cached_answer")


@pytest.mark.parametrize(
    ("scopes", "reason", "named"),
    [
        (("read:repository", "write:issue", "read:user"), "scope_missing", "write:repository"),
        (("write:repository", "write:issue"), "scope_missing", "read:user"),
        (None, "credential_rejected", "token"),
    ],
)
async def test_28_a_bad_token_blocks_by_name_and_resume_goes_on(project, forge, gitea, scopes, reason, named):
    project.commit()
    async with Onceward(token=gitea.token("bot", *scopes) if scopes else "0" * 40, path=project.path) as hampered:
        result = await deliver(hampered)
    assert named in blocked(result, reason)
    resumed = await forge.resume(result.operations[0].id)
    assert resumed.operations[0].id == result.operations[0].id
    assert states(resumed) == FIRST


async def test_28_a_missing_scope_is_the_reason_even_if_git_refuses_sooner(project, configured, front, gitea):
    project.commit()
    front.answer_next("GET", "/notifications/new", 503, {"Retry-After": "2"})  # This read shows the scopes.
    token = gitea.token("bot", "read:repository", "write:issue", "read:user")
    async with Onceward(token=token, path=project.path) as hampered:
        assert "write:repository" in blocked(await deliver(hampered), "scope_missing")


async def test_28_the_minimal_token_does_everything(project, configured, gitea):
    minimal = gitea.token("bot", "write:repository", "write:issue", "read:user")
    async with Onceward(token=minimal, path=project.path) as forge:
        project.commit()
        assert states(await deliver(forge)) == FIRST
        project.commit()
        assert states(await deliver(forge, body="New.")) == REWORK
        assert (await forge.correct(relabel={"Head": "Commit"}, accept_ordinary_patch=True, yes=True)).ok


async def test_29_a_replayed_tool_call_gets_the_stored_result_and_other_arguments_an_error(project, forge, front):
    project.commit()
    first = await deliver(forge, key="call-1")
    front.log.clear()
    assert await deliver(forge, key="call-1") == first
    with pytest.raises(UsageError, match="other arguments"):
        await deliver(forge, key="call-1", body="Other.")
    project.commit()
    with pytest.raises(UsageError, match="another commit"):
        await deliver(forge, key="call-1")
    assert front.log == []


async def test_29_a_call_that_is_replayed_while_it_waits_makes_no_second_operation(project, forge):
    project.commit()
    first = await deliver(forge, yes=False)
    assert (await deliver(forge, yes=False), len((await forge.list()).operations)) == (first, 2)


@pytest.mark.parametrize(("how", "delete_branch"), [("merge", False), ("squash", True), ("rebase", True)])
async def test_30_a_fresh_journal_repeats_a_finished_delivery_unchanged(project, forge, tmp_path, how, delete_branch):
    first = project.commit()
    await deliver(forge)
    project.commit()
    assert states(await deliver(forge, body="New.", note="Done.")) == REWORK
    project.front.log.clear()
    async with Onceward(path=project.path, home=tmp_path / "fresh") as fresh:
        assert is_unchanged(await deliver(fresh, body="New.", note="Done."))
        project.merge(1, how, delete_branch=delete_branch)
        assert is_unchanged(await deliver(fresh, body="New.", note="Done."))
        project.git("reset", "--hard", first)
        assert is_unchanged(await deliver(fresh))
    assert project.front.writes() == []


async def test_31_an_actions_job_with_a_vanishing_journal_is_blocked_unless_it_says_so(
    project, configured, monkeypatch
):
    monkeypatch.delenv("ONCEWARD_HOME")
    monkeypatch.setenv("GITEA_ACTIONS", "true")
    project.commit()
    async with Onceward(path=project.path) as forge:
        message = blocked(await deliver(forge), "journal_ephemeral")
        assert all(name in message for name in ("ONCEWARD_URL", "ONCEWARD_DATABASE_URL", "ONCEWARD_HOME"))
        result = await deliver(forge, ephemeral_journal=True)
        assert states(result) == FIRST
        assert (await forge.show(result.operations[1].id)).operations[0].receipt.ephemeral_journal
