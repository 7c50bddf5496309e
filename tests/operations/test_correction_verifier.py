import copy
import re

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from onceward.operations.correction.compare import DEPTH_MAX, differences, list_differences
from onceward.operations.correction.profiles import required_profile
from onceward.operations.correction.records import PROFILES, PULL_COLLECTIONS, Intent, Readback
from onceward.operations.correction.verify import FINDINGS_MAX, flaws, verify
from onceward.operations.text.handoff import Migration
from support.readbacks import RELABEL, recorded

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)

STRICT, KEPT, NEUTRALIZATION = "strict", "reference-kept", "reference-neutralization"
PASSING = [("01", STRICT), ("02", KEPT), ("03", NEUTRALIZATION)]
ANSWERS = Readback.__struct_fields__[2:-2]
LONG_AGO = "2001-01-01T00:00:00Z"
GONE = object()


def found(*arguments):
    return [finding.name for finding in verify(*arguments)]


def altered(readback, path, value):
    """`readback` with `value`, or nothing if it is GONE, at a path as findings spell it."""
    root = holder = msgspec.structs.asdict(readback)
    *parents, last = (int(index) if index else name for index, name in re.findall(r"\[(\d+)\]|([^.\[]+)", path))
    for step in parents:
        holder[step] = copy.copy(holder[step])
        holder = holder[step]
    if value is GONE:
        del holder[last]
    else:
        holder[last] = value
    return Readback(**root)


def nodes(value, path):
    yield path, value
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from nodes(inner, f"{path}.{name}")
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            yield from nodes(inner, f"{path}[{index}]")


def fields(readback):
    return [node for name in ANSWERS for node in nodes(getattr(readback, name), name)]


@pytest.mark.parametrize(
    ("number", "verifies_under"),
    [
        ("01", [STRICT, KEPT, NEUTRALIZATION]),
        ("02", [KEPT]),
        ("03", [NEUTRALIZATION]),
        ("04", []),
        ("05", []),
        ("06", []),
        ("07", []),
        ("08", [KEPT]),  # A lost update, which no readback can tell from 02.
        ("09", [NEUTRALIZATION]),
    ],
)
def test_a_recorded_correction_verifies_only_under_its_profiles(number, verifies_under):
    assert [profile for profile in PROFILES if not verify(*recorded(number, profile))] == verifies_under


@pytest.mark.parametrize(
    ("number", "required"), [*PASSING, ("04", NEUTRALIZATION), ("05", None), ("06", KEPT), ("09", NEUTRALIZATION)]
)
def test_the_profile_is_predicted_before_the_write(number, required):
    for profile in PROFILES:
        intent, before, _ = recorded(number, profile)
        assert required_profile(intent, before) == required


def test_each_finding_names_the_path_that_differs():
    assert found(*recorded("02", STRICT)) == [
        "changed:source_timeline[1].ref_comment.body",
        "changed:source_timeline[1].ref_comment.updated_at",
    ]
    assert found(*recorded("04", NEUTRALIZATION)) == [
        "added:source_issue.labels[0]",
        "changed:source_issue.updated_at",
        "added:source_timeline[2]",
    ]
    assert found(*recorded("05", KEPT)) == [
        "plan_mismatch:intent.new_body",
        "changed:source_issue.updated_at",
        "added:source_timeline[1]",
    ]
    assert found(*recorded("06", KEPT)) == [
        "changed:pull.updated_at",
        "added:pull_comments[2]",
        "added:pull_timeline[4]",
        "changed:source_timeline[1].ref_issue.updated_at",
    ]


def test_an_edit_that_is_not_there_is_told_from_one_that_was_overwritten_or_deleted():
    intent, before, after = recorded("02", KEPT)
    assert found(intent, before, before) == ["not_observed:pull_comments[1].body"]
    assert found(*recorded("07", KEPT))[0] == "diverged:pull_comments[1].body"
    unlisted = altered(after, "pull_comments[1]", GONE)
    assert found(intent, before, unlisted)[0] == "not_observed:pull_comments"
    assert found(intent, before, altered(unlisted, "pull_timeline[3]", GONE))[0] == "diverged:pull_comments"


def test_a_correction_without_a_source_verifies():
    intent, *both = recorded("01", STRICT)
    both = [replace(side, source_issue=None, source_comments=None, source_timeline=None) for side in both]
    intent, both = replace(intent, source=None), [replace(side, complete=PULL_COLLECTIONS) for side in both]
    assert found(intent, *both) == []
    assert found(intent, both[0], altered(both[1], "pull.title", "Other")) == ["changed:pull.title"]


