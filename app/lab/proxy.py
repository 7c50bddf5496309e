"""A loopback HTTP proxy in front of a lab Gitea: it counts requests, adds delay and breaks one write.

    with proxy(gitea.port, round_trip_s=0.05) as front:
        front.break_next("POST", "/pulls", "drop")
        ...                      # point the client at front.url
        assert len(front.writes("/pulls")) == 1

Faults:
    drop     the write lands, then the connection closes with no answer
    502      the write lands, and the client gets 502
    lost     the write never arrives, and the client gets 502
    late     the client gets 504 at once, and the write lands when `release` is set
    stall    the write lands, `landed` is set, and the answer waits for `release`
"""

import contextlib
import dataclasses
import http.client
import http.server
import socket
import socketserver
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Literal, NamedTuple

HOLD_S_MAX = 120

Fault = Literal["drop", "502", "lost", "late", "stall"]

_HOP_BY_HOP = {"connection", "transfer-encoding", "content-length", "expect", "keep-alive"}


class Reply(NamedTuple):
    status: int
    headers: list[tuple[str, str]]
    body: bytes


@dataclasses.dataclass
class _Rule:
    method: str
    path_suffix: str
    action: Fault | Reply
    times: int


@dataclasses.dataclass
class Front:
    """The controls of a running proxy. Paths are logged and matched without their query."""

    url: str = ""
    round_trip_s: float = 0.0
    log: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    connections: list[socket.socket] = dataclasses.field(default_factory=list)
    landed: threading.Event = dataclasses.field(default_factory=threading.Event)
    release: threading.Event = dataclasses.field(default_factory=threading.Event)
    before_write: Callable[[], object] | None = None  # Runs once, just before the next write is passed on.
    _rules: list[_Rule] = dataclasses.field(default_factory=list)
    _lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    def break_next(self, method: str, path_suffix: str, fault: Fault) -> None:
        self.landed.clear()
        self.release.clear()
        self._rules.append(_Rule(method, path_suffix, fault, times=1))

    def answer_next(
        self,
        method: str,
        path_suffix: str,
        status: int,
        headers: Mapping[str, str] | None = None,
        body: bytes = b"",
        *,
        times: int = 1,
    ) -> None:
        """Answer the next matching requests here. Gitea never sees them."""
        self._rules.append(_Rule(method, path_suffix, Reply(status, list((headers or {}).items()), body), times))

    def heal(self) -> None:
        """Forget the faults and answers that are still to come."""
        with self._lock:
            self._rules.clear()

    def writes(self, path_suffix: str = "") -> list[tuple[str, str]]:
        return [(method, path) for method, path in self.log if _is_write(method, path) and path.endswith(path_suffix)]

    def _admit(self, method: str, path: str) -> Fault | Reply | None:
        """Log a request, and say what is to happen to it."""
        action, meanwhile = None, None
        with self._lock:
            self.log.append((method, path))
            if _is_write(method, path):
                meanwhile, self.before_write = self.before_write, None
        if meanwhile:
            meanwhile()
        with self._lock:
            for rule in self._rules:
                if rule.times and method == rule.method and path.endswith(rule.path_suffix):
                    rule.times -= 1
                    action = rule.action
                    break
        return action


def _is_write(method: str, path: str) -> bool:
    return method not in ("GET", "HEAD") and not path.endswith(("git-upload-pack", "/objects/batch"))


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, front: Front, upstream_port: int, prefix: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.front, self.upstream_port, self.prefix = front, upstream_port, prefix

    def handle_error(self, request: object, client_address: object) -> None:
        if not isinstance(sys.exception(), OSError):  # Clients hang up, or are killed, on purpose.
            sys.excepthook(*sys.exc_info())


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def setup(self) -> None:
        super().setup()
        self.server.front.connections.append(self.connection)
        time.sleep(self.server.front.round_trip_s)  # The TCP handshake.

    def log_message(self, format: str, *args: object) -> None:
        """`Front.log` takes the place of the access log."""

    def relay(self) -> None:
        front, body, path = self.server.front, self.read_body(), self.path.partition("?")[0]
        time.sleep(front.round_trip_s)
        # Git probes a push with an empty packet or without credentials; neither can change a ref.
        probe = path.endswith("git-receive-pack") and (body == b"0000" or "Authorization" not in self.headers)
        match action := None if probe else front._admit(self.command, path):
            case None:
                self.answer(self.forward(body))
            case Reply():
                self.answer(action)
            case "lost":
                self.fail(502)
            case "late":
                self.fail(504)
                if front.release.wait(HOLD_S_MAX):
                    self.land(body)
            case "502":
                self.land(body)
                self.fail(502)
            case "drop":
                self.land(body)
                self.close_connection = True
            case "stall":
                reply = self.land(body)
                front.release.wait(HOLD_S_MAX)
                self.answer(reply)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = relay

    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().split(b";")[0] or b"0", 16):
            chunks.append(self.rfile.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def forward(self, body: bytes) -> Reply:
        headers = {name: value for name, value in self.headers.items() if name.lower() not in _HOP_BY_HOP}
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port, timeout=HOLD_S_MAX)
        with contextlib.closing(upstream):
            upstream.request(self.command, self.path.removeprefix(self.server.prefix), body or None, headers)
            response = upstream.getresponse()
            return Reply(response.status, response.getheaders(), response.read())

    def land(self, body: bytes) -> Reply:
        reply = self.forward(body)
        self.server.front.landed.set()
        return reply

    def answer(self, reply: Reply) -> None:
        self.send_response_only(reply.status)
        for name, value in reply.headers:
            if name.lower() not in _HOP_BY_HOP:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(reply.body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(reply.body)

    def fail(self, status: int) -> None:
        """Answer as a gateway that gave up, and hang up."""
        self.close_connection = True
        with contextlib.suppress(OSError):  # A late write must land even if its client has gone.
            self.send_response_only(status)
            self.send_header("Connection", "close")
            self.send_header("Content-Length", "0")
            self.end_headers()
            self.connection.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def proxy(
    upstream_port: int, round_trip_s: float = 0.0, prefix: str = "", tls: ssl.SSLContext | None = None
) -> Iterator[Front]:
    """`prefix` serves Gitea under a sub-path, and `tls` over HTTPS, as a reverse proxy would."""
    front = Front(round_trip_s=round_trip_s)
    with _Server(front, upstream_port, prefix) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        front.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_address[1]}{prefix}"
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield front
        finally:
            server.shutdown()
            for connection in front.connections:
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
