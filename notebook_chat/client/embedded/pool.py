"""The servers that this kernel has running, one for each model file."""

import os
import threading
import time
from pathlib import Path

from msgspec import Struct

from notebook_chat.client.embedded.child import TICK_SECONDS, Child, ChildFailed
from notebook_chat.client.embedded.files import advice_for_bad_file
from notebook_chat.client.embedded.protocol import ServerJob
from notebook_chat.client.request import Tick
from notebook_chat.errors import ChatError

# The two newest servers always stay, so that switching back and forth loads nothing.
ALWAYS_KEPT = 2
MOST_SERVERS = 4
MOST_WEIGHT_BYTES = 4 * 1024**3

_HARDWARE_VARIABLES = r"(GGML|OMP)_\w+|\w+_VISIBLE_DEVICES"


class Server(Struct):
    child: Child
    url: str
    key: str
    context: int
    tools: bool
    file: os.stat_result
    last_used: int = 0


class Pool:
    """The running servers. It starts them, and ends those that are no longer needed."""

    def __init__(self) -> None:
        self._servers: dict[Path, Server] = {}
        self._starting: dict[Path, threading.Lock] = {}
        self._inherited: list[Server] = []  # kept, as closing a pipe can wait on a reader's lock

    def leave_to_parent(self) -> None:
        """Forgets the servers in a forked child, which would take them for dead and end them."""
        self._inherited += self._servers.values()
        self._servers, self._starting = {}, {}

    def find(self, path: Path) -> Server | None:
        return self._servers.get(path)

    def serve(self, model: str, path: Path, tick: Tick) -> Server:
        label = f"Loading {os.path.basename(model)}"
        starting = self._starting.setdefault(path, threading.Lock())
        while not starting.acquire(timeout=TICK_SECONDS):
            tick(label, None)
        try:
            server = self._servers.get(path)
            if server and server.child.alive and server.file.st_mtime == path.stat().st_mtime:
                server.last_used = time.perf_counter_ns()
                return server
            self._retire(path)
            server = self._servers[path] = _start(model, path, label, tick)
            self._trim()
            return server
        finally:
            starting.release()

    def _trim(self) -> None:
        newest_first = sorted(self._servers.copy().items(), key=lambda item: -item[1].last_used)
        weight = 0
        for count, (path, server) in enumerate(newest_first, 1):
            weight += server.file.st_size
            if count > ALWAYS_KEPT and (count > MOST_SERVERS or weight > MOST_WEIGHT_BYTES):
                self._retire(path)

    def _retire(self, path: Path) -> None:
        """Tells a server to finish the reply that it may be writing, and then end."""
        if server := self._servers.pop(path, None):
            server.child.send(b"")


def _start(model: str, path: Path, label: str, tick: Tick) -> Server:
    key, file = os.urandom(24).hex(), path.stat()
    child = Child("server", ServerJob(model, str(path), key), _HARDWARE_VARIABLES)
    try:
        ready = child.follow(label, tick)
        if ready is None:
            raise ChildFailed("the server ended at once.")
    except ChildFailed as failure:
        child.close()
        raise ChatError(f"Could not load {path}: {failure}\n{advice_for_bad_file(model)}") from None
    except BaseException:
        child.close()
        raise
    return Server(child, ready.url, key, ready.context, ready.tools, file, time.perf_counter_ns())
