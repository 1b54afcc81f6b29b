"""Cuts a byte stream into events, wherever the network split it."""

from codecs import BOM_UTF8

MAX_EVENT_BYTES = 16_000_000


class EventTooLarge(Exception):
    """One event is over the limit."""


class Lines:
    """One event to a line. Only CR and LF end a line: U+2028 and its kin are text."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        lines = chunk.splitlines()
        rest = lines.pop() if lines and chunk[-1] not in b"\r\n" else b""
        if lines and self._partial:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        self._partial += rest
        if len(self._partial) > MAX_EVENT_BYTES or (lines and len(lines[0]) > MAX_EVENT_BYTES):
            raise EventTooLarge
        return lines

    def end(self) -> list[bytes]:
        return self.feed(b"\r\r")


class ServerSentEvents(Lines):
    """The data of each event. What is outside any, such as a bare JSON error, comes at the end."""

    def __init__(self) -> None:
        super().__init__()
        self._data = bytearray()
        self._stray = bytearray()
        self._is_error = False

    def feed(self, chunk: bytes) -> list[bytes]:
        events = []
        for line in super().feed(chunk):
            line = line.removeprefix(BOM_UTF8)
            if line.startswith(b"data:"):
                self._data += line[5:] + b"\n"
            elif not line:
                if data := bytes(self._data.strip()):
                    events.append(b'{"error":%b}' % data if self._is_error else data)
                self._data.clear()
                self._is_error = False
            elif line.startswith(b"event:"):
                self._is_error = line[6:].strip() == b"error"
            elif line.startswith(b"error:"):  # older llama.cpp
                events.append(b'{"error":%b}' % line[6:])
            elif not line.startswith((b":", b"id:", b"retry:")):
                self._stray += line + b"\n"
            if len(self._data) + len(self._stray) > MAX_EVENT_BYTES:
                raise EventTooLarge
        return events

    def end(self) -> list[bytes]:
        return [*super().end(), bytes(self._stray)]