@pytest.mark.parametrize(
    ("path", "value", "finding"),
    [
        ("pull_comments[0].id", 59, "duplicate_id:pull_comments[1].id"),
        ("source_timeline[0].id", 60, "duplicate_id:source_timeline[1].id"),
        ("pull_comments[0].user", GONE, "field_missing:pull_comments[0].user"),
        ("pull.head.sha", GONE, "field_missing:pull.head.sha"),
        ("source_issue.labels", GONE, "field_missing:source_issue.labels"),
        ("source_timeline[1].ref_comment.body", GONE, "field_missing:source_timeline[1].ref_comment.body"),
        ("reviews[0].id", True, "field_malformed:reviews[0].id"),
        ("reviews", None, "field_malformed:reviews"),
        ("reviews[0].submitted_at", "yesterday", "timestamp_malformed:reviews[0].submitted_at"),
        ("pull.created_at", "2027-01-04T19:48:16", "timestamp_malformed:pull.created_at"),
        ("inline_comments.3[0].updated_at", 1799000000, "timestamp_malformed:inline_comments.3[0].updated_at"),
        ("complete", ("pull_comments",), "list_incomplete:source_timeline"),
        ("pull_comments[0]", GONE, "list_incomplete:pull_comments"),
        ("source_timeline[0]", GONE, "list_incomplete:source_timeline"),
        ("inline_comments.3", GONE, "list_incomplete:inline_comments.3"),
        ("provider", "forgejo", "provider_mismatch:provider"),
        ("provider_version", "1.26.0", "provider_mismatch:provider_version"),
        ("user.id", 4, "actor_mismatch:user.id"),
        ("pull_comments[1].user.id", 4, "actor_mismatch:pull_comments[1].user.id"),
        ("pull_comments[1].pull_request_url", "", "target_mismatch:pull_comments[1].pull_request_url"),
        ("pull.number", 9, "target_mismatch:pull.number"),
        ("pull.base.repo.id", 9, "target_mismatch:pull.base.repo.id"),
        ("pull.base.repo.full_name", "ada/other", "target_mismatch:pull.base.repo.full_name"),
        ("pull.head.sha", "b" * 40, "head_moved:pull.head.sha"),
        ("source_issue.number", 9, "source_mismatch:source_issue.number"),
        ("source_issue.repository.id", 9, "source_mismatch:source_issue.repository.id"),
    ],
)
def test_a_flaw_is_found_in_preflight_and_even_if_both_readbacks_agree_on_it(path, value, finding):
    intent, before, after = recorded("03", NEUTRALIZATION)
    assert flaws(intent, before) == ()
    before, after = altered(before, path, value), altered(after, path, value)
    assert finding in [flaw.name for flaw in flaws(intent, before)]
    assert {finding.replace(":", ":before."), finding.replace(":", ":after.")} <= set(found(intent, before, after))


@pytest.mark.parametrize("place", ["pull_comments[1]", "pull_timeline[3]", "source_timeline[1].ref_comment"])
def test_an_earlier_readback_must_show_the_old_body_everywhere(place):
    intent, before, after = recorded("03", NEUTRALIZATION)
    before = altered(before, f"{place}.body", "Edited.")
    assert [flaw.name for flaw in flaws(intent, before)] == [f"comment_changed:{place}.body"]
    assert found(intent, before, after) == [f"comment_changed:before.{place}.body"]


def test_a_second_comment_with_the_correlation_counts_only_if_it_is_ours():
    intent, before, _ = recorded("03", NEUTRALIZATION)
    copied = altered(before, "pull_comments[0].body", intent.old_body)
    assert flaws(intent, copied) == ()
    assert flaws(intent, altered(before, "pull_comments[0].user.id", intent.account_id)) == ()
    (flaw,) = flaws(intent, altered(copied, "pull_comments[0].user.id", intent.account_id))
    assert flaw.name == "correlation_ambiguous:pull_comments[0]"


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ({"schema": 2}, "schema_unsupported:intent.schema"),
        ({"profile": "anything-goes"}, "profile_unsupported:intent.profile"),
        ({"provider": "github"}, "provider_unsupported:intent.provider"),
        ({"ordinary_patch": False}, "capability_unsupported:intent.ordinary_patch"),
        ({"migration": Migration((*RELABEL, ("Source", "Issue")))}, "correction_invalid:intent.migration"),
        ({"old_body": "Hello."}, "comment_unrecognised:intent.old_body"),
        ({"correlation": "c-18"}, "plan_mismatch:intent.correlation"),
        ({"source": None}, "plan_mismatch:intent.source"),
        ({"comment_id": 999}, "comment_missing:before.pull_comments"),
    ],
)
def test_an_intent_that_cannot_be_verified_is_rejected(change, finding):
    intent, before, after = recorded("02", KEPT)
    assert finding in found(replace(intent, **change), before, after)
    assert flaws(replace(intent, **change), before)


