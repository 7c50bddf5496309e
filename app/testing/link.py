"""One account's way to the model forge: the engine's `Forges`, with a `Transport` and a `Clone` behind it."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence

from onceward.fsm.attempts import Answer, Permit
from onceward.providers.git.remotes import RemoteAddress
from onceward.providers.ports import Commit, History, NoResponse, RefUpdate, Response
from onceward.testing import api
from onceward.testing.faults import Fault, Faults
from onceward.testing.forge import BOT, URL, ModelForge, Write

TRAVEL_S = 0.02  # How long a write takes to reach the forge.
_HTML = {"content-type": "text/html"}


class Link:
    url = URL
    credentials: Sequence[str] = ()

    def __init__(self, forge: ModelForge, faults: Faults, user: str = BOT) -> None:
        self.forge, self.faults, self.user = forge, faults, user

    def transport(self, remote: RemoteAddress | None) -> Link:
        return self

    async def clone(self, url: str, ref: str, upload: Callable[[], Awaitable[bytes | None]]) -> ModelClone:
        return ModelClone(self)

    async def close(self) -> None:
        pass

    async def request(
        self, method: str, path: str, *, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Response:
        return await (self.read(path) if method == "GET" else self.send(api.parse_write(method, path, body or b"")))

    async def read(self, path: str) -> Response:
        fault = self.faults.for_read()
        return _spoiled(fault) if fault else api.read(self.forge, self.user, path)

    async def send(self, write: Write) -> Response:
        fault = self.faults.for_write()
        if fault is not Fault.UNREACHABLE:
            self.forge.writes.append(write)
        if fault in (Fault.UNREACHABLE, Fault.REFUSED, Fault.LOST_REQUEST):
            write.landed = False
            return _spoiled(fault)
        arriving = asyncio.create_task(self._arrive(write, self.faults.late_s if fault is Fault.LATE else TRAVEL_S))
        self.forge.arriving.append(arriving)
        if fault is Fault.LATE:
            return _spoiled(fault)
        response = await asyncio.shield(arriving)
        return _spoiled(fault) if fault else response

    async def _arrive(self, write: Write, after_s: float) -> Response:
        await self.forge.clock.sleep(after_s)
        response = await api.apply(self.forge, self.user, write)
        write.landed = response.status in (200, 201)
        return response


def _spoiled(fault: Fault) -> Response:
    match fault:
        case Fault.UNREACHABLE:
            raise NoResponse("it takes no connection", sent=False)
        case Fault.REFUSED:
            return Response(429, _HTML, b"<h1>Too Many Requests</h1>")
        case Fault.GARBLED:
            return Response(200, _HTML, b"<h1>Sign in</h1>")
        case Fault.BAD_GATEWAY:
            return Response(502, _HTML, b"<h1>Bad Gateway</h1>")
        case _:
            raise NoResponse("the connection closed with no answer", sent=True)


class ModelClone:
    """It shares the forge's graph, so it has every commit. It has no hook and no tracking ref."""

    def __init__(self, link: Link) -> None:
        self._link, self._graph = link, link.forge.graph

    async def obtain(self, repository: str, ref: str, commit: str) -> None:
        pass

    async def deepen(self, repository: str, ref: str) -> None:
        pass

    async def keeps_lfs_elsewhere(self, repository: str, commit: str) -> bool:
        return False

    async def descends(self, commit: str, ancestor: str) -> bool:
        return self._graph.descends(commit, ancestor)

    async def commits(self, tip: str, without: Sequence[str]) -> tuple[Commit, ...]:
        return tuple(node.commit for node in self._graph.between(tip, without))

    async def scan[T](self, tip: str, without: Sequence[str], review: Callable[[History], T]) -> T:
        return review((node.commit, node.changes()) for node in self._graph.between(tip, without))

    async def patches(self, tip: str, without: Sequence[str]) -> str:
        return "".join(
            f"--- /dev/null\n+++ b/{path}\n" + "".join(f"+{line}\n" for line in text.splitlines())
            for node in self._graph.between(tip, without)
            for path, text in node.files.items()
        )

    async def run_pre_push(self, update: RefUpdate, old: str | None) -> bool:
        return False

    def connect(self, update: RefUpdate) -> ModelPushLine:
        return ModelPushLine(self._link, update)

    async def track(self, update: RefUpdate) -> None:
        pass


class ModelPushLine:
    """Like Git, it compares the old commit twice: before it sends, and again on the forge."""

    def __init__(self, link: Link, update: RefUpdate) -> None:
        self._link, self._update = link, update

    async def ready(self) -> None:
        pass

    async def send(self, permit: Permit, old: str | None) -> Answer:
        permit.redeem()
        repository, branch = self._update.repository, self._update.branch
        if self._link.forge.repositories[repository.lower()].branches.get(branch) != old:
            return Answer("not_sent", "The branch is not at the approved commit.")
        try:
            answer = await self._link.send(
                Write("push", repository, branch, {"old": old, "commit": self._update.commit})
            )
        except NoResponse as failure:
            return Answer("uncertain" if failure.sent else "not_sent", f"The forge gave no answer: {failure.cause}.")
        if 400 <= answer.status < 500:
            return Answer("refused", "The forge declined the push.")
        return Answer("uncertain", "The answer was garbled.") if answer.headers == _HTML else Answer("acknowledged")

    def close(self) -> None:
        pass
