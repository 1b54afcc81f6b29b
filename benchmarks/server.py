"""The benchmarks' model server: a process of its own that does as little as it can.

A prompt that holds `<chunks shape pause wait>`, such as `<5000 mixed 0.001 0>`, sets the reply,
the seconds between its chunks, and the seconds before the first.
"""

import json
import re
import ssl
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

_PROSE = (
    "Group the rows by **region** first, then take the mean of each `amount@`. Missing values are "
    "skipped, so the counts can differ between the columns, and it is worth checking them. "
)
_CODE = 'total@ = frame.groupby("region")["amount"].agg(["mean", "count"])  # one row each\n'
SHAPES = {
    "mixed": ("", f"{_PROSE * 2}\n\n```python\n{_CODE * 3}```\n\n- {_PROSE}\n- {_PROSE}\n\n", ""),
    "code": ("```python\n", _CODE, "\n```"),
    "paragraph": ("", _PROSE, ""),
}
_CHUNK = 5
_numbers = count(1)


def reply_text(number: int, chunks: int, shape: str) -> str:
    opening, unit, closing = SHAPES[shape]
    size = chunks * _CHUNK
    # No two paragraphs or lines of code are alike, so that no cache can flatter a tool.
    pieces = (unit * (size // len(unit) + 1)).split("@")
    body = "".join(f"{piece}{number}_{index}" for index, piece in enumerate(pieces))
    text = f"Reply {number}.\n\n{opening}{body}"
    return text[: size - len(closing)] + closing


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        self._whole({"object": "list", "data": [{"id": "m", "object": "model"}]})

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        wish = re.search(
            r"<(\d+) (\w+) ([\d.]+) ([\d.]+)>", str(request["messages"][-1]["content"])
        )
        chunks, shape, pause, wait = wish.groups() if wish else ("220", "mixed", "0", "0")
        text = reply_text(next(_numbers), int(chunks), shape)
        usage = {"prompt_tokens": 10, "completion_tokens": int(chunks), "total_tokens": 10}
        frame = {"id": "c", "created": 0, "model": "m", "object": "chat.completion.chunk"}
        if not request.get("stream"):
            message = {"role": "assistant", "content": text}
            choice = {"index": 0, "message": message, "finish_reason": "stop"}
            self._whole(frame | {"object": "chat.completion", "choices": [choice], "usage": usage})
            return

        def event(delta: dict[str, str], reason: str | None = None, **extra: object) -> str:
            choice = {"index": 0, "delta": delta, "finish_reason": reason}
            return f"data: {json.dumps(frame | {'choices': [choice]} | extra)}\n\n"

        before, after = event({"role": "assistant", "content": "@"}).split('"@"')
        pieces = (text[at : at + _CHUNK] for at in range(0, len(text), _CHUNK))
        events = [f"{before}{json.dumps(piece)}{after}" for piece in pieces]
        events += [event({}, "stop", usage=usage), "data: [DONE]\n\n", ""]
        time.sleep(float(wait))
        self._stream([f"{len(each):x}\r\n{each}\r\n".encode() for each in events], float(pause))

    def _stream(self, chunks: list[bytes], pause: float) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        began = time.monotonic()
        for number, chunk in enumerate(chunks if pause else [b"".join(chunks)]):
            time.sleep(max(0.0, began + number * pause - time.monotonic()))
            self.wfile.write(chunk)

    def _whole(self, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def running(certificate: Path | None = None) -> Iterator[str]:
    """Gives the base URL."""
    command = [sys.executable, __file__, *([str(certificate)] if certificate else [])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            port = int(process.stdout.readline())
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{port}/v1"
        finally:
            process.kill()


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.handle_error = lambda *_: None  # a kernel that is killed resets its connection
    if sys.argv[1:]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sys.argv[1])
        server.socket = context.wrap_socket(server.socket, server_side=True)
    print(server.server_port, flush=True)
    server.serve_forever()
