"""Streams written by hand for what servers do at the edges, and a fuzz of them all."""

import json
import os
import random

import msgspec
import pytest

from notebook_chat.client.failures import ProviderError
from notebook_chat.client.protocols import encode
from notebook_chat.conversation.messages import Message, Usage
from tests.client.helpers import as_message, decode, decoder_for, request, results, splits

FUZZ_ROUNDS = int(os.environ.get("NOTEBOOK_CHAT_FUZZ", 1500))


def sse(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def chat(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def call(index=None, id=None, **function):
    return chat(tool_calls=[{"index": index, "id": id, "function": function}])


def block(index, **content):
    return {"type": "content_block_start", "index": index, "content_block": content}


def delta(index, **content):
    return {"type": "content_block_delta", "index": index, "delta": content}


def parts(*parts, **candidate):
    return {"candidates": [{"content": {"parts": list(parts)}, **candidate}]}


def response(name, **fields):
    return {"type": f"response.{name}", **fields}


STOP = chat("stop")
RICH = {
    "openai-chat": [
        {"choices": []},
        chat(
            reasoning="Hm", reasoning_details=[{"type": "reasoning.text", "index": 0, "text": "H"}]
        ),
        chat(
            reasoning_details=[
                {"type": "reasoning.text", "index": 0, "text": "m", "signature": "S"}
            ]
        ),
        chat(content=[{"type": "thinking", "thinking": [{"text": "."}]}, {"text": "One "}]),
        chat(content="two"),
        call(0, "c1", name="add", arguments='{"a"'),
        call(0, arguments=": 1}"),
        chat("tool_calls"),
        {
            "usage": {
                "prompt_tokens": 10,
                "completion_tokens": 5,
                "prompt_tokens_details": {"cached_tokens": 4},
                "cost": 0.5,
            }
        },
    ],
    "anthropic": [
        {
            "type": "message_start",
            "message": {"usage": {"input_tokens": 6, "cache_read_input_tokens": 4}},
        },
        block(0, type="text", text="One "),
        block(1, type="thinking", thinking=""),
        delta(1, thinking="Hm."),
        delta(1, signature="S"),
        block(2, type="server_tool_use", id="s"),
        delta(2, partial_json="{}"),
        block(3, type="redacted_thinking", data="R"),
        block(4, type="text", text=""),
        delta(4, text="two"),
        block(5, type="tool_use", id="c1", name="add", input={}),
        delta(5, partial_json='{"a": 1}'),
        {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use"},
            "usage": {"output_tokens": 5, "input_tokens": None},
        },
        {"type": "message_stop"},
    ],
    "gemini": [
        parts({"text": "Hm.", "thought": True}, {"text": "One "}),
        parts({"text": "two"}, {"inlineData": {}}),
        parts(
            {"functionCall": {"id": "c1", "name": "add", "args": {"a": 1}}, "thoughtSignature": "S"}
        ),
        {
            **parts({"text": ""}, finishReason="STOP"),
            "usageMetadata": {
                "promptTokenCount": 10,
                "candidatesTokenCount": 5,
                "cachedContentTokenCount": 4,
            },
        },
    ],
    "openai-responses": [
        {"type": "keepalive"},
        response("output_item.added", item={"type": "reasoning", "id": "r"}),
        response("reasoning_text.delta", item_id="r", delta="Hm."),
        response(
            "output_item.done", item={"type": "reasoning", "id": "r", "encrypted_content": "S"}
        ),
        response("output_text.delta", item_id="m", delta="One two"),
        response("output_item.done", item={"type": "message", "id": "m", "phase": "commentary"}),
        response(
            "output_item.done",
            item={"type": "function_call", "call_id": "c1", "name": "add", "arguments": '{"a": 1}'},
        ),
        response(
            "completed",
            response={
                "usage": {
                    "input_tokens": 10,
                    "output_tokens": 5,
                    "input_tokens_details": {"cached_tokens": 4},
                }
            },
        ),
    ],
    "ollama": [
        {"message": {"thinking": "Hm."}},
        {"message": {"content": "One two"}},
        {
            "message": {
                "tool_calls": [{"id": "c1", "function": {"name": "add", "arguments": {"a": 1}}}]
            }
        },
        {"done": True, "prompt_eval_count": 10, "eval_count": 5},
    ],
}


def framed(protocol, events):
    if protocol == "ollama":
        return "\n".join(map(json.dumps, events)).encode()
    return sse(*events)


def sent_back(protocol, reply):
    history = [Message("user", "hi"), as_message(reply), *results(reply)]
    return json.loads(encode(request(protocol, history)))


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_a_rich_stream_however_it_is_split(protocol, newline):
    data = framed(protocol, RICH[protocol]).replace(b"\n", newline)
    for chunks in splits(data, random.Random(0)):
        reply = decode(protocol, chunks)
        assert (reply.text, reply.reasoning, reply.ending) == ("One two", "Hm.", "end")
        assert [(c.id, c.name, c.arguments) for c in reply.calls] == [("c1", "add", '{"a": 1}')]
        assert reply.usage == Usage(10, 5, cache_read=0 if protocol == "ollama" else 4)


def test_anthropic_blocks_go_back_in_their_order():
    body = sent_back("anthropic", decode("anthropic", [sse(*RICH["anthropic"])]))
    assert body["messages"][1]["content"] == [
        {"type": "text", "text": "One "},
        {"type": "thinking", "thinking": "Hm.", "signature": "S"},
        {"type": "redacted_thinking", "data": "R"},
        {"type": "text", "text": "two"},
        {"type": "tool_use", "id": "c1", "name": "add", "input": {"a": 1}},
    ]


def test_openrouter_details_go_back_joined_and_its_cost_is_kept():
    reply = decode("openai-chat", [sse(*RICH["openai-chat"])])
    assert reply.cost == 0.5
    assert sent_back("openai-chat", reply)["messages"][2]["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "Hm", "signature": "S"}
    ]


def test_a_responses_message_keeps_its_phase_and_summaries_are_paragraphs():
    reply = decode("openai-responses", [sse(*RICH["openai-responses"])])
    assert sent_back("openai-responses", reply)["input"][2]["phase"] == "commentary"
    pieces = [(0, "A"), (0, "a"), (1, "B")]
    events = [response("reasoning_summary_text.delta", summary_index=i, delta=d) for i, d in pieces]
    reply = decode("openai-responses", [sse(*events, response("completed", response={}))])
    assert reply.reasoning == "Aa\n\nB"


def test_framing_at_its_edges():
    data = (
        '\ufeffdata:{"choices":\ndata: [{"delta":{"content":"a\u2028\u0085好"}}]}\n\n'
        ": comment\nid: 1\nretry: 5\nevent: ping\n\ndata:\n\ndata: [DONE]"
    ).encode()
    for chunks in splits(data, random.Random(0)):
        assert decode("openai-chat", chunks).text == "a\u2028\u0085好"


def test_surrogates_are_joined_or_replaced():
    decoder, shown = decoder_for("openai-chat"), ""
    for piece in ("a\ud83d", "\ude00", "\udc00b\ud83d"):
        decoder.feed(sse(chat(content=piece)))
        shown += decoder.text.take(False)
    shown += decoder.text.take(True)
    assert decode("openai-chat", [sse(STOP)], decoder).text == shown == "a😀\ufffdb\ufffd"


def test_a_server_that_does_not_stream_is_read():
    whole = {"choices": [{"message": {"content": "hi"}, "finish_reason": "stop"}]}
    assert decode("openai-chat", [json.dumps(whole, indent=2).encode()]).text == "hi"


@pytest.mark.parametrize(
    ("protocol", "events"),
    [
        ("openai-chat", [chat(refusal="No."), STOP]),
        ("openai-chat", [chat("content_filter")]),
        ("anthropic", [{"type": "message_delta", "delta": {"stop_reason": "refusal"}}]),
        ("gemini", [{"promptFeedback": {"blockReason": "SAFETY"}}]),
        ("gemini", [parts(finishReason="RECITATION")]),
        (
            "openai-responses",
            [response("refusal.delta", delta="No."), response("completed", response={})],
        ),
    ],
)
def test_refusals_are_marked(protocol, events):
    assert decode(protocol, [sse(*events)]).ending == "refusal"


@pytest.mark.parametrize(
    ("protocol", "data", "words"),
    [
        ("openai-chat", sse(STOP, {"error": {"message": "Late."}}), "Late."),
        ("openai-chat", sse(chat("insufficient_system_resource")), "insufficient"),
        ("openai-chat", b'event: error\ndata: {"message": "Flat."}\n\n', "Flat."),
        ("openai-chat", b"data: [DONE]\n\n", "before the reply"),
        (
            "openai-chat",
            sse(call(0, "a", name="f", arguments="{")) + b"data: [DONE]\n\n",
            "before the",
        ),
        ("openai-chat", sse(chat(content="a")) + b'data: {"choi', "before the reply"),
        ("openai-chat", b"<html>\n<p>Sign in</p>\n</html>", "base URL"),
        ("anthropic", sse({"type": "error", "error": {"message": "Overloaded"}}), "Overloaded"),
        (
            "gemini",
            sse(parts({"text": "a"})) + b'{\n "error": {\n  "message": "Bare."\n }\n}\n',
            "Bare.",
        ),
        ("gemini", sse(parts(finishReason="MALFORMED_FUNCTION_CALL")), "MALFORMED"),
        ("openai-responses", sse({"type": "error", "message": "Flat."}), "Flat."),
        (
            "openai-responses",
            sse(response("failed", response={"error": {"message": "No."}})),
            "No.",
        ),
        (
            "ollama",
            b'{"message": {"content": "a"}}\n{"error": "Out of memory."}\n',
            "Out of memory.",
        ),
    ],
)
def test_failures_under_http_200(protocol, data, words):
    for chunks in splits(data, random.Random(0)):
        with pytest.raises(ProviderError, match=words):
            decode(protocol, chunks)


ODD = [
    None,
    True,
    -1,
    10**30,
    1.5,
    float("nan"),
    "",
    "x",
    "\ud800",
    [],
    [1],
    [[]],
    {},
    {"error": 1},
]


def mutated(value, rng, rate):
    if rng.random() < rate:
        return rng.choice(ODD)
    if isinstance(value, dict):
        return {k: mutated(v, rng, rate) for k, v in value.items() if rng.random() > rate}
    if isinstance(value, list):
        return [mutated(item, rng, rate) for item in value * rng.choice([1, 1, 1, 2])]
    return value


@pytest.mark.fuzz
def test_any_stream_gives_a_sound_reply_or_a_provider_error(protocol):
    replies = 0
    for seed in range(FUZZ_ROUNDS):
        rng = random.Random(seed)
        events = [mutated(event, rng, rng.choice([0, 0, 0.03, 0.2])) for event in RICH[protocol]]
        if seed % 5 == 0:
            events.insert(rng.randrange(len(events)), rng.choice(events))
        data = bytearray(framed(protocol, events))
        if seed % 4 == 0:
            at = rng.randrange(len(data))
            data[at : at + rng.randrange(9)] = rng.randbytes(rng.randrange(4))
        decoder = decoder_for(protocol)
        try:
            reply = decode(protocol, [bytes(data)], decoder)
        except ProviderError as error:
            assert len(str(error).encode()) < 2000, seed
        else:
            replies += 1
            logged = msgspec.json.decode(msgspec.json.encode(as_message(reply)), type=Message)
            assert sent_back(protocol, logged) == sent_back(protocol, reply), seed
        (decoder.text.take(True) + decoder.reasoning.take(True)).encode()
    assert 0 < replies < FUZZ_ROUNDS
