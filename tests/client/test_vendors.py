"""What one vendor asks of a request, or does to a stream."""

import pytest

from notebook_chat import ChatError
from notebook_chat.conversation.messages import ToolSpec, Usage
from notebook_chat.prompt.build import rebuild
from notebook_chat.tools.tool import ToolOutput
from tests.client.helpers import ask, endpoint, request
from tests.client.test_decoders import chat, parts, sse
from tests.support.pictures import png
from tests.support.server import Model, Script


def test_a_failed_call_that_drew_a_figure_goes_to_any_model(server, session, add_tool, protocol):
    @add_tool
    def plot():
        return ToolOutput("KeyError: 'x'", (png(),), is_error=True)

    server.script(Script(calls=[("plot", {})]))
    session.ask("one", tools=True)
    session.ask("two", model=f"{protocol}/m", tools=True)
    sent = server.requests[-1]
    assert (server.rejections, sent.images) == ([], 1)
    assert b"Error: KeyError" in sent.raw or b'"error":"KeyError' in sent.raw


@pytest.mark.parametrize("vendor", ["", "budget"])
def test_claude_takes_a_temperature(server, session, vendor):
    server.models["m"] = Model(vendor=vendor)
    server.script(Script("Yes.", "Hm."))
    for temperature in (None, 0.0, 1.0):
        session.ask(f"at {temperature}", model="anthropic/m", temperature=temperature)
    assert [
        (r.body.get("temperature"), r.headers["anthropic-version"], "thinking" in r.body)
        for r in server.requests
    ] == [(None, "2026-10-21", not vendor), (0, "2023-06-01", False), (1, "2023-06-01", not vendor)]


def test_neither_an_effort_nor_a_temperature_gives_way_to_the_other(server, session):
    server.models["m"] = Model()
    with pytest.raises(ChatError, match="may only be set to 1"):
        session.ask("hi", model="anthropic/m", temperature=0, effort="high")
    assert all({"temperature", "thinking"} <= r.body.keys() for r in server.requests)
    assert session.ask("hi", model="anthropic/m", temperature=0, effort="none").text


def test_a_tools_parameter_named_temperature_keeps_the_version(server):
    tool = ToolSpec("heat", "Heats.", {"properties": {"temperature": {"type": "number"}}})
    ask(endpoint(server.url("anthropic"), "anthropic"), request("anthropic", tools=[tool]))
    assert server.requests[0].headers["anthropic-version"] == "2026-10-21"


def test_geminis_continuation_is_the_output_limit(server):
    server.script(Script(raw=[sse(parts({"text": "Half"}, finishReason="CONTINUATION"))]))
    reply = ask(endpoint(server.url("gemini"), "gemini"))
    assert (reply.text, reply.ending) == ("Half", "length")


@pytest.mark.parametrize("finish", [None, "error"])
def test_openrouters_error_after_the_output_limit_keeps_the_usage(server, finish):
    late = chat(finish) | {
        "error": {"code": 400, "message": "Token limit reached"},
        "usage": {"prompt_tokens": 43, "completion_tokens": 10, "cost": 0.5},
    }
    server.script(Script(raw=[sse(chat("length", content="Half"), late), b"data: [DONE]\n\n"]))
    reply = ask(endpoint(server.url()))
    assert (reply.text, reply.ending) == ("Half", "length")
    assert (reply.usage, reply.cost) == (Usage(43, 10), 0.5)


def test_mistrals_signed_thinking_goes_back_to_its_route_alone(server, open_session, add_tool):
    @add_tool
    def look():
        return "Seen."

    server.models["m"] = Model(vendor="mistral")
    session = open_session(model="lab/m", models={"lab/m": {"extras": False}})
    server.script(Script("", "First this.", [("look", {})]), Script("Done.", "Then that."))
    session.ask("one", tools=True)
    session.ask("two", tools=True)
    sent = server.requests[-1]
    replies = [m["content"] for m in sent.body["messages"] if m["role"] == "assistant"]
    assert [[part.get("thinking") or part["text"] for part in reply] for reply in replies] == [
        [[{"type": "text", "text": "First this."}]],
        [[{"type": "text", "text": "Then that."}], "Done."],
    ]
    assert rebuild(session._conversation.log, 3) == sent.raw
    session.ask("three", model="other/b", tools=True)
    assert b"First this" not in server.requests[-1].raw
    assert server.rejections == []
