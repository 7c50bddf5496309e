"""Settings: arguments first, then the environment."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import platformdirs

from onceward.fsm.errors import UsageError
from onceward.operations.policy import Policy
from onceward.providers.git.remotes import RemoteAddress, instance_url

TIMEOUT_S = 30.0


@dataclass(frozen=True)
class Login:
    url: str
    token: str = field(repr=False)


@dataclass(frozen=True, kw_only=True, repr=False)
class Settings:
    url: str | None
    token: str | None
    home: Path | None
    broker_url: str | None
    broker_token: str | None
    database_url: str | None
    timeout_s: float
    in_actions: bool

    @classmethod
    def load(
        cls,
        *,
        url: str | None = None,
        token: str | None = None,
        home: str | Path | None = None,
        broker_url: str | None = None,
        broker_token: str | None = None,
        database_url: str | None = None,
        timeout_s: float | None = None,
        environment: Mapping[str, str] = os.environ,
    ) -> "Settings":
        home = home or environment.get("ONCEWARD_HOME")
        return cls(
            url=url or environment.get("GITEA_INSTANCE_URL"),
            token=token or environment.get("GITEA_TOKEN"),
            home=Path(home).expanduser().absolute() if home else None,
            broker_url=broker_url or environment.get("ONCEWARD_URL"),
            broker_token=broker_token or environment.get("ONCEWARD_TOKEN"),
            database_url=database_url or environment.get("ONCEWARD_DATABASE_URL"),
            timeout_s=timeout_s or TIMEOUT_S,
            in_actions=environment.get("GITEA_ACTIONS") == "true",
        )

    @property
    def state_folder(self) -> Path:
        return self.home or platformdirs.user_state_path("onceward")

    @property
    def policy_path(self) -> Path:
        return (self.home or platformdirs.user_config_path("onceward")) / "onceward.toml"

    @property
    def journal_is_ephemeral(self) -> bool:
        return self.in_actions and not (self.home or self.database_url)

    def login(self, remote: RemoteAddress | None) -> Login:
        """The forge and token to use for a checkout with this remote."""
        if not self.url:
            raise UsageError("forge_missing", "No forge is set. Set GITEA_INSTANCE_URL to its address.")
        url = instance_url(self.url)
        if not self.token:
            raise UsageError(
                "credential_missing",
                f"No token is set. Create one at {url}/user/settings/applications with the scopes "
                "write:repository, write:issue and read:user, and set GITEA_TOKEN.",
            )
        return Login(url, self.token.strip())

    def policy(self) -> Policy:
        if not self.policy_path.exists():
            return Policy()
        return msgspec.convert(tomllib.loads(self.policy_path.read_text("utf-8-sig")), Policy)
