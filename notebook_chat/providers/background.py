"""The one thread on which all network work runs, so that any of it can be cancelled at once."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from concurrent import futures
from functools import cache
from typing import Any, TypeVar

from notebook_chat.providers.request import Tick

T = TypeVar("T")

_starting = threading.Lock()


@cache
def _loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a forked child has no thread of its parent's."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="notebook_chat network", daemon=True).start()
    return loop


def submit(work: Coroutine[Any, Any, T]) -> futures.Future[T]:
    with _starting:
        loop = _loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(_insisting(work), loop)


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
            tick(doing, None)
        return future.result()
    finally:
        future.cancel()
