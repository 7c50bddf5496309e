"""HTTP to one forge, over aiohttp. Its exceptions never leave this module, because they hold the request's headers."""

import asyncio
import base64
import os
import re
import ssl
from collections.abc import Mapping
from types import SimpleNamespace

import aiohttp
from yarl import URL

from onceward.fsm.errors import UsageError
from onceward.providers.gitea.answers import Futile
from onceward.providers.gitea.paths import API
from onceward.providers.ports import NoResponse, Response
from onceward.providers.proxies import proxy_for

ANSWER_BYTES_MAX = 64 * 2**20  # After decompression.

# A write on a connection that the server is just closing has an unknown outcome. Servers keep one for 2 s or more.
IDLE_S_MAX = 1.0


class HttpTransport:
    """Implements `ports.Transport`. `timeout_s` bounds each whole exchange."""

    def __init__(self, url: str, token: str, *, timeout_s: float) -> None:
        instance = _instance(url)
        if not re.fullmatch("[!-~]*", token):
            raise UsageError("bad_token", "The token has a space or a control character in it. Check GITEA_TOKEN.")
        self.url = str(instance).rstrip("/")
        self._proxy = proxy_for(self.url)
        self._token, self._timeout_s = token, timeout_s
        self._session: aiohttp.ClientSession | None = None
        self._opening = asyncio.Lock()

    async def request(
        self, method: str, path: str, *, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Response:
        assert path.startswith("/"), "anything else could extend the host's name"
        defaults = {"accept": "application/json"} | ({} if body is None else {"content-type": "application/json"})
        chosen = {name.lower(): value for name, value in (headers or {}).items()}
        progress = SimpleNamespace(connected=False)
        session = await self._open()
        try:
            async with session.request(
                method,
                URL(self.url + path, encoded=True),
                data=body,
                headers=defaults | chosen | {"authorization": self._authorization(path)},
                allow_redirects=False,
                proxy=self._proxy,
                trace_request_ctx=progress,
            ) as response:
                received = {name.lower(): ", ".join(response.headers.getall(name)) for name in response.headers}
                return Response(response.status, received, await _read(response))
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            failure = self._failure(error, sent=progress.connected)
        except _Dropped:
            failure = NoResponse("the connection closed with no answer", sent=True)
        raise failure  # Out here it has no `__context__`.

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()

    def _authorization(self, path: str) -> str:
        if path.startswith(f"{API}/"):
            return f"token {self._token}"
        # Gitea's Git and LFS routes take a token, and apply its scopes, only as a password. They ignore the name.
        return "Basic " + base64.b64encode(f"onceward:{self._token}".encode()).decode()

    async def _open(self) -> aiohttp.ClientSession:
        async with self._opening:
            if self._session is None:
                # aiohttp loaded the default authorities when it was imported, which may be before these were set.
                own_authorities = self.url.startswith("https:") and {"SSL_CERT_FILE", "SSL_CERT_DIR"} & set(os.environ)
                tls = await asyncio.to_thread(ssl.create_default_context) if own_authorities else None
                tracing = aiohttp.TraceConfig()
                tracing.on_connection_create_end.append(_note_connection)
                tracing.on_connection_reuseconn.append(_note_connection)
                self._session = aiohttp.ClientSession(
                    connector=aiohttp.TCPConnector(keepalive_timeout=IDLE_S_MAX, ssl=tls or True),
                    timeout=aiohttp.ClientTimeout(total=self._timeout_s),
                    headers={"user-agent": "onceward"},
                    cookie_jar=aiohttp.DummyCookieJar(),
                    middlewares=(_never_resend,),
                    trace_configs=[tracing],
                )
            return self._session

    def _failure(self, error: Exception, *, sent: bool) -> NoResponse:
        match error:
            case aiohttp.ClientConnectorCertificateError():
                advice = "Check the host's name, or set SSL_CERT_FILE to the authority that signed its certificate."
                return Futile("its TLS certificate is not trusted", advice, sent=sent)
            case aiohttp.ClientSSLError():
                return Futile("the TLS handshake failed", "Check the scheme in GITEA_INSTANCE_URL.", sent=sent)
            case TimeoutError():
                advice = "Try again, or raise --timeout."
                return Futile(f"no whole answer came within {self._timeout_s:g} s", advice, sent=sent)
            case aiohttp.ClientProxyConnectionError() | aiohttp.ClientHttpProxyError():
                return NoResponse("the proxy that the environment names gave no connection", sent=sent)
            case aiohttp.ClientConnectorDNSError():
                return NoResponse("its host name was not found", sent=sent)
            case _:
                return NoResponse("the answer was cut off or garbled" if sent else "it takes no connection", sent=sent)


class _Dropped(Exception):
    """A lost connection, under a type that aiohttp does not retry."""


async def _never_resend(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """On these errors aiohttp would send a GET, PUT or DELETE again by itself."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except aiohttp.ClientOSError, aiohttp.ServerDisconnectedError:
        raise _Dropped from None


async def _note_connection(session: aiohttp.ClientSession, trace: SimpleNamespace, event: object) -> None:
    """Until a request has its connection, with any tunnel and TLS set up, no byte of it can have left."""
    trace.trace_request_ctx.connected = True


async def _read(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > ANSWER_BYTES_MAX:
            cause = f"its answer is larger than {ANSWER_BYTES_MAX // 2**20} MiB"
            raise Futile(cause, "Delete oversized text there, and try again.", sent=True, code="answer_too_large")
    return bytes(body)


def _instance(url: str) -> URL:
    parsed = _http_url(url)
    if not parsed or parsed.user or parsed.password or parsed.query_string or parsed.fragment:
        raise UsageError(
            "bad_forge_url",
            "The forge's URL must look like https://git.example.com, with no credentials or query. "
            "Check GITEA_INSTANCE_URL.",
        )
    return parsed


def _http_url(text: str) -> URL | None:
    try:
        url = URL(text)
        return url if url.scheme in ("http", "https") and url.host and url.port else None
    except ValueError:
        return None