@pytest.mark.parametrize("place", ["change_mask", "migration.change_mask"])
def test_a_callers_change_mask_does_not_decode(place):
    intent, _, _ = recorded("02", KEPT)
    encoded = msgspec.to_builtins(intent)
    assert msgspec.convert(encoded, Intent) == intent
    (encoded["migration"] if "." in place else encoded)["change_mask"] = ["source_timeline"]
    with pytest.raises(msgspec.ValidationError, match="change_mask"):
        msgspec.convert(encoded, Intent)


@pytest.mark.parametrize(("old", "new"), [("ready-for-review", "done"), ("d6a33cf5", "00000000"), ("unit", "all")])
def test_a_changed_status_head_or_evidence_is_rejected_though_it_was_written_as_intended(old, new):
    intent, before, after = recorded("01", STRICT)
    body = intent.new_body.replace(old, new)
    after = altered(altered(after, "pull_comments[1].body", body), "pull_timeline[3].body", body)
    assert found(replace(intent, new_body=body), before, after) == ["plan_mismatch:intent.new_body"]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("id", 99),
        ("type", "issue_ref"),
        ("user.id", 4),
        ("created_at", LONG_AGO),
        ("updated_at", LONG_AGO),
        ("ref_action", "closes"),
        ("ref_action", "none"),
        ("ref_issue.id", 99),
        ("ref_comment.id", 47),
        ("ref_comment.body", "Other."),
        ("ref_comment.updated_at", "2099-01-01T00:00:00Z"),
    ],
)
def test_a_neutered_event_may_change_in_nothing_else(field, value):
    intent, before, after = recorded("03", NEUTRALIZATION)
    expected = ["added:source_timeline[1]", "removed:source_timeline[1]"]
    after = altered(after, f"source_timeline[1].{field}", value)
    assert found(intent, before, after) == (expected if field == "id" else [f"changed:source_timeline[1].{field}"])


def test_a_neutered_event_that_is_new_is_rejected():
    intent, before, after = recorded("03", NEUTRALIZATION)
    assert found(intent, altered(before, "source_timeline[1]", GONE), after) == ["added:source_timeline[1]"]


@pytest.mark.parametrize("field", ["ref_comment.id", "ref_issue.number", "ref_issue.repository.id"])
def test_a_neutered_event_of_another_comment_or_pull_request_is_rejected(field):
    intent, *both = recorded("03", NEUTRALIZATION)
    both = [altered(side, f"source_timeline[1].{field}", 47) for side in both]
    assert "changed:source_timeline[1].ref_action" in found(intent, *both)


def test_only_a_plain_reference_may_be_neutered_and_only_by_unlinking():
    intent, before, after = recorded("03", NEUTRALIZATION)
    assert found(intent, altered(before, "source_timeline[1].ref_action", "closes"), after)
    intent, before, after = recorded("02", NEUTRALIZATION)
    assert found(intent, before, altered(after, "source_timeline[1].ref_action", "neutered"))


def test_stored_records_may_be_added_but_not_changed_or_lost():
    intent, before, after = recorded("01", STRICT)
    assert found(intent, before, altered(after, "stored.snapshot:2", "b" * 64)) == []
    for value in ("b" * 64, GONE):
        assert found(intent, before, altered(after, "stored.receipt:1", value)) == ["stored_changed:stored.receipt:1"]


def test_null_events_are_counted_and_inline_comments_may_come_in_any_order():
    intent, before, after = recorded("03", NEUTRALIZATION)
    inline = [before.inline_comments["3"][0] | {"id": number} for number in (1, 2)]
    before, after = altered(before, "inline_comments.3", inline), altered(after, "inline_comments.3", inline[::-1])
    for side in (before, after):
        side.source_timeline.append(None)
    assert found(intent, before, after) == []
    after.source_timeline.append(None)
    assert found(intent, before, after) == ["added:source_timeline[3]"]


def nested(depth):
    return [nested(depth - 1)] if depth else 1


@pytest.mark.parametrize(
    ("was", "now", "findings"),
    [
        ([1, 2], [1], ["removed:x[1]"]),
        ([1], (1,), []),
        ([1], 1, ["changed:x"]),
        (1, [1], ["changed:x"]),
        ({}, 1, ["changed:x"]),
        (1, {}, ["changed:x"]),
        ({"user": {"id": 1, "login": "a"}}, {"user": {"id": 1, "login": "b"}}, []),
        (1, True, ["changed:x"]),
        ({"user": {"login": "a"}}, {"user": {"login": "b"}}, ["changed:x.user.login"]),
        (nested(DEPTH_MAX), nested(DEPTH_MAX), []),
        (nested(DEPTH_MAX + 1), nested(DEPTH_MAX + 1), ["field_malformed:x" + "[0]" * (DEPTH_MAX + 1)]),
    ],
)
def test_values_of_any_shape_are_compared(was, now, findings):
    assert [finding.name for finding in differences(was, now, "x")] == findings


