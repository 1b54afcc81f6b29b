"""Ollama's own API. What the real server does in silence is a rejection here."""

import json
from base64 import b64decode

from tests.support.server import schemas
from tests.support.server.values import Refusal, check_pairing, output_tokens, require, sign

CHAT = "/api/chat"


def read(received):
    for message in received.body["messages"]:
        if message["role"] == "system":
            received.system += message["content"]
        else:
            received.turns.append((message["role"], message["content"]))
        received.images += len(message.get("images", []))
    received.tools = [tool["function"]["name"] for tool in received.body.get("tools", [])]


def check(received, model):
    body, messages = received.body, received.body["messages"]
    roles = [message["role"] for message in messages]
    require(
        body.get("truncate") is False and body.get("shift") is False,
        "the oldest messages would be dropped without a word",
    )
    require(model.system_role or "system" not in roles, "system role not supported")
    require(model.vision or not received.images, "this model does not support image input")
    require(model.tools or "tools" not in body, f"{received.model} does not support tools")
    require("system" not in roles[1:], "a system message may only come first")
    require(received.turns[0][0] == "user" and roles[-1] != "assistant", "bad first or last role")
    if "format" in body:
        schemas.no_tools(body)
        schemas.grammar(body["format"])
    steps = []
    for message in messages:
        calls = message.get("tool_calls", [])
        require(calls or message["content"].strip(), "empty message")
        require(message["role"] == "user" or "images" not in message, "only users send images")
        for image in message.get("images", []):
            b64decode(image, validate=True)
        for call in calls:
            require(isinstance(call["function"]["arguments"], dict), "arguments must be an object")
        if message["role"] == "tool":
            steps.append(("result", (message["tool_call_id"], message["tool_name"])))
        else:
            steps.append(("calls", [(call["id"], call["function"]["name"]) for call in calls]))
    check_pairing(steps, "a tool call has no result", "a tool result has no call")
    if received.tokens > body["options"]["num_ctx"]:
        raise overflow(received.tokens, None)


def overflow(tokens, window):
    return Refusal("the input length exceeds the context length", rule=False)


def error(refusal):
    return {"error": str(refusal)}


def page(path, query, raw, models):
    if path == "/api/tags":
        return {"models": [{"name": name} for name in models]}
    model = models.get(json.loads(raw)["model"]) if path == "/api/show" else None
    if model is None:
        return None
    able = {"completion": True, "thinking": True, "vision": model.vision, "tools": model.tools}
    return {
        "capabilities": [name for name, has in able.items() if has],
        "model_info": {"general.architecture": "llama", "llama.context_length": model.context},
        "parameters": f"num_ctx {model.context}" if model.context else "",
    }


def stream(script, received, model):
    def line(message, **fields):
        message = {"role": "assistant", "content": "", **message}
        event = {"model": received.model, "message": message, "done": False, **fields}
        return json.dumps(event, ensure_ascii=False).encode() + b"\n"

    for piece in script.pieces(script.reasoning):
        yield line({"thinking": piece})
    yield from script.stream_text(lambda piece: line({"content": piece}))
    for index, (name, arguments) in enumerate(script.calls):
        id = f"call_{sign(received.number, index)[:8]}"
        yield line({"tool_calls": [{"id": id, "function": {"name": name, "arguments": arguments}}]})
    if not script.cut:
        reason = "length" if script.ending == "length" else "stop"
        counts = {"prompt_eval_count": received.tokens, "eval_count": output_tokens(script)}
        yield line({}, done=True, done_reason=reason, **counts)
