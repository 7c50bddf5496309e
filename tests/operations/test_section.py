import re
from unittest.mock import ANY

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onceward.fsm.errors import Refusal
from onceward.operations.text.section import Section, compose, find, fingerprint, holds, place, render

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)

COMMIT = "a" * 40
OURS = render("First.\nSecond.", COMMIT)
START, *_, END = OURS.splitlines()
PIECES = [OURS, START, END, "\n", "\r\n", "\r", " ", "> ", "```", "<!--", "-->"]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=8).map("".join)


def saved_in_a_browser(body):
    return re.sub(r"\r\n|\r|\n", "\r\n", body)


@seeded
@given(texts, st.sampled_from([None, COMMIT]))
def test_any_text_is_stored_as_written_and_survives_the_web_editor(text, opened_at):
    body = render(text, opened_at)
    assert text in body
    assert find(body) == Section(text, opened_at, seal=ANY, intact=True)
    assert holds(find(saved_in_a_browser(body)), text)
    assert not holds(find(body), text + "x")
    assert fingerprint(saved_in_a_browser(body)) == fingerprint(body)


@seeded
@given(texts, texts, st.text(), st.text())
def test_replacing_a_section_keeps_every_other_byte(old, new, above, below):
    body = f"{above}\r\n{saved_in_a_browser(render(old, COMMIT))}{below}"
    assert place(body, new, COMMIT) == f"{above}\r\n{render(new, COMMIT)}{below}"


@seeded
@given(texts, texts)
def test_any_body_is_refused_or_takes_a_section_once(body, text):
    try:
        find(body)
    except Refusal:
        return
    placed = place(body, text, None)
    assert find(placed) == Section(text, None, seal=ANY, intact=True)
    assert place(placed, text, None) == placed


@pytest.mark.parametrize("body", ["Theirs.", "Theirs. \r", "```\nunclosed", "<!-- unclosed"])
def test_a_section_is_appended_to_a_body_that_has_none(body):
    assert (find(body), fingerprint(body)) == (None, None)
    assert place(body, "Ours.", None) == f"{body}\n\n{render('Ours.', None)}"


def test_a_quoted_copy_is_not_a_section():
    quoted = "".join(f"> {line}\n" for line in OURS.splitlines())
    assert find(quoted) is None
    assert place(quoted + OURS + "\n" + quoted, "New.", None) == quoted + render("New.", None) + "\n" + quoted


@pytest.mark.parametrize(("old", "new"), [("Second", "second"), ("Second.", "Second. "), (COMMIT, "b" * 40)])
def test_an_edit_inside_the_section_shows(old, new):
    edited = OURS.replace(old, new)
    section = find(edited)
    assert not section.intact
    assert not holds(section, section.text)
    assert fingerprint(edited) != fingerprint(OURS)


def test_an_edit_outside_the_section_leaves_its_fingerprint():
    assert fingerprint(f"- [x] Done\n{OURS} Thanks.") == fingerprint(OURS)


BROKEN = {
    "two sections": f"{OURS}\n{render('Other.', None)}",
    "the same section twice": f"{OURS}\n{OURS}",
    "a newer version": OURS.replace(" v1 ", " v2 "),
    "no end": OURS.removesuffix(END),
    "no start": OURS.removeprefix(START),
    "markers in the wrong order": f"{END}\n{START}",
    "many starts": f"{START}\n" * 20_000,
}


@pytest.mark.parametrize("body", BROKEN.values(), ids=BROKEN)
def test_broken_markers_are_refused_and_never_written_over(body):
    with pytest.raises(Refusal) as refused:
        place(body, "New.", None)
    assert refused.value.code == "body_unrecognised"


def test_a_first_delivery_puts_its_note_after_the_body():
    assert [compose("B", "N"), compose("B", ""), compose("B", None), compose("", "N")] == ["B\n\nN", "B", "B", "N"]
