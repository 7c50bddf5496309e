"""All that the processes of one schedule share: the forge, the journal, the grants and the other people."""

import random
from collections.abc import Callable, Mapping

from onceward.callers import Caller
from onceward.engine import granting
from onceward.fsm.clock import Clock
from onceward.fsm.journal.grants import Grant, Role
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.store import Mode
from onceward.operations.policy import Policy, StandingApproval
from onceward.testing.forge import ModelForge
from onceward.testing.simulation.disk import Disk
from onceward.testing.simulation.invariants import TRUSTED, Judge
from onceward.testing.simulation.record import Record
from onceward.testing.simulation.weather import Weather
lazy from onceward.testing.simulation.process import Process

BRANCH = "work"
OWNER, WORKER, APPROVER = "owner", "worker", "approver"
_ROLES: dict[str, Role] = {WORKER: "worker", TRUSTED: "worker", APPROVER: "approver"}
_RULE = StandingApproval(
    name="trusted", workers=(TRUSTED,), repositories=("*",), branches=("*",), kinds=("*",), force_ours=True
)


class World:
    def __init__(self, seed: int, clock: Clock) -> None:
        self.chance, self.clock = random.Random(seed), clock
        self.hazard = self.pick({0.5: 2, 1.0: 5, 2.0: 2})  # Scales the odds of a mishap.
        self.record = Record(clock)
        self.weather = Weather(self.chance, self.record)
        self.forge = ModelForge(clock)
        self.home = self.forge.create("ada/project")
        self.disk = Disk(clock.now, fragile=self.chance.random() < 0.15)
        approval_life_s = self.pick({8.0: 1, 86400.0: 2})
        self.policy = Policy(approval_expiry_hours=approval_life_s / 3600, standing_approvals=(_RULE,))
        self.judge = Judge(self.record, self.forge, self.home, approval_life_s)
        self.running: list[Process] = []
        self.errors: list[Exception] = []
        self.callers = {OWNER: Caller(OWNER)} | self.transact(_grant_all, "durable")

    def pick[T](self, weights: Mapping[T, float]) -> T:
        return self.chance.choices(list(weights), list(weights.values()))[0]

    def transact[T](self, work: Callable[[Ledger], T], mode: Mode = "read") -> T:
        """Use the journal from a process that meets no mishap."""
        return self.disk.transact(lambda sql: work(Ledger(sql)), mode)

    def meddle(self) -> None:
        """Somebody else acts, on the forge or on a grant."""
        home = self.home
        pull = next(iter(home.open_pulls(BRANCH)), None)
        deeds = {"push": 3.0, "revoke": 3, "edit the source": 0.5, "protect": 0.5}
        if pull:
            deeds |= {"close": 1, "merge": 1, "comment": 1, "add to the body": 2, "edit our section": 1}
            deeds |= {"edit a comment": 2} if pull.comments else {}
        elif BRANCH in home.branches:
            deeds["open a pull request"] = 3
        deed = self.pick(deeds)
        self.record.note(f"somebody goes to {deed}", f"deed {deed}")
        match deed, pull:
            case "push", _:
                home.commit(BRANCH)
            case "revoke", _:
                name = self.chance.choice(list(_ROLES))
                self.transact(lambda ledger: granting.revoke(ledger, name), "durable")
                self.record.revoked.add(name)
                self.record.note(f"the grant of {name} is revoked")
            case "edit the source", _:
                home.edit(home.issues[1], home.issues[1].body + " More.")
            case "protect", _:
                home.protected.add(BRANCH)
            case _, None:
                home.open_pull(BRANCH, title="Their work")
            case "close", pull:
                home.close(pull)
            case "merge", pull:
                home.merge(pull)
            case "comment", pull:
                home.comment(pull, f"Remark {len(pull.comments)}.")
            case "add to the body", pull:
                home.edit(pull, pull.body + "\n\nTheir words.")
            case "edit our section", pull:
                home.edit(pull, pull.body.replace("Body", "Their body"))
            case _, pull:
                comment = self.chance.choice(pull.comments)
                home.edit(comment, comment.body + " Their words.")


def _grant_all(ledger: Ledger) -> dict[str, Caller]:
    grants = [Grant(id=name, name=name, role=role, expires_at=ledger.now + 86400) for name, role in _ROLES.items()]
    for grant in grants:
        ledger.grants.add(grant, token=grant.name)
    return {grant.name: Caller(grant.name, grant) for grant in grants}
