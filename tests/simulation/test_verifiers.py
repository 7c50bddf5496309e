"""What a readback makes of a write whose answer was lost, after someone else has been at its result."""

import pytest

from onceward.testing import Fault, shapes
from support.sandboxes import last, submit


def retext(written, old, new):
    written.body = written.body.replace(old, new)


def twin(home, pull):
    made = home.open_pull("work", title=pull.title, body=pull.body, user="bot")
    made.labels, made.reviewers, made.assignees = pull.labels, pull.reviewers, pull.assignees
    return made


MEDDLING = {
    "nothing": lambda home, pull: None,
    "a push": lambda home, pull: home.commit("work"),
    "closing": lambda home, pull: home.close(pull),
    "another title": lambda home, pull: setattr(pull, "title", "Theirs"),
    "another author": lambda home, pull: setattr(pull, "user", "eve"),
    "no labels": lambda home, pull: setattr(pull, "labels", ()),
    "no reviewers": lambda home, pull: setattr(pull, "reviewers", ()),
    "no assignees": lambda home, pull: setattr(pull, "assignees", ()),
    "more reviewers": lambda home, pull: setattr(pull, "reviewers", ("eve", "ada")),
    "their pull request": lambda home, pull: home.open_pull("work", title="Theirs"),
    "two, both closed": lambda home, pull: [home.close(each) for each in (pull, twin(home, pull))],
    "text below": lambda home, pull: setattr(pull, "body", pull.body + "\n\nTheirs."),
    "another body": lambda home, pull: retext(pull, "ords", "ishes"),
    "another note": lambda home, pull: retext(pull.comments[0], "ords", "ishes"),
    "a second comment": lambda home, pull: home.comment(pull, pull.comments[0].body, user="bot"),
}


async def reconciled(box, lost):
    done = last(await box.reconcile(lost.id, settle=0))
    return done.effect, [each.name for each in done.findings if each.severity != "note"]


@pytest.mark.parametrize(
    ("kind", "meddling", "effect", "findings"),
    [
        ("push", "nothing", None, []),
        ("push", "a push", "diverged", ["diverged:branch"]),
        ("pr", "more reviewers", None, []),
        ("pr", "closing", None, []),
        ("pr", "a push", "present", ["field_differs:pull.head.sha"]),
        ("pr", "another title", "present", ["field_differs:pull.title"]),
        ("pr", "no labels", "present", ["field_differs:pull.labels"]),
        ("pr", "no reviewers", "present", ["field_differs:pull.requested_reviewers"]),
        ("pr", "no assignees", "present", ["field_differs:pull.assignees"]),
        ("pr", "text below", "present", ["body_differs:pull.body"]),
        ("pr", "their pull request", "present", ["duplicate:pulls"]),
        ("pr", "two, both closed", "present", ["duplicate:pulls"]),
        ("pr", "another author", "diverged", ["diverged:pull.body"]),
        ("pr", "another body", "diverged", ["diverged:pull.body"]),
        ("pr-body", "nothing", None, []),
        ("pr-body", "a push", "present", ["head_moved:pull.head.sha"]),
        ("pr-body", "text below", "present", ["body_differs:pull.body"]),
        ("pr-body", "another body", "diverged", ["diverged:pull.body"]),
        ("comment", "nothing", None, []),
        ("comment", "a push", "present", ["head_moved:pull.head.sha"]),
        ("comment", "a second comment", "present", ["duplicate:comments"]),
        ("comment", "another note", "diverged", ["diverged:comment.body"]),
    ],
)
async def test_a_late_write_is_judged_by_its_own_footprint(box, kind, meddling, effect, findings):
    lost = await submit(box, kind, fault=Fault.LATE, yes=True, settle=0)
    assert lost.effect == "not_observed"
    await box.forge.settle()
    MEDDLING[meddling](box.repository, next(iter(box.repository.pulls), None))
    assert await reconciled(box, lost) == (effect, findings)


async def test_an_earlier_pull_request_with_the_same_text_is_not_taken_for_a_lost_one(box, opened):
    box.repository.close(opened)
    box.faults.next_writes(Fault.LOST_REQUEST)
    lost = last(await box.pr(title="Title", body="Body.", new_pr=True, yes=True, settle=0))
    assert await reconciled(box, lost) == ("not_observed", ["not_observed:pulls"])


@pytest.mark.parametrize(("shown", "findings"), [(True, []), (False, ["field_differs:pull.draft"])])
async def test_a_draft_verifies_only_if_the_forge_takes_it_for_one(box, misreport, shown, findings):
    misreport("pull", draft=shown)
    assert (await reconciled(box, await submit(box, "pr", draft=True, yes=True)))[1] == findings


async def test_a_deleted_account_among_the_reviewers_is_passed_over(box, misreport):
    misreport("pull", requested_reviewers=[None, shapes.user("ada")])
    assert (await submit(box, "pr", yes=True)).state == "verified"


@pytest.mark.parametrize(("fields", "sent"), [({}, {"body"}), ({"content_version": 0}, {"body", "content_version"})])
async def test_the_version_of_a_body_goes_back_to_a_forge_that_gives_one(box, misreport, fields, sent):
    misreport("pull", **fields)
    done = await submit(box, "pr-body", yes=True)
    assert (set(box.forge.writes[0].content), done.atomic_client_precondition) == (sent, False)
