"""One connection to a server, through the SDK. It lives on the network thread's loop."""

import asyncio
import logging
import math
import os
import sys
import sysconfig
import tempfile
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack
from typing import Any, TypeVar

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from notebook_chat.client import background
from notebook_chat.tools.mcp import guard
from notebook_chat.tools.mcp.entry import Entry

T = TypeVar("T")

_MOST_TOOLS = 1000

# The SDK logs what a server sends, which would reach the cell unmasked and without limit.
for _logger in map(logging.getLogger, ("mcp", "client")):
    _logger.addHandler(logging.NullHandler())
    _logger.propagate = False


class Lost(Exception):
    """The connection is over. The first line ends the sentence "The server ..."."""


class Connection:
    """Opens in the background, and stays open until it is closed or lost."""

    def __init__(self, entry: Entry) -> None:
        self._entry, self._process = entry, os.getpid()
        self._report = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._problem = self._refusal = ""
        self._ready, self._over = asyncio.Event(), asyncio.Event()
        self._tools: list[types.Tool] = []
        self.held = background.submit(self._hold())

    @property
    def is_open(self) -> bool:
        has_ended = self._problem or os.fstat(self._report.fileno()).st_size
        return self._process == os.getpid() and not has_ended

    def close(self) -> None:
        async def close() -> None:
            self._lose("was closed")

        if self._process == os.getpid():
            background.submit(close())

    async def tools(self) -> list[types.Tool]:
        await self._in_time(self._ready.wait())
        return self._tools

    async def call(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        await self.tools()
        try:
            return await self._in_time(self._client.call_tool(name, arguments))
        except MCPError as error:
            if error.code == types.CONNECTION_CLOSED or self._refusal:
                raise self._lose(self._explained(error)) from None
            return types.CallToolResult(
                content=[types.TextContent(text=error.message)], is_error=True
            )

    async def _in_time(self, work: Coroutine[Any, Any, T]) -> T:
        task, over = asyncio.ensure_future(work), asyncio.ensure_future(self._over.wait())
        try:
            done, _ = await asyncio.wait(
                [task, over], timeout=self._entry.timeout, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            task.cancel()
            over.cancel()
        if task in done:
            return task.result()
        raise self._lose(f"did not answer in {self._entry.timeout:g} s")

    def _lose(self, problem: str) -> Lost:
        self._problem = self._problem or problem
        self._over.set()
        return Lost(self._problem)

    def _explained(self, error: BaseException) -> str:
        while inner := getattr(error, "exceptions", None):
            error = inner[0]
        self._report.seek(0)
        what = "could not be reached" if isinstance(error, httpx2.TransportError) else "failed"
        said = str(error) or type(error).__name__
        return self._report.read() or f"{self._refusal or what}\n{said}"

    async def _hold(self) -> None:
        """One task enters and leaves the SDK's contexts, as anyio requires."""
        async with anyio.create_task_group() as group:
            group.start_soon(self._connect)
            await self._over.wait()
            group.cancel_scope.cancel()

    async def _connect(self) -> None:
        try:
            async with AsyncExitStack() as stack:
                transport = await self._http(stack) if self._entry.url else self._stdio()
                client = await stack.enter_async_context(Client(transport, cache=None))
                self._client = client
                cursor = None
                while len(self._tools) < _MOST_TOOLS:
                    page = await client.list_tools(cursor=cursor)
                    self._tools += page.tools[: _MOST_TOOLS - len(self._tools)]
                    if not (cursor := page.next_cursor):
                        break
                self._ready.set()
                await anyio.sleep_forever()
        except Exception as error:
            self._lose(self._explained(error))

    def _stdio(self) -> Any:
        """The SDK passes on a few variables, such as HOME, and no others."""
        entry = self._entry
        program = sys.executable if entry.command == "python" else entry.command
        path = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
        parameters = StdioServerParameters(
            command=sys.executable,
            args=["-I", "-S", guard.__file__, str(self._process), program, *entry.args],
            env={"PATH": path} | entry.env,
            cwd=entry.cwd and os.path.expanduser(entry.cwd),
        )
        return stdio_client(parameters, self._report)

    async def _http(self, stack: AsyncExitStack) -> Any:
        http = httpx2.AsyncClient(
            headers=self._entry.headers,
            timeout=None,
            event_hooks={"response": [self._watch]},
            mounts={f"all://{host}": None for host in ("localhost", "127.0.0.1")},  # no proxy
        )
        await stack.enter_async_context(http)
        return streamable_http_client(
            self._entry.url, http_client=http, max_sse_event_size=guard.MOST_BYTES
        )

    async def _watch(self, response: Any) -> None:
        """Notes a response's status, which the SDK does not tell, and limits its body."""
        is_answer, chunks = response.request.method == "POST", response.aiter_bytes
        meter = guard.Meter(math.inf if is_answer else guard.WINDOW_SECONDS)
        if is_answer:
            self._refusal = f"answered HTTP {response.status_code}" * response.is_error

        async def limited(*size: Any) -> AsyncIterator[bytes]:
            async for chunk in chunks(*size):
                if meter.overflows(len(chunk), chunk.count(b'"jsonrpc"')):
                    raise self._lose(guard.FLOODED)
                yield chunk

        response.aiter_bytes = limited
