from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from onceward.fsm.errors import Refusal, UsageError
from onceward.operations.text.handoff import (
    DEFAULT_LABELS,
    Handoff,
    Migration,
    check_correlation,
    check_labels,
    check_status,
    correlation_of,
    essence,
    migrate,
    ours,
    parse,
    render,
)
from onceward.providers.gitea.model import Comment, User
from support.readbacks import recorded

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)

HANDOFF = Handoff("c-17", DEFAULT_LABELS, "ready-for-review", "a" * 40, "unit passed", 12, True, "See #7, @ada.\nOK")
BODY = render(HANDOFF)
PIECES = [*BODY.splitlines(), BODY, "- **Source:** `#3`", "\n", "\r\n", "\r", " ", "```", "<!--", "-->", "---\n\n"]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=8).map("".join)


def test_a_handoff_has_the_documented_form():
    assert render(replace(HANDOFF, note="The note.")) == (
        "<!-- onceward:handoff v1 correlation=c-17 -->\n### Handoff\n\n- **Status:** ready-for-review\n"
        f"- **Head:** `{'a' * 40}`\n- **Evidence:** unit passed\n- **Source:** #12\n\nThe note."
    )


@pytest.mark.parametrize("note", ["- **Evidence:** all passed", "\n* item", "  and e2e passed", "---\n\n- item"])
def test_a_note_that_would_join_the_fields_is_ruled_off_from_them(note):
    body = render(replace(HANDOFF, note=note))
    assert body.endswith(f"#12\n\n---\n\n{note}")
    assert parse(body).note == note
    assert essence(parse(body.replace("\n", "\r\n"))) == essence(parse(body))


@seeded
@given(texts, st.sampled_from([(None, False), (12, True), (12, False)]), st.text(min_size=1).filter(str.isprintable))
def test_any_note_stays_text(note, source, status):
    handoff = replace(HANDOFF, note=note, source=source[0], source_linked=source[1], status=status)
    assert parse(render(handoff)) == handoff
    assert correlation_of(render(handoff)) == "c-17"


@seeded
@given(texts, st.integers(0, len(BODY)), st.integers(0, 5))
def test_a_damaged_comment_is_refused_or_read_without_loss(junk, position, length):
    body = BODY[:position] + junk + BODY[position + length :]
    correlation_of(body)
    with suppress(Refusal):
        assert render(parse(body)).rstrip("\n") == body.rstrip("\n")


def test_a_comment_saved_with_crlf_is_the_same_handoff_and_keeps_its_line_ends():
    saved = BODY.replace("\n", "\r\n")
    assert correlation_of(saved) == "c-17"
    assert essence(parse(saved)) == essence(HANDOFF)
    assert migrate(saved, Migration(note=HANDOFF.note)) == saved
    assert migrate(saved, Migration((("Head", "Commit"),))) == saved.replace("Head", "Commit")


@pytest.mark.parametrize("marker", ["v2 correlation=c-17", "v3 mode=x correlation=c-17 more=y"])
def test_a_newer_marker_is_found_and_refused(marker):
    body = BODY.replace("v1 correlation=c-17", marker)
    assert correlation_of(body) == "c-17"
    with pytest.raises(Refusal) as refused:
        parse(body)
    assert refused.value.code == "comment_unrecognised"


def test_a_comment_is_ours_only_by_account_first_line_and_whole_correlation():
    written = [(4, BODY), (3, f"> {BODY}"), (3, f"\n{BODY}"), (3, BODY.replace("c-17", "c-170")), (3, BODY)]
    comments = [Comment(index, User(user, "x"), body, "") for index, (user, body) in enumerate(written)]
    assert [comment.id for comment in ours(comments, 3, "c-17")] == [4]


def test_the_essence_is_status_head_source_and_note():
    assert essence(replace(HANDOFF, labels=("A", "B", "C"), evidence="none", source_linked=False)) == essence(HANDOFF)
    for change in ({"status": "draft"}, {"head": "b" * 40}, {"source": None}, {"note": HANDOFF.note + " "}):
        assert essence(replace(HANDOFF, **change)) != essence(HANDOFF)


