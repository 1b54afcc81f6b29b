"""Which tools a step offers: the host's and the MCP servers', as far as `tools` lists them."""

from functools import partial

from msgspec.structs import replace

from notebook_chat.agent.host import Toolbox
from notebook_chat.agent.logged_client import LoggedClient
from notebook_chat.agent.tool_calls import RUN_PYTHON, poll
from notebook_chat.errors import ChatError
from notebook_chat.text.wording import did_you_mean, some
from notebook_chat.tools.tool import Tool

_MOST_TOOLS = 128  # OpenAI's limit


def offered_tools(client: LoggedClient, toolbox: Toolbox) -> list[Tool]:
    settings = client.workspace.settings
    tools = {tool.spec.name: tool for tool in toolbox.tools()}
    wanted = None if settings.tools is None else set(settings.tools)
    if settings.mcp:
        _add_servers(client, tools, wanted)
    if wanted is not None:
        known = [*tools, *settings.mcp, RUN_PYTHON]  # which `run_code` may have withdrawn
        for name in sorted(wanted.difference(known)):
            raise ChatError(
                f"The setting tools lists {name[:80]!r}, which is no tool or MCP server."
                f"{did_you_mean(name, known)}\nThe tools are: {some(tools, 20) or 'none'}."
            )
        tools = {name: tool for name, tool in tools.items() if name in wanted}
    if settings.mcp and len(tools) > _MOST_TOOLS:
        raise ChatError(
            f"There are {len(tools)} tools, and providers take {_MOST_TOOLS}.\n"
            "List those to offer with %config ChatMagics.tools = [...]. %chat mcp has their names."
        )
    return list(tools.values())


def _add_servers(client: LoggedClient, tools: dict[str, Tool], wanted: set[str] | None) -> None:
    """Adds to `tools`, and to `wanted` those of a server that it names. Starts no other server."""
    from notebook_chat.tools.mcp.content import numbered

    workspace = client.workspace
    for server in workspace.mcp_servers():
        prefix = f"{server.name}__"
        if wanted is not None and not any(f"{name}__".startswith(prefix) for name in wanted):
            continue
        client.live.status = f"Starting the MCP server {server.name}"
        for tool in server.tools(partial(poll, client)):
            name = tool.spec.name
            name = numbered(name, server.name) if name in tools else name
            tools[name] = replace(tool, spec=replace(tool.spec, name=name))
            if wanted is not None and server.name in wanted:
                wanted.add(name)
        client.live.status = ""
        if server.left_out and client.live.step == 1:
            workspace.host.tell_once(server.left_out_note)
