"""Where the forge and its token come from, and where a token never goes."""

import os
import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from onceward import Onceward, UsageError
from onceward.lab import programs
from onceward.providers.git.remotes import parse_remote
from onceward.settings import Settings
from support.scenes import blocked, states

FORGE, TOKEN = "https://forge.example.test", "d3b07384d113edec49eaa6238ad5ff00c0ffee11"
MANUAL = (Path(__file__).parents[2] / "docs/settings.md").read_text()


def login(remote=None, *, arguments=None, **environment):
    found = Settings.load(**arguments or {}, environment=environment).login(remote and parse_remote(remote))
    return found.url, found.token


def refusal(*remote, **environment):
    with pytest.raises(UsageError) as refused:
        login(*remote, **environment)
    assert TOKEN not in refused.value.message
    return refused.value.code


@pytest.fixture
def tea(home):
    def write(*logins):
        (home / ".tea").mkdir(exist_ok=True)
        (home / ".tea/tea.yml").write_text(yaml.safe_dump({"logins": list(logins)}))

    return write


def test_arguments_come_before_the_environment():
    arguments = {"url": "https://other.example.test/api/v1/", "token": "argument"}
    found = login(arguments=arguments, GITEA_INSTANCE_URL=FORGE, GITEA_TOKEN=TOKEN)
    assert found == ("https://other.example.test", "argument")


@pytest.mark.parametrize("saved", [b"%s", b"%s\n", b"\xef\xbb\xbf%s\r\n", b"\n  %s \n\n"])
def test_a_token_file_is_read_as_editors_save_it(tmp_path, saved):
    (file := tmp_path / "token").write_bytes(saved % TOKEN.encode())
    assert login(GITEA_INSTANCE_URL=FORGE, GITEA_TOKEN="", GITEA_TOKEN_FILE=str(file)) == (FORGE, TOKEN)
    assert Settings.load(environment={"ONCEWARD_URL": FORGE, "ONCEWARD_TOKEN_FILE": str(file)}).broker_token == TOKEN


@pytest.mark.parametrize(
    "saved",
    [
        b"",
        TOKEN.encode("utf-16"),
        TOKEN.encode("utf-16-le"),
        f'"{TOKEN}"'.encode(),
        f"GITEA_TOKEN={TOKEN}".encode(),
        f"{TOKEN}\nX-Header: 1".encode(),
        f"{TOKEN}\u200b".encode(),
        b"0" * 2_000_000,
    ],
    ids=range(8),
)
def test_a_file_that_holds_anything_else_is_refused_without_quoting_it(tmp_path, saved):
    (file := tmp_path / "token").write_bytes(saved)
    assert refusal(GITEA_INSTANCE_URL=FORGE, GITEA_TOKEN_FILE=str(file)) == "credential_invalid"


def test_a_token_file_that_is_missing_a_folder_or_set_beside_a_token_is_refused(tmp_path):
    for variables in ({"GITEA_TOKEN_FILE": TOKEN}, {"GITEA_TOKEN_FILE": str(tmp_path)}):
        assert refusal(GITEA_INSTANCE_URL=FORGE, **variables) == "credential_invalid"
    assert refusal(GITEA_INSTANCE_URL=FORGE, GITEA_TOKEN=TOKEN, GITEA_TOKEN_FILE="file") == "credential_invalid"


def test_the_environments_token_goes_only_to_the_environments_forge(tea):
    tea({"name": "work", "url": FORGE, "token": "teas"})
    assert refusal(f"{FORGE}/a/b", GITEA_TOKEN=TOKEN) == "forge_missing"
    assert refusal(f"{FORGE}/a/b", GITEA_TOKEN=TOKEN, GITHUB_SERVER_URL=FORGE) == "forge_missing"
    both = {"GITEA_INSTANCE_URL": FORGE, "GITEA_TOKEN": TOKEN}
    assert login("https://other.example.test/a/b", **both) == (FORGE, TOKEN)
    assert login(arguments={"url": f"{FORGE}:443/"}, **both) == (FORGE, TOKEN)
    for other in ("https://other.example.test", f"{FORGE}:8443", FORGE.replace("https", "http")):
        assert refusal(arguments={"url": other}, **both) == "credential_missing"
        settings = Settings.load(broker_url=other, environment={"ONCEWARD_URL": FORGE, "ONCEWARD_TOKEN": TOKEN})
        with pytest.raises(UsageError, match="for another address"):
            _ = settings.broker_token


@pytest.mark.parametrize(
    "remote",
    [f"{FORGE}/git/a/b.git", "git@forge.example.test:a/b.git", "ssh://git@ssh.example.test:2222/a/b.git"],
)
def test_the_tea_login_that_matches_the_remote_is_used(tea, remote):
    tea(
        {"name": "broken", "url": "nonsense"},
        {"name": "other", "url": "https://other.example.test", "token": "other", "default": True},
        {"name": "work", "url": f"{FORGE}/git/", "token": TOKEN, "ssh_host": "ssh.example.test:22"},
    )
    assert login(remote) == (f"{FORGE}/git", TOKEN)


