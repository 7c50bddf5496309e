"""Settings: arguments first, then the environment, then a `tea` login. Files are read only when they are needed."""

import contextlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

import platformdirs

from onceward.files import is_absent, read_text
from onceward.fsm.errors import UsageError
from onceward.operations.policy import Policy
from onceward.providers.git.remotes import RemoteAddress, instance_url, parse_remote
lazy from onceward.policy_file import read_policy
lazy from onceward.tea import TeaLogins

TIMEOUT_S = 30.0
TIMEOUT_S_MAX = 3600
_TOKEN_VARIABLES = ("GITEA_TOKEN", "ONCEWARD_TOKEN", "GITHUB_TOKEN", "ACTIONS_RUNTIME_TOKEN", "PGPASSWORD")
CREDENTIAL_VARIABLES = (*_TOKEN_VARIABLES, "GITEA_TOKEN_FILE", "ONCEWARD_TOKEN_FILE", "ONCEWARD_DATABASE_URL")
_TOKEN = re.compile(r"[!-~]{1,8192}")  # What fits in a header.
_PASSWORD = re.compile(r"://[^/:@\s]*:([^/\s]+)@|\bpassword\s*=\s*(?:'([^']+)'|([^\s&]+))")


@dataclass(frozen=True)
class Login:
    url: str
    token: str = field(repr=False)
    source: str = "arguments"  # Where the two came from, in words.


@dataclass(frozen=True, repr=False)
class Token:
    """A token as it was given: by argument, in `variable`, or in the file that `variable`_FILE names."""

    variable: str
    argument: str | None
    value: str | None
    file: str | None
    meant_for: str | None  # The address that the environment sets beside it.

    def sent_to(self, url: str) -> str | None:
        """The environment's token is for the environment's address, whatever other one an argument names."""
        if self.argument:
            return _checked_token(self.argument, self.source)
        if self.source and self.meant_for not in (None, url) and _origin(self.meant_for or "") != _origin(url):
            message = f"{self.source} is for another address than the one that was passed. Pass its token too."
            raise UsageError("credential_missing", message)
        if self.value and self.file:
            raise UsageError("credential_invalid", f"{self.variable} and {self.variable}_FILE are both set. Unset one.")
        return _checked_token(self.value, self.source) if self.value else self.in_file

    @cached_property
    def in_file(self) -> str | None:
        """Read once, since the file may be a pipe."""
        if not self.file:
            return None
        path = Path(os.path.expanduser(self.file))  # noqa: PTH111 (pathlib raises for an unknown user.)
        if not os.path.lexists(path):  # The name is not repeated: it may be the token itself, set by mistake.
            raise UsageError("credential_invalid", f"{self.variable}_FILE names no file. Set it to a file's path.")
        return _checked_token(read_text(path, "credential_invalid"), str(path))

    @property
    def source(self) -> str:
        if self.argument:
            return "an argument"
        return self.variable if self.value else f"{self.variable}_FILE" if self.file else ""