def test_nulls_are_counted_off_apart_from_the_entries_around_them():
    assert list(list_differences([None, {"id": 1}, {"id": 2}], [{"id": 2}, {"id": 1}, None], "x")) == []


@pytest.mark.parametrize("side", ["before", "after"])
def test_a_malformed_readback_is_reported_and_not_compared(side):
    intent, before, after = recorded("03", NEUTRALIZATION)
    both = {"before": before, "after": after}
    both[side] = altered(both[side], "pull.created_at", "yesterday")
    assert found(intent, *both.values()) == [f"timestamp_malformed:{side}.pull.created_at"]


def test_an_edit_within_the_second_may_show_the_same_time_in_any_spelling():
    intent, before, after = recorded("01", STRICT)
    same = before.pull_comments[1]["updated_at"].replace("Z", "+00:00")
    after = altered(altered(after, "pull_comments[1].updated_at", same), "pull_timeline[3].updated_at", same)
    assert found(intent, before, after) == []


def test_a_changed_inline_comment_is_found():
    intent, before, after = recorded("03", NEUTRALIZATION)
    after = altered(after, "inline_comments.3[0].body", "Other.")
    assert found(intent, before, after) == ["changed:inline_comments.3[0].body"]


def test_a_review_without_comments_needs_no_list_of_them():
    intent, before, _ = recorded("03", NEUTRALIZATION)
    assert flaws(intent, altered(altered(before, "inline_comments.3", GONE), "reviews[0].comments_count", 0)) == ()


def test_a_body_that_is_not_the_planned_one_is_a_change_wherever_it_shows():
    assert "changed:pull_comments[1].updated_at" in found(*recorded("07", KEPT))


def test_findings_are_bounded_and_quote_no_text():
    intent, before, after = recorded("01", STRICT)
    after.pull.update({f"private text {number}": "private text" for number in range(100)})
    findings = verify(intent, before, after)
    assert [finding.name for finding in findings] == ["added:pull.?"] * FINDINGS_MAX + ["more_findings"]
    assert "private text" not in repr((findings, intent, before, after))


# Spelt out, since a list taken from the verifier would agree with a wrong entry there.
DRIFTS = re.compile(
    r"(?!pull\.base\.repo\.full_name)(.*\.)?(user|repo|repository)\.(?!id$).*"
    r"|pull\.(comments|review_comments|mergeable|base\.sha|requested_reviewers.0.*)"
    r"|(source_issue|.*\.ref_issue)\.comments"
)


@pytest.mark.parametrize(("number", "profile"), PASSING)
def test_a_change_to_any_one_field_is_found_unless_that_field_drifts(number, profile):
    intent, before, after = recorded(number, profile)
    for path, value in fields(after):
        if not isinstance(value, dict | list):
            other = LONG_AGO if isinstance(value, str) else 999
            assert bool(verify(intent, before, altered(after, path, other))) != bool(DRIFTS.fullmatch(path)), path


INTENT, BEFORE, AFTER = recorded("03", NEUTRALIZATION)
COMPARED = [
    (path, value)
    for path, value in fields(AFTER)
    if not DRIFTS.fullmatch(path) and path != "pull.requested_reviewers" and path not in ANSWERS
]
json_values = st.recursive(
    st.none() | st.booleans() | st.integers(0, 60) | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["body", "user", "new"]), inner),
    max_leaves=4,
)


@seeded
@given(st.sampled_from(COMPARED), st.just(GONE) | json_values)
def test_any_other_value_in_a_compared_field_is_found(field, value):
    path, original = field
    if value != original or type(value) is not type(original):
        assert verify(INTENT, BEFORE, altered(AFTER, path, value))


@seeded
@given(
    st.sampled_from(ANSWERS) | st.sampled_from([path for path, _ in COMPARED]), json_values, st.sampled_from(PROFILES)
)
def test_no_answer_however_malformed_raises(path, value, profile):
    intent, before, after = replace(INTENT, profile=profile), altered(BEFORE, path, value), altered(AFTER, path, value)
    required_profile(intent, before)
    verify(intent, BEFORE, after)
    if flaws(intent, before):
        assert verify(intent, before, after)
        assert verify(intent, before, AFTER)
