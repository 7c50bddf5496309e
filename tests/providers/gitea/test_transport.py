import asyncio
import base64
import datetime
import gzip
import http.server
import ipaddress
import ssl
import threading

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from onceward.fsm.errors import UsageError
from onceward.lab.gitea import free_port
from onceward.lab.proxy import proxy
from onceward.providers.gitea import transport
from onceward.providers.gitea.transport import HttpTransport
from onceward.providers.ports import NoResponse
from support.reading import JSON, refused

USER = "/api/v1/user"


@pytest.fixture
def recorder():
    """A server that keeps each request's target and headers, and sets a cookie."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append((self.path, self.headers))
            self.send_response_only(200)
            self.send_header("Set-Cookie", "session=1")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.address = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def private_tls(tmp_path):
    """A server context for 127.0.0.1, and the file of the authority that vouches for it."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=Lab")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem, authority, secret = serialization.Encoding.PEM, tmp_path / "ca.pem", tmp_path / "key.pem"
    authority.write_bytes(certificate.public_bytes(pem))
    secret.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority, secret)
    return context, authority


async def test_a_forge_under_a_sub_path_is_reached(client, gitea):
    with proxy(gitea.port, prefix="/code/gitea") as front:
        assert (await client.reader(front.url + "/").account()).login == "bot"
        assert front.log == [("GET", "/code/gitea" + USER)]


async def test_a_private_authority_is_trusted_only_once_it_is_named(client, gitea, private_tls, monkeypatch):
    context, authority = private_tls
    with proxy(gitea.port, tls=context) as front:
        assert "SSL_CERT_FILE" in (await refused(client.reader(front.url).account(), "forge_unreachable")).message
        with pytest.raises(NoResponse) as failure:
            await client.transport(front.url).request("POST", USER, body=b"{}")
        assert not failure.value.sent
        assert (front.log, client.pauses_s) == ([], [])

        monkeypatch.setenv("SSL_CERT_FILE", str(authority))
        assert (await client.reader(front.url).account()).login == "bot"


async def test_https_to_a_plain_port_points_at_the_scheme(client, gitea):
    refusal = await refused(client.reader(f"https://127.0.0.1:{gitea.port}").account(), "forge_unreachable")
    assert "scheme" in refusal.message


async def test_the_proxy_variables_are_honoured(client, front, recorder, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", f"http://me:secret@{recorder.address}")
    await client.transport().request("GET", USER)
    [(target, headers)] = recorder.seen
    assert target == front.url + USER
    assert headers["Proxy-Authorization"] == "Basic " + base64.b64encode(b"me:secret").decode()

    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert (await client.reader().account()).login == "bot"
    assert len(recorder.seen) == 1


async def test_a_tunnel_that_the_proxy_refuses_sent_nothing(client, gitea, recorder, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"me:secret@{recorder.address}")
    with pytest.raises(NoResponse, match="proxy") as failure:
        await client.transport(f"https://127.0.0.1:{gitea.port}").request("POST", USER, body=b"{}")
    assert not failure.value.sent
    assert "secret" not in repr(failure.value)


def test_a_socks_proxy_is_refused_rather_than_bypassed(front, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1")
    with pytest.raises(UsageError, match="NO_PROXY"):
        HttpTransport(front.url, "token", timeout_s=1)


async def test_only_the_token_authenticates_and_other_headers_can_be_chosen(client, recorder, home):
    (home / ".netrc").write_text("default login someone password else\n")
    http = client.transport(f"http://localhost:{recorder.server_port}")  # A jar would ignore an IP address's cookies.
    await http.request("GET", USER)
    await http.request("GET", USER, headers={"Accept": "text/plain", "Authorization": "other"})
    headers = recorder.seen[1][1]
    assert headers.get_all("Authorization") == [f"token {client.token}"]
    assert headers.get_all("Accept") == ["text/plain"]
    assert "Cookie" not in headers


async def test_a_reader_asks_caches_to_stand_aside(client, recorder):
    await refused(client.reader(f"http://{recorder.address}").account(), "forge_unreadable")
    assert "no-cache" in recorder.seen[0][1]["Cache-Control"]


async def test_a_redirect_is_not_followed(client, front, recorder):
    front.answer_next("GET", USER, 307, {"Location": f"http://{recorder.address}/login?next=private"})
    refusal = await refused(client.reader().account(), "forge_unreadable")
    assert recorder.address in refusal.message
    assert "private" not in refusal.message
    assert recorder.seen == []


@pytest.mark.parametrize("method", ["GET", "POST", "PATCH", "PUT", "DELETE"])
async def test_nothing_is_resent_when_a_reused_connection_drops(client, front, method):
    http = client.transport()
    await http.request("GET", USER)
    front.break_next(method, "/nothing", "drop")
    with pytest.raises(NoResponse) as failure:
        await http.request(method, "/api/v1/nothing")
    assert failure.value.sent
    assert front.log[1:] == [(method, "/api/v1/nothing")]
    assert failure.value.__context__ is None
    assert client.token not in repr(failure.value) + repr(http)


@pytest.mark.parametrize(("idle_s_max", "connections"), [(60, 1), (0.001, 2)])
async def test_a_write_reuses_a_warm_connection_but_not_an_idle_one(
    client, front, monkeypatch, idle_s_max, connections
):
    monkeypatch.setattr(transport, "IDLE_S_MAX", idle_s_max)
    http = client.transport()
    await http.request("GET", USER)
    await asyncio.sleep(0.01)
    await http.request("POST", "/api/v1/nothing", body=b"{}")
    assert len(front.connections) == connections


async def test_a_refused_connection_is_given_up_within_a_second_of_pauses(client):
    await refused(client.reader(f"http://127.0.0.1:{free_port()}").account(), "forge_unreachable")
    assert 0 < sum(client.pauses_s) <= 1


async def test_a_read_that_times_out_is_not_waited_for_again(client, front):
    front.break_next("GET", USER, "stall")
    assert "--timeout" in (await refused(client.reader(timeout_s=0.1).account(), "forge_unreachable")).message
    assert client.pauses_s == []
    front.release.set()


@pytest.mark.parametrize("encoding", ["identity", "gzip"])
async def test_an_answer_past_the_limit_is_refused_even_when_compressed(client, front, monkeypatch, encoding):
    monkeypatch.setattr(transport, "ANSWER_BYTES_MAX", 2**20)
    body = b" " * 2**21
    front.answer_next(
        "GET", USER, 200, JSON | {"Content-Encoding": encoding}, gzip.compress(body) if encoding == "gzip" else body
    )
    await refused(client.reader().account(), "answer_too_large")


async def test_a_garbled_answer_is_read_again(client, front):
    front.answer_next("GET", USER, 200, JSON | {"Content-Encoding": "gzip"}, b"not gzip at all")
    assert (await client.reader().account()).login == "bot"


@pytest.mark.parametrize(
    "url",
    ["", "secret.test", "ftp://secret.test", "http://a:secret@x.test", "http://x.test/?secret", "http://x:secret"],
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(UsageError, match="GITEA_INSTANCE_URL") as error:
        HttpTransport(url, "token", timeout_s=1)
    assert "secret" not in repr(error.value)


def test_a_token_that_could_add_a_header_is_refused_without_being_quoted(front):
    with pytest.raises(UsageError, match="GITEA_TOKEN") as error:
        HttpTransport(front.url, "secret\r\nSudo: ada", timeout_s=1)
    assert "secret" not in repr(error.value)