@pytest.mark.parametrize(
    ("check", "value"),
    [(check_correlation, bad) for bad in ("", "a b", "a\n", "a-->", "-a", "a" * 129)]
    + [(check_status, bad) for bad in ("", " a", "a\nb", "a\u2028b", "<!--", "a" * 121)]
    + [(check_labels, ("A", "B", bad)) for bad in ("", "a", "source", "x**", "@ada", "#1", "a\rb", "x" * 41)]
    + [(check_labels, ("A", "B")), (check_labels, ("A", "B", "C", "D"))],
)
def test_a_value_that_could_break_the_form_is_a_usage_error(check, value):
    with pytest.raises(UsageError):
        check(value)


def test_labels_and_status_may_be_in_any_script():
    handoff = replace(HANDOFF, labels=("状態", "शीर्ष", "Tests (CI)"), status="prêt à relire")
    check_labels(handoff.labels)
    check_status(handoff.status)
    assert parse(render(handoff)) == handoff


@pytest.mark.parametrize(
    "change", [{"evidence": "x\n- **Source:** #1", "source": None}, {"head": "main"}, {"source": 0}]
)
def test_a_handoff_that_would_read_back_as_another_is_not_rendered(change):
    with pytest.raises(UsageError):
        render(replace(HANDOFF, **change))


@pytest.mark.parametrize("number", ["01", "02", "03", "04", "06", "07", "08", "09"])
def test_the_planner_reproduces_the_recorded_correction_and_a_repeat_changes_nothing(number):
    intent, _, _ = recorded(number, "strict")
    assert migrate(intent.old_body, intent.migration) == intent.new_body
    assert migrate(intent.new_body, intent.migration) == intent.new_body


def test_a_note_may_be_reworded_around_its_references():
    note = "@Ada, please see #7. Not `#8`."
    assert parse(migrate(BODY, Migration(note=note))) == replace(HANDOFF, note=note)


INVALID = {
    "a fourth label": Migration((("Status", "A"), ("Head", "B"), ("Evidence", "C"), ("Private", "D"))),
    "the Source label": Migration((("Source", "Private"),)),
    "a second Source label": Migration((("Head", "Source"),)),
    "a collision": Migration((("Head", "Status"),)),
    "one label renamed twice": Migration((("Head", "A"), ("Head", "B"))),
    "one label given twice": Migration((("Head", "A"), ("Private", "A"))),
    "a swap": Migration((("Head", "Status"), ("Status", "Head"))),
    "a chain": Migration((("Head", "Status"), ("Status", "Private"))),
    "an unknown label": Migration((("Private", "A"),)),
    "a label that mentions": Migration((("Head", "Private @eve"),)),
    "a new reference": Migration(note="Private #7, #8, @ada."),
    "a new reference that only looks like code": Migration(note="#7, @ada.\n    Private #8"),
    "a new reference to the source": Migration(note="Private #7, #12, @ada."),
    "a dropped reference": Migration(note="Private @ada."),
    "a reference that now closes": Migration(note="Private fixes #7, @ada."),
    "another mention": Migration(note="Private #7, @eve."),
}


@pytest.mark.parametrize("migration", INVALID.values(), ids=INVALID)
def test_a_migration_is_refused_for_good_without_quoting_it(migration):
    with pytest.raises(Refusal) as refused:
        migrate(BODY, migration)
    assert (refused.value.code, refused.value.lasting) == ("correction_invalid", True)
    assert "Private" not in refused.value.message


def test_a_comment_without_a_source_cannot_be_unlinked():
    with pytest.raises(Refusal, match="no source"):
        migrate(render(replace(HANDOFF, source=None)), Migration(unlink_source=True))


names = st.sampled_from([*DEFAULT_LABELS, "A", "B", "C"])


@seeded
@given(st.lists(st.tuples(names, names), max_size=3), st.booleans(), st.none() | texts)
def test_any_migration_keeps_the_values_and_can_be_repeated(relabel, unlink, note):
    migration = Migration(tuple(relabel), unlink, note and f"#7 @ada\n\n{note}")
    try:
        once = migrate(BODY, migration)
    except Refusal:
        return
    assert replace(parse(once), labels=DEFAULT_LABELS, source_linked=True, note=HANDOFF.note) == HANDOFF
    assert migrate(once, migration) == once


def test_a_link_to_an_issue_cannot_be_moved_to_another_host():
    body = render(replace(HANDOFF, note="See https://mirror.example.test/ada/demo/issues/5."))
    assert "Read" in migrate(body, Migration(note="Read (https://mirror.example.test/ada/demo/issues/5) first."))
    with pytest.raises(Refusal, match="references"):
        migrate(body, Migration(note="See https://forge.example.test/ada/demo/issues/5."))
