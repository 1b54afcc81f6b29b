"""MCP servers as a script uses them: real processes, and real HTTP on loopback."""

import json
import logging
import re
import sys
import threading
import time

import pytest

from notebook_chat import ChatError
from notebook_chat.client.protocols import PROTOCOLS
from tests.support.mcp_servers import http_server, stdio_entry
from tests.support.server import Script

TOKEN = "tok-9fQ2xLm7Rv41ZpWc"
KEY = "sk-proj-Hq83LmZx02PaVb71KcTe55"

pytestmark = pytest.mark.filterwarnings("ignore:Masked before sending")


@pytest.fixture
def with_server(open_session):
    def opener(entry=None, settings=(), **more):
        entry = (entry or stdio_entry()) | {"allow": ["*"], **more}
        return open_session(model="lab/a", mcp={"s": entry}, **dict(settings))

    return opener


@pytest.fixture
def call(server):
    """Runs a turn in which the model makes these calls, and gives their results."""

    def call(session, *calls):
        calls = [(each, {}) if isinstance(each, str) else each for each in calls]
        server.script(Script(calls=[(f"s__{name}", given) for name, given in calls]), Script("Ok."))
        assert session.ask("go", tools=True).text == "Ok."
        return [each.text for each in session.messages if each.role == "tool"][-len(calls) :]

    return call


@pytest.fixture(scope="module")
def web():
    with http_server() as running:
        yield running


def test_the_public_time_server(with_server, call, server):
    session = with_server({"command": "mcp-server-time --local-timezone UTC"})
    given = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    good, bad = call(session, ("convert_time", given), ("get_current_time", {"timezone": "Mars"}))
    assert "T21:00:00+09:00" in good and "Mars" in bad
    assert server.requests[0].tools == ["s__convert_time", "s__get_current_time"]


def test_an_http_session_lasts_and_gets_its_own_headers(
    with_server, call, web, monkeypatch, closed_port
):
    url, seen = web
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("CART", TOKEN)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    session = with_server({"url": f"{url}/sessions"}, headers={"Authorization": "Bearer ${CART}"})
    seen.clear()
    assert call(session, ("put", {"item": "tea"})) == ["tea"]
    assert call(session, ("put", {"item": TOKEN})) == ["tea [masked: key of s]"]
    requests = list(filter(None, seen))
    assert len({each["mcp-session-id"] for each in requests if "mcp-session-id" in each}) == 1
    assert {each["authorization"] for each in requests} == {f"Bearer {TOKEN}"}
    assert KEY not in str(seen)


def test_an_http_server_that_hangs_is_connected_anew(with_server, call, web):
    session = with_server({"url": f"{web[0]}/mcp"}, timeout=1.5)
    hung, after = call(session, "hang", ("put", {"item": "jam"}))
    assert "did not answer in 1.5 s" in hung and "started again" in after and "jam" in after


