"""Each protocol against a server that enforces its vendor's rules."""

import json

import pytest
from msgspec.structs import replace

from notebook_chat.client.failures import ProviderError
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.messages import Message, ToolCall
from tests.client.helpers import ADD, PLOT, Running, as_message, ask, endpoint, request, results
from tests.support.server import Model, Script

HI = Message("user", "hi")
NOTICE = Message("user", "[model changed]")
FOREIGN_LOOP = [
    HI,
    Message(
        "assistant",
        calls=(ToolCall("abcDEF123", "add", "{}"), ToolCall("abcDEF456", "add", "{oops")),
    ),
    Message("tool", "3", call_id="abcDEF123", tool="add"),
    Message("tool", "bad arguments", call_id="abcDEF456", tool="add", is_error=True),
]


@pytest.fixture
def send(server):
    def send(protocol, messages, model="m", **changes):
        target = endpoint(server.url(protocol), protocol, model=model)
        return ask(
            target, request(protocol, messages, **{"model": model, "tools": [ADD]} | changes)
        )

    return send


def test_a_reply_streams_with_reasoning_calls_and_usage(server, protocol):
    text = "你好 \u2028 😀 from $5 to $10"
    server.script(Script(text, "Let me think.", [("add", {"a": 1}), ("add", {})], chunk=2))
    running = Running(endpoint(server.url(protocol), protocol), request(protocol, tools=[ADD]))
    reply = running.reply()
    assert (running.text, running.reasoning) == (reply.text, reply.reasoning)
    assert (reply.text, reply.reasoning, reply.ending) == (text, "Let me think.", "end")
    assert [json.loads(call.arguments) for call in reply.calls] == [{"a": 1}, {}]
    assert len({call.id for call in reply.calls}) == 2
    (received,) = server.requests
    assert (received.system, received.turns, received.tools) == (
        "Be brief.",
        [("user", "hi")],
        ["add"],
    )
    assert reply.usage.input == received.tokens
    assert reply.usage.output > 0


def test_a_models_own_tool_loop_goes_back_with_its_state(server, protocol, send):
    server.script(
        Script("Adding.", "Hm.", [("add", {"a": 1}), ("add", {"a": 2})]),
        Script("", "More.", [("add", {"a": 3})]),
        Script("Done.", "So."),
    )
    history = [HI]
    for _ in range(3):
        reply = send(protocol, history, effort="high")
        # State reaches the next request through the log.
        reply = replace(reply, state=json.loads(json.dumps(reply.state)))
        history += [as_message(reply), *results(reply)]
    send(protocol, [*history, HI], effort="high")
    last = server.requests[-1]
    assert [role for role, _ in last.turns] == (
        ["user", "assistant", "tool", "tool", "assistant", "tool", "assistant", "user"]
    )
    mark = {"anthropic": b'"signature"', "gemini": b"Signature", "openai-responses": b'"rs_'}
    if protocol in mark:
        assert last.raw.count(mark[protocol]) == 3


@pytest.mark.parametrize("after", [[], [NOTICE]], ids=["results last", "notice last"])
@pytest.mark.parametrize(
    ("protocol", "vendor", "changes"),
    [
        ("openai-chat", "openai", {"dialect": "openai"}),
        ("openai-chat", "deepseek", {"dialect": "deepseek"}),
        ("openai-chat", "groq", {"dialect": "groq"}),
        ("openai-chat", "mistral", {"dialect": "mistral"}),
        ("openai-chat", "alternating", {"facts": ModelFacts(alternate_roles=True)}),
        ("openai-responses", "", {}),
        ("anthropic", "", {}),
        ("anthropic", "budget", {"facts": ModelFacts(thinking="budget")}),
        ("gemini", "", {"model": "gemini-3-pro"}),
        ("gemini", "2.5", {"model": "gemini-2.5-pro"}),
        ("ollama", "", {}),
    ],
)
def test_another_models_tool_loop_is_accepted(server, send, protocol, vendor, changes, after):
    server.models[changes.get("model", "m")] = Model(vendor=vendor)
    send(protocol, FOREIGN_LOOP + after, effort="high", **changes)
    pictured = [replace(m, images=(PLOT,)) if m.role != "assistant" else m for m in FOREIGN_LOOP]
    send(protocol, pictured + after, effort="high", **changes)
    assert [received.images for received in server.requests] == [0, 3]
    for received in server.requests:
        assert received.turns[2] == ("tool", "3")
        assert received.turns[-1][1].endswith(NOTICE.text) == bool(after)


