"""The one thread on which all network work runs, so that any of it can be cancelled at once."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent import futures
from functools import partial
from typing import Any, TypeVar

from notebook_chat.client.request import Tick
from notebook_chat.conversation.interrupts import raise_if_interrupted

T = TypeVar("T")

_LONGEST_PAUSE_SECONDS = 2.0


def _run(loop: asyncio.AbstractEventLoop) -> None:
    import sniffio

    sniffio.thread_local.name = "asyncio"  # or it is worked out many times for each request
    loop.run_forever()


class _Network:
    """The event loop, started on first need, and what a fork does to it."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._changing = threading.Lock()
        self._resumed = threading.Event()

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._changing:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                run = partial(_run, self._loop)
                threading.Thread(target=run, name="notebook_chat network", daemon=True).start()
            return self._loop

    def pause(self) -> None:
        """Holds the thread between two callbacks: a lock that it held would stay so in a child."""
        if self._loop:
            paused, resumed = threading.Event(), threading.Event()
            self._resumed = resumed

            def hold() -> None:
                paused.set()
                resumed.wait(_LONGEST_PAUSE_SECONDS)

            self._loop.call_soon_threadsafe(hold)
            paused.wait(_LONGEST_PAUSE_SECONDS)

    def resume(self) -> None:
        self._resumed.set()

    def start_anew(self) -> None:
        """Drops the parent's loop in a child, unclosed, since both share its selector."""
        _inherited.append(self._loop)
        self._loop, self._changing, self._resumed = None, threading.Lock(), threading.Event()


_network = _Network()
_inherited: list[object] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_network.pause, after_in_parent=_network.resume, after_in_child=_network.start_anew
    )


def submit(work: Coroutine[Any, Any, T]) -> futures.Future[T]:
    return asyncio.run_coroutine_threadsafe(_insisting(work), _network.loop())


async def _insisting(work: Coroutine[Any, Any, T]) -> T:
    """Repeats a cancel until it takes: one that lands just as a socket connects can be lost."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    finally:
        while task.cancel():
            await asyncio.wait([task], timeout=0.05)


def wait(work: Coroutine[Any, Any, T], tick: Tick, doing: str) -> T:
    future = submit(work)
    try:
        while not futures.wait([future], timeout=0.04).done:
            raise_if_interrupted()
            tick(doing, None)
        return future.result()
    finally:
        future.cancel()