def test_a_server_that_cannot_start_fails_before_anything_is_sent(
    with_server, server, web, closed_port, monkeypatch, capfd
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    silent = {"command": "python -c 'import time; time.sleep(60)'", "timeout": 0.3}
    for entry, words in [
        ({"command": "no-such-program"}, "no program no-such-program"),
        ({"command": "python -m no_such_module"}, "exit code 1.*No module named"),
        (silent, "did not answer in 0.3 s"),
        ({"url": f"http://127.0.0.1:{closed_port}/mcp"}, "could not be reached"),
        ({"url": f"{web[0]}/locked"}, "HTTP 401"),
        ({"url": f"{web[0]}/flood"}, "more than 32 MB"),
        ({"url": "ftp://127.0.0.1/"}, "starts with http"),
        (stdio_entry(env={"A": "${NOT_SET}"}), "needs NOT_SET"),
        (stdio_entry(env={"A": "${OPENAI_API_KEY}"}), "provider's key"),
        ({"url": web[0], "headers": {"A": f"Bearer {KEY}"}}, "provider's key"),
        (stdio_entry(environment={}), "unknown field `environment`"),
    ]:
        with with_server(entry) as session, pytest.raises(ChatError, match=words):
            session.ask("go", tools=True)
    assert server.requests == [] and capfd.readouterr().err == ""


def test_without_the_sdk_the_error_has_the_install_line(with_server, monkeypatch):
    monkeypatch.delitem(sys.modules, "notebook_chat.tools.mcp.connection", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ChatError, match=re.escape('pip install "notebook_chat[mcp]"')):
        with_server().ask("go", tools=True)


def test_a_server_gets_its_own_variables_and_no_others(with_server, call, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("MINE", TOKEN)
    session = with_server(env={"API_TOKEN": "${MINE}", "COLOUR": "red"})
    [result] = call(session, "environment")
    assert json.loads(result)["COLOUR"] == "red" and "[masked" in json.loads(result)["API_TOKEN"]
    assert not {"OPENAI_API_KEY", "MINE", "OLLAMA_HOST"} & json.loads(result).keys()
    assert TOKEN not in session.path.read_text()


def test_a_death_is_one_short_error_and_the_next_call_starts_anew(with_server, call):
    session = with_server(env={"API_TOKEN": TOKEN})
    assert call(session, "count", "refuse", "count") == ["1", "not today", "2"]
    died, after = call(session, "die", "count")
    assert "ended with exit code 1" in died and "broken, with [masked" in died
    assert len(died) < 600 and "\x1b" not in died
    assert after.startswith("[The server was started again") and after.endswith("\n1")


@pytest.mark.parametrize(
    "how", ["stdout line", "stdout junk", "stdout notices", "stderr line"], ids=str
)
def test_a_flood_is_cut_off(with_server, call, capfd, monkeypatch, how):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    flood = dict(zip(("to", "with"), how.split(), strict=True))
    flooded, after = call(with_server(), ("flood", flood), "count")
    assert "sent more than" in flooded and after.endswith("1")
    assert capfd.readouterr().err == ""


def test_results_are_bounded_and_may_hold_images(with_server, call, server):
    picture, long, bad = call(with_server(), "picture", ("echo", {"times": 300_000}), ("echo", "["))
    assert "[not included: resource_link file:///report.pdf]" in picture and "figure 2" in picture
    assert server.requests[1].images == 1
    assert "[clipped" in long and "Bad arguments" in bad


def test_a_script_runs_only_what_is_allowed(with_server, call):
    denied, counted = call(with_server(allow=["count"]), "die", "count")
    assert "did not approve" in denied and counted == "1"


def test_stop_ends_a_call_at_once(with_server, server):
    session = with_server()
    server.script(Script(calls=[("s__hang", {}), ("s__count", {})]))

    def stop():
        while not any(type(event).__name__ == "ToolStart" for event in session.events):
            time.sleep(0.01)
        session.stop()

    threading.Thread(target=stop, daemon=True).start()
    session.ask("go", tools=True)
    stopped = next(each for each in session.messages if each.role == "tool")
    assert "stopped this call" in stopped.text and len(server.requests) == 1
    assert session.events[-1].status == "stopped"


def test_odd_names_and_schemas_reach_every_protocol(with_server, call, server, add_tool):
    node = {"type": "object", "properties": {"next": {"$ref": "#/definitions/Node"}}}
    doubling = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)}
    schemas = {
        "files.read": {"properties": {"$filter": {"type": ["array", "null"]}}},
        "files/read": {"oneOf": [{"properties": {"a": {"type": "array"}}}, {"required": ["b"]}]},
        "x" * 90: {"properties": {"n": {"$ref": "#/definitions/Node"}, "m": {"$ref": "other"}}}
        | {"definitions": {"Node": node}},
        "invalid": {"properties": {"a": {"type": "text"}}},
        "endless": {"properties": {"a": {"$ref": "#/$defs/d0"}}, "$defs": doubling},
    }
    more = [
        {"name": name, "description": f"{TOKEN} " * 999, "inputSchema": {"type": "object"} | schema}
        for name, schema in schemas.items()
    ]

    @add_tool
    def s__count():
        return "mine"

    session = with_server(env={"MORE_TOOLS": json.dumps(more), "API_TOKEN": TOKEN})
    with pytest.warns(UserWarning, match="Left out of s.*endless, invalid"):
        for protocol in PROTOCOLS:
            session.ask("go", model=f"{protocol}/a", tools=True)
        names, raw = server.requests[0].tools, server.requests[0].raw.decode()
        assert len(set(names)) == len(names) == 13 and server.rejections == []
        assert all(re.fullmatch(r"[\w-]{1,64}", name) for name in names)
        assert not re.search(rf'oneOf|definitions|"other"|{TOKEN}', raw) and len(raw) < 20_000
        read, theirs = (next(n[3:] for n in names if part in n) for part in ("_read", "count_"))
        renamed = re.search(r"_filter_\w+", raw)[0]
        results = call(session, (read, {renamed: []}), "count", theirs)
    assert results == ['["files.read", {"$filter": []}]', "mine", "1"]


def test_the_tools_setting_chooses_and_starts_no_other_server(open_session, server, add_tool):
    @add_tool
    def mine(): ...

    def offered(*tools):
        servers = {"s": stdio_entry(), "broken": "no-such-program"}
        with open_session(model="lab/a", mcp=servers, tools=list(tools)) as session:
            session.ask("go", tools=True)
        return server.requests[-1].tools

    assert offered("mine") == ["mine"] and offered() == []
    assert offered("s__echo", "mine") == ["mine", "s__echo"]
    assert len(offered("s")) == 9
    with pytest.raises(ChatError, match="Did you mean s__echo"):
        offered("s__ecko")
