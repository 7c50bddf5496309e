"""One command in a process of its own, which can meet a mishap at each use of the journal or the network."""

import asyncio
from collections.abc import Awaitable, Callable

from onceward.callers import Caller
from onceward.engine.engine import Engine
from onceward.engine.service import Service
from onceward.fsm.errors import JournalError, OncewardError
from onceward.fsm.journal.journal import Journal, Observer
from onceward.fsm.journal.leases import LEASE_S
from onceward.fsm.journal.ledger import Ledger
from onceward.fsm.journal.store import Mode
from onceward.fsm.records import Operation
from onceward.fsm.states import State
from onceward.operations.request import Request
from onceward.providers.ports import Response
from onceward.results import Result
from onceward.testing.forge import Write
from onceward.testing.link import Link
lazy from onceward.testing.simulation.world import World

# How likely a mishap is at each kind of step. Most steps are reads, but most that matters lies around the write.
ODDS = {"read": 0.002, "look": 0.004, "commit": 0.022, "write": 0.09}
PAUSE_ODDS, PAUSES_S = 0.2, (0.001, 0.01, 0.05)  # So that processes interleave between any two transactions.
MISHAPS = {"crash": 5, "cancel": 3, "stall": 4, "meddle": 6, "outage": 2, "journal": 3, "power": 12}


class Process:
    """`request` is what any operation that it records was made from."""

    def __init__(self, world: World, name: str, request: Request | None) -> None:
        self.world, self.name, self.request = world, name, request
        self.spent: str | None = None
        self.answer: str | None = None  # What it knows of the write of that attempt.
        self._task: asyncio.Future[Result] | None = None
        self._dead = self._cancelled = self._cut_off = False
        self._stalled_until_s = 0.0

    async def run(self, caller: Caller, command: Callable[[Service], Awaitable[Result]]) -> Result | None:
        """Returns None if the caller learns nothing."""
        world, record = self.world, self.world.record
        engine = Engine(_Journal(self), _Link(self), world.policy, world.clock)
        self._task = asyncio.ensure_future(command(Service(engine, caller)))
        world.running.append(self)
        try:
            return await self._task
        except asyncio.CancelledError:
            record.require(self._dead or self._cancelled, "only_our_errors", detail="a cancellation from within")
        except OncewardError as error:
            record.note(f"{self.name} raises {error.code}", f"error {error.code}")
        except Exception as error:
            record.require(False, "only_our_errors", detail=repr(error))
            world.errors.append(error)
        finally:
            world.running.remove(self)
            if self.spent and not (self._dead or self._cut_off):
                record.spends[self.spent].answer = self.answer
        return None

    def crash(self) -> None:
        """From here on, nothing that it does reaches the journal or the forge, so no handler of its own can help."""
        self._dead = True
        self._interrupt()

    async def step(self, kind: str, moment: str) -> None:
        world = self.world
        if not self._dead and world.chance.random() < ODDS[kind] * world.hazard:
            await self._suffer(kind, moment)
        if kind != "read" and world.hazard and world.chance.random() < PAUSE_ODDS:
            await world.clock.sleep(world.chance.choice(PAUSES_S))
        if self._stalled_until_s and (left_s := self._stalled_until_s - world.clock.elapsed_s()) > 0:
            await world.clock.sleep(left_s)
        if self._dead:
            raise asyncio.CancelledError

    def committed(self, moves: list[Operation]) -> None:
        record = self.world.record
        for move in moves:
            if self.request and move.state is State.SUBMITTED:
                record.requests.setdefault(move.id, self.request)
            if move.state is State.ATTEMPT_CONSUMED:
                self.spent, self.answer = move.id, "not_sent"
            detail = " ".join(filter(None, (move.state, move.effect, move.cause.code if move.cause else None)))
            record.note(f"{self.name} records {record.name(move.id)} {move.kind}: {detail}")
            self.world.judge.moved(move)

    async def _suffer(self, kind: str, moment: str) -> None:
        world = self.world
        possible = {"journal": kind in ("look", "commit"), "power": world.disk.fragile}
        mishap = world.pick({name: weight for name, weight in MISHAPS.items() if possible.get(name, True)})
        world.record.note(f"{self.name} meets {mishap} {moment} a {kind}", f"mishap {mishap}")
        match mishap:
            case "crash":
                self.crash()
            case "cancel":
                self._cut_off |= self._cancelled  # A second one interrupts the clean-up after the first.
                self._cancelled = True
                self._interrupt()
                await asyncio.sleep(0)
            case "stall":
                self._stalled_until_s = world.clock.elapsed_s() + LEASE_S * world.chance.choice((0.3, 1.2, 3))
            case "meddle":
                world.meddle()
            case "outage":
                world.weather.begin_outage()
            case "journal":  # After a commit, this is one whose outcome is unknown.
                self._cut_off = True
                raise JournalError("journal_unavailable", "The journal cannot be reached.")
            case "power":
                for process in world.running:
                    process.crash()
                world.disk.lose_power(world.chance)

    def _interrupt(self) -> None:
        assert self._task is not None
        self._task.cancel()


class _Journal(Journal):
    def __init__(self, process: Process) -> None:
        super().__init__(process.world.disk, inline=True)
        self._process = process

    async def transact[T](self, work: Callable[[Ledger], T], mode: Mode, observer: Observer | None = None) -> T:
        if mode in ("read", "rehearsal"):
            await self._process.step("look", "before")
            return await super().transact(work, mode, observer)
        moves: list[Operation] = []
        await self._process.step("commit", "before")
        result = await super().transact(work, mode, moves.append)
        self._process.committed(moves)
        await self._process.step("commit", "after")
        for move in moves:  # Only now does the process learn that it committed.
            if observer:
                observer(move)
        return result


class _Link(Link):
    def __init__(self, process: Process) -> None:
        super().__init__(process.world.forge, process.world.weather)
        self._process = process

    async def read(self, path: str) -> Response:
        await self._process.step("read", "before")
        response = await super().read(path)
        await self._process.world.weather.delay()  # What it says may be stale by the time it arrives.
        return response

    async def send(self, write: Write) -> Response:
        process = self._process
        process.answer = None
        process.world.judge.sending(process.spent, write)  # It could land from here on, however long the sender stalls.
        await process.step("write", "before")
        process.world.record.note(f"{process.name} sends {write.kind} to {write.place}", f"write {write.kind}")
        response = await super().send(write)
        await process.step("write", "after")
        if response.status == 429:
            process.answer = "refused"
        elif write.landed and response.status < 300 and response.body[:1] != b"<":
            process.answer = "acknowledged"
        return response
