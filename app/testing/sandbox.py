"""The ordinary library, with a model of everything around it."""

from collections.abc import Mapping
from typing import Unpack

from onceward.backend import Backend, Commits, Watcher
from onceward.callers import Caller
from onceward.engine.engine import Engine
from onceward.engine.service import Service
from onceward.fsm.journal.journal import Journal
from onceward.fsm.journal.sqlite import SqliteStore
from onceward.library import Common, Onceward
from onceward.operations.policy import Policy
from onceward.operations.request import Options, Request, checked
from onceward.results import Result
from onceward.testing.checkout import Checkout
from onceward.testing.clocks import SkippingClock
from onceward.testing.faults import Faults
from onceward.testing.forge import BOT, ModelForge
from onceward.testing.link import Link


class Sandbox(Onceward):
    """An `Onceward` whose forge, checkout, journal and clock are in memory. The engine is the real one.

    It opens no file and no socket, whatever the environment says. Its journal is gone once it is closed.
    """

    def __init__(
        self,
        repository: str = "ada/project",
        *,
        branch: str = "work",
        policy: Policy | None = None,
        on_progress: Watcher | None = None,
    ) -> None:
        super().__init__(on_progress=on_progress)
        self.clock, self.faults = SkippingClock(), Faults()
        self.forge = ModelForge(self.clock)
        self.repository = self.forge.create(repository)
        self.checkout = Checkout(self.forge.graph, self.repository, branch)
        self._policy = policy or Policy()

    async def submit(self, command: str, arguments: Mapping[str, object], **common: Unpack[Common]) -> Result:
        asked: dict[str, object] = dict(common)
        waits, worktree = asked.pop("wait", False), self.checkout.worktree(common.get("branch"))
        options = {name: asked.pop(name) for name in Options.__struct_fields__ if name in asked}
        asked = {name: value for name, value in asked.items() if name not in ("branch", "remote")}
        request = checked(asked | {"command": command, "arguments": dict(arguments), "worktree": worktree}, Request)
        result = await self.backend.submit(request, checked(options, Options), Commits("checkout"))
        id = result.operations[0].id
        return await self.wait(id) if waits and id and result.exit_code == 4 else result

    async def _connect(self) -> Backend:
        journal = Journal(SqliteStore(None, self.clock.now), inline=True)
        engine = Engine(journal, Link(self.forge, self.faults), self._policy, self.clock)
        self._open.push_async_callback(engine.close)
        self._open.push_async_callback(self.forge.settle)
        return Service(engine, Caller(BOT), self._on_progress)
