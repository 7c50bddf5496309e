"""Standing approvals, and all that they never cover."""

import pytest

from support.brokers import standing


@pytest.fixture
def office(office, request):
    office.set_policy(getattr(request, "param", standing()))
    return office


def rebase(project):
    project.git("reset", "--hard", "origin/main")
    return project.commit()


async def test_a_rule_approves_unattended_and_the_receipt_names_it(project, worker):
    project.commit()
    result = await worker.deliver(title="T", body="B")
    assert (result.ok, [each.approver for each in result.operations]) == (True, ["rule:fleet"] * 2)
    assert "'fleet'" in repr((await worker.show(result.operations[1].id)).operations[0].receipt)


NEAR_MISSES = "".join(
    standing(name=field, **{field: [pattern]})
    for field, pattern in (("workers", "other"), ("repositories", "ada/other"), ("branches", "a/*"), ("kinds", "push"))
)


@pytest.mark.parametrize("office", [NEAR_MISSES], indirect=True, ids=["near misses"])
async def test_a_delivery_waits_whole_unless_each_operation_matches_a_rule_in_full(project, worker):
    project.commit()
    result = await worker.deliver(title="T", body="B")
    assert ({each.state for each in result.operations}, project.front.writes()) == ({"awaiting_approval"}, [])


async def test_no_rule_covers_a_review_finding_or_a_superseding_write(project, worker):
    project.commit()
    assert (await worker.push(branch="other")).ok
    project.front.break_next("POST", "git-receive-pack", "lost")
    lost = (await worker.push(settle=0)).operations[0]
    assert (await worker.push(supersedes=lost.id)).exit_code == 4
    project.commit({".gitea/workflows/ci.yml": "on: push\n"})
    flagged = (await worker.push(branch="other", allow=["protected-path"])).operations[0]
    assert "review" in {each.severity for each in flagged.findings}
    assert ((await worker.resume(flagged.id)).exit_code, len(project.front.writes())) == (4, 2)


async def test_no_rule_covers_an_overwrite_or_a_correction(project, worker):
    project.commit()
    await worker.deliver(title="T", body="Ours")
    await worker.comment(note="Old words.")
    project.api("PATCH", "pulls/1", {"body": project.pulls()[0]["body"].replace("Ours", "Theirs")})
    assert (await worker.pr_body(body="Again", overwrite=True)).exit_code == 4
    assert (await worker.correct(note="New words.", accept_ordinary_patch=True)).exit_code == 4
    assert len(project.front.writes()) == 3


@pytest.mark.parametrize(
    ("office", "code"), [(standing(), 4), (standing(force_ours=True), 0)], indirect=["office"], ids=["plain", "ours"]
)
async def test_of_forced_pushes_a_rule_covers_only_ours_and_only_if_it_says_so(project, worker, code):
    project.commit()
    await worker.push()
    rebase(project)
    assert (await worker.push(force_with_lease="ours")).exit_code == code
    rebase(project)
    assert (await worker.push(force_with_lease=project.tip("work"))).exit_code == 4