@pytest.mark.parametrize(
    ("protocol", "vendor", "messages", "lesson"),
    [
        ("openai-chat", "openai", [HI], {"max_completion_tokens": True}),
        ("openai-chat", "deepseek", FOREIGN_LOOP, {"echo_reasoning": True}),
        ("openai-chat", "mistral", [HI], {"extras": False}),
        ("openai-chat", "alternating", [*FOREIGN_LOOP, NOTICE], {"alternate_roles": True}),
        ("anthropic", "budget", [HI], {"thinking": "budget"}),
        ("gemini", "2.5", [HI], {"thinking": "budget"}),
    ],
)
def test_an_unknown_servers_rule_is_learned(server, send, protocol, vendor, messages, lesson):
    server.models["m"] = Model(vendor=vendor)
    with pytest.raises(ProviderError) as caught:
        send(protocol, messages, effort="low")
    assert (caught.value.kind, caught.value.lesson) == ("lesson", lesson)
    assert send(protocol, messages, effort="low", facts=ModelFacts(**lesson)).text


@pytest.mark.parametrize(
    "lack",
    [{"vision": False}, {"tools": False}, {"system_role": False}, {"max_images": 1}],
    ids=str,
)
def test_a_missing_ability_is_learned(server, protocol, send, lack):
    server.models["m"] = Model(**lack)
    with pytest.raises(ProviderError) as caught:
        send(protocol, [Message("user", "look", (PLOT, PLOT))])
    assert (caught.value.kind, caught.value.lesson) == ("lesson", lack)


@pytest.mark.parametrize("protocol", ["anthropic", "gemini", "openai-responses"])
def test_state_that_the_server_refuses_is_to_be_dropped(server, protocol, send):
    server.script(Script("Yes.", "Hm."))
    history = [HI, as_message(send(protocol, [HI])), HI]
    with pytest.raises(ProviderError) as caught:
        send(protocol, history, model="other")
    assert caught.value.lesson == {"state_from": -1}
    assert send(protocol, [replace(m, state=None) for m in history], model="other").text


def test_the_server_binds_thinking_to_what_came_before(server, send):
    server.script(Script("Yes.", "Hm."))
    history = [HI, as_message(send("anthropic", [HI])), HI]
    with pytest.raises(ProviderError, match="different conversation"):
        send("anthropic", history, system="Another prompt.")


@pytest.mark.parametrize(
    "messages",
    [
        FOREIGN_LOOP[:3],
        [HI, *FOREIGN_LOOP[2:]],
        [Message("user", " ")],
        [HI, Message("assistant", "a")],
    ],
    ids=["unanswered call", "result with no call", "blank", "ends with the assistant"],
)
def test_the_server_refuses_a_broken_history(server, protocol, send, messages):
    with pytest.raises(ProviderError):
        send(protocol, messages)
    assert len(server.rejections) == 1


def test_an_overflow_is_recognised(server, protocol, send):
    server.models["m"] = Model(context=100)
    with pytest.raises(ProviderError) as caught:
        send(protocol, [Message("user", "word " * 500)], facts=ModelFacts(context=100))
    named = protocol != "openai-responses"
    assert (caught.value.kind, caught.value.limit) == ("overflow", 100 if named else None)


def test_the_output_limit_is_marked(server, protocol, send):
    server.script(Script("Half a", ending="length"))
    assert send(protocol, [HI]).ending == "length"


@pytest.mark.parametrize("protocol", ["openai-chat", "openai-responses", "anthropic"])
@pytest.mark.parametrize("broken", ['{"a": ', ""])
def test_a_call_that_was_cut_off_is_left_out(server, protocol, send, broken):
    server.script(Script("", "Hm.", [("add", {"a": 1}), ("add", broken)], ending="length"))
    reply = send(protocol, [HI])
    assert [call.arguments for call in reply.calls] == ['{"a": 1}']
    assert send(protocol, [HI, as_message(reply), *results(reply)]).text


@pytest.mark.parametrize("drop", [False, True])
def test_a_stream_with_no_finish_marker_fails_and_keeps_its_text(server, protocol, drop):
    server.script(Script("So far", cut=True, drop=drop))
    running = Running(endpoint(server.url(protocol), protocol))
    with pytest.raises(ProviderError, match="before the reply") as caught:
        running.reply()
    assert (running.text, caught.value.kind) == ("So far", "transient")
