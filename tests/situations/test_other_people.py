"""Colleagues, reviewers, forks and merges."""

import dataclasses

import pytest

from support.scenes import FIRST, REWORK, blocked, codes, deliver, is_unchanged, states


@pytest.fixture
async def delivered(project, forge):
    project.commit()
    assert states(await deliver(forge)) == FIRST
    project.front.log.clear()


def fork_of(project, user):
    project.api("POST", "forks", {}, user=user)
    return dataclasses.replace(project, name=f"{user}/{project.name.split('/')[1]}")


def edit_body(project, change):
    project.api("PATCH", "pulls/1", {"body": change(project.pulls()[0]["body"])}, user="eve")


async def test_03_our_comment_is_found_deep_in_a_long_conversation(project, forge, delivered):
    for number in range(119):
        project.api("POST", "issues/1/comments", {"body": f"Remark {number}"}, user="eve")
    assert (await forge.comment(note="Ours.", yes=True)).ok
    assert is_unchanged(await forge.comment(note="Ours.", yes=True))
    assert len(project.comments(1)) == 120


async def test_03_our_pull_request_is_found_beyond_the_first_page(project, forge):
    project.commit()
    project.push_as("eve", *(f"work:refs/heads/other-{n}" for n in range(8)))
    for n in range(8):
        project.open_pull(f"other-{n}", user="eve")
    assert states(await deliver(forge)) == FIRST
    assert is_unchanged(await deliver(forge))


async def test_04_a_colleagues_copy_of_our_marker_is_not_ours(project, forge, delivered):
    text = (await forge.comment(note="Ours.", dry_run=True)).preview.operations[0].shown.text
    copies = [project.api("POST", "issues/1/comments", {"body": body}, user="eve") for body in (text, f"> {text}")]
    blocked(await forge.correct(note="New.", accept_ordinary_patch=True, yes=True), "comment_missing")
    assert states(await forge.comment(note="Ours.", yes=True)) == [("comment", "verified")]
    assert (await forge.correct(note="New.", accept_ordinary_patch=True, yes=True)).ok
    assert [comment["body"] for comment in project.comments(1)[:2]] == [copy["body"] for copy in copies]


async def test_05_two_jobs_on_one_account_keep_to_their_own_comments(project, forge, delivered):
    for job in ("lint", "lint-2"):
        assert (await forge.comment(note=f"From {job}.", correlation=job, yes=True)).ok
    message = blocked(await forge.comment(note="Other.", correlation="lint", yes=True), "correlation_taken")
    assert "--correlation" in message
    assert "correct" in message
    assert (await forge.correct(correlation="lint", note="Reworded.", accept_ordinary_patch=True, yes=True)).ok
    assert [comment["body"].rpartition("\n")[2] for comment in project.comments(1)] == ["Reworded.", "From lint-2."]


async def test_06_a_checklist_saved_with_crlf_stays_byte_for_byte(project, forge, delivered):
    above, below = "Read this first.\r\n\r\n", "\r\n\r\n- [ ] Docs  \r\n- [x] Tests\r\n"
    edit_body(project, lambda body: above + body.replace("\n", "\r\n") + below)
    project.commit()
    assert states(await deliver(forge, body="New.")) == REWORK
    body = project.pulls()[0]["body"]
    assert (body.startswith(above), body.endswith(below), "New." in body, "Body." in body) == (True, True, True, False)


async def test_06_an_edit_inside_our_section_is_overwritten_only_as_approved(project, forge, delivered):
    edit_body(project, lambda body: body.replace("Body.", "Body, says Eve."))
    project.commit()
    assert "--overwrite" in blocked(await deliver(forge, body="New."), "body_changed")
    project.push_as("bot", "work")
    waiting = await forge.pr_body(body="New.", overwrite=True)
    edit_body(project, lambda body: body.replace("says Eve", "says Eve again"))
    blocked(await forge.approve(waiting.operations[0].id), "body_changed")
    assert (await forge.pr_body(body="New.", overwrite=True, yes=True)).ok


@pytest.mark.parametrize("lease", [None, "ours", "HEAD~1"])
@pytest.mark.parametrize("fetched", [True, False])
async def test_07_a_reviewers_commit_is_never_lost(project, forge, delivered, lease, fetched):
    theirs = project.colleague_commits()
    if fetched:
        project.fetch()
    project.commit()
    blocked(await deliver(forge, force_with_lease=lease), "not_fast_forward")
    assert project.tip("work") == theirs


async def test_07_a_named_lease_lists_what_it_drops(project, forge, delivered):
    theirs = project.colleague_commits()
    ours = project.commit()
    id = (await forge.push(force_with_lease=theirs)).operations[0].id
    assert [commit.oid for commit in (await forge.preview(id)).operations[0].shown.dropped] == [theirs]
    assert ((await forge.approve(id)).ok, project.tip("work")) == (True, ours)


