"""Each operation's own guards, met as a user meets them."""

import msgspec
import pytest

from onceward import Onceward, UsageError
from onceward.providers.gitea.reader import Reader
from support.scenes import FIRST, GRANTED, KINDS, REWORK, blocked, codes, deliver, is_unchanged, prepare, states


@pytest.fixture
async def delivered(project, forge):
    project.commit()
    assert states(await deliver(forge)) == FIRST


@pytest.mark.parametrize("kind", KINDS)
async def test_an_edited_source_issue_blocks(project, forge, kind):
    scene = await prepare(kind, project, forge)
    source = project.api("POST", "issues", {"title": "Task", "body": "Do this."})["number"]
    waiting = await scene.run(forge, yes=False, source=source)
    project.api("PATCH", f"issues/{source}", {"body": "Do that."})
    blocked(await forge.approve(waiting.id, allow=GRANTED), "source_changed")


@pytest.mark.parametrize("kind", KINDS)
async def test_an_archived_repository_blocks_until_it_is_unarchived(project, forge, kind):
    scene = await prepare(kind, project, forge)
    waiting = await scene.run(forge, yes=False)
    project.api("PATCH", "", {"archived": True})
    blocked(await forge.approve(waiting.id, allow=GRANTED), "repository_archived")
    project.api("PATCH", "", {"archived": False})
    assert states(await forge.resume(waiting.id)) == [(kind, "verified")]


@pytest.mark.parametrize("kind", KINDS[2:])
async def test_a_closed_pull_request_takes_no_text(project, forge, kind):
    scene = await prepare(kind, project, forge)
    waiting = await scene.run(forge, yes=False)
    project.api("PATCH", "pulls/1", {"state": "closed"})
    blocked(await forge.approve(waiting.id, allow=GRANTED), "pull_closed")


async def test_an_operation_is_never_run_against_another_forge(project, forge, gitea):
    project.commit()
    waiting = await deliver(forge, yes=False)
    async with Onceward(gitea.url, gitea.tokens["bot"]) as elsewhere:
        blocked(await elsewhere.approve(waiting.operations[0].id), "wrong_forge")


async def test_what_was_submitted_is_what_is_sent_whatever_the_checkout_does_next(project, forge):
    commit = project.commit()
    waiting = await deliver(forge, yes=False)
    project.commit()
    assert (states(await forge.approve(waiting.operations[1].id)), project.tip("work")) == (FIRST, commit)


async def test_an_approval_for_another_preview_is_refused(project, forge):
    project.commit()
    older = await forge.preview((await deliver(forge, yes=False)).operations[0].id)
    newer = (await deliver(forge, yes=False, body="Other.")).operations[0].id
    with pytest.raises(UsageError, match="not what was shown"):
        await forge.approve(newer, digest=older.digest)
    blocked(await forge.approve(older.operations[0].operation.id), "replaced")
    assert states(await forge.approve(newer, digest=(await forge.preview(newer)).digest)) == FIRST


async def test_a_finding_on_one_operation_holds_back_the_whole_delivery(project, forge):
    project.commit()
    result = await deliver(forge, body="closes other/repo#1")
    assert states(result) == [("push", "awaiting_approval"), ("pr", "awaiting_approval")]
    assert project.front.writes() == []


async def test_a_protected_path_is_allowed_by_its_own_name_only(project, forge):
    project.commit({".gitea/workflows/ci.yml": "on: push\n", "CODEOWNERS": "* @ada\n"})
    assert (await deliver(forge, allow=["protected-path:CODEOWNERS"])).exit_code == 4
    result = await deliver(forge, allow=["protected-path:CODEOWNERS", "protected-path:.gitea/workflows/ci.yml", "x"])
    approval = (await forge.show(result.operations[0].id)).operations[0].receipt.approval
    assert approval.allowed == ("protected-path:.gitea/workflows/ci.yml", "protected-path:CODEOWNERS")


async def test_the_default_branch_takes_a_push_only_by_name_and_no_pull_request_from_itself(project, forge):
    project.git("switch", "main")
    project.commit()
    blocked(await deliver(forge, allow=["default-branch"]), "base_invalid")
    assert codes(await forge.push(yes=True), "review") == {"default-branch"}
    assert states(await forge.push(yes=True, allow=["default-branch"])) == [("push", "verified")]


async def test_a_branch_with_no_new_commit_or_no_such_base_opens_nothing(project, forge):
    blocked(await deliver(forge), "nothing_to_deliver")
    project.commit()
    blocked(await deliver(forge, base="nowhere"), "base_invalid")
    blocked(await forge.pr(title="T", body="B", yes=True), "head_moved")
    blocked(await forge.comment(yes=True), "pull_missing")


async def test_a_second_pull_request_is_opened_only_into_another_base(project, forge, delivered):
    blocked(await forge.pr(title="Other", body="Body.", yes=True), "pull_exists")
    project.push_as("ada", "main:refs/heads/release")
    assert states(await deliver(forge, base="release")) == [("push", "unchanged"), ("pr", "verified")]
    project.commit()
    blocked(await deliver(forge, body="New."), "several_pulls")
    assert [each.pull for each in (await deliver(forge, body="New.", base="release")).operations] == [2, 2, 2]


async def test_a_rework_keeps_the_title_and_says_so(project, forge, delivered):
    project.commit()
    result = await deliver(forge, title="Another", body="New.")
    assert (states(result), codes(result, "note"), project.pulls()[0]["title"]) == (REWORK, {"title-kept"}, "Title")


