"""The servers of the `mcp` setting. Each starts when its tools are first needed."""

import atexit
from collections.abc import Callable, Mapping
from concurrent import futures
from functools import partial
from importlib.util import find_spec
from threading import Event
from typing import TYPE_CHECKING, Any

import msgspec

from notebook_chat.client import background
from notebook_chat.errors import ChatError
from notebook_chat.text.plain import clean
from notebook_chat.text.secrets import Secrets
from notebook_chat.text.wording import some
from notebook_chat.tools.mcp import content
from notebook_chat.tools.mcp.entry import Entry, filled_in, read_entry
from notebook_chat.tools.tool import Tool, ToolOutput
from notebook_chat.tools.waiting import Poll, wait_for

if TYPE_CHECKING:
    from notebook_chat.tools.mcp.connection import Connection

_NO_SDK = 'MCP needs version 2 of its SDK.\nInstall it with: %pip install "notebook_chat[mcp]"'
_RESTARTED = "[The server was started again, so what it held before may be gone.]\n"
_CLOSING_SECONDS = 2.0


def check_installed() -> None:
    if find_spec("mcp") is None:
        raise ChatError(_NO_SDK)


class Server:
    """One entry, with its connection and its tools."""

    def __init__(
        self, name: str, entry: Entry, secrets: Callable[[], Secrets], keys: Callable[[], list[str]]
    ) -> None:
        self.name, self.entry, self._secrets, self._keys = name, entry, secrets, keys
        self._connection: Connection | None = None
        self._listed: Connection | None = None  # the one that gave `_tools`
        self._tools: list[Tool] = []
        self.left_out: list[str] = []

    def tools(self, poll: Poll) -> list[Tool]:
        """Starts the server for its first listing. After a loss, only a call starts it again."""
        if self._listed is None or (self._is_open and self._listed is not self._connection):
            self._list(poll)
        return self._tools

    def close(self) -> list[futures.Future[None]]:
        if self._connection is None:
            return []
        self._connection.close()
        return [self._connection.held]

    @property
    def left_out_note(self) -> str:
        names = some(self.left_out)
        return f"Left out of {self.name}, as their schemas are invalid or too large: {names}."

    @property
    def _is_open(self) -> bool:
        return self._connection is not None and self._connection.is_open

    def _connect(self) -> "Connection":
        try:
            from notebook_chat.tools.mcp.connection import Connection
        except ImportError:
            raise ChatError(_NO_SDK) from None

        if not (self._connection and self._is_open):
            self.close()
            entry = filled_in(self.name, self.entry, self._secrets(), self._keys())
            self._connection = Connection(entry)
        return self._connection

    def _list(self, poll: Poll) -> None:
        connection, secrets = self._connect(), self._secrets()
        from notebook_chat.tools.mcp.connection import Lost

        try:
            listed = wait_for(background.submit(connection.tools()), poll)
        except Lost as lost:
            raise ChatError(
                f"{content.problem_text(self.name, str(lost), secrets)}\n"
                f"Check its command or URL, or go on without it: %chat mcp {self.name} --remove"
            ) from None
        tools, self.left_out = [], []
        for own, tool in sorted({each.name: each for each in listed}.items()):
            try:
                spec, names = content.spec_of(self.name, tool, secrets)
            except Exception:  # a schema may be malformed in any way
                self.left_out.append(content.one_line(own[:1000], secrets)[:64])
                continue
            ask = {"*", own, spec.name}.isdisjoint(self.entry.allow)
            # A tool that has changed since Always was chosen is asked about again.
            always = next((each.always for each in self._tools if each.spec == spec), Event())
            tools.append(Tool(spec, partial(self._call, own, names), ask, always))
        self._tools, self._listed = tools, connection

    def _call(self, own: str, names: dict[str, str], text: str) -> object:
        from notebook_chat.tools.mcp.connection import Lost

        try:
            given = msgspec.json.decode(clean(text).strip() or "{}", type=dict[str, Any])
        except (msgspec.DecodeError, RecursionError) as error:
            return ToolOutput(f"Bad arguments: {error}.\nSend a JSON object.", is_error=True)
        arguments = {names.get(name, name): value for name, value in given.items()}
        first_line = "" if self._is_open else _RESTARTED
        connection = self._connect()

        async def call() -> ToolOutput:
            try:
                return content.output_of(await connection.call(own, arguments), first_line)
            except Lost as lost:
                problem = content.problem_text(self.name, str(lost), secrets)
                return ToolOutput(f"{problem}\nAnother call starts it again.", is_error=True)

        secrets = self._secrets()
        return background.submit(call())


class Servers:
    """Keeps a `Server` for as long as its entry stays the same."""

    def __init__(self, secrets: Callable[[], Secrets], keys: Callable[[], list[str]]) -> None:
        self._secrets, self._keys = secrets, keys
        self._servers: dict[str, Server] = {}
        atexit.register(self.close)

    def follow(self, setting: Mapping[str, object]) -> list[Server]:
        """The setting's servers by name. Those that it no longer has are closed."""
        entries = {name: read_entry(name, value) for name, value in setting.items()}
        for name, server in list(self._servers.items()):
            if entries.get(name) != server.entry:
                self._servers.pop(name).close()
        for name in entries.keys() - self._servers.keys():
            self._servers[name] = Server(name, entries[name], self._secrets, self._keys)
        return [self._servers[name] for name in sorted(entries)]

    def close(self) -> None:
        closing = [held for server in self._servers.values() for held in server.close()]
        futures.wait(closing, _CLOSING_SECONDS)