@pytest.mark.parametrize("url", ["http://forge.example.test", f"{FORGE}:8443", f"{FORGE}.evil.test", f"{FORGE}/other"])
def test_a_tea_token_goes_to_no_other_url(tea, url):
    tea({"name": "work", "url": FORGE, "token": TOKEN, "default": True})
    assert refusal(f"{url}/a/b") == "forge_missing"
    assert refusal(f"{FORGE}/a/b", GITEA_INSTANCE_URL=url) == "credential_missing"


def test_among_several_tea_logins_only_the_default_is_taken(tea):
    one, two = ({"name": name, "url": FORGE, "token": name} for name in ("one", "two"))
    tea(one, two)
    assert refusal(f"{FORGE}/a/b") == "login_ambiguous"
    tea(one, two | {"default": True})
    assert login(f"{FORGE}/a/b") == login() == login(GITEA_INSTANCE_URL=FORGE) == (FORGE, "two")
    tea(one | {"token": ""})
    assert refusal(f"{FORGE}/a/b") == "credential_missing"


@pytest.mark.parametrize("text", [f"logins: [{TOKEN}", f"logins: {TOKEN}", "- 1", "[" * 5000], ids=range(4))
def test_a_broken_tea_file_is_named_and_matters_only_if_it_is_needed(tea, home, text):
    tea()
    (home / ".tea/tea.yml").write_text(text)
    assert refusal(f"{FORGE}/a/b") == "tea_unreadable"
    assert login(GITEA_INSTANCE_URL=FORGE, GITEA_TOKEN=TOKEN) == (FORGE, TOKEN)


async def test_a_login_that_tea_itself_made_delivers_into_a_private_journal(project):
    add = ["login", "add", "--name", "lab", "--url", project.front.url, "--token", project.gitea.tokens["bot"]]
    subprocess.run([programs.find("tea"), *add], check=True, capture_output=True, stdin=subprocess.DEVNULL)
    project.commit()
    async with Onceward(path=project.path) as forge:
        waiting = await forge.push()
    async with Onceward(path=project.path) as forge:
        assert states(await forge.approve(waiting.operations[0].id)) == [("push", "verified")]
        folder = forge.settings.state_folder
        assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in (folder, *folder.iterdir())} == {0}


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), float("inf"), 3601, "5", True])
def test_a_bad_timeout_is_refused(timeout):
    with pytest.raises(UsageError, match="timeout"):
        Onceward(timeout=timeout)


def test_every_credential_is_known_for_scrubbing_and_none_shows_in_a_repr(tea, tmp_path):
    tea({"name": "work", "url": FORGE, "token": "secret-tea"})
    (tmp_path / "token").write_text("secret-file\n")
    environment = {
        "GITEA_TOKEN": "secret-unused",
        "ONCEWARD_TOKEN_FILE": str(tmp_path / "token"),
        "ONCEWARD_DATABASE_URL": "postgresql://u:secret%2Furl@db.example.test/d",
    }
    settings = Settings.load(
        url=FORGE, token="secret-given", database_url="password='secret dsn'", environment=environment
    )
    expected = {
        "secret-tea",
        "secret-file",
        "secret-unused",
        "secret/url",
        "secret%2Furl",
        "secret-given",
        "secret dsn",
    }
    assert set(settings.credentials()) == expected
    assert "secret" not in repr((settings, settings.login(None), settings.forge_credential, settings._tea))


@pytest.fixture
def job(project, monkeypatch):
    """The variables that Gitea's runner sets, and the token that the workflow passes."""
    monkeypatch.setenv("GITEA_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_SERVER_URL", f"{project.front.url}/")
    monkeypatch.setenv("GITHUB_RUN_ID", "7")
    monkeypatch.setenv("GITEA_TOKEN", project.gitea.tokens["bot"])


async def test_a_job_is_blocked_until_its_journal_lasts(project, job, tmp_path):
    project.commit()
    async with Onceward(path=project.path) as forge:
        blocked(await forge.push(yes=True), "journal_ephemeral")
    async with Onceward(path=project.path, home=tmp_path / "lasting") as forge:
        assert (await forge.push(yes=True)).ok


def test_the_manuals_workflow_opens_a_pull_request(project, job):
    workflow = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])["jobs"]["refresh"]
    assert list(workflow["env"]) == ["GITEA_TOKEN"]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for script in (step["run"] for step in workflow["steps"] if "run" in step):
        done = subprocess.run(
            ["bash", "-ec", script], cwd=project.path, env=environment, capture_output=True, input=b""
        )
        assert done.returncode == 0, (done.stdout, done.stderr)
    assert [(pull["title"], pull["head"]["ref"]) for pull in project.pulls()] == [("Refresh the date", "refresh/7")]


def test_reading_the_journal_imports_nothing_heavy_even_with_a_policy(tmp_path):
    (tmp_path / "onceward.toml").write_text("retention_days = 1")
    script = """
import asyncio, sys
from onceward import Onceward
async def main():
    async with Onceward(home=sys.argv[1]) as forge:
        await forge.list()
asyncio.run(main())
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", script, tmp_path], check=True, capture_output=True, text=True)
    assert not {"transitions", "aiohttp", "pygit2", "yaml", "tomllib", "re2"} & set(loaded.stdout.split())
