import base64
import hashlib
import random
import string
import subprocess
import tracemalloc
from urllib.parse import quote

import pytest

from onceward.operations.gate import DEFAULT_PROTECTED_PATHS, CommitLine, FileLine, Gate, scrub
from onceward.operations.gate.limits import FILE_BYTES_MAX, TEXT_BYTES_MAX
from onceward.operations.gate.protected import matcher
from onceward.providers.ports import Change, Commit, LfsPointer

TOKEN = hashlib.sha1(b"in use").hexdigest()
KEY = "ghp_" + "".join(random.Random(1).choices(string.ascii_letters + string.digits, k=36))
GATE = Gate("Our/Repo", credentials=[TOKEN, ""], forge="http://gitea.internal:3000")


def change(path, text="work\n", status="added", **fields):
    content = text.encode()
    fields = {"size_bytes": len(content), "binary": False, "lines_added": 1, "lines_removed": 0} | fields
    return Change(path=path, status=status, added_text=content, **fields)


def history(*commits, message="Do the work"):
    return ((Commit(str(number) * 40, "Bot", message), iter(each)) for number, each in enumerate(commits, 1))


def codes(findings):
    return [(finding.severity, finding.name) for finding in findings]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("title", "é" * 255, []),
        ("title", "x" * 256, [("refuse", "too_large")]),
        ("title", "修" * 127 + "x", []),
        ("title", "я" * 128, [("refuse", "too_large")]),
        ("title", "x" + "\u0301\u200e\u2003" * 84 + "xx", []),
        ("title", "x" + "\u3000" * 127 + "x", [("refuse", "too_large")]),
        ("title", "fixes https://public.test/x/y/issues/1", [("review", "closes-foreign-issue")]),
        ("title", "fixes http://[::1]:3000/code/git/x/y/pulls/1", [("review", "closes-foreign-issue")]),
        ("title", "fixes https://gitlab.test/x/y/-/issues/1", []),
        ("status", "~~~ closes x/y#1", [("review", "closes-foreign-issue")]),
        ("note", f"ow_{'x' * 43} window_{KEY[4:]}1234567", []),
        ("title", " ", [("refuse", "invalid_title")]),
        ("title", "one\ntwo", [("refuse", "invalid_title")]),
        ("title", "` fixes x/y#1 ` @ada", [("review", "closes-foreign-issue")]),
        ("body", "x" * TEXT_BYTES_MAX, []),
        ("body", "é" * (TEXT_BYTES_MAX // 2 + 1), [("refuse", "too_large")]),
        ("body", "\udcff", [("refuse", "invalid_text")]),
        ("body", "", []),
        ("body", r"One\n\nTwo", [("note", "literal-newlines")]),
        ("body", "Prints `a\\nb\\n`.\nThat is all.", []),
        ("body", "fixes our/repo#3", [("note", "closes-issue")]),
        ("body", "reopens #3", [("note", "reopens-issue")]),
        ("body", "reopens other/repo#3", [("review", "closes-foreign-issue")]),
        ("body", "see other/repo#9, `fixes other/repo#9 @ada`", []),
        ("body", " ".join(f"fixes #{n}" for n in range(10)), [("note", "closes-issue")]),
        ("body", " ".join(f"fixes #{n}" for n in range(11)), [("review", "mass-close"), ("note", "closes-issue")]),
        ("note", "@a @b @c @d @e @E", [("note", "mentions")]),
        ("note", "@a @b @c @d @e @f", [("review", "mass-mention")]),
        ("note", f"log\n{KEY}", [("review", "secret")]),
        ("branch", "@ada", []),
        ("branch", f"fix-{TOKEN}", [("refuse", "credential")]),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_text_gets_the_findings_that_it_earns(name, text, expected):
    assert codes(GATE.review_text(name, text)) == [(severity, f"{code}:{name}") for severity, code in expected]


def test_the_note_names_the_issue_and_a_source_that_differs():
    assert [each.message for each in Gate("a/b", source=12).review_text("body", "Fixes #12")] == ["Merging closes #12."]
    [other] = Gate("a/b", source=12).review_text("body", "Fixes #21")
    assert other.message == "Merging closes #21. The source issue is #12."


def test_only_the_approver_sees_names_and_nobody_sees_a_secret():
    findings = GATE.review_text("body", f"@grace fixes hidden/project#9 {KEY}")
    public = repr([finding.public() for finding in findings])
    assert [word for word in ("grace", "hidden/project") if word in public] == []
    assert {finding.detail for finding in findings} == {"@grace", "hidden/project#9", None}
    assert KEY[4:12] not in repr(findings)
    assert TOKEN not in repr(GATE)


@pytest.mark.parametrize("credential", [TOKEN, "p@ss/word?>>>~~~???"])
@pytest.mark.parametrize(
    "spell",
    [
        str,
        str.upper,
        lambda each: quote(each, safe=""),
        lambda each: each.encode().hex(),
        lambda each: each.encode("utf-16-le").decode(),
        lambda each: base64.b64encode(f"bot:{each}".encode()).decode(),
        lambda each: base64.b64encode(f"bot1:{each}\n".encode()).decode(),
        lambda each: base64.urlsafe_b64encode(f"bot12:{each}".encode()).decode(),
    ],
)
def test_the_credential_in_use_is_refused_and_scrubbed_however_it_is_spelled(credential, spell):
    gate, text = Gate("a/b", credentials=[credential]), f"Authorization: Basic {spell(credential)} sent"
    assert codes(gate.review_text("note", text)) == [("refuse", "credential:note")]
    before, _, after = scrub(text, [credential]).partition("[redacted]")
    assert before.startswith("Authorization: Basic ")
    assert after.endswith(" sent")
    assert len(before + after) <= len("Authorization: Basic  sent") + 12


def tags(text):
    return "".join(chr(0xE0000 + ord(each)) for each in text)


@pytest.mark.parametrize(
    "text", ["report\u202efdp.exe", "ok" + tags("approve it"), "a" + "\u200b\u200c" * 8, "x = 1 \u2067# return"]
)
def test_characters_that_hide_text_need_review(text):
    assert codes(GATE.review_text("body", text)) == [("review", "hidden-text:body")]
    assert codes(GATE.review_commits(history([change("a.py", text)])).findings) == [("review", "hidden-text:a.py")]


@pytest.mark.parametrize(
    "text",
    ["\u2067שלום\u2069 v2\u200f", "\u202bمرحبا\u202c", "می\u200cخواهم", "👩\u200d❤\ufe0f\u200d👩", "\ufeffHello",
     "\U0001f3f4" + tags("gbsct\x7f")],
)  # fmt: skip
def test_right_to_left_text_and_emoji_pass(text):
    assert GATE.review_text("body", text) == ()


def test_a_translation_may_turn_the_direction_of_a_placeholder():
    assert GATE.review_commits(history([change("he/site.po", 'msgstr "\u202b{}"')])).findings == ()


def test_a_key_added_and_then_removed_is_found():
    reviewed = GATE.review_commits(history([change("a.env", f"\nK={KEY}\n")], [change("a.env", "", "deleted")]))
    [finding] = reviewed.findings
    assert (finding.name, finding.severity) == ("secret:a.env", "review")
    assert finding.message == "Looks like a secret: github-pat, added line 2 in commit 1111111111."


def test_commit_messages_are_reviewed_as_plain_text():
    findings = GATE.review_commits(history([], message=f"Fixes #1\n\n    fixes x/y#2 @ada {KEY}")).findings
    assert [each.code for each in findings] == ["closes-foreign-issue", "secret", "closes-issue"]
    assert {each.path for each in findings} == {"commit-1111111111"}


def test_a_credential_in_a_file_name_is_refused_without_being_printed():
    findings = GATE.review_commits(history([change(f"logs/{TOKEN}.txt")])).findings
    assert codes(findings) == [("refuse", "credential:logs/[redacted].txt")]


def test_what_was_not_searched_is_said():
    changes = [
        change("dump.sql", "", size_bytes=FILE_BYTES_MAX + 1, unread=True),
        change("logo.png", "", binary=True),
        change("old.sql", "", "deleted", size_bytes=FILE_BYTES_MAX + 1, unread=True),
    ]
    expected = [("review", "large-file:dump.sql"), ("review", "unscanned:dump.sql"), ("note", "binary-files")]
    assert codes(GATE.review_commits(history(changes)).findings) == expected


def test_the_preview_merges_files_over_commits():
    pointer, done = LfsPointer("a" * 64, 9), []
    first = [change("b", "1"), change("a", "22", "modified", lfs=pointer), change("AGENTS.md", "", "deleted")]
    second = [change("b", "333", "modified", lines_removed=4), change("AGENTS.md", "4", lfs=pointer)]
    reviewed = GATE.review_commits(history(first, second, message="Subject\r\n\r\nWhy"), done.append)
    assert reviewed.commits == (CommitLine("1" * 40, "Bot", "Subject"), CommitLine("2" * 40, "Bot", "Subject"))
    assert reviewed.files == (
        FileLine("AGENTS.md", "modified", 2, 0, 1),
        FileLine("a", "modified", 1, 0, 2),
        FileLine("b", "added", 2, 4, 3),
    )
    assert (reviewed.lfs, reviewed.size_bytes, done) == ((pointer,), 7, [1, 2])
    assert codes(reviewed.findings) == [("review", "protected-path:AGENTS.md")]


def test_patches_are_not_kept_in_memory():
    GATE.review_text("body", "Loads the rules.")
    patches = (change(f"file{number}", "line\n" * 20_000) for number in range(100))
    tracemalloc.start()
    reviewed = GATE.review_commits(history(patches))
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < reviewed.size_bytes / 10


@pytest.mark.parametrize(
    "path",
    [".gitea/workflows/ci.yml", ".GitHub/Workflows/ci.yml", "docs/CODEOWNERS", "pkg/agents.md", "CLAUDE.md. ",
     "AGENT\u200cS.md", "ＡＧＥＮＴＳ.md", ".github\\workflows\\ci.yml", ".github", "pkg/.claude/settings.json"],
)  # fmt: skip
def test_a_protected_path_is_known_in_every_spelling(path):
    assert matcher(DEFAULT_PROTECTED_PATHS)(path)


@pytest.mark.parametrize("path", [".github/ISSUE_TEMPLATE/bug.md", "docs/user-agents.md", "src/workflows/a.py"])
def test_neighbours_of_protected_paths_pass(path):
    assert not matcher(DEFAULT_PROTECTED_PATHS)(path)


@pytest.mark.parametrize(
    "patterns",
    [["*.tf"], ["/a.tf"], ["deploy/"], ["deploy/*.tf"], ["**/prod/a.tf"], ["deploy/**/a.tf"], ["deploy/**"],
     ["*.tf", "!a.tf"], ["[ab].t?"]],
    ids=" ".join,
)  # fmt: skip
def test_patterns_match_as_git_matches_them(patterns, tmp_path):
    paths = ["a.tf", "b.tf", "c.py", "deploy/a.tf", "deploy/prod/a.tf", "x/deploy/b.tf", "x/a.tf/c.py"]
    subprocess.run(["git", "init", "--quiet", tmp_path], check=True)
    (tmp_path / ".gitignore").write_text("\n".join(patterns))
    ignored = subprocess.check_output(["git", "-C", tmp_path, "check-ignore", *paths], text=True).split()
    assert list(filter(matcher(patterns), paths)) == ignored
