"""What a person at a terminal sees and is asked."""

import pytest

from support.commands import onceward
from support.terminals import Terminal

DELIVER = ("deliver", "--title", "Title", "--body", "Body.")
APPROVE = "Approve and send? [yes/no/later] "
ALLOW = "Allow this? [yes/no/later] "
PATCHES = "Show the patches? [yes/NO] "

pytestmark = pytest.mark.usefixtures("configured")


def test_it_previews_asks_for_each_finding_and_shows_the_states_passed(project):
    project.commit({"CODEOWNERS": "* @ada\n", ".gitea/workflows/ci.yml": "on: push\n"}, "Own everything")
    with Terminal(*DELIVER, cwd=project.path) as terminal:
        terminal.answer(PATCHES, "y\n")
        terminal.answer(ALLOW, "y\n")
        terminal.answer(ALLOW, "yes\n")
        terminal.answer(APPROVE, "\n")  # A slip of the finger decides nothing.
        terminal.await_text(APPROVE)
        assert project.front.writes() == []
        terminal.answer("", "y\n")
        ran = terminal.finish()
    assert (ran.code, ran.states) == (0, [("push", "verified"), ("pr", "verified")])
    for part in (project.front.url, "bot", "Own everything", "CODEOWNERS", "│ Body.", "│ +on: push"):
        assert part in terminal.text
    assert terminal.text.count("preflighted → attempt_consumed → verifying → verified\n") == 2
    approval = onceward("show", ran.operations[0]["id"]).operations[0]["receipt"]["approval"]
    assert (approval["method"], len(approval["allowed"])) == ("terminal", 2)


def test_ctrl_c_and_the_end_of_input_leave_it_waiting_and_no_denies_it(project):
    project.commit()
    with Terminal("push", cwd=project.path) as terminal:
        terminal.interrupt(PATCHES)
        interrupted = terminal.finish()
    assert (interrupted.code, interrupted.states) == (4, [("push", "awaiting_approval")])
    for typed, code, state in (("\x04", 4, "awaiting_approval"), ("n\n", 3, "denied")):
        with Terminal("approve", interrupted.operations[0]["id"]) as terminal:
            terminal.answer(PATCHES, "\n")
            terminal.answer(APPROVE, typed)
            ran = terminal.finish()
        assert (ran.code, ran.states) == (code, [("push", state)])
    assert project.front.writes() == []


async def test_the_queue_is_walked_oldest_first_and_an_edit_is_shown_as_a_diff(project, forge):
    project.commit()
    assert (await forge.deliver(title="Title", body="Kept.\nOld.", yes=True)).ok
    await forge.pr_body(body="Kept.\nNew.")
    await forge.comment(note="Not yet.")
    with Terminal("approve") as terminal:
        terminal.answer(APPROVE, "y\n")
        terminal.answer(APPROVE, "later\n")
        ran = terminal.finish()
    assert (ran.code, ran.states) == (4, [("pr-body", "verified"), ("comment", "awaiting_approval")])
    assert all(line in terminal.text for line in ("│  Kept.\n", "│ -Old.\n", "│ +New.\n"))


def test_nobodys_text_can_move_the_cursor_or_start_a_line_of_its_own(project):
    forged = "FORGED\x1b[2J\x9b\u202e\rFORGED"
    project.git("config", "user.name", "FORGED\x1b[2J")
    project.commit({f"a\n{forged}": f"{forged}\n"}, forged)
    body = f"{forged}\nFORGED\u2028{'FORGED ' * 40}\n{'漢FORGED' * 40}"
    with Terminal("deliver", "--title", "FORGED " * 30, "--body", body, cwd=project.path, columns=60) as terminal:
        terminal.answer(PATCHES, "y\n")
        terminal.interrupt("[yes/no/later] ")
        assert terminal.finish().code == 4
    lines = terminal.text.replace("\r\x1b[K", "\n").split("\n")
    assert all(line.isprintable() for line in lines)
    theirs = [line for line in lines if "FORGED" in line]
    assert all(line.startswith("  ") and len(line) + line.count("漢") <= 60 for line in theirs)
    assert r"│ FORGED\x1b[2J\x9b\u202e\rFORGED" in terminal.text
