import pytest

from onceward.fsm.errors import Refusal
from onceward.providers.capabilities import capabilities
from onceward.providers.gitea.model import Server


@pytest.mark.parametrize(
    ("version", "whole_timelines"),
    [("1.25.5", True), ("1.25.0-rc0", True), ("1.26.0+dev-12-gabc1234", False), ("1.100.0", False), ("2.0.0", False)],
)
def test_a_newer_gitea_is_supported_but_is_credited_with_nothing_untested(version, whole_timelines):
    found = capabilities(Server(version))
    assert (found.version, found.comment_cas, found.whole_timelines) == (version, False, whole_timelines)


@pytest.mark.parametrize(
    ("version", "cause"),
    [
        ("1.24.7", "Upgrade"),
        ("1.3.0", "Upgrade"),
        ("11.0.0+gitea-1.22.0", "Forgejo"),
        ("development", "not a Gitea release"),
        ("1.25.5\x1b[2J", "not a Gitea release"),
        ("", "not a Gitea release"),
    ],
)
def test_any_other_forge_is_unsupported(version, cause):
    with pytest.raises(Refusal, match=cause) as refusal:
        capabilities(Server(version))
    assert refusal.value.code == "forge_unsupported"
