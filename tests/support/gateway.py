"""A loopback server that records any request, and answers as a test's function says."""

import json
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest


class Seen(NamedTuple):
    path: str  # with its query, as sent
    headers: dict  # names in lower case
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)


class Gateway(ThreadingHTTPServer):
    """`answer` takes a Seen, and gives a status and a body: bytes of a stream, or JSON."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []
        self.answer = lambda seen: (404, {"error": "no such page"})
        self.tls = None  # a context, to speak HTTPS from now on

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(
            connection, server_side=True
        ) if self.tls else connection, address


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        seen = Seen(self.path, {name.lower(): value for name, value in self.headers.items()}, raw)
        self.server.seen.append(seen)
        status, body = self.server.answer(seen)
        kind = "text/event-stream" if isinstance(body, bytes) else "application/json"
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response_only(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


@contextmanager
def only_gateway():
    """A running Gateway. Any other connection or look-up of a name fails before it is made."""
    refused = []

    def guarded(original, address_in):
        def call(*given, **named):
            if tuple(address := address_in(*given))[:2] not in allowed:
                refused.append(address)
                raise OSError(f"A test may not reach {address}")
            return original(*given, **named)

        return call

    with Gateway() as gateway, pytest.MonkeyPatch.context() as patch:
        allowed = [gateway.server_address]
        for name in ("connect", "connect_ex"):
            method = getattr(socket.socket, name)
            patch.setattr(socket.socket, name, guarded(method, lambda _, address: address))
        patch.setattr(socket, "getaddrinfo", guarded(socket.getaddrinfo, lambda *given: given))
        threading.Thread(target=gateway.serve_forever, args=(0.005,), daemon=True).start()
        try:
            yield gateway
        finally:
            gateway.shutdown()
    assert refused == []
