"""The program between us and a stdio server: `guard.py PARENT_PID COMMAND...`.

It passes on the server's messages within limits, and ends the server with all its children when
the parent is gone, however that died. Its stderr says why it ended. Standard library only.
"""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import IO

MOST_BYTES = 32_000_000
MOST_MESSAGES = 5000
WINDOW_SECONDS = 10.0
FLOODED = f"sent more than {MOST_BYTES // 10**6} MB or {MOST_MESSAGES:,} messages at once"
_KEPT_BYTES = 16_000


class Meter:
    """Counts what a server sends in a span of time."""

    def __init__(self, seconds: float = WINDOW_SECONDS) -> None:
        self._seconds, self._until, self._bytes, self._messages = seconds, 0.0, 0, 0

    def overflows(self, size: int, messages: int) -> bool:
        if time.monotonic() > self._until:
            self._until, self._bytes, self._messages = time.monotonic() + self._seconds, 0, 0
        self._bytes += size
        self._messages += messages
        return self._bytes > MOST_BYTES or self._messages > MOST_MESSAGES


def _watch(parent: int, command: list[str]) -> None:
    program = shutil.which(command[0])
    if program is None:
        raise FileNotFoundError(f"there is no program {command[0]}")
    server = subprocess.Popen(
        [program, *command[1:]], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    meter, said, flooded, ended = Meter(), bytearray(), threading.Event(), threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: server.terminate())

    def read(pipe: IO[bytes]) -> None:
        is_stdout = pipe is server.stdout
        while line := pipe.readline(MOST_BYTES + 1):
            if meter.overflows(len(line), is_stdout):
                flooded.set()
                break
            if is_stdout and line.lstrip().startswith(b"{"):
                with suppress(OSError):
                    sys.stdout.buffer.write(line)
                    sys.stdout.buffer.flush()
            else:
                said[:] = (said + line)[-_KEPT_BYTES:]
        if is_stdout or flooded.is_set():
            ended.set()

    readers = [threading.Thread(target=read, args=[p]) for p in (server.stdout, server.stderr)]
    for reader in readers:
        reader.start()
    # On Windows the SDK's job object ends us with the parent.
    while not ended.wait(0.1) and server.poll() is None:
        if os.name == "posix" and os.getppid() != parent:
            break
    for end in (server.poll, server.terminate):
        end()
        with suppress(subprocess.TimeoutExpired):
            server.wait(0.5)
    for reader in readers:
        reader.join(0.2)
    why = FLOODED if flooded.is_set() else f"ended with exit code {server.poll()}"
    sys.stderr.buffer.write(f"{why}\n".encode() + said)


if __name__ == "__main__":
    try:
        _watch(int(sys.argv[1]), sys.argv[2:])
    except OSError as error:
        print(f"could not be run: {error}", file=sys.stderr)
    finally:
        with suppress(OSError):
            sys.stderr.flush()
        if os.name == "posix":
            os.killpg(os.getpid(), signal.SIGKILL)  # the SDK has made us a group's leader
        os._exit(0)
