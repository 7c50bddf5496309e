"""What becomes of a handoff's note, in the Sandbox."""

import pytest

from onceward.operations.text.references import References, references


@pytest.mark.parametrize("indent", ["    ", "\t", "\n     "])
@pytest.mark.parametrize("defuse", [False, True])
async def test_a_note_that_is_reviewed_as_code_is_posted_as_code(box, opened, indent, defuse):
    result = await box.comment(note=f"{indent}closes x/y#1 @a @b @c @d @e @f", defuse=defuse, yes=True)
    assert result.ok
    assert references(opened.comments[0].body) == References()


async def test_a_correction_is_defused_like_the_comment(box, opened):
    assert (await box.comment(note="Ask @eve.", defuse=True, yes=True)).ok
    await box.correct(
        note="Please ask @eve.", defuse=True, accept_ordinary_patch=True, allow=["ordinary-patch"], yes=True
    )
    assert opened.comments[0].body.endswith("\n\nPlease ask `@eve`.")


@pytest.mark.parametrize(
    ("change", "rewordable"),
    [({"note": "Other."}, True), ({"status": "done"}, False), ({"note": "Other.", "status": "done"}, False)],
)
async def test_a_taken_correlation_advises_a_new_note_only_where_that_would_do(box, opened, change, rewordable):
    assert (await box.comment(note="First.", yes=True)).ok
    [taken] = (await box.comment(**{"note": "First."} | change, yes=True)).operations
    assert taken.reason == "correlation_taken"
    assert all(word in taken.message for word in ("--correlation", "--no-comment", "onceward correct"))
    assert ("--note" in taken.message) == rewordable


async def test_the_token_of_a_grant_is_a_secret(box, opened):
    token = await box.grant("robin", role="worker")
    [waiting] = (await box.comment(note=f"Ran with\n{token}", yes=True)).operations
    assert [finding.message for finding in waiting.findings] == ["Looks like a secret: onceward-grant, line 2."]
    assert waiting.state == "awaiting_approval"
