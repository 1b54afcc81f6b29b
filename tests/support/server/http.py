"""The server itself: routing, scripts and sockets."""

import json
import re
import select
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from urllib.parse import unquote, urlsplit

from tests.support.server.values import HOLD, Model, Received, Refusal, Script, require

# Each protocol has its own base URL, since two of them list models at the same path.
BASES = {
    "openai-chat": "/v1",
    "openai-responses": "/responses/v1",
    "anthropic": "/anthropic",
    "gemini": "/gemini",
    "ollama": "/ollama",
}


class ScriptedServer:
    def __init__(self, tls=None):
        self.models = {}
        self.requests = []
        self.rejections = []
        self.lookups = []  # (path, headers) of each request that is not a chat
        self.pages = {}  # path -> JSON, or a Script, in place of the usual listing
        self._scripts = []
        self._lock = threading.Lock()
        self.connections = set()
        self._scheme = "https" if tls else "http"
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.owner = self
        if tls:
            self._http.socket = tls.wrap_socket(self._http.socket, server_side=True)
        self.port = self._http.server_address[1]

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()
        self.drop_connections()

    def url(self, protocol="openai-chat"):
        return f"{self._scheme}://127.0.0.1:{self.port}{BASES[protocol]}"

    def script(self, *replies, model=None):
        with self._lock:
            self._scripts += [(model, reply) for reply in replies]

    def drop_connections(self):
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _model(self, name):
        return self.models.get(name) or Model(listed=False)

    def _accept(self, wire, received):
        """The script that answers, or a Refusal. A refused request uses up no script."""
        model = self._model(received.model)
        with self._lock:
            received.number = len(self.requests) + 1
            try:
                _check(wire, received, model)
                script = self._next_script(received)
                received.status = script.status
                return script
            except Refusal as refusal:
                received.status = refusal.status
                if refusal.rule:
                    self.rejections.append(f"{received.protocol} {received.model}: {refusal}")
                return refusal
            finally:
                self.requests.append(received)

    def _next_script(self, received):
        for index, (model, _) in enumerate(self._scripts):
            if model in (None, received.model):
                return self._scripts.pop(index)[1]
        return Script(f"reply {received.number} from {received.model}")


def _check(wire, received, model):
    try:
        wire.read(received)
        wire.check(received, model)
    except (KeyError, TypeError, AttributeError, IndexError, ValueError) as error:
        raise Refusal(f"The request has the wrong shape: {error!r}") from error
    if model.max_images is not None:
        message = f"Too many images provided. This model supports up to {model.max_images} images"
        require(received.images <= model.max_images, message, rule=False)
    if model.context and received.tokens > model.context:
        raise wire.overflow(received.tokens, model.context)


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.owner = self.server.owner
        self.owner.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.owner.connections.discard(self.connection)

    def do_GET(self):
        length = int(self.headers.get("content-length", 0))
        if len(raw := self.rfile.read(length)) < length:
            raise ConnectionResetError
        headers = {name.lower(): value for name, value in self.headers.items()}
        url = urlsplit(self.path)
        protocol = next((p for p, base in BASES.items() if url.path.startswith(base + "/")), None)
        wire = protocol and import_module(f"tests.support.server.{protocol.replace('-', '_')}")
        path = url.path.removeprefix(BASES.get(protocol, ""))
        if wire and (match := re.fullmatch(wire.CHAT, path)):
            body = json.loads(raw)
            model = unquote(match[1]) if match.groups() else body.get("model")
            received = Received(protocol, model, headers, raw, body, port=self.client_address[1])
            return self._chat(wire, received)
        self.owner.lookups.append((self.path, headers))
        page = self.owner.pages.get(url.path)
        if isinstance(page, Script):
            return self._play(wire, page, None)
        if page is None and wire:
            listed = {name: model for name, model in self.owner.models.items() if model.listed}
            page = wire.page(path, url.query, raw, listed)
        return self._json(404, {"error": "no such page"}) if page is None else self._json(200, page)

    do_POST = do_GET

    def _chat(self, wire, received):
        answer = self.owner._accept(wire, received)
        if isinstance(answer, Script):
            self._play(wire, answer, received)
        elif answer.event:
            self._stream(Script(), [answer.event])
        else:
            self._json(answer.status, wire.error(answer))

    def _play(self, wire, script, received):
        try:
            if script.hold_after == 0:
                self._hold(script)
            if script.raw is not None:
                self._stream(script, script.raw)
            elif script.status != 200:
                refusal = Refusal(script.error, script.status)
                self._json(script.status, wire.error(refusal), script.headers)
            else:
                model = self.owner._model(received.model)
                self._stream(script, wire.stream(script, received, model))
        except OSError:
            script.disconnected.set()
            self.close_connection = True

    def _head(self, status, headers):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def _json(self, status, value, headers=None):
        body = json.dumps(value).encode()
        usual = {"content-type": "application/json", "content-length": len(body)}
        self._head(status, usual | (headers or {}))
        self.wfile.write(body)

    def _stream(self, script, chunks):
        usual = {"content-type": "text/event-stream", "transfer-encoding": "chunked"}
        self._head(script.status, usual | script.headers)
        for chunk in chunks:
            if chunk is HOLD:
                self._hold(script)
                continue
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            if script.delay:
                time.sleep(script.delay)
        if script.drop:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _hold(self, script):
        script.held.set()
        while not script.release.is_set():
            # The client has sent all of its request, so anything to read means that it left.
            if select.select([self.connection], [], [], 0.002)[0]:
                raise ConnectionResetError
