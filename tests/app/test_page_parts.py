"""The approval page's pure parts: text, diffs and the diagram's geometry."""

import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onceward.broker.page import drawing, text
from onceward.operations.registry import OPERATIONS


@settings(derandomize=True, deadline=None)
@given(st.text())
def test_any_text_is_shown_whole_with_no_markup_or_unseen_character_of_its_own(written):
    shown = str(text.visible(written))
    assert re.sub("[\t\n]", "", shown).isprintable()
    assert not set(re.sub("</?mark>", "", shown)) & set("<>\"'")
    pieces = re.split(r"<mark>U\+(\w+)</mark>", shown)
    assert "".join(chr(int(each, 16)) if n % 2 else html.unescape(each) for n, each in enumerate(pieces)) == written


@pytest.mark.parametrize("unseen", "\r\x1b\x85\xa0\xad\u200b\u2028\u202e\u2066\u3164\ufe0f\U000e0041\U000e0100\ud800")
def test_an_unseen_character_is_named_and_other_scripts_are_left_alone(unseen):
    assert text.visible(f"é漢{unseen}שלום") == f"é漢<mark>U+{ord(unseen):04X}</mark>שלום"


@pytest.mark.parametrize(
    "url", ["javascript:alert(1)", "data:text/html,x", "//host", " http://host", "http://a\nb", None]
)
def test_only_an_http_address_is_linked(url):
    assert not text.is_web_address(url)
    assert text.is_web_address("https://forge.test/a/b/pulls/1#issuecomment-2")


def test_content_cannot_pass_for_a_heading_or_drop_out_as_one():
    lines = text.changed_lines("-- a/old\nsame", "++ b/new\rdiff --git a/x b/x\u2028commit 1\nsame")
    assert lines == [
        ("removed", "--- a/old"),
        ("added", "+++ b/new\rdiff --git a/x b/x\u2028commit 1"),
        ("kept", " same"),
    ]


@settings(derandomize=True, deadline=None)
@given(*[st.text("ab+-@ \n\r\0é")] * 2)
def test_both_texts_can_be_read_back_from_their_diff(old, new):
    lines = text.changed_lines(old, new)
    for version, absent in ((old, "added"), (new, "removed")):
        assert "\n".join(line.text[1:] for line in lines if line.kind != absent) == (version if old != new else "")


@pytest.mark.parametrize("kind", OPERATIONS)
def test_every_row_has_an_arrow_that_stays_in_the_picture_and_clear_of_other_states(kind):
    machine = OPERATIONS[kind].machine
    arrows = drawing.arrows(machine)
    assert {row[:2] + row[3:4] for row in machine.rows} == {
        (arrow.source, trigger, arrow.target) for arrow in arrows for trigger in arrow.triggers
    }
    for arrow in (arrow for arrow in arrows if arrow.source != arrow.target):
        for x, y in (map(float, point.split(",")) for point in arrow.path[1:].split()):
            assert 0 < x < drawing.WIDTH
            assert 0 < y < drawing.HEIGHT
            for place in (place for state, place in drawing.PLACES.items() if state not in arrow[:2]):
                assert abs(x - place.real) > drawing.BOX_WIDTH / 2 or abs(y - place.imag) > drawing.BOX_HEIGHT / 2