@pytest.mark.parametrize("how", ["merge", "squash", "closed"])
async def test_08_a_pull_request_that_ended_before_the_rework_blocks_it(project, forge, delivered, how):
    project.commit()
    waiting = await deliver(forge, body="New.", yes=False)
    if how == "closed":
        project.api("PATCH", "pulls/1", {"state": "closed"})
    else:
        project.merge(1, how)
    blocked(await forge.approve(waiting.operations[0].id), "pull_closed")
    assert "--new-pr" in blocked(await deliver(forge, body="New."), "pull_closed")
    assert states(await deliver(forge, body="New.", new_pr=True)) == FIRST


async def test_08_a_merge_during_the_push_is_in_the_receipt(project, forge, delivered):
    project.commit()
    project.front.before_write = lambda: project.merge(1)
    push, body = (await deliver(forge, body="New.")).operations
    assert (push.state, body.state, body.reason) == ("verified", "blocked", "pull_closed")
    receipt = (await forge.show(push.id)).operations[0].receipt
    assert "merged-during-push" in [finding.code for finding in receipt.findings]


async def test_08_the_journal_remembers_a_pull_request_that_closed_long_ago(project, forge, delivered):
    project.api("PATCH", "pulls/1", {"state": "closed"})
    project.commit()
    project.front.answer_next("GET", "/pulls", 200, {"X-Total-Count": "0"}, b"[]", times=1000)
    blocked(await deliver(forge), "pull_closed")


async def test_09_a_protected_branch_is_a_refusal_in_the_servers_words(project, forge):
    project.protect("work")
    project.commit()
    (push,) = (await deliver(forge)).operations
    assert (push.state, push.effect, "protected" in push.message) == ("partial", "refused", True)
    project.api("DELETE", "branch_protections/work")
    assert states(await deliver(forge)) == FIRST


async def test_10_a_forks_pull_request_from_a_branch_of_the_same_name_is_not_ours(project, forge):
    project.commit()
    fork_of(project, "eve").push_as("eve", "work")
    project.open_pull("eve:work", user="eve", body="Theirs.")
    result = await deliver(forge)
    assert (states(result), result.operations[1].pull, project.pulls()[0]["body"]) == (FIRST, 2, "Theirs.")


async def test_11_we_deliver_from_our_fork_to_the_upstream(project, forge):
    fork = fork_of(project, "bot")
    project.api("PUT", "collaborators/bot", {"permission": "read"})
    project.git("remote", "add", "mine", fork.url)
    project.commit()
    assert "--remote" in blocked(await deliver(forge), "not_permitted")
    where = {"remote": "mine", "repo": project.name}
    assert states(await deliver(forge, **where)) == FIRST
    commit = project.commit()
    assert states(await deliver(forge, body="New.", **where)) == REWORK
    assert (await forge.correct(note="Reworded.", accept_ordinary_patch=True, yes=True, **where)).ok
    assert (fork.tip("work"), project.tip("work"), project.pulls()[0]["head"]["sha"]) == (commit, None, commit)


async def test_11_an_unrelated_repository_is_no_upstream(project, forge, gitea):
    other = gitea.api("POST", "/user/repos", {"name": project.name.split("/")[1], "auto_init": True}, user="bot")
    project.commit()
    blocked(await deliver(forge, repo=other["full_name"]), "remote_mismatch")


@pytest.mark.parametrize(("how", "delete_branch"), [("squash", False), ("squash", True), ("merge", False)])
async def test_32_a_nightly_bot_remakes_its_branch_from_the_base(project, forge, delivered, how, delete_branch):
    def remake():
        project.fetch()
        project.git("reset", "--hard", "origin/main")
        return project.commit()

    project.merge(1, how, delete_branch=delete_branch)
    remake()
    assert states(await deliver(forge)) == FIRST
    commit = remake()
    blocked(await deliver(forge, body="Again."), "not_fast_forward")
    assert states(await deliver(forge, body="Again.", force_with_lease="ours")) == REWORK
    assert [(pull["number"], pull["head"]["sha"]) for pull in project.pulls("open")] == [(2, commit)]


async def test_32_a_commit_pushed_after_the_merge_is_not_replaced_without_a_lease(project, forge, delivered):
    project.merge(1, "squash")
    project.colleague_commits()
    project.fetch()
    project.git("reset", "--hard", "origin/main")
    project.commit()
    blocked(await deliver(forge), "not_fast_forward")


@pytest.mark.parametrize("base_moves_on", [False, True])
async def test_33_commits_that_came_from_the_base_give_no_finding(project, forge, delivered, base_moves_on):
    project.git("switch", "main")
    project.commit({".gitea/workflows/ci.yml": "on: push\n"}, "Fixes other/repo#9")
    project.push_as("eve", "main")
    project.git("switch", "work")
    project.git("merge", "--no-edit", "main")
    if base_moves_on:
        project.colleague_commits("main")
    result = await deliver(forge, body="New.")
    assert (states(result), codes(result, "review"), codes(result, "note")) == (REWORK, set(), set())
