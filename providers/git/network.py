"""Talking Git to one URL on the forge, whatever the user's configuration says.

libgit2 obeys `insteadOf` rules, and its fetch follows tags and rewrites FETCH_HEAD and the list of shallow commits.
So it runs in a throwaway repository that shares only the object folder with the real one.
"""

import contextlib
import ctypes
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pygit2
from pygit2.enums import CredentialType
from pygit2.ffi import ffi

from onceward.fsm.errors import Refusal
from onceward.providers.git.store import common_folder, is_shallow, opened
from onceward.providers.proxies import proxy_for

DETAIL_CHARS_MAX = 600
_SIDEBAND_BYTES_MAX = 16_384
_ALIAS = "onceward-forge:"
_REDIRECT_NONE = 1  # GIT_REMOTE_REDIRECT_NONE in git2/remote.h, which pygit2 does not export.
_MessageCallback = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)


class Endpoint:
    """One repository on the forge, and the token that is for it alone."""

    def __init__(self, url: str, token: str | None, timeout_s: float) -> None:
        self.url, self.token, self._timeout_s = url, token, timeout_s

    def remote(self, scratch: pygit2.Repository) -> pygit2.Remote:
        """`scratch` is a `stand_in`."""
        # These are process-wide, and read as each connection opens. Without them a stalled server holds the thread.
        pygit2.settings.server_timeout = pygit2.settings.server_connect_timeout = max(1, int(self._timeout_s * 1000))
        # The user's global `insteadOf` rules still apply, but a URL is rewritten only once. So ask for an alias that
        # a rule of our own rewrites to the forge: theirs then have nothing to match.
        scratch.config[f"url.{self.url}.insteadOf"] = _ALIAS
        remote = scratch.remotes.create_anonymous(_ALIAS)
        if remote.url != self.url or remote.push_url not in (None, self.url):
            raise Refusal("remote_mismatch", f"Git's configuration diverts {self.url}. Remove that `insteadOf` rule.")
        return remote

    @property
    def proxy(self) -> str | None:
        """To a plain http:// forge libgit2 connects directly, whatever it is told."""
        return proxy_for(self.url) if self.url.startswith("https:") else None

    def scrub(self, text: str) -> str:
        """The server's or libgit2's words, fit for a public record."""
        text = " ".join("".join(char for char in text if char.isprintable() or char.isspace()).split())
        text = text.replace(self.token, "[token]") if self.token else text
        return text if len(text) <= DETAIL_CHARS_MAX else text[: DETAIL_CHARS_MAX - 1] + "…"

    def refusal(self, error: Exception) -> Refusal:
        """Why a connection failed."""
        if isinstance(error, Refusal):
            return error
        status = status_of(error)
        if status == 401:
            return _rejected(self.url)
        if status == 403:
            return Refusal(
                "not_permitted",
                f"The forge refused Git access to {self.url} (403). To push, the token needs the write:repository "
                "scope, its account needs write access, and the repository must not be archived or a mirror.",
            )
        if status == 404:
            return Refusal("repository_missing", f"The forge has no {self.url} that this token can see. Check both.")
        if "redirect" in str(error):
            return moved(self.url)
        return Refusal(
            "forge_unreachable",
            f"Git could not talk to {self.url}: {self.scrub(str(error))}. "
            "Check the network, the proxy variables and SSL_CERT_FILE, then try again.",
        )


class Callbacks(pygit2.RemoteCallbacks):
    """Gives the token once, and only to the endpoint's own URL."""

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__()
        self.endpoint = endpoint
        self.signed_in = False
        self.sideband = sideband = bytearray()  # What the server and its hooks said.

        def hear(text: int, length: int, payload: int) -> int:
            if len(sideband) < _SIDEBAND_BYTES_MAX:
                sideband.extend(ctypes.string_at(text, length))
            return 0

        self._hear = _MessageCallback(hear)

    def __setattr__(self, name: str, value: Any) -> None:
        # pygit2 hands over libgit2's options here, and has no argument for this one. It stops redirects to other
        # hosts; those within the host show in the URL that credentials are asked for.
        if name in ("push_options", "fetch_options"):
            value.follow_redirects = _REDIRECT_NONE
            # pygit2's own callback decodes each packet as UTF-8, and aborts at one that ends inside a character.
            value.callbacks.sideband_progress = ffi.cast("void *", ctypes.cast(self._hear, ctypes.c_void_p).value)
        super().__setattr__(name, value)

    def credentials(self, url: str, username_from_url: str | None, allowed_types: CredentialType) -> pygit2.UserPass:
        if url != self.endpoint.url:
            raise moved(self.endpoint.url)
        if self.endpoint.token is None:
            raise Refusal("credential_missing", f"{url} needs a token. Set GITEA_TOKEN, then resume.")
        if self.signed_in:
            raise _rejected(url)
        self.signed_in = True
        return pygit2.UserPass("onceward", self.endpoint.token)  # Gitea knows the account from the token.


@contextlib.contextmanager
def stand_in(repo: pygit2.Repository, tips: Iterable[pygit2.Oid] = ()) -> Iterator[pygit2.Repository]:
    """`tips` tell the forge what is here already, so that a fetch brings only the rest."""
    real = common_folder(repo)
    with tempfile.TemporaryDirectory(prefix="onceward-") as name:
        folder = Path(name)
        (folder / "refs").mkdir()
        (folder / "objects").symlink_to(real / "objects")
        (folder / "HEAD").write_text("ref: refs/heads/none\n")
        (folder / "config").write_text("[core]\nbare = true\n")
        known = sorted({str(oid) for oid in tips if oid in repo.odb})
        (folder / "packed-refs").write_text("".join(f"{oid} refs/known/{oid}\n" for oid in known))
        if is_shallow(repo):
            shutil.copy(real / "shallow", folder)
        with opened(folder) as scratch:
            yield scratch


def status_of(error: Exception) -> int | None:
    """The HTTP status behind an error, which libgit2 gives only in words."""
    # Gitea rejects a token without a new challenge, which libgit2 takes for an unknown way of signing in.
    if str(error) in ("unexpected authentication failure", "server requires authentication that we do not support"):
        return 401
    found = re.fullmatch(r"unexpected http status code: (\d{3})", str(error))
    return int(found[1]) if found else None


def moved(url: str) -> Refusal:
    return Refusal(
        "repository_moved",
        f"{url} redirects elsewhere, so the repository was renamed or moved. Point the remote at its new place.",
    )


def _rejected(url: str) -> Refusal:
    return Refusal("credential_rejected", f"The forge rejected the token for {url}. Renew GITEA_TOKEN, then resume.")
