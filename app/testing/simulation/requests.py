"""Where a schedule begins, and what its callers ask for."""

import itertools

from onceward.operations.correction.records import REFERENCE_KEPT, REFERENCE_NEUTRALIZATION, STRICT
from onceward.operations.request import Request
from onceward.operations.text import handoff, section
from onceward.testing.checkout import Checkout
from onceward.testing.forge import BOT
from onceward.testing.simulation.world import BRANCH, World

CORRELATION = "c-1"
# The commands that make sense at each stage of the work, and how often each is chosen.
STAGES: dict[str, dict[str, float]] = {
    "committed": {"push": 1, "deliver": 1},
    "pushed": {"pr": 5, "deliver": 1, "push": 1},
    "opened": {"pr-body": 4, "comment": 4, "deliver": 3, "push": 0.5},
    "commented": {"correct": 8, "comment": 1},
}


class Requests:
    def __init__(self, world: World) -> None:
        self._world, self._numbers = world, itertools.count(1)
        self._stage = world.pick({"committed": 2, "pushed": 2, "opened": 4, "commented": 1.5})
        self._source = world.pick({None: 2, 1: 1})
        self._checkout = Checkout(world.forge.graph, world.home, BRANCH)
        self._set_the_stage()

    def new(self) -> Request:
        world, number = self._world, next(self._numbers)
        command = world.pick(STAGES[self._stage])
        body, note = f"Body {number}.", f"Note {number}."
        arguments: dict[str, object] = {}
        if command in ("push", "deliver"):
            arguments |= self._work_on()
        if command in ("pr", "deliver"):
            arguments["title"] = "The work"
        if command in ("pr", "pr-body", "deliver"):
            arguments["body"] = body
        if command in ("comment", "correct", "deliver"):
            arguments |= {"note": note, "correlation": world.pick({CORRELATION: 3, "c-2": command != "correct"})}
        if command == "pr-body":
            arguments["overwrite"] = world.chance.random() < 0.2
        if command == "correct":
            profile = world.chance.choice((REFERENCE_KEPT, REFERENCE_NEUTRALIZATION)) if self._source else STRICT
            unlink = profile == REFERENCE_NEUTRALIZATION
            arguments |= {"accept_ordinary_patch": True, "profile": profile, "unlink_source": unlink}
        world.record.note(f"request {number} is {command} {arguments}")
        return Request(command=command, arguments=arguments, worktree=self._checkout.worktree(), source=self._source)

    def _work_on(self) -> dict[str, object]:
        """Add a commit, or sometimes rebase."""
        checkout, home, chance = self._checkout, self._world.home, self._world.chance
        rebases = BRANCH in home.branches and chance.random() < 0.15
        if rebases:
            checkout.head = home.branches["main"]
        checkout.commit()
        return {"force_with_lease": chance.choice(("ours", home.branches[BRANCH]))} if rebases else {}

    def _set_the_stage(self) -> None:
        home, reached = self._world.home, list(STAGES).index(self._stage)
        home.open_issue("The task", "Do it.")
        if self._world.chance.random() < 0.1:  # Enough pull requests of other people for a second page.
            self._world.forge.page_items_max = 2
            for branch in ("one", "two"):
                home.commit(branch)
                home.open_pull(branch, title="Other work")
        commit = self._checkout.commit()
        self._world.record.note(f"the work is {self._stage}")
        if reached >= 1:
            home.push(BRANCH, commit, user=BOT)
        if reached >= 2:
            pull = home.open_pull(BRANCH, title="The work", body=section.render("Body 0.", commit), user=BOT)
        if reached >= 3:
            written = handoff.Handoff(
                correlation=CORRELATION,
                labels=handoff.DEFAULT_LABELS,
                status="ready-for-review",
                head=commit,
                evidence="none",
                source=self._source,
                source_linked=self._source is not None,
                note="Note 0.",
            )
            home.comment(pull, handoff.render(written), user=BOT)
