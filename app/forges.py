"""The real outside of an engine: forges by their settings, and commits in the caller's checkout."""

from collections.abc import Awaitable, Callable

import msgspec

from onceward.backend import CheckoutRef
from onceward.fsm.errors import Refusal
from onceward.providers.git.remotes import RemoteAddress
from onceward.providers.ports import Clone, Transport
from onceward.settings import Settings
lazy from onceward.providers.git.clone import GitClone
lazy from onceward.providers.gitea.transport import HttpTransport


class ConfiguredForges:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._transports: dict[str, Transport] = {}
        self._tokens: dict[str, str] = {}

    @property
    def credentials(self) -> tuple[str, ...]:
        return tuple(self._tokens.values())

    def transport(self, remote: RemoteAddress | None) -> Transport:
        login = self._settings.login(remote)
        if login.url not in self._transports:
            self._transports[login.url] = HttpTransport(login.url, login.token, timeout_s=self._settings.timeout_s)
            self._tokens[login.url] = login.token
        return self._transports[login.url]

    async def clone(self, url: str, ref: str, upload: Callable[[], Awaitable[bytes | None]]) -> Clone:
        try:
            checkout = msgspec.json.decode(ref, type=CheckoutRef)
        except msgspec.ValidationError:
            raise Refusal("worktree_missing", "Its commits are with the broker. Set ONCEWARD_URL.") from None
        return self._git(url, checkout.path, checkout.remote)

    async def close(self) -> None:
        while self._transports:
            await self._transports.popitem()[1].close()

    def _git(self, url: str, path: str, remote: str | None) -> Clone:
        return GitClone(path, url=url, token=self._tokens.get(url), timeout_s=self._settings.timeout_s, remote=remote)
