"""A server for the benchmarks of rows: one process, with a delay and perhaps a rate limit.

It answers `ticket N` with the number N, and refuses other prompts.
`GET /counts` gives the requests answered and refused.
"""

import asyncio
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress


class _Server:
    """The limit is a bucket of `burst` requests that fills evenly, or else one for each minute."""

    def __init__(self, delay: float, per_minute: int, burst: int, retry_after: bool) -> None:
        self.delay, self.rate, self.burst = delay, per_minute / 60, burst
        self.retry_after, self.answered, self.refused = retry_after, 0, 0
        self.tokens, self.filled = 0.0, -1e9

    def wait(self) -> float:
        """The seconds until a request would be let in."""
        now = time.monotonic()
        if self.burst:
            self.tokens = min(self.burst, self.tokens + (now - self.filled) * self.rate)
            self.filled = now
        elif now > self.filled + 60:
            self.tokens, self.filled = self.rate * 60, now
        if self.rate and self.tokens < 1:
            return 1 / self.rate if self.burst else self.filled + 60 - now
        self.tokens -= 1
        return 0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = re.search(rb"(?i)content-length: (\d+)", head)
                writer.write(
                    await self.respond(await reader.readexactly(int(length[1]) if length else 0))
                )

    async def respond(self, body: bytes) -> bytes:
        if not body:
            counts = {"answered": self.answered, "refused": self.refused}
            return _response("200 OK", json.dumps({"data": [{"id": "m"}], **counts}))
        if wait := self.wait():
            self.refused += 1
            header = f"retry-after: {int(wait) + 1}\r\n" * self.retry_after
            return _response("429 Too Many", '{"error": {"message": "Rate limit reached"}}', header)
        await asyncio.sleep(self.delay)
        self.answered += 1
        if not (ticket := re.search(rb"ticket (\d+)", body)):
            return _response("400 Bad Request", '{"error": {"message": "content filter"}}')
        text = json.dumps({"number": int(ticket[1]), "topic": "billing", "urgent": False})
        frame = {"id": "c", "created": 0, "model": "m", "object": "chat.completion"}
        usage = {"prompt_tokens": 60, "completion_tokens": 14, "total_tokens": 74}

        def choice(key: str, content: str, reason: str | None) -> dict[str, object]:
            said = {"role": "assistant", "content": content}
            return frame | {"choices": [{"index": 0, key: said, "finish_reason": reason}]}

        if not json.loads(body).get("stream"):
            return _response(
                "200 OK", json.dumps(choice("message", text, "stop") | {"usage": usage})
            )
        events = [choice("delta", text[at : at + 4], None) for at in range(0, len(text), 4)]
        events.append(choice("delta", "", "stop") | {"usage": usage})
        stream = "".join(f"data: {json.dumps(each)}\n\n" for each in events) + "data: [DONE]\n\n"
        return _response("200 OK", stream, kind="text/event-stream")


def _response(status: str, body: str, header: str = "", kind: str = "application/json") -> bytes:
    head = f"HTTP/1.1 {status}\r\ncontent-type: {kind}\r\ncontent-length: {len(body)}\r\n{header}"
    return f"{head}\r\n{body}".encode()


@contextmanager
def running(
    delay: float, per_minute: int = 0, burst: int = 0, retry_after: bool = True
) -> Iterator[str]:
    """Gives the base URL."""
    command = [sys.executable, __file__, json.dumps([delay, per_minute, burst, retry_after])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield f"http://127.0.0.1:{int(process.stdout.readline())}/v1"
        finally:
            process.kill()


async def _main() -> None:
    serve = _Server(*json.loads(sys.argv[1])).serve
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_main())