async def test_where_no_comment_is_due_the_note_goes_into_the_body(project, forge, delivered):
    assert states(await deliver(forge, note="First.")) == [("push", "unchanged"), ("pr-body", "verified")]
    project.commit()
    assert states(await deliver(forge, note="Second.", no_comment=True)) == REWORK[:2]
    assert ("Body.\n\nSecond." in project.pulls()[0]["body"], project.comments(1)) == (True, [])


async def test_a_handoff_never_describes_a_commit_that_was_not_pushed(project, forge, delivered):
    project.commit()
    blocked(await forge.comment(note="Done.", yes=True), "head_moved")


async def test_a_reader_can_neither_edit_a_body_nor_write_in_a_locked_conversation(project, forge, gitea, delivered):
    project.api("PUT", "collaborators/eve", {"permission": "read"})
    project.api("PUT", "issues/1/lock", {"lock_reason": "Spam"})
    async with Onceward(token=gitea.tokens["eve"], path=project.path) as reader:
        blocked(await reader.pr_body(body="Mine.", yes=True), "not_permitted")
        blocked(await reader.comment(yes=True), "conversation_locked")
    assert (await forge.comment(yes=True)).ok


async def test_a_pull_request_that_a_stranger_to_the_journal_opens_meanwhile_is_not_taken_for_ours(project, forge):
    scene = await prepare("pr", project, forge)
    project.front.before_write = lambda: project.open_pull(title="Title", body="Words.")
    operation = await scene.run(forge)
    assert (operation.state, operation.effect) == ("partial", "refused")


async def test_a_second_copy_of_our_comment_is_never_verified(project, forge):
    scene = await prepare("comment", project, forge)
    text = (await forge.comment(**scene.arguments, dry_run=True)).preview.operations[0].shown.text
    project.front.before_write = lambda: project.api("POST", "issues/1/comments", {"body": text}, user="bot")
    operation = await scene.run(forge)
    assert (operation.state, operation.effect, operation.findings[-1].code) == ("partial", "present", "duplicate")


@pytest.mark.parametrize("kind", KINDS[2:])
async def test_a_colleagues_comment_meanwhile_matters_only_to_a_correction(project, forge, kind):
    scene = await prepare(kind, project, forge)
    project.front.before_write = lambda: project.api("POST", "issues/1/comments", {"body": "Hi."}, user="eve")
    operation = await scene.run(forge)
    assert (operation.state, operation.effect) == (
        ("partial", "present") if kind == "correction" else ("verified", None)
    )


@pytest.mark.parametrize("claims_cas", [False, True])
async def test_a_correction_is_blocked_by_default_whatever_the_provider_claims(project, forge, monkeypatch, claims_cas):
    scene, real = await prepare("correction", project, forge), Reader.capabilities

    async def claimed(reader):
        return msgspec.structs.replace(await real(reader), comment_cas=claims_cas)

    monkeypatch.setattr(Reader, "capabilities", claimed)
    operation = await scene.run(forge, accept_ordinary_patch=False, allow=["ordinary-patch"])
    assert (operation.state, operation.reason, scene.sent()) == ("blocked", "capability_unsupported", 0)


async def test_a_profile_that_could_not_verify_blocks_and_names_the_one_that_could(project, forge, delivered):
    source = project.api("POST", "issues", {"title": "Task"})["number"]
    await forge.comment(source=source, yes=True)
    asked = {"accept_ordinary_patch": True, "yes": True}
    for edit, profiles, needed in (
        ({"note": "Reworded."}, ("strict", "reference-neutralization"), "reference-kept"),
        ({"unlink_source": True}, ("strict", "reference-kept"), "reference-neutralization"),
    ):
        for profile in profiles:
            message = blocked(await forge.correct(**edit, profile=profile, **asked), "profile_required")
            assert f"--profile {needed}" in message


async def test_a_comment_that_was_edited_while_its_correction_waited_blocks(project, forge):
    scene = await prepare("correction", project, forge)
    waiting = await scene.run(forge, yes=False)
    (comment,) = project.comments(1)
    project.api("PATCH", f"issues/comments/{comment['id']}", {"body": comment["body"] + " More."})
    blocked(await forge.approve(waiting.id, allow=GRANTED), "comment_changed")


async def test_an_edit_just_before_ours_is_lost_unseen_and_the_receipt_names_that_race(project, forge):
    scene = await prepare("correction", project, forge)
    (comment,) = project.comments(1)
    theirs = {"body": comment["body"] + " Ada's edit."}
    project.front.before_write = lambda: project.api("PATCH", f"issues/comments/{comment['id']}", theirs)
    operation = await scene.run(forge)
    receipt = (await forge.show(operation.id)).operations[0].receipt
    assert (operation.state, "Ada's edit" in project.comments(1)[0]["body"]) == ("verified", False)
    assert not receipt.atomic_client_precondition
    assert "between our last read and our write is overwritten" in receipt.race
    assert "ordinary-patch" in receipt.approval.allowed


async def test_a_verified_correction_leaves_a_partial_handoff_partial(project, forge, front, delivered):
    front.before_write = lambda: front.answer_next("GET", "/comments", 500, times=1000)
    (handoff,) = (await forge.comment(note="Old.", yes=True, settle=0)).operations
    front.heal()
    asked = {"accept_ordinary_patch": True, "yes": True}
    assert (await forge.correct(note="New.", **asked)).ok
    assert is_unchanged(await forge.comment(note="Old.", yes=True))
    assert (await forge.correct(note="Old.", **asked)).ok  # The forge now holds exactly what the handoff wrote.
    for later in (await forge.show(handoff.id), await forge.reconcile(handoff.id), await forge.resume(handoff.id)):
        assert (handoff.state, later.operations[0].state, later.operations[0].final) == ("partial", "partial", True)