@dataclass(frozen=True, kw_only=True, repr=False)
class Settings:
    url: str | None
    url_source: str
    home: Path | None
    broker_url: str | None
    database_url: str | None
    timeout_s: float
    in_actions: bool
    evidence_variables: tuple[str, ...]
    forge_credential: Token
    broker_credential: Token
    other_credentials: tuple[str, ...]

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
    ) -> Settings:
        """An empty variable counts as unset, as a missing secret of a CI job comes."""

        def get(name: str) -> str | None:
            return environment.get(name) or None

        def given(variable: str, argument: str | None, meant_for: str | None) -> Token:
            return Token(variable, argument, get(variable), get(f"{variable}_FILE"), meant_for)

        in_actions = get("GITEA_ACTIONS") == "true"
        # On GitHub the same variable names GitHub, so it counts only under Gitea's runner.
        url_variable = "GITHUB_SERVER_URL" if in_actions and not get("GITEA_INSTANCE_URL") else "GITEA_INSTANCE_URL"
        home = home or get("ONCEWARD_HOME")
        databases = f"{database_url or ''} {get('ONCEWARD_DATABASE_URL') or ''}"
        return cls(
            url=url or get(url_variable),
            url_source="an argument" if url else url_variable,
            home=Path(os.path.expanduser(home)).absolute() if home else None,  # noqa: PTH111
            broker_url=broker_url or get("ONCEWARD_URL"),
            database_url=database_url or get("ONCEWARD_DATABASE_URL"),
            timeout_s=_checked_timeout(TIMEOUT_S if timeout_s is None else timeout_s),
            in_actions=in_actions,
            evidence_variables=tuple((get("ONCEWARD_EVIDENCE_ENV") or "").replace(",", " ").split()),
            forge_credential=given("GITEA_TOKEN", token, get(url_variable)),
            broker_credential=given("ONCEWARD_TOKEN", broker_token, get("ONCEWARD_URL")),
            other_credentials=(*filter(None, map(get, _TOKEN_VARIABLES)), *passwords_in(databases)),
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

    @property
    def broker_token(self) -> str | None:
        return self.broker_credential.sent_to(self.broker_url) if self.broker_url else None

    def login(self, remote: RemoteAddress | None) -> Login:
        """The forge and token for a checkout with this remote, which only ever chooses among `tea`'s logins."""
        credential = self.forge_credential
        url = instance_url(self.url) if self.url else None
        if url and (token := credential.sent_to(url)):
            return Login(url, token, " and ".join(dict.fromkeys((self.url_source, credential.source))))
        if credential.source:  # Falling back on `tea` would act as another account than the one that was meant.
            message = f"There is a token in {credential.source}, but no forge for it. Set GITEA_INSTANCE_URL."
            raise UsageError("forge_missing", message)
        if found := self._tea.choose(url, remote):
            source = f"the tea login {found.name!r}"
            return Login(found.url, _checked_token(found.token, source), source)
        if url is None:
            raise UsageError(
                "forge_missing",
                "No forge is set, and no tea login matches the remote. Set GITEA_INSTANCE_URL and GITEA_TOKEN.",
            )
        raise UsageError(
            "credential_missing",
            f"No token is set. Create one at {url}/user/settings/applications with the scopes "
            "write:repository, write:issue and read:user, and set GITEA_TOKEN.",
        )

    def credentials(self) -> tuple[str, ...]:
        """Every credential that these settings lead to, used or not, for scrubbing."""
        known: list[str | None] = [*self.other_credentials]
        for token in (self.forge_credential, self.broker_credential):
            known.append(token.argument)
            with contextlib.suppress(UsageError):
                known.append(token.in_file)
        with contextlib.suppress(UsageError):
            known += self._tea.secrets()
        return tuple(dict.fromkeys(each.strip() for each in known if each and each.strip().isprintable()))

    def policy(self) -> Policy:
        if is_absent(self.policy_path):
            return Policy()
        return read_policy(self.policy_path)

    @cached_property
    def _tea(self) -> TeaLogins:
        return TeaLogins.load()


def passwords_in(text: str) -> list[str]:
    """Those in URLs and PostgreSQL connection strings, as written and decoded."""
    written = ["".join(groups) for groups in _PASSWORD.findall(text)]
    return [*written, *map(unquote, written)]


def _checked_token(text: str, where: str) -> str:
    token = text.strip()
    if not _TOKEN.fullmatch(token) or token[0] in "\"'" or "TOKEN=" in token:
        raise UsageError(
            "credential_invalid",
            f"What is in {where} is not a token. Put only the token there, on one line, with no name or quotes.",
        )
    return token


def _checked_timeout(seconds: object) -> float:
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not 0 < seconds <= TIMEOUT_S_MAX:
        raise UsageError("input_invalid", f"The timeout is in seconds. Give a number over 0 and up to {TIMEOUT_S_MAX}.")
    return float(seconds)


def _origin(url: str) -> tuple[str, str, int]:
    address = parse_remote(instance_url(url))
    return address.scheme, address.host, address.port
