"""One schedule: callers at work under faults, then calm, recovery and judgement. It is a function of its seed."""

import asyncio
import itertools
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from msgspec.structs import replace

from onceward.backend import Commits, Decision
from onceward.engine.service import Service
from onceward.fsm.journal.leases import LEASE_S
from onceward.fsm.journal.operations import Query
from onceward.fsm.records import Operation
from onceward.fsm.states import SUCCEEDED, State
from onceward.fsm.values import digest
from onceward.operations.correction.plan import ORDINARY_PATCH
from onceward.operations.correction.records import PROFILES
from onceward.operations.request import Options, Request
from onceward.results import Result
from onceward.testing.clocks import VirtualLoop
from onceward.testing.simulation.invariants import TRUSTED
from onceward.testing.simulation.process import Process
from onceward.testing.simulation.record import Consent
from onceward.testing.simulation.requests import Requests
from onceward.testing.simulation.world import APPROVER, OWNER, WORKER, World

COMMANDS_PER_CALLER_MAX = 4
DURATION_S_MAX = 3600  # Of virtual time. A schedule that takes longer is stuck.
OPERATIONS_MAX = 1000
ALLOWED = (ORDINARY_PATCH, *PROFILES)
PAUSES_S = {0.0: 4, 0.2: 2, 2.0: 1, LEASE_S + 1: 3}

# What a caller may do next about an operation in each state, and how often.
_AFTER_A_WRITE = {"repeat": 3, "reconcile": 2, "resume": 1, "supersede": 3, "another": 3, "abandon": 1, "stop": 1}
_NEXT: dict[State, dict[str, int]] = {
    State.AWAITING_APPROVAL: {"approve": 16, "deny": 1, "another": 2, "repeat": 1},
    State.APPROVED: {"resume": 4, "repeat": 4, "approve": 1, "deny": 1, "another": 1, "void": 1},
    State.PREFLIGHTED: {"resume": 4, "repeat": 4, "approve": 1, "deny": 1, "another": 1, "void": 1},
    State.BLOCKED: {"resume": 4, "repeat": 1, "void": 1, "deny": 1, "stop": 5},
    State.DENIED: {"approve": 1, "resume": 1, "stop": 4},
    State.VERIFIED: {"repeat": 1, "another": 1, "stop": 10},
    State.UNCHANGED: {"stop": 1},
}


@dataclass(frozen=True)
class Outcome:
    seed: int
    violations: list[tuple[str, str]]
    trace: list[str]
    counts: Counter[str]

    def report(self) -> str:
        return "\n".join([f"Schedule {self.seed}:", *self.trace])


def simulate(seed: int) -> Outcome:
    loop = VirtualLoop()
    world = World(seed, loop.clock)
    record = world.record
    loop.set_exception_handler(lambda _, context: record.require(False, "only_our_errors", detail=context["message"]))
    try:
        playing = loop.create_task(_Schedule(world).play())
        loop.call_at(DURATION_S_MAX, loop.stop)
        playing.add_done_callback(lambda _: loop.stop())
        loop.run_forever()
        record.require(not asyncio.all_tasks(loop), "comes_to_rest", detail="a task is still running")
        if playing.done():
            playing.result()
    finally:
        loop.close()
        world.disk.close()
    tracebacks = ["".join(traceback.format_exception(error)) for error in world.errors]
    return Outcome(seed, record.violations, record.trace + tracebacks, record.counts)


