import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from onceward.fsm.errors import UsageError
from onceward.providers.git.network import Endpoint
from onceward.providers.git.remotes import check_repository_name, instance_url, is_on, parse_remote, repository_of

FORGE = "https://example.test/git"
SSH_URL = "ssh://git@ssh.example.test:2222/ada/tool.git"


@pytest.mark.parametrize(
    "url",
    [
        "https://example.test/git/ada/tool.git",
        "https://example.test:443/git/ada/tool/",
        "HTTPS://Example.Test/Git/Ada/Tool.GIT",
        "https://bot:hunter2@example.test/git/ada/tool",
        "ssh://git@example.test:2222/ada/tool.git",
        "git+ssh://git@example.test/ada/tool.git",
        "git@example.test:ada/tool.git",
        "ssh.example.test:/ada/tool",
    ],
)
def test_every_spelling_of_a_remote_names_the_same_repository(url):
    address = parse_remote(url)
    assert is_on(address, FORGE, SSH_URL)
    assert repository_of(address, FORGE).lower() == "ada/tool"
    assert "hunter2" not in f"{address} {address!r}"


@pytest.mark.parametrize(
    "url",
    [
        "https://other.test/git/ada/tool.git",
        "https://example.test@other.test/git/ada/tool.git",
        "https://example.test:8443/git/ada/tool.git",
        "http://example.test/git/ada/tool.git",
        "https://example.test/ada/tool.git",
        "https://example.test/gitlab/ada/tool.git",
        "https://example.test/git/second/ada/tool.git",
        "https://ssh.example.test/git/ada/tool.git",
        "git@other.test:ada/tool.git",
    ],
)
@pytest.mark.parametrize("ssh_url", [SSH_URL, ""])
def test_a_remote_elsewhere_is_not_on_the_forge(url, ssh_url):
    assert not is_on(parse_remote(url), FORGE, ssh_url)


@pytest.mark.parametrize(
    "url", ["", "../tool", "/srv/a:b", "file:///srv/tool", "C:\\tool", "https://bot:hunter2/x@example.test/a/b"]
)
def test_a_local_or_broken_remote_is_refused_without_being_quoted(url):
    with pytest.raises(UsageError, match="--remote") as raised:
        parse_remote(url)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("text", [FORGE, f"{FORGE}/", f" {FORGE}/api/v1/\n", "HTTPS://Example.test:443/git/api/v1"])
def test_an_instance_url_has_one_spelling(text):
    assert instance_url(text) == FORGE


def test_an_ipv6_instance_keeps_its_brackets_and_port():
    assert is_on(parse_remote("git@[::1]:ada/tool"), instance_url("http://[::1]:3000/"), "")


@pytest.mark.parametrize(
    "text",
    ["", "example.test", "example.test:3000", "ssh://a", "https://b:hunter2@a", "https://a?hunter2", "http://a:x"],
)
def test_a_bad_instance_url_is_refused_without_being_quoted(text):
    with pytest.raises(UsageError, match="GITEA_INSTANCE_URL") as raised:
        instance_url(text)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("text", ["tool", "a/b/c", "../b", "a/..", "a/b?x", "a/b\n", "a/", "ä/b"])
def test_a_repository_name_cannot_leave_its_place_in_a_url(text):
    with pytest.raises(UsageError):
        check_repository_name(text)


@pytest.mark.parametrize(
    ("variables", "chosen"),
    [
        ({"HTTPS_PROXY": "http://proxy.test:3128", "NO_PROXY": "forge.test:3000"}, None),
        ({"HTTPS_PROXY": "proxy.test:3128", "NO_PROXY": "forge.test:4000"}, "http://proxy.test:3128"),
        ({"ALL_PROXY": "http://proxy.test:3128"}, "http://proxy.test:3128"),
    ],
)
def test_git_chooses_its_proxy_as_the_api_does(monkeypatch, variables, chosen):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert Endpoint("https://forge.test:3000/a/b.git", "token", 1).proxy == chosen


PIECES = ["https://", "ssh://", "git@", "bot:hunter2@", "example.test", "[::1]", ":", "2222", "/", "git", "ada/tool"]
urls = st.lists(st.sampled_from([*PIECES, ".git", "..", *"@[]?#%\\ \n\0"]) | st.text(max_size=2), max_size=9).map(
    "".join
)


@settings(derandomize=True, deadline=None, database=None, max_examples=1000)
@given(st.sampled_from(["", "https://", "https://bot:hunter2@example.test/git/", "git@example.test:"]), urls)
def test_any_remote_is_refused_or_names_a_plain_repository(start, rest):
    try:
        address = parse_remote(start + rest)
        is_on(address, FORGE, SSH_URL)
        found = repository_of(address, FORGE)
    except UsageError as refusal:
        found = refusal
    if isinstance(found, UsageError):
        assert "hunter2" not in str(found)
    else:
        assert [bool(re.fullmatch(r"[-.\w]+", part, re.ASCII)) and part != ".." for part in found.split("/")] == [
            True
        ] * 2
        assert "hunter2" in rest or "hunter2" not in repr(address)


@settings(derandomize=True, deadline=None, database=None, max_examples=500)
@given(st.sampled_from(["", "https://"]), urls)
def test_any_instance_url_is_refused_or_gets_a_spelling_that_is_final(start, rest):
    try:
        spelled = instance_url(start + rest)
    except UsageError:
        return
    assert (instance_url(spelled), "@" in spelled.split("/")[2]) == (spelled, False)
