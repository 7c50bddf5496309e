"""`onceward.toml`: what it sets, and how a mistake in it is reported."""

import re
from pathlib import Path

import pytest

from onceward import Onceward, UsageError
from onceward.operations.gate.protected import matcher
from onceward.operations.policy import Policy
from onceward.settings import Settings

EXAMPLE = re.search(r"```toml\n(.*?)```", (Path(__file__).parents[2] / "docs/settings.md").read_text(), re.DOTALL)[1]
RULE = EXAMPLE[EXAMPLE.index("[[standing_approvals]]") :]


@pytest.fixture
def read(tmp_path):
    def policy(content=None):
        if content is not None:
            (tmp_path / "onceward.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return Settings.load(home=tmp_path).policy()

    return policy


def test_no_file_and_an_empty_one_give_the_defaults(read):
    assert read() == read("") == read("# Nothing yet.\n") == Policy()


def test_the_manuals_example_sets_every_key_also_as_notepad_saves_it(read):
    policy = read(EXAMPLE)
    assert all(getattr(policy, key) != getattr(Policy(), key) for key in Policy.__struct_fields__)
    assert read(EXAMPLE.replace("\n", "\r\n").encode("utf-8-sig")) == policy


@pytest.mark.parametrize(
    ("patterns", "protected"),
    [
        (["/deploy/"], [True, True, True]),
        (["/deploy/", "!AGENTS.md"], [True, True, False]),
        (["!*", "/deploy/"], [True, False, False]),
    ],
)
def test_protected_paths_add_to_the_defaults_unless_they_say_otherwise(read, patterns, protected):
    is_protected = matcher(read(f"protected_paths = {patterns}").protected_paths)
    assert list(map(is_protected, ("deploy/a", ".gitea/workflows/ci.yml", "AGENTS.md"))) == protected


MISTAKES = {
    "'retention_day' is unknown. Did you mean 'retention_days'?": "retention_day = 1",
    "'policy' is unknown. The keys are labels,": "[policy]\nretention_days = 1",
    "'brances' in standing_approvals[0] is unknown. Did you mean 'branches'?": RULE.replace("branches", "brances"),
    "Move it above the first [[standing_approvals]]": RULE + "retention_days = 1",
    "in double brackets": RULE.replace("[[", "[").replace("]]", "]"),
    "missing required field `workers`": re.sub("workers.*", "", RULE),
    "approve_at_submission is not valid": 'approve_at_submission = "false"',
    "approval_expiry_hours is not valid": "approval_expiry_hours = nan",
    "retention_days is not valid": "retention_days = -1",
    "required_evidence is not valid": 'required_evidence = "unit"',
    "required_evidence[0] is not valid": 'required_evidence = ["unit, lint"]',
    "labels is not valid": 'labels = ["One", "Two"]',
    "must differ from each other": 'labels = ["One", "one", "Two"]',
    "an empty list changes nothing": "protected_paths = []",
    "has a hidden character": r'protected_paths = ["src\tools"]',
    "The kind 'deliver' of the standing approval 'nightly' is unknown": RULE.replace('"pr"', '"deliver"'),
    "Two standing approvals are named 'nightly'": RULE + RULE,
    "The list workers of the standing approval 'nightly' is empty": RULE.replace('"deps-*"', ""),
    "Write OWNER/NAME": RULE.replace("acme/*", "acme"),
    "at line 1": "labels = [“One”]",
    "not valid TOML": "a = " + "[" * 100_000,
    "Save it as UTF-8": EXAMPLE.encode("utf-16"),
    "is over 1,048,576 bytes": "#" * 2_000_000,
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_named_with_the_path(read, tmp_path, words):
    with pytest.raises(UsageError, match=re.escape(words)) as refused:
        read(MISTAKES[words])
    assert refused.value.message.startswith(str(tmp_path / "onceward.toml"))


@pytest.mark.parametrize("make", [Path.mkdir, lambda path: path.symlink_to("gone"), lambda path: path.symlink_to(path)])
def test_a_policy_that_cannot_be_read_is_never_taken_for_none(read, tmp_path, make):
    make(tmp_path / "onceward.toml")
    with pytest.raises(UsageError, match=r"onceward\.toml cannot be read"):
        read()


def test_a_home_that_is_a_dangling_link_is_never_taken_for_no_policy(tmp_path):
    (tmp_path / "linked").symlink_to("gone")
    with pytest.raises(UsageError, match=r"onceward\.toml cannot be read"):
        Settings.load(home=tmp_path / "linked").policy()


async def test_a_broken_policy_stops_a_write_before_any_request_but_not_a_list(project, configured):
    configured.mkdir()
    (configured / "onceward.toml").write_text("required_evidense = ['unit']")
    project.commit()
    async with Onceward(path=project.path) as forge:
        with pytest.raises(UsageError, match="required_evidense"):
            await forge.push(yes=True)
        assert (await forge.list()).operations == ()
    assert project.front.log == []
