"""The lasting event loop of async tools, and waiting for a call in a way that Stop can end."""

import os
import threading
from collections.abc import Callable, Coroutine
from concurrent import futures
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

T = TypeVar("T")
Poll = Callable[[], None]  # called often during a wait, which it may end by raising

_POLL_SECONDS = 0.02
_CLEAN_UP_SECONDS = 1.0
_loops: dict[tuple[int, int], "AbstractEventLoop"] = {}
_thread = threading.local()


def wait_for(future: futures.Future[T], poll: Poll) -> T:
    """The future's result. It is cancelled if the wait ends early."""
    try:
        while not future.done():
            with suppress(futures.TimeoutError, futures.CancelledError):
                future.exception(_POLL_SECONDS)
            if not future.done():
                poll()
        return future.result()
    finally:
        future.cancel()


def run_coroutine(coroutine: Coroutine[Any, Any, T], poll: Poll = lambda: None) -> T:
    """Runs a coroutine on the tools' loop, since a kernel's own is busy with the cell."""
    import asyncio

    finished = threading.Event()

    async def run() -> T:
        try:
            return await coroutine
        finally:
            finished.set()

    try:
        return wait_for(asyncio.run_coroutine_threadsafe(run(), _loop()), poll)
    finally:
        finished.wait(_CLEAN_UP_SECONDS)


def _loop() -> "AbstractEventLoop":
    """Not the network's loop, which a tool that blocks would hold up.

    A forked child has its own. So have the tools of a session that an async tool asks, as that
    tool's loop is waiting for them.
    """
    import asyncio

    depth = getattr(_thread, "depth", 0)

    def run_forever() -> None:
        _thread.depth = depth + 1
        while not loop.is_closed():
            with suppress(SystemExit, KeyboardInterrupt):  # a task's, whose caller gets it too
                loop.run_forever()

    if (key := (os.getpid(), depth)) not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(key, loop) is loop:
            threading.Thread(target=run_forever, name="notebook_chat tools", daemon=True).start()
    return _loops[key]
