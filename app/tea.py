"""The logins of `tea`, Gitea's command line. Its file is only read, and each token stays with its own URL."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

import msgspec
import platformdirs
lazy import yaml

from onceward.files import read_text
from onceward.fsm.errors import UsageError
from onceward.providers.git.remotes import RemoteAddress, instance_url, is_on


class TeaLogin(msgspec.Struct, frozen=True):
    name: str = ""
    url: str = ""
    token: str = ""
    refresh_token: str = ""
    default: bool = False
    ssh_host: str = ""

    def __repr__(self) -> str:
        return f"<TeaLogin {self.name}>"


class _Config(msgspec.Struct):
    logins: list[TeaLogin] | None = None


@dataclass(frozen=True)
class TeaLogins:
    logins: tuple[TeaLogin, ...] = ()

    @classmethod
    def load(cls) -> TeaLogins:
        places = (platformdirs.user_config_path("tea") / "config.yml", Path(os.path.expanduser("~/.tea/tea.yml")))  # noqa: PTH111
        path = next(filter(os.path.exists, places), None)
        if path is None:
            return cls()
        try:
            # BaseLoader keeps every value a string, so that a token or a name made of digits stays as it is written.
            document = yaml.load(read_text(path, "tea_unreadable"), yaml.BaseLoader)
            return cls(tuple(msgspec.convert(document or {}, _Config, strict=False).logins or ()))
        except yaml.YAMLError, msgspec.ValidationError, RecursionError:  # Their messages could quote a token.
            message = f"{path} is not a list of tea logins. Mend it, or set GITEA_INSTANCE_URL and GITEA_TOKEN."
            raise UsageError("tea_unreadable", message) from None

    def secrets(self) -> list[str]:
        return [secret for login in self.logins for secret in (login.token, login.refresh_token)]

    def choose(self, url: str | None, remote: RemoteAddress | None) -> TeaLogin | None:
        """The login for `url`, or else for the remote. Among several, it is tea's default one."""
        fitting = []
        for each in self.logins:
            with contextlib.suppress(UsageError):  # A login with a broken address is nobody's.
                login = msgspec.structs.replace(each, url=instance_url(each.url))
                if login.url == url if url else remote is None or is_on(remote, login.url, f"ssh://{login.ssh_host}"):
                    fitting.append(login)
        chosen = [login for login in fitting if login.default] or fitting
        if len(chosen) > 1:
            raise UsageError(
                "login_ambiguous",
                f"Several tea logins fit: {', '.join(repr(login.name) for login in chosen)}. "
                "Choose one with `tea login default NAME`, or set GITEA_INSTANCE_URL and GITEA_TOKEN.",
            )
        if chosen and not chosen[0].token:
            raise UsageError(
                "credential_missing",
                f"The tea login {chosen[0].name!r} keeps no token in tea's file. "
                "Add one with `tea login add --token`, or set GITEA_INSTANCE_URL and GITEA_TOKEN.",
            )
        return next(iter(chosen), None)
