"""HTTP to one broker: no redirect, no cookie, and the token to that origin only."""

import asyncio
import contextlib
import re
import ssl
import urllib.request
from collections.abc import AsyncIterator
from io import BytesIO

import aiohttp
import msgspec
from yarl import URL

from onceward.backend import Watcher
from onceward.broker import wire
from onceward.fsm.errors import JournalError, UsageError
from onceward.settings import Settings

SILENCE_S_MAX = 6 * wire.HEARTBEAT_S
IDLE_S_MAX = 2.0  # A proxy may close an idle connection just as we use it again.
_GATEWAY_STATUSES = (502, 503, 504)


class NoAnswer(JournalError):
    """The broker, and so the journal, is out of reach. Unless `sent`, the call certainly did not get there."""

    def __init__(self, url: str, cause: str, *, sent: bool) -> None:
        step = "It may have acted: see `onceward list`, or repeat the command, which is safe."
        step = step if sent else "Check ONCEWARD_URL, and that `onceward serve` runs there."
        super().__init__("broker_unreachable", f"No answer came from the broker at {url}: {cause}. {step}")
        self.sent = sent


class Connection:
    def __init__(self, settings: Settings) -> None:
        self.url = _address(settings.broker_url or "")
        self._token = (settings.broker_token or "").strip()
        self._timeout_s = settings.timeout_s
        if not re.fullmatch("[!-~]+", self._token):
            raise UsageError(
                "token_missing",
                "ONCEWARD_URL is set, but ONCEWARD_TOKEN is empty or has a space in it. "
                "Ask the broker's owner for a token from `onceward grant`.",
            )

    async def open(self) -> None:
        address = URL(self.url)
        secure = address.scheme == "https"
        proxied = secure and not urllib.request.proxy_bypass(address.host or "")
        tls = await asyncio.to_thread(ssl.create_default_context) if secure else None
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_S_MAX, ssl=tls or True),
            timeout=aiohttp.ClientTimeout(connect=self._timeout_s, sock_read=SILENCE_S_MAX),
            headers={"Authorization": f"Bearer {self._token}", wire.PROTOCOL_HEADER: wire.PROTOCOL},
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=urllib.request.getproxies().get("https") if proxied else None,
        )

    async def close(self) -> None:
        await self._session.close()

    async def call(self, method: str, arguments: bytes, upload: bytes = b"", watcher: Watcher | None = None) -> bytes:
        """The JSON of the result."""
        async with self.post(method, arguments, upload) as response:
            async for line in _lines(response):
                if line.progress is None:
                    return bytes(line.result)
                if watcher:
                    watcher(line.progress)
        raise NoAnswer(self.url, "it ended early", sent=True)

    @contextlib.asynccontextmanager
    async def post(self, method: str, arguments: bytes, upload: bytes = b"") -> AsyncIterator[aiohttp.ClientResponse]:
        """Yields only an answer that the broker began with status 200."""
        if len(arguments) > wire.ARGUMENTS_BYTES_MAX:
            raise wire.too_large("The request's text", wire.ARGUMENTS_BYTES_MAX)
        url, headers = f"{self.url}{wire.API}/{method}", {wire.UPLOAD_HEADER: str(len(upload))}
        body = BytesIO(await asyncio.to_thread(b"".join, (arguments, upload))) if upload else arguments
        try:
            async with self._session.post(url, data=body, headers=headers, allow_redirects=False) as response:
                self._check_sender(response)
                if response.status != 200:
                    async for _ in _lines(response):
                        break
                    raise NoAnswer(self.url, f"status {response.status}", sent=True)
                yield response
        except aiohttp.ClientConnectorCertificateError:
            message = (
                f"The certificate of {self.url} is not trusted. Set SSL_CERT_FILE to the authority that signed it."
            )
            raise UsageError("broker_untrusted", message) from None
        except aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError:
            raise NoAnswer(self.url, "no connection could be made", sent=False) from None
        except aiohttp.ClientError, TimeoutError:
            raise NoAnswer(self.url, "the connection was lost", sent=True) from None

    def _check_sender(self, response: aiohttp.ClientResponse) -> None:
        protocol, status = response.headers.get(wire.PROTOCOL_HEADER), response.status
        if protocol is None and status in _GATEWAY_STATUSES:
            raise NoAnswer(self.url, f"a proxy gave status {status}", sent=True)
        if protocol is None and status == 413:
            raise UsageError(
                "too_large", "A proxy in front of the broker refused a request of this size. Raise its limit."
            )
        if protocol is None:
            what = "redirects, and the token is sent nowhere else" if 300 <= status < 400 else "is not a broker"
            raise UsageError("not_a_broker", f"{self.url} {what} (status {status}). Check ONCEWARD_URL.")
        if protocol != wire.PROTOCOL:
            raise wire.mismatch("The broker speaks another version of the protocol.")


async def _lines(response: aiohttp.ClientResponse) -> AsyncIterator[wire.Line]:
    """Raises the error that a line holds."""
    pending = bytearray()
    async for chunk in response.content.iter_any():
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            if text := bytes(pending + end):
                pending.clear()
                try:
                    line = msgspec.json.decode(text, type=wire.Line)
                except msgspec.DecodeError:
                    raise wire.mismatch("The broker's answer cannot be read.") from None
                if line.error:
                    raise line.error.error()
                yield line
        pending += rest


def _address(text: str) -> str:
    with contextlib.suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and not (url.user or url.password or url.query or url.fragment):
            return str(url).rstrip("/")
    raise UsageError(
        "broker_url_invalid", "ONCEWARD_URL is not a plain address. Write it like https://onceward.example.com."
    )
