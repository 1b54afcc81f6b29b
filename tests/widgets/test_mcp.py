"""MCP servers in a real kernel: approval, Stop, a switch, replay, and the kernel's end."""

import json
import time

import psutil

from tests.support.mcp_servers import stdio_entry
from tests.support.server import Script


def add_line(options=""):
    entry = stdio_entry()
    return f"%chat mcp s {options} " + " ".join(
        f'"{w}"' for w in (entry["command"], *entry["args"])
    )


def calling(*names):
    return Script(calls=[(f"s__{name}", {}) for name in names])


def results(request):
    return [text for role, text in request.turns if role == "tool"]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_always_a_switch_stop_and_a_kill(user, server):
    first = user.run(add_line(), "line")
    server.script(calling("count", "count", "pids"), calling("count"), Script("Done."))
    cell = user.start("%%chat --tools\ngo")
    user.sees("Call s__count like this?")
    user.click("Always for this tool")
    user.sees("Call s__pids like this?")
    user.pick("lab/b")
    user.click("Approve")
    assert user.kernel.wait(cell).status == "ok", cell.error
    one, two, pids, three = results(server.requests[-1])
    assert (one, two, three, user.models_asked()) == ("1", "2", "3", ["a", "b", "b"])

    assert user.run(add_line(), "line").stream == first.stream
    assert "s__count (approved)" in user.run("%chat mcp").stream
    server.script(calling("count", "hang"))
    cell = user.start("%%chat --tools\nmore")
    user.click("Approve")
    user.sees("Running s__hang")
    user.click("Stop")
    assert user.kernel.wait(cell).status == "ok"
    user.run("%%chat\nand now?")
    four, stopped = results(server.requests[-1])[-2:]
    assert four == "4" and "stopped this call" in stopped

    assert not any(map(has_ended, json.loads(pids)))
    psutil.Process(user.kernel.value("__import__('os').getpid()")).kill()
    deadline = time.monotonic() + 10
    while not all(map(has_ended, json.loads(pids))):  # the server is still in its call
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_async_tools_print_in_the_running_cell_and_stop_ends_them(user, server):
    user.run(
        "import asyncio, notebook_chat\n@notebook_chat.tool\n"
        "async def nap(seconds: int):\n    print('nap', seconds)\n    await asyncio.sleep(seconds)"
    )
    server.script(*(Script(calls=[("nap", {"seconds": 0})]), Script("Ok.")))
    first = user.run("%%chat --tools\none")
    server.script(Script(calls=[("nap", {"seconds": 600})]))
    second = user.start("%%chat --tools\ntwo")
    user.until(lambda: "nap 600" in second.stream)
    user.click("Stop")
    assert user.kernel.wait(second).status == "ok" and first.stream == "nap 0\n"
