import io
import json
import signal
import urllib.parse
from socket import create_connection
from types import SimpleNamespace

import pytest

from onceward import OncewardError, Result
from onceward.demo.story import Story
from onceward.terminal import Screen
from support.commands import finish, onceward, start


def test_the_demo_ignores_the_users_settings_leaves_a_delivery_waiting_and_cleans_up(tmp_path, home):
    (home / ".gitconfig").write_text("[commit]\ngpgsign = true\n[gpg]\nprogram = false\n")
    (scratch := tmp_path / "scratch").mkdir()
    theirs = {"ONCEWARD_HOME": tmp_path / "theirs", "ONCEWARD_URL": "wrong", "GITEA_TOKEN": "wrong", "GIT_DIR": "wrong"}
    with start("demo", "--keep", cwd=tmp_path, env=theirs | {"TMPDIR": scratch}) as demo:
        try:
            told = json.loads(demo.stdout.readline())
            assert "error" not in told, told
            queue = onceward("approve", env={"ONCEWARD_URL": told["page"], "ONCEWARD_TOKEN": told["token"]})
        finally:
            demo.send_signal(signal.SIGTERM)
            ran = finish(demo)

    steps = [(step["exit_code"], step["writes"]) for step in told["steps"]]
    assert steps == [(0, 2), (0, 0), (0, 3), (3, 0), (4, 0), (0, 1), (4, 0)]
    assert (queue.code, {each["submitter"] for each in queue.operations}) == (4, {"agent-1"})
    assert ran.code == 0
    assert all(part in ran.stderr for part in ("reconciling", "Its receipt:", "one pull request", told["token"]))
    assert list(tmp_path.rglob("*")) == [scratch]
    for url in (told["page"], told["gitea"]):
        with pytest.raises(ConnectionRefusedError):
            create_connection(("127.0.0.1", urllib.parse.urlsplit(url).port))


def test_the_demo_fails_if_a_result_is_not_as_told():
    stage = SimpleNamespace(
        front=SimpleNamespace(writes=list, break_next=lambda *_: None),
        git=lambda *_: "",
        commit=lambda *_: "",
        onceward=lambda *_: (0, Result(())),
    )
    with pytest.raises(OncewardError, match="expected that push is verified, pr is verified"):
        Story(stage, Screen(io.TextIOWrapper(io.BytesIO(), "utf-8"))).tell()
