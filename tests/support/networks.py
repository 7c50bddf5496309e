"""A forge behind a private certificate authority, and an HTTP proxy on the way to it."""

import contextlib
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from urllib.parse import urlsplit

import pytest

from onceward.lab.proxy import proxy


@pytest.fixture
def secure_front(gitea, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=lab -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with proxy(gitea.port, tls=context) as front:
        yield front, str(certificate)


class Tunnel(socketserver.StreamRequestHandler):
    """An HTTP proxy that serves CONNECT, to one port only."""

    def handle(self):
        self.server.asked.append(self.rfile.readline())
        while self.rfile.readline().strip():
            pass
        with socket.create_connection(("127.0.0.1", self.server.forge_port)) as forge:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            peer = {forge: self.connection, self.connection: forge}
            while data := (source := select.select(peer, [], [])[0][0]).recv(65536):
                peer[source].sendall(data)


@contextlib.contextmanager
def tunnel_to(front):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as tunnel:
        tunnel.asked, tunnel.forge_port = [], urlsplit(front.url).port
        threading.Thread(target=tunnel.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield tunnel
        finally:
            tunnel.shutdown()
