import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onceward.operations.text.references import IssueRef, References, defuse, plain_references, references

# {n} is `#N`, {i} its number, {r} the repository and {u} the issue's URL.
ISSUE_FORMS = [
    "Fixes {n}", "fixes: {n}.", "RESOLVED {n}, ok", "fixes  {n}", "fixes\n{n}", "prefixes {n}", "reopens {n}", "({n})",
    "'{n}'", "a{n}", "{n}a", "{n}.a", "é{n}", "`{n}`", "``a ` {n} ``", "```\n{n}\n```", "    {n}",
    "- a\n\n    fixes {n}", "> fixes {n}", "**fixes** {n}", "**fixes {n}**", "a*{n}*", "\\{n}", "&#32;{n}",
    "<!-- fixes {n} -->", "<b>fixes {n}</b>", "<div>\n{n}\n</div>", "<code>{n}</code>", "[{n}](http://x.test)",
    "![a {n}](x.png)", "[fixes {n}]", "|a|b|\n|-|-|\n|fixes {n}|x|", "- [ ] fixes {n}", "~~fixes {n}~~", "# fixes {n}",
    "a  \n{n}", "{n}  \nb", "fixes \\\n{n}", "a[^1]\n\n[^1]: fixes {n}", "term\n: a\n\n    fixes {n}", "` fixes {n}",
    "a\r\nfixes {n}\r\nb", "a\r```\rfixes {n}", "fixes !{i}", "fixes #0{i}", "fixes {r}{n}", "fixes {R}!{i}",
    "'{r}{n}'", "fixes {u}", "see {u}.", "fixes <{u}>", "fixes [a]({u})", "[a](/{r}/issues/{i})", "{u}#issuecomment-1",
    "{u}/files", "`{u}`", "fixes http://other.test/{r}/issues/{i}", "fixes [a]\n\n[a]: {u}", "`a`{n}",
    "a\n\n\r\r\r\r*b* fixes {n}", "a\n\r```\nfixes {n}", "> \r~~~ fixes {n}",
]  # fmt: skip
TITLE_FORMS = ["Fixes {n}", "`a fixes {n} b`", "fixes {u}", "fixes {r}{n}", "a{n}", "<!-- reopen {n} -->"]
MENTION_FORMS = [
    "@eve", "hi @EVE.", "(@eve)", "@eve's", "@eve,x", "a@eve", "`@eve`", "**@eve**", "```\n@eve\n```", "[@eve](/x)",
    "\\@eve", '"@eve"', "<!-- @eve -->", "@bot @eve",
]  # fmt: skip


def fill(form, project, issue):
    name, number = project.name, issue["number"]
    return form.format(n=f"#{number}", i=number, r=name, R=name.upper(), u=issue["html_url"])


def compare_with_gitea(project, forms, send, read):
    """Send each form about an issue of its own. Returns the actions that Gitea recorded, and those that we read."""
    project.commit()
    project.push_as("bot", "work")
    pull = project.open_pull()["number"]
    theirs, ours = {}, {}
    for form in forms:
        issue = project.api("POST", "issues", {"title": "Target"})
        text = fill(form, project, issue)
        send(pull, text)
        theirs[form] = {each["ref_action"] for each in project.api("GET", f"issues/{issue['number']}/timeline") or []}
        found = read(text, forge=issue["html_url"].partition(f"/{project.name}")[0])
        ours[form] = {each.action for each in found.issues if each.number == issue["number"]}
    return theirs, ours


def test_markdown_refers_to_the_issues_that_gitea_records(project):
    def comment(pull, text):
        project.api("POST", f"issues/{pull}/comments", {"body": text})

    theirs, ours = compare_with_gitea(project, ISSUE_FORMS, comment, references)
    assert ours == theirs
    assert set().union(*theirs.values()) == {"none", "closes", "reopens"}


def test_a_title_refers_to_the_issues_that_gitea_records(project):
    def retitle(pull, text):
        project.api("PATCH", f"issues/{pull}", {"title": text})

    theirs, ours = compare_with_gitea(project, TITLE_FORMS, retitle, lambda text, forge: plain_references(text))
    assert ours == theirs
    assert theirs["fixes {u}"] == {"closes"}


def test_markdown_mentions_the_people_that_gitea_records(project):
    for form in MENTION_FORMS:
        project.api("POST", "issues", {"title": "Hello", "body": form})
    theirs = {issue["body"] for issue in project.api("GET", "issues?mentioned_by=eve")}
    assert {form for form in MENTION_FORMS if "eve" in references(form).mentions} == theirs
    assert "@eve" in theirs


def test_names_are_in_lower_case_and_teams_count():
    assert references("Fixes Other/Repo#9 and #3, @Ada @org/Team") == References(
        frozenset({IssueRef("other/repo", 9, "closes"), IssueRef(None, 3, "none")}), frozenset({"ada", "org/team"})
    )


def test_a_link_counts_on_any_host_until_the_forge_is_named():
    text = "See https://elsewhere.test/a/b/issues/4"
    assert references(text).issues == {IssueRef("a/b", 4, "none")}
    assert not references(text, forge="https://forge.test/").issues


def test_a_number_too_long_for_gitea_is_no_reference():
    assert not references("#" + "9" * 5000).issues


@pytest.mark.parametrize(
    ("text", "defused"),
    [
        ("é fixes other/repo#9, by @ada.\r\n", "é fixes `other/repo#9`, by `@ada`.\r\n"),
        ("Fixes #12, fixes Our/Repo#3, see other/repo#9", "Fixes #12, fixes Our/Repo#3, see other/repo#9"),
        ("```\n@ada\n```\n**@a_b**", "```\n@ada\n```\n**`@a_b`**"),
        ("a stray ` and @ada", "a stray ` and ``@ada``"),
    ],
)
def test_defuse_adds_code_spans_and_nothing_else(text, defused):
    assert defuse(text, "our/repo") == defused


PIECES = ["@ada", "@org/team", "fixes x/y#9", "fixes #1", "word", "é", "`code`", "`", "**b**", "\n", "\n\n", "- ", ">"]


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map(" ".join))
def test_defused_text_notifies_nobody_and_closes_only_our_own_issues(text):
    defused = defuse(text, "our/repo")
    assert defused.replace("`", "") == text.replace("`", "")
    own = frozenset(issue for issue in references(text).issues if issue.repository is None)
    assert references(defused) == References(own)
    assert defuse(defused, "our/repo") == defused
