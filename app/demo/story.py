"""The demo's scenes. Each prints what a real command returned, and fails unless that is what it announced."""

import shlex
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import msgspec

from onceward.cli import words
from onceward.demo.stage import REPOSITORY, Stage, expect
from onceward.fsm.states import State
from onceward.results import OperationView, Result
from onceward.terminal import Screen, visible

COLUMNS = 78
TITLE = "Round totals to cents"
CORRELATION = "review-1"


class Step(msgspec.Struct, frozen=True):
    command: str
    exit_code: int
    writes: int  # As the proxy counted them.
    operations: tuple[OperationView, ...]


class _Granted(msgspec.Struct):
    token: str


class Story:
    def __init__(self, stage: Stage, screen: Screen) -> None:
        self._stage, self._screen = stage, screen
        self._scenes = 0
        self.steps: list[Step] = []

    def tell(self) -> None:
        self._repeat(self._lose_an_answer())
        self._rework()
        self._correct()
        self._say(
            f"{len(self.steps)} commands and one lost answer came to {len(self._stage.front.writes())} writes: "
            "each approved, sent once, read back and given a receipt."
        )
        self._screen.lines([""])

    @contextmanager
    def with_a_broker(self) -> Iterator[dict[str, str]]:
        """Leave a worker's delivery waiting, and give what an approver needs to see it."""
        stage = self._stage
        self._scene("Your turn", "A worker with no Gitea token submits to a broker. Only an approver can send it.")
        worker, approver = (
            stage.onceward(["grant", name, "--role", role], _Granted)[1].token
            for name, role in (("agent-1", "worker"), ("you", "approver"))
        )
        stage.git("switch", "--create", "agent/checks", "origin/main")
        stage.commit("test_sums.py", "def test_cents_add_up():\n    assert 10 + 20 == 30\n", "Add a first test")
        workflow = "on: push\njobs:\n  test:\n    runs-on: ubuntu-latest\n    steps:\n      - run: pytest\n"
        stage.commit(".gitea/workflows/test.yml", workflow, "Run the tests on each push")
        with stage.broker() as url:
            argv = ["deliver", "--title", "Run tests in CI", "--body", "Adds a test and a workflow that runs it."]
            waiting = dict.fromkeys(("push", "pr"), State.AWAITING_APPROVAL)
            self._run(argv, waiting, writes=0, settings={"ONCEWARD_URL": url, "ONCEWARD_TOKEN": worker})
            entry = {"page": f"{url}/", "token": approver, "gitea": f"{stage.gitea.url}/{REPOSITORY}/pulls"}
            self._say("Open the page and sign in with the token. Ctrl-C ends the demo and deletes all of it.")
            self._screen.lines(f"    {name:6} {self._screen.style(value, bold=True)}" for name, value in entry.items())
            yield entry

    def _lose_an_answer(self) -> list[str]:
        stage = self._stage
        self._scene(
            "The forge's answer is lost",
            "A bot delivers a branch. Gitea opens the pull request, and the proxy hangs up before the answer gets "
            "back. Sending it again could make a second one, and giving up would report a failure that was none.",
        )
        stage.git("switch", "--create", "round-totals")
        commit = stage.commit("totals.py", "def total(prices):\n    return round(sum(prices), 2)\n", TITLE)
        stage.front.break_next("POST", "/pulls", "drop")
        argv = ["deliver", "--title", TITLE, "--body", "Totals showed 0.30000000000000004.", "--yes"]
        push, pr = map(self._shown, self._run(argv, {"push": State.VERIFIED, "pr": State.VERIFIED}, writes=2))
        assert push.history
        assert pr.history
        expect(State.RECONCILING in [step.target for step in pr.history], "the pull request was found by reading")
        self._say("The states that each passed. With no answer, the pr was found by reading:")
        for kind, history in (("push", push.history), ("pr", pr.history)):
            path = f" {self._screen.symbol('→')} ".join([history[0].source, *(step.target for step in history)])
            rows = textwrap.wrap(path, COLUMNS, initial_indent=f"  {kind:11}", subsequent_indent=" " * 13)
            self._screen.lines(rows)
        assert pr.receipt
        self._screen.lines(["", "Its receipt:", *words.receipt(self._screen, pr.receipt), ""])
        self._the_one_pull_request(commit)
        return argv

    def _repeat(self, argv: list[str]) -> None:
        self._scene("The same command again", "Agents retry. What is already so is left alone.")
        self._run(argv, {"push": State.UNCHANGED, "pr": State.UNCHANGED}, writes=0)

    def _rework(self) -> None:
        self._scene(
            "Rework",
            "The branch has a new commit and an open pull request. So deliver now pushes, updates its own section "
            "of the body, and posts one handoff comment.",
        )
        code = "from decimal import Decimal\n\n\ndef total(prices):\n    return sum(map(Decimal, prices))\n"
        commit = self._stage.commit("totals.py", code, "Add prices as decimals")
        argv = ["deliver", "--title", TITLE, "--body", "Totals are exact decimals.", "--note", "It now uses Decmial."]
        verified = dict.fromkeys(("push", "pr-body", "comment"), State.VERIFIED)
        self._run([*argv, "--correlation", CORRELATION, "--yes"], verified, writes=3)
        self._the_one_pull_request(commit)
        self._the_one_comment("Decmial")

    def _correct(self) -> None:
        self._scene(
            "A correction",
            "The note has a typo. Gitea cannot make an edit depend on the comment's present text, so by default "
            "Onceward will not edit, even with --yes.",
        )
        argv = ["correct", "--correlation", CORRELATION, "--note", "It now uses Decimal."]
        (blocked,) = self._run([*argv, "--yes"], {"correction": State.BLOCKED}, writes=0)
        expect(blocked.reason == "capability_unsupported", "it is blocked for want of an atomic edit")
        self._say("The bot asks for one ordinary edit, and an approver grants it by name.")
        self._screen.lines([""])
        (waiting,) = self._run([*argv, "--accept-ordinary-patch"], {"correction": State.AWAITING_APPROVAL}, writes=0)
        self._run(["approve", str(waiting.id), "--allow", "ordinary-patch"], {"correction": State.VERIFIED}, writes=1)
        self._the_one_comment("Decimal")

    def _run(
        self, argv: list[str], states: Mapping[str, State], *, writes: int, settings: Mapping[str, str] | None = None
    ) -> tuple[OperationView, ...]:
        screen, before = self._screen, len(self._stage.front.writes())
        screen.lines(screen.style(row, "cyan", bold=True) for row in _as_typed(argv))
        exit_code, result = self._stage.onceward(argv, Result, settings)
        sent = len(self._stage.front.writes()) - before
        tally = screen.style(f"Exit code {exit_code}. The proxy saw {words.count(sent, 'write')}.", dim=True)
        screen.lines([*words.outcome(screen, result), tally, ""])
        told = ", ".join(f"{kind} is {state}" for kind, state in states.items())
        expect([(each.kind, each.state) for each in result.operations] == list(states.items()), told)
        expect(sent == writes, f"the proxy sees {words.count(writes, 'write')}")
        self.steps.append(Step(shlex.join(["onceward", *argv]), exit_code, sent, result.operations))
        return result.operations

    def _shown(self, operation: OperationView) -> OperationView:
        return self._stage.onceward(["show", str(operation.id)], Result)[1].operations[0]

    def _the_one_pull_request(self, commit: str) -> None:
        pulls = self._stage.read("pulls?state=all")
        expect([pull["head"]["sha"] for pull in pulls] == [commit], "Gitea has one pull request, at the new commit")
        (pull,) = pulls
        found = f"#{pull['number']} {pull['title']}, by {pull['user']['login']}, at {commit[: words.DIGITS_SHOWN]}"
        self._screen.lines(["Gitea itself lists one pull request:", f"  {visible(found)}", ""])

    def _the_one_comment(self, word: str) -> None:
        bodies = [comment["body"] for comment in self._stage.read("issues/1/comments")]
        expect([word in body for body in bodies] == [True], f"Gitea has one comment, which says {word}")
        self._screen.lines(["The pull request has one comment:", *self._screen.quoted(bodies[0]), ""])

    def _scene(self, title: str, introduction: str) -> None:
        self._scenes += 1
        heading = f"{self._scenes}. {title} ".ljust(COLUMNS, self._screen.symbol("─"))
        self._screen.lines([self._screen.style(heading, bold=True)])
        self._say(introduction)
        self._screen.lines([""])

    def _say(self, text: str) -> None:
        self._screen.lines(textwrap.wrap(text, COLUMNS))


def _as_typed(argv: Iterable[str]) -> list[str]:
    """The command line, continued before a flag where it would be too long."""
    rows = ["$ onceward"]
    for part in shlex.join(argv).replace(" --", "\n--").splitlines():
        if len(rows[-1]) + len(part) + len("  \\") > COLUMNS:
            rows[-1:] = [f"{rows[-1]} \\", "   "]
        rows[-1] += f" {part}"
    return rows
