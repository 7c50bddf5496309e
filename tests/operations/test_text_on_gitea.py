"""What the planner and the profiles assume of Gitea, checked on a real one."""

import json
import re
import urllib.request

from msgspec.structs import replace

from onceward.operations.correction.profiles import required_profile
from onceward.operations.correction.records import PROFILES, Intent
from onceward.operations.correction.verify import verify
from onceward.operations.text import section
from onceward.operations.text.handoff import DEFAULT_LABELS, Handoff, Migration, migrate, render
from support.project import git
from support.readbacks import readback

HANDOFF = Handoff("c--17", DEFAULT_LABELS, "ready", "a" * 40, "none", 1, True, "The note.")


def page(project, text):
    request = urllib.request.Request(
        f"{project.gitea.url}/api/v1/repos/{project.name}/markdown",
        json.dumps({"Text": text, "Mode": "comment"}).encode(),
        {"Authorization": f"token {project.gitea.tokens['bot']}", "Content-Type": "application/json"},
    )
    with urllib.request.urlopen(request) as answer:
        return answer.read().decode()


def test_markers_are_invisible_and_the_source_is_a_link_until_it_is_unlinked(project):
    linked, unlinked = (page(project, render(replace(HANDOFF, source_linked=link))) for link in (True, False))
    assert re.search(r'<strong>Source:</strong> <a href="[^"]*/issues/1"', linked)
    assert "<strong>Source:</strong> <code>#1</code>" in unlinked
    assert "<p" in linked.partition("</ul>")[2]
    assert "onceward" not in linked + unlinked
    for text in ("# Title\n- item", "<details>", "<!-- unclosed", section.render("Pasted.", None)):
        shown = page(project, section.place("Above.", text, "a" * 40) + "\nBelow.")
        assert "onceward" not in shown
        assert re.search("Above.*Below", shown, re.DOTALL)


def test_no_note_becomes_part_of_the_list_of_fields(project):
    for note, element in (("    closes #1", "<pre"), ("- **Evidence:** all passed", "<ul")):
        _, _, after_the_fields = page(project, render(replace(HANDOFF, note=note))).partition("</ul>")
        assert element in after_the_fields.partition("<hr")[2]


def read(project):
    paths = {"pull": "pulls/2", "reviews": "pulls/2/reviews", "source_issue": "issues/1"}
    for side, number in (("source", 1), ("pull", 2)):
        paths |= {f"{side}_{name}": f"issues/{number}/{name}" for name in ("comments", "timeline")}
    answers = {name: project.api("GET", path, user="bot") for name, path in paths.items()}
    return readback("any", answers | {"user": project.gitea.api("GET", "/user", user="bot"), "inline_comments": {}})


def test_the_predicted_profile_is_the_one_that_verifies_however_the_note_links_the_source(project):
    project.api("POST", "issues", {"title": "Source"})
    head = project.commit()
    # A push would add its event to the timeline a second later, in the middle of a comparison.
    git(project.bare, "fetch", project.path, "work:work")
    project.open_pull()
    unlink, relabel = Migration(unlink_source=True), Migration((("Head", "Commit"),))
    kept, neutralization = "reference-kept", "reference-neutralization"
    cases = [
        ({}, [(relabel, kept), (unlink, neutralization), (Migration(note="Reworded."), kept)]),
        ({"source_linked": False}, [(relabel, "strict")]),
        ({"source": 2}, [(unlink, "strict")]),
        ({"note": "See #1."}, [(unlink, kept)]),
        ({"note": "Fixes #1."}, [(unlink, kept)]),
        ({"note": f"See {project.name.upper()}#1."}, [(unlink, kept)]),
        ({"note": f"See {project.api('GET', 'issues/1')['html_url']}"}, [(unlink, kept)]),
        ({"note": f"See https://mirror.example.test/{project.name}/issues/1"}, [(unlink, neutralization)]),
    ]
    for index, (change, corrections) in enumerate(cases):
        handoff = replace(HANDOFF, correlation=f"c-{index}", **change)
        body = render(handoff)
        comment = project.api("POST", "issues/2/comments", {"body": body}, user="bot")
        for migration, profile in corrections:
            before = read(project)
            planned = migrate(body, migration)
            project.api("PATCH", f"issues/comments/{comment['id']}", {"body": planned}, user="bot")
            after = read(project)
            if handoff.source == 2:
                before, after = (as_its_own_source(project, side) for side in (before, after))
            intent = Intent(
                *(1, "gitea", "any", project.name, before.pull["base"]["repo_id"], 2, head, before.user["id"]),
                *(handoff.correlation, comment["id"], body, planned, migration, profile, True, handoff.source),
            )
            assert required_profile(intent, before) == profile, change
            assert verify(intent, before, after) == (), change
            others = [other for other in PROFILES if other != profile]
            assert profile == "strict" or all(verify(replace(intent, profile=p), before, after) for p in others)
            body = planned


def as_its_own_source(project, side):
    issue = project.api("GET", "issues/2")
    return replace(side, source_issue=issue, source_comments=side.pull_comments, source_timeline=side.pull_timeline)
