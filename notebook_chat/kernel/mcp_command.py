"""`%chat mcp`: adding, removing and listing servers."""

from typing import Any

from notebook_chat.agent.workspace import Workspace
from notebook_chat.conversation.interrupts import raise_if_interrupted
from notebook_chat.errors import ChatError
from notebook_chat.notebook.grammar import COMMANDS, parse, refuse_placeholders
from notebook_chat.text.wording import count, did_you_mean
from notebook_chat.tools.mcp.content import one_line
from notebook_chat.tools.mcp.entry import URL, read_entry
from notebook_chat.tools.mcp.servers import check_installed


def run_mcp(workspace: Workspace, line: str) -> None:
    settings, options = workspace.settings, COMMANDS["mcp"].options
    words, given = parse(line, options, "%chat mcp", until=2)
    if words[1:] and URL.match(words[1]):  # it has no options of its own, so ours may follow
        words, given = parse(line, options, "%chat mcp")
    name, *target = words or [""]
    if not (target or given):
        _list(workspace, name)
    elif name and not target and list(given) == ["remove"]:
        settings.mcp = {key: entry for key, entry in settings.mcp.items() if key != name}
        print(f"The MCP server {name} is removed.")
    elif target and "remove" not in given:
        refuse_placeholders(target, "%config ChatMagics.mcp takes a Python value.", dollar=False)
        entry = _entry(target, given)
        read_entry(name, entry)
        if not settings.offline:
            check_installed()
        settings.mcp = {**settings.mcp, name: entry}
        print(f"Added {name}. It starts when --tools needs it. Try it with: %chat mcp {name}")
    else:
        raise ChatError(f"Write it as: {COMMANDS['mcp'].usage}")


def _entry(target: list[str], given: dict[str, list[Any]]) -> dict[str, Any]:
    variables = (each.partition("=") for each in given.get("env", ()))
    headers = [each.partition(":") for each in given.get("header", ())]
    if not all(value.strip() for _, _, value in headers):
        raise ChatError('Write a header in quotes: --header "Authorization: Bearer ${TOKEN}"')
    entry = {
        "url" if URL.match(target[0]) else "command": target[0],
        "args": target[1:],
        "env": {name: value if equals else f"${{{name}}}" for name, equals, value in variables},
        "headers": {name.strip(): value.strip() for name, _, value in headers},
        "allow": [name for each in given.get("allow", ()) for name in each.split(",")],
    }
    timeout = {"timeout": given["timeout"][-1]} if "timeout" in given else {}
    return {key: value for key, value in entry.items() if value} | timeout


def _list(workspace: Workspace, name: str) -> None:
    settings = workspace.settings
    servers = [server for server in workspace.mcp_servers() if name in ("", server.name)]
    add = "Add one with: %chat mcp NAME COMMAND_OR_URL"
    if name and not servers:
        hint = did_you_mean(name, settings.mcp)
        raise ChatError(f"There is no MCP server {name[:40]!r}.{hint}\n{add}")
    if not servers:
        print(f"There is no MCP server. {add}")
    for server in servers:
        if settings.offline:
            print(f"{server.name}: offline, so not started.")
            continue
        tools = server.tools(raise_if_interrupted)
        print(f"{server.name}: {count(len(tools), 'tool')}")
        for tool in tools:
            about = one_line(tool.spec.description, workspace.secrets.found)[:100]
            print(f"  {tool.spec.name}{'' if tool.needs_approval() else ' (approved)'}: {about}")
        if server.left_out:
            print(server.left_out_note)
