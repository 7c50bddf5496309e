"""Which branch a push may name, and whose commits it may drop."""

import pygit2
import pytest

from onceward import UsageError
from onceward.operations.policy import Policy, StandingApproval
from onceward.testing import Sandbox
from support.sandboxes import granted, last
from support.scenes import blocked, codes, deliver, is_unchanged

ANY = ("*",)
RULE = StandingApproval(name="fleet", workers=ANY, repositories=ANY, branches=ANY, kinds=ANY, force_ours=True)
NO_BRANCHES = [
    "agent/x:refs/tags/v9",
    "a b",
    "a^",
    "a~1",
    "a*",
    "a?",
    "a[",
    "a\\b",
    "a..b",
    "a@{1}",
    "/a",
    "a/",
    "a//b",
]
NO_BRANCHES += [".a", "a/.b", "a.", "a.lock", "a.lock/b", "a\n", "@", "HEAD", "-a", "refs/heads/a"]


def remake(box, base="main"):
    box.checkout.head = box.repository.branches[base]
    return box.checkout.commit(message="Start again")


async def build_on_a_colleagues_commit(box):
    box.checkout.head = box.repository.commit(box.checkout.branch)
    box.checkout.commit()
    assert (await box.push(yes=True, allow=["default-branch"])).ok


async def test_what_is_no_branch_name_never_enters_the_engine(box):
    for name in NO_BRANCHES:
        with pytest.raises(UsageError, match="branch name"):
            await box.push(branch=name, yes=True)
    assert not box.forge.writes


async def test_odd_names_that_git_takes_are_pushed(box):
    for name in (
        "fix/#12",
        "100%",
        "修正/入力",
        "a@b",
        "a/@",
        "a{b}",
        "a./b",
        "a.locked",
        "a/-b",
        "a]",
        "HEAD/a",
        "a\u00a0b",
    ):
        assert pygit2.reference_is_valid_name(f"refs/heads/{name}")
        assert (await box.push(branch=name, yes=True, dry_run=True)).operations[0].kind == "push"


async def test_ours_drops_a_colleagues_commit_beneath_our_last_push_only_if_allowed_by_name(box, opened):
    await build_on_a_colleagues_commit(box)
    commit = remake(box)
    waiting = await box.push(yes=True, force_with_lease="ours")
    assert (last(waiting).state, codes(waiting, "review")) == ("awaiting_approval", {"drops-others-commits"})
    assert (await box.approve(last(waiting).id, allow=["drops-others-commits"])).ok
    assert box.repository.branches["work"] == commit


async def test_a_branch_that_is_its_own_base_does_not_count_as_keeping_the_commit(box):
    start, box.checkout.branch = box.repository.branches["main"], "main"
    await build_on_a_colleagues_commit(box)
    box.checkout.head = start
    box.checkout.commit(message="Start again")
    assert "drops-others-commits" in codes(await box.push(force_with_lease="ours"), "review")


async def test_ours_drops_several_of_our_pushes_and_what_the_base_keeps(box):
    start = box.repository.branches["main"]
    assert (await box.push(yes=True)).ok
    box.repository.commit("main")
    remake(box)
    assert (await box.push(yes=True, force_with_lease="ours")).ok
    box.checkout.commit()
    assert (await box.push(yes=True)).ok
    box.checkout.head = start
    box.checkout.commit(message="From the old base")
    assert (await box.push(yes=True, force_with_lease="ours")).ok


async def test_a_rule_for_ours_does_not_cover_another_workers_commit():
    async with Sandbox(policy=Policy(standing_approvals=(RULE,))) as box:
        box.checkout.commit()
        async with granted(box, "one", "worker"):
            assert (await box.push()).ok
        remake(box)
        async with granted(box, "two", "worker"):
            assert last(await box.push(force_with_lease="ours")).state == "awaiting_approval"


async def test_rebased_work_is_told_of_ours(box, opened):
    remake(box)
    assert "--force-with-lease ours" in blocked(await box.push(yes=True), "not_fast_forward")


async def test_only_push_with_new_pr_recreates_a_merged_and_deleted_branch(box, opened):
    box.repository.merge(opened)
    del box.repository.branches["work"]
    assert is_unchanged(await box.push(yes=True))
    assert is_unchanged(await deliver(box, new_pr=True))
    waiting = last(await box.push(new_pr=True))
    assert "--new-pr" in str((await box.preview(waiting.id)).operations[0].shown.fields)
    assert (await box.approve(waiting.id)).ok
    assert box.repository.branches["work"] == box.checkout.head
