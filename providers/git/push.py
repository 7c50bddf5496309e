"""A push that connects early, and passes `push_negotiation` only with a permit and the expected old commit."""

import asyncio
import functools
import threading
from concurrent.futures import Future
from pathlib import Path

import pygit2
from pygit2.remotes import PushUpdate

from onceward.fsm.attempts import Answer, Permit
from onceward.fsm.errors import Refusal
from onceward.providers.git.history import load_commit
from onceward.providers.git.network import Callbacks, Endpoint, stand_in, status_of
from onceward.providers.git.store import NO_COMMIT, opened, promise, start
from onceward.providers.ports import RefUpdate

# A server may close an idle connection, and a write on a closed one would be needlessly uncertain.
PARKED_S_MAX = 2.0
_REFUSING_STATUSES = frozenset({400, 401, 403, 404, 409, 413, 422, 423, 429})


class GitPushLine:
    def __init__(self, path: str | Path, endpoint: Endpoint, update: RefUpdate) -> None:
        self._connect = functools.partial(_Connection, path, endpoint, update)
        self._connection = self._connect()
        self._closed = self._used = False

    async def ready(self) -> None:
        if refusal := await asyncio.wrap_future(self._connection.parked):
            raise refusal

    async def send(self, permit: Permit, old: str | None) -> Answer:
        permit.redeem()
        if self._used:
            raise RuntimeError("A push line sends once.")
        self._used = True
        try:
            answer = await self._connection.release(old)
            if answer.outcome == "not_sent" and not self._closed:
                # No resend: the early connection has ended without passing negotiation, so it carried no command.
                self._connection = self._connect()
                answer = await self._connection.release(old)
            return answer
        finally:
            self.close()

    def close(self) -> None:
        self._closed = True
        self._connection.hang_up()


class _Connection(Callbacks):
    """One call of libgit2's push, in its own thread. Nothing is written before `push_negotiation` returns."""

    def __init__(self, path: str | Path, endpoint: Endpoint, update: RefUpdate) -> None:
        super().__init__(endpoint)
        self.parked: Future[Refusal | None] = promise()
        self._gate = threading.Condition()
        self._expected: str | None = None
        self._hung_up = self._passed = False
        self._update, self._ref = update, f"refs/heads/{update.branch}"
        self._report: Answer | None = None
        self._answer = start(lambda: self._push(path, update))

    async def release(self, old: str | None) -> Answer:
        with self._gate:
            self._expected = old or NO_COMMIT
            self._gate.notify()
        return await asyncio.wrap_future(self._answer)

    def hang_up(self) -> None:
        with self._gate:
            self._hung_up = True
            self._gate.notify()

    def push_negotiation(self, updates: list[PushUpdate]) -> None:
        if not self.signed_in:
            # Only the request for credentials shows which URL answered. Gitea always makes it for a push.
            raise Refusal(
                "forge_unreadable",
                f"{self.endpoint.url} took a push without asking for the token, so it may not be the forge. "
                "Check GITEA_INSTANCE_URL and any proxy in front of it.",
            )
        if [(update.dst_refname, str(update.dst)) for update in updates] != [(self._ref, self._update.commit)]:
            message = "Git would move another ref, or to another commit, than the approved one. Rename the branch."
            raise Refusal("input_refused", message, lasting=True)
        self.parked.set_result(None)
        [found] = (str(update.src) for update in updates)
        with self._gate:
            self._gate.wait_for(lambda: self._expected or self._hung_up, PARKED_S_MAX)
            if self._hung_up or self._expected is None:
                raise Refusal("push_closed", "The connection was closed before anything was sent.")
            if found != self._expected:
                raise Refusal("head_moved", f"The branch is {_place(found)}, and should be {_place(self._expected)}.")
            self._passed = True

    def custom_headers(self) -> list[str] | None:
        # libgit2 packs between the handshake and the write. With this, the write opens a connection of its own.
        return ["Connection: close"] if self._update.bulky else None

    def push_update_reference(self, refname: str, message: str | None) -> None:
        if message is None:
            self._report = Answer("acknowledged")
        else:
            words = self.sideband.decode(errors="replace")
            self._report = Answer("refused", self.endpoint.scrub(f"{message}. {words}"))

    def _push(self, path: str | Path, update: RefUpdate) -> Answer:
        try:
            with opened(path) as repo, stand_in(repo) as scratch:
                load_commit(repo, update.commit)
                # Forced, because the check in `push_negotiation` is stricter, and the server repeats it under its lock.
                refspec = f"+{update.commit}:{self._ref}"
                try:
                    self.endpoint.remote(scratch).push([refspec], callbacks=self, proxy=self.endpoint.proxy)
                except (pygit2.GitError, OSError) as error:  # Caught here, or `opened` would blame the disk.
                    return self._failed(error)
        except Exception as error:
            return self._failed(error)
        return self._report or Answer("uncertain", "The forge's answer did not mention the branch.")

    def _failed(self, error: Exception) -> Answer:
        if self._passed:
            status = status_of(error)
            detail = self.endpoint.scrub(str(error))
            return self._report or Answer("refused" if status in _REFUSING_STATUSES else "uncertain", detail, status)
        refusal = self.endpoint.refusal(error)
        if not self.parked.done():
            self.parked.set_result(refusal)
        return Answer("not_sent", refusal.message)


def _place(oid: str) -> str:
    return "absent" if oid == NO_COMMIT else f"at {oid}"