class _Schedule:
    def __init__(self, world: World) -> None:
        self._world, self._record, self._requests = world, world.record, Requests(world)
        self._numbers = itertools.count(1)
        self._settle_s = world.pick({0.0: 2, 0.1: 3, 0.7: 1})

    async def play(self) -> None:
        world = self._world
        await world.clock.sleep(world.pick({0.0: 1, 5.0: 5}))  # Mostly, the forge has finished its background work.
        first = self._requests.new()
        rivals = [
            first if world.chance.random() < 0.5 else self._requests.new()
            for _ in range(world.pick({0: 11, 1: 8, 2: 1}))
        ]
        submitter = world.pick({OWNER: 5, WORKER: 2, TRUSTED: 2})
        callers = [self._work(submitter, first, 0)]
        for request in rivals:
            rival = world.pick({submitter: 3} | {OWNER: 2})
            callers.append(self._work(rival, request, world.pick({0.0: 4, 0.01: 1, 0.3: 2, LEASE_S + 1: 2})))
        await asyncio.gather(*callers)
        await self._recover()

    async def _work(self, submitter: str, request: Request, after_s: float) -> None:
        """Submit, and then go on as a person or an agent might, with the journal's state before them."""
        world, move = self._world, "repeat"
        yes = submitter == OWNER and world.chance.random() < 0.8
        keyed = world.chance.random() < 0.1
        await world.clock.sleep(after_s)
        for _ in range(COMMANDS_PER_CALLER_MAX):
            if move in ("repeat", "another"):
                request = self._requests.new() if move == "another" else request
                await self._submit(submitter, request, yes=yes, key=digest(request) if keyed else None)
            operation = self._latest(request)
            move = world.pick(_NEXT.get(operation.state, _AFTER_A_WRITE)) if operation else "repeat"
            if move == "stop":
                return
            await world.clock.sleep(world.pick(PAUSES_S))
            if world.chance.random() < 0.12:
                world.meddle()
            if operation and move == "supersede":
                request = replace(request, supersedes=operation.id)
                move = "repeat" if yes and world.chance.random() < 0.7 else move  # By flag, or by an approver.
            if operation and move not in ("repeat", "another"):
                await self._act(move, submitter, operation, request)

    async def _submit(self, submitter: str, request: Request, *, yes: bool, key: str | None) -> None:
        dry_run = self._world.chance.random() < 0.02
        options = Options(yes=yes, allow=ALLOWED if yes else (), key=key, dry_run=dry_run, settle=self._settle_s)
        line = f"{request.command}{' --yes' * yes}{' --dry-run' * dry_run}"
        if request.supersedes:
            line += f" --supersedes {self._record.name(request.supersedes)}"
        consent = Consent(OWNER, request) if yes and not dry_run else None
        commits = Commits("checkout")
        await self._command(
            submitter, line, lambda service: service.submit(request, options, commits), request, consent
        )

    async def _act(self, move: str, submitter: str, operation: Operation, request: Request) -> None:
        id, settle_s = operation.id, self._settle_s
        approver = OWNER if submitter == OWNER else self._world.pick({APPROVER: 3, OWNER: 1})

        async def void(service: Service) -> Result:
            began_s = self._world.clock.elapsed_s()
            await service.void_approvals()
            self._record.voided_s = began_s
            return Result(())

        commands: dict[str, tuple[str, Callable[[Service], Awaitable[Result]]]] = {
            "approve": (approver, lambda service: service.approve(id, Decision(allow=ALLOWED, settle=settle_s))),
            "deny": (approver, lambda service: service.deny(id, None)),
            "abandon": (approver, lambda service: service.abandon(id, None)),
            "supersede": (approver, lambda service: service.supersede(id)),
            "resume": (submitter, lambda service: service.resume(id, settle_s)),
            "reconcile": (submitter, lambda service: service.reconcile(id, settle_s)),
            "void": (OWNER, void),
        }
        actor, command = commands[move]
        consent = Consent(actor, operation.delivery) if move == "approve" else None
        await self._command(actor, f"{move} {self._record.name(id)}", command, request, consent)

    async def _command(
        self,
        caller: str,
        line: str,
        command: Callable[[Service], Awaitable[Result]],
        request: Request | None = None,
        consent: Consent | None = None,
    ) -> None:
        world, record = self._world, self._record
        process = Process(world, f"p{next(self._numbers)}", request)
        record.note(f"{process.name} is {caller}: {line}", f"command {line.split()[0]}")
        if consent:
            record.consents.append(consent)
        result = await process.run(world.callers[caller], command)
        if consent:
            consent.ended_s = world.clock.elapsed_s()
        if result is not None and not result.dry_run:
            record.reported += result.operations
            record.note(f"{process.name} reports {' '.join(each.state for each in result.operations)}")

    async def _recover(self) -> None:
        world, record = self._world, self._record
        world.hazard, world.weather.calm, world.disk.fragile = 0, True, False
        await world.forge.settle()
        await world.clock.sleep(LEASE_S + 1)
        record.note("faults stop")
        operations = self._operations()
        if any(each.unsettled for each in operations):
            await self._command(OWNER, "reconcile", lambda service: service.reconcile(None, 0))
        stranded = {each.delivery: each for each in operations if each.state in (State.APPROVED, State.PREFLIGHTED)}
        for each in stranded.values():
            await self._act("resume", OWNER, each, record.requests[each.id])
        await world.clock.sleep(1)
        operations = self._operations()
        world.transact(lambda ledger: world.judge.at_rest(ledger, operations))
        record.counts.update(f"reason {each.cause.code}" for each in operations if each.cause)
        record.counts.update(f"outcome {each.kind} {each.effect or each.state}" for each in operations)

    def _operations(self) -> list[Operation]:
        """Oldest first."""
        return self._world.transact(lambda ledger: ledger.operations.search(Query(limit=OPERATIONS_MAX)))[::-1]

    def _latest(self, request: Request) -> Operation | None:
        """Where the request's newest delivery stands: its first open operation, or else its last."""
        made = [each for each in self._operations() if self._record.requests[each.id] == request]
        delivery = [each for each in made if each.delivery == made[-1].delivery]
        return next((each for each in delivery if each.state not in SUCCEEDED), made[-1] if made else None)
