"""One server's entry in the `mcp` setting."""

import os
import re
from collections.abc import Collection
from typing import Annotated, Literal

import msgspec
from msgspec import Struct

from notebook_chat.client.hosts.secrets import in_headers, in_query
from notebook_chat.errors import ChatError
from notebook_chat.text.secrets import Secrets, is_distinctive
from notebook_chat.text.words import split_words
from notebook_chat.values.secret_search import search_value

URL = re.compile(r"[A-Za-z]+://|(localhost|[\d.]+):\d")


class Entry(Struct, frozen=True, forbid_unknown_fields=True):
    """The keys are those of the `mcpServers` files that servers' own pages show."""

    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = {}
    type: Literal["stdio", "http", "streamable-http"] | None = None
    allow: list[str] = []  # tools that need no approval
    timeout: Annotated[float, msgspec.Meta(gt=0)] = 60.0


def read_entry(name: object, value: object) -> Entry:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][\w-]{0,31}", name, re.ASCII)):
        raise ChatError(
            f"{str(name)[:40]!r} cannot name an MCP server.\n"
            "Give it a short name of letters, digits, _ and -, as in: %chat mcp NAME COMMAND_OR_URL"
        )
    if isinstance(value, str):
        value = {"url" if URL.match(value) else "command": value}
    where = f"The MCP server {name}"
    try:
        entry = msgspec.convert(value, Entry)
    except msgspec.ValidationError as error:
        raise ChatError(f"{where} has a bad setting: {error}.") from None
    if bool(entry.command.strip()) == bool(entry.url):
        raise ChatError(f"{where} needs a command or a URL, and not both.")
    if entry.url and not re.match(r"https?://[^\s/]\S*$|\$\{", entry.url):
        raise ChatError(f"{where} needs a URL that starts with http:// or https://.")
    if entry.url and (entry.args or entry.env or entry.cwd):
        raise ChatError(f"{where} has a URL, so it takes headers, and no arguments or env.")
    if entry.command and entry.headers:
        raise ChatError(f"{where} has a command, so it takes env, and no headers.")
    return entry


def filled_in(name: str, entry: Entry, secrets: Secrets, provider_keys: Collection[str]) -> Entry:
    """The entry as it is started, with each `${VAR}` replaced. Its credentials become secrets."""

    def variable(found: re.Match[str]) -> str:
        if found[1] not in os.environ:
            raise ChatError(f"The MCP server {name} needs {found[1]}, which is not set.")
        return os.environ[found[1]]

    def fill(text: str) -> str:
        text = re.sub(r"\$\{(\w+)\}", variable, text)
        if any(key in text for key in provider_keys if is_distinctive(key)):
            raise ChatError(
                f"The MCP server {name} would get a model provider's key, so it was not started.\n"
                "Give it a key of its own."
            )
        return text

    is_program = entry.args or os.path.exists(entry.command)
    words = [entry.command, *entry.args] if is_program else split_words(entry.command) or [""]
    command, *args = (os.path.expanduser(fill(word)) for word in words)
    env, headers = ({k: fill(v) for k, v in each.items()} for each in (entry.env, entry.headers))
    url = fill(entry.url)
    search_value("env", env, secrets)
    query = url.partition("?")[2]
    for value in filter(is_distinctive, (*in_headers(headers.items()), *in_query(query))):
        secrets.add(value, f"key of {name}")
    return msgspec.structs.replace(
        entry, command=command, args=args, env=env, url=url, headers=headers
    )
