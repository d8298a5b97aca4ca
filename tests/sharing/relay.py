"""TLS and a CONNECT proxy in front of the test server, all on loopback."""

import contextlib
import ipaddress
import select
import socket
import socketserver
import ssl
import threading
from datetime import datetime, timedelta, timezone
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def self_signed(folder):
    """Write a certificate for 127.0.0.1, and give its path and a server context that shows it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(timezone.utc)
    name = x509.Name.from_rfc4514_string("CN=tests")
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1)
        )
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "ca.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "ca.pem", folder / "key.pem")
    return folder / "ca.pem", context


class Relay(socketserver.ThreadingTCPServer):
    """Ends TLS and passes the bytes to `origin`. Asked to CONNECT, it tunnels to itself."""

    daemon_threads = True

    def __init__(self, origin, context):
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.tunnels, self.direct_connections = [], 0
        self._behind, self._context = ("127.0.0.1", urlsplit(origin).port), context

    @contextlib.contextmanager
    def running(self):
        with self:
            threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield self
            finally:
                self.shutdown()

    def finish_request(self, request, client_address):
        with contextlib.suppress(OSError):
            if request.recv(1, socket.MSG_PEEK) == b"C":
                self._accept_tunnel(request)
            else:
                self.direct_connections += 1
            with (
                self._context.wrap_socket(request, server_side=True) as front,
                socket.create_connection(self._behind) as back,
            ):
                _pump({front: back, back: front})

    def _accept_tunnel(self, request):
        head = b""
        while not head.endswith(b"\r\n\r\n") and (more := request.recv(4096)):
            head += more
        self.tunnels.append(head.decode())
        request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")


def _pump(peers):
    while True:
        for source in select.select(list(peers), [], [])[0]:
            if not (data := source.recv(65536)):
                return
            peers[source].sendall(data)
