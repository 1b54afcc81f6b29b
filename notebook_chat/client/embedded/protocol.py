"""What a kernel and its children say to each other, and the child's end of the line.

The job goes down stdin as a line of JSON, which keeps the key off the command line. Reports come
back on stdout, marked to tell them from whatever the libraries print.
"""

import os
import sys
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct, json

REPORT_MARK = b"\x1e"

Job = TypeVar("Job")


class DownloadJob(Struct):
    model: str
    target: str
    scratch: str


class ServerJob(Struct):
    model: str
    path: str
    key: str


class Progress(Struct, tag=True):
    label: str
    share: float | None


class Failed(Struct, tag=True):
    cause: str


class Listening(Struct, tag=True):
    url: str
    context: int
    tools: bool


Report = Progress | Failed | Listening


def report(message: Report) -> None:
    os.write(1, REPORT_MARK + json.encode(message) + b"\n")


def accept(job_type: type[Job], on_signal: Callable[[], None] = lambda: None) -> Job:
    """Read the job, and from now on end this process as soon as the kernel is gone."""
    kernel = os.getppid()
    job = json.decode(sys.stdin.buffer.readline(), type=job_type)

    def watch_pipe() -> None:
        while os.read(0, 1):
            on_signal()
        os._exit(0)

    def watch_parent() -> None:
        # A worker that the kernel forked may outlive it, and holds the pipe open.
        while os.getppid() == kernel:
            time.sleep(0.5)
        os._exit(0)

    for watch in (watch_pipe, watch_parent):
        threading.Thread(target=watch, daemon=True).start()
    return job
