"""Text as people and agents really write it."""

import random
import string

import pytest

from onceward.operations.gate.limits import TEXT_BYTES_MAX
from onceward.operations.text import section
from support.commands import onceward
from support.journals import sql
from support.scenes import FIRST, blocked, codes, deliver, states

AWKWARD = "`ls` $(touch x) '\"\\ 🎉 שלום مرحبا\r\n\r\n  edge  \r\n"


def stored_text(project):
    return section.find(project.pulls()[0]["body"]).text


@pytest.mark.parametrize(
    "text",
    [
        {"title": "t" * 300},
        {"title": "t" * 253, "draft": True},
        {"title": " "},
        {"body": "b" * (TEXT_BYTES_MAX + 1)},
        {"note": "é" * TEXT_BYTES_MAX},
    ],
    ids=["title", "draft title", "empty title", "body", "note"],
)
async def test_12_text_past_a_limit_is_refused_before_approval_and_not_stored(project, forge, configured, text):
    project.commit()
    result = await deliver(forge, **text)
    blocked(result, "input_refused")
    assert [operation.approver for operation in result.operations] == [None, None]
    assert sql(configured, "SELECT * FROM payloads") == []


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"], ids=["plain", "byte-order mark"])
def test_13_awkward_text_is_stored_as_written(project, configured, tmp_path, mark):
    project.commit()
    (tmp_path / "body.md").write_bytes(mark + AWKWARD.encode())
    done = onceward("deliver", "--title", "$(x) 🎉", "--body-file", tmp_path / "body.md", "--yes", cwd=project.path)
    assert (done.code, stored_text(project), project.pulls()[0]["title"]) == (0, AWKWARD, "$(x) 🎉")


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_13_text_that_is_not_utf8_gets_a_message_that_says_so(project, configured, tmp_path, encoding):
    project.commit()
    (tmp_path / "body.md").write_text("Café", encoding)
    done = onceward("deliver", "--title", "T", "--body-file", tmp_path / "body.md", "--yes", cwd=project.path)
    assert (done.code, "UTF-8" in done.json["error"]["message"], project.front.log) == (2, True, [])


async def test_14_literal_newlines_are_a_note_and_stay(project, forge):
    project.commit()
    body = r"## Summary\n\n- One\n- Two"
    result = await deliver(forge, body=body)
    assert (states(result), codes(result, "note"), stored_text(project)) == (FIRST, {"literal-newlines"}, body)


async def test_15_a_pasted_changelog_waits_for_review_or_is_defused(project, forge):
    project.commit()
    changelog = "fixes other/repo#9, thanks " + " ".join(f"@user{n}" for n in range(20))
    waiting = await deliver(forge, body=changelog)
    assert (waiting.exit_code, codes(waiting, "review")) == (4, {"closes-foreign-issue", "mass-mention"})
    assert (await forge.approve(waiting.operations[0].id, allow=["mass-mention"])).exit_code == 4
    assert project.front.writes() == []
    assert states(await deliver(forge, body=changelog, defuse=True)) == FIRST
    assert stored_text(project).replace("`", "") == changelog != stored_text(project)


async def test_15_our_own_issue_and_one_mention_are_notes_and_code_spans_count_for_nothing(project, forge):
    project.commit()
    result = await deliver(forge, body="Fixes #12, cc @ada. `fixes other/repo#9 @a @b @c @d @e @f @g`")
    assert (states(result), codes(result, "note")) == (FIRST, {"closes-issue", "mentions"})


async def test_16_a_key_that_was_added_and_removed_again_needs_review_and_is_never_printed(project, forge):
    chance = random.Random(16)
    key = "sk_" + "live_" + "".join(chance.choices(string.ascii_letters + string.digits, k=32))
    project.commit({"billing.py": f'stripe.api_key = "{key}"\n'})
    project.commit({"billing.py": "stripe.api_key = load()\n"})
    waiting = await deliver(forge)
    assert (waiting.exit_code, codes(waiting, "review"), project.front.writes()) == (4, {"secret"}, [])
    assert key not in repr(waiting)
    assert waiting.operations[0].next.endswith("--allow secret:billing.py")
    assert states(await deliver(forge, allow=["secret:billing.py"])) == FIRST


@pytest.mark.parametrize("where", ["note", "title", "label", "base", "file", "binary file", "message"])
async def test_16_the_token_in_use_is_refused_for_good_and_stored_nowhere(project, forge, configured, gitea, where):
    token = gitea.tokens["bot"]
    log = f"> Authorization: token {token}"
    files = {"file": {"run.log": log}, "binary file": {"core": b"\0\1" + log.encode()}}
    project.commit(files.get(where), log if where == "message" else "Work")
    text = {"note": {"note": log}, "title": {"title": log}, "label": {"labels": [token]}, "base": {"base": token}}
    result = await deliver(forge, allow=["credential", "secret"], **text.get(where, {}))
    blocked(result, "input_refused")
    assert (await forge.resume(result.operations[-1].id)).exit_code == 3
    assert token not in repr(result)
    assert not any(token.encode() in file.read_bytes() for file in configured.glob("journal.db*"))
