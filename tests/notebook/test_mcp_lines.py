"""`%chat mcp` lines, and what does and does not start a server."""

import pytest

from notebook_chat import ChatError
from tests.support.mcp_servers import stdio_entry
from tests.support.server import Script


def setting(notebook):
    return notebook.shell.magics_manager.registry["ChatMagics"].mcp


def test_only_a_turn_that_is_really_asked_starts_a_server(notebook, server, tmp_path, mail):
    starts, entry = tmp_path / "starts", stdio_entry()
    command = " ".join(f'"{word}"' for word in (entry["command"], *entry["args"]))
    notebook.run("line", f'%chat mcp s --allow count --env "STARTS={starts}" {command}')
    notebook.chat("plain", "no tools")
    assert not starts.exists()
    server.script(Script(calls=[("s__count", {})]), Script("One."))
    notebook.run("asks", "%%chat --tools\ncount")
    assert server.requests[-1].turns[-1] == ("tool", "1")

    mailed = mail(notebook)
    mailed.run_all()
    assert len(server.requests) == 3
    mailed.run("off", "%config ChatMagics.offline = True\n%chat mcp")
    with pytest.raises(ChatError, match="Offline"):
        mailed.run("new", "%%chat --tools\nagain")
    unrun = mail(notebook, "other/unrun.ipynb")
    unrun.run("new", "%%chat --tools\nagain")
    assert "s__count" not in server.requests[-1].tools
    assert starts.read_text() == "started\n"


def test_a_line_becomes_an_entry(notebook):
    url = "http://127.0.0.1:1/mcp"
    for line, entry in {
        "python -m srv --env x # why": {"command": "python", "args": ["-m", "srv", "--env", "x"]},
        '--env A --env B=c "uvx srv"': {"command": "uvx srv", "env": {"A": "${A}", "B": "c"}},
        f'{url} --header "K: v ${{T}}" --allow a,b --timeout 5': {
            "url": url,
            "headers": {"K": "v ${T}"},
            "allow": ["a", "b"],
            "timeout": 5,
        },
    }.items():
        notebook.run("line", f"%chat mcp s {line}")
        assert setting(notebook) == {"s": entry}
    notebook.run("line", "%chat mcp s --remove")
    for line, words in {
        url: "no MCP server",
        "a.b srv": "cannot name",
        "s localhost:1": "starts with http",
        f"s {url} --header K": "in quotes",
        "s {sys.executable} x.py": "not filled in",
        "s --env A": "Write it as",
    }.items():
        with pytest.raises(ChatError, match=words):
            notebook.run("line", f"%chat mcp {line}")
    assert setting(notebook) == {}
