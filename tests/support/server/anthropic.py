"""Anthropic's Messages API. A thinking block's signature covers everything before it."""

import re
from urllib.parse import parse_qs

from tests.support.server import schemas
from tests.support.server.values import (
    Refusal,
    arguments_text,
    only,
    output_tokens,
    require,
    sign,
    sse,
)

CHAT = "/v1/messages"
FIELDS = (
    "model system messages tools stream max_tokens temperature cache_control thinking output_config"
)
ERRORS = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(blocks):
    return "\n\n".join(block["text"] for block in blocks if block["type"] == "text")


def _of_type(message, kind):
    return [block for block in _blocks(message["content"]) if block["type"] == kind]


def read(received):
    received.system = _text(_blocks(received.body.get("system", "")))
    for message in received.body["messages"]:
        results = _of_type(message, "tool_result")
        for result in results:
            received.turns.append(("tool", _text(_blocks(result["content"]))))
            received.images += len(_of_type(result, "image"))
        if not results or _of_type(message, "text"):
            received.turns.append((message["role"], _text(_blocks(message["content"]))))
        received.images += len(_of_type(message, "image"))
    received.tools = [tool["name"] for tool in received.body.get("tools", [])]


def _signature(body, earlier, thinking):
    return sign(body["model"], body.get("system"), body.get("tools"), earlier, thinking)


def check(received, model):
    body, messages = received.body, received.body["messages"]
    only(body, FIELDS, "{}: Extra inputs are not permitted")
    if format := body.get("output_config", {}).get("format"):
        only(format, "type schema", "output_config.format.{}: Extra inputs are not permitted")
        schemas.anthropic(format["schema"])
    require("anthropic-version" in received.headers, "anthropic-version: header is required")
    require(
        "temperature" not in body or received.headers["anthropic-version"] == "2023-06-01",
        "temperature: Extra inputs are not permitted",
    )
    require(body.get("max_tokens", 0) > 0, "max_tokens: Field required")
    require(model.system_role or "system" not in body, "System prompts are not supported.")
    require(model.vision or not received.images, "This model does not support image input.")
    require(model.tools or "tools" not in body, "This model does not support tool use.")
    require(messages[0]["role"] == "user", "messages: first message must use the user role")
    require(messages[-1]["role"] == "user", "This model does not support assistant prefill.")
    for tool in body.get("tools", []):
        require(tool["input_schema"]["type"] == "object", "input_schema.type: must be 'object'")
    ids = [call["id"] for message in messages for call in _of_type(message, "tool_use")]
    require(len(ids) == len(set(ids)), "`tool_use` ids must be unique")
    waiting = []
    for index, message in enumerate(messages):
        blocks = _blocks(message["content"])
        require(message["role"] in ("user", "assistant"), "messages: Unexpected role")
        require(blocks, "all messages must have non-empty content")
        require(
            [block.get("tool_use_id") for block in blocks[: len(waiting)]] == waiting,
            "`tool_use` ids were found without `tool_result` blocks immediately after",
        )
        require(
            len(_of_type(message, "tool_result")) == len(waiting),
            "unexpected `tool_use_id` found in `tool_result` blocks",
        )
        waiting = [call["id"] for call in _of_type(message, "tool_use")]
        for block in blocks:
            _check_block(body, index, block)
    _check_thinking(body, model)


def _check_block(body, index, block):
    match block["type"]:
        case "text":
            require(block["text"].strip(), "text content blocks must contain non-whitespace text")
        case "image":
            require(block["source"]["media_type"] in ("image/png", "image/jpeg"), "bad media_type")
        case "tool_use":
            require(re.fullmatch("[a-zA-Z0-9_-]+", block["id"]), "tool_use.id: bad pattern")
            require(isinstance(block["input"], dict), "tool_use.input: should be a dictionary")
        case "tool_result":
            require(
                not (block.get("is_error") and _of_type(block, "image")),
                "tool_result: all content must be type `text` if `is_error` is true",
            )
            for inner in _blocks(block["content"]):
                _check_block(body, index, inner)
        case "thinking":
            require(
                block["signature"] == _signature(body, body["messages"][:index], block["thinking"]),
                "Invalid `signature` in `thinking` block: bound to a different conversation",
            )
        case other:
            raise Refusal(f"Input tag '{other}' does not match any of the expected tags")


def _check_thinking(body, model):
    thinking = body.get("thinking", {})
    require(
        thinking.get("type", "disabled") == "disabled" or body.get("temperature", 1) == 1,
        "`temperature` may only be set to 1 when thinking is enabled or in adaptive mode.",
    )
    if thinking.get("type") == "adaptive":
        require(model.vendor != "budget", "adaptive thinking is not supported on this model")
    if thinking.get("type") != "enabled":
        return
    require(model.vendor == "budget", '"thinking.type.enabled" is not supported for this model.')
    require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "budget_tokens: out of range")
    opening = None
    for message in body["messages"][1::2]:
        opening = (opening or message) if _of_type(message, "tool_use") else None
    require(
        not opening or opening["content"][0]["type"] == "thinking",
        "Expected `thinking` or `redacted_thinking`, but found `tool_use`.",
    )


def overflow(tokens, window):
    return Refusal(f"prompt is too long: {tokens} tokens > {window} maximum", rule=False)


def error(refusal):
    kind = ERRORS.get(refusal.status, "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": str(refusal)}}


def page(path, query, raw, models):
    """Two models to a page, so that clients must follow `has_more`."""
    if path != "/v1/models":
        return None
    names, after = list(models), parse_qs(query).get("after_id")
    names = names[names.index(after[0]) + 1 :] if after else names
    entries = [_entry(name, models[name]) for name in names[:2]]
    return {"data": entries, "has_more": len(names) > 2, "last_id": names and names[:2][-1]}


def _entry(name, model):
    mode = "enabled" if model.vendor == "budget" else "adaptive"
    return {
        "id": name,
        "max_input_tokens": model.context,
        "capabilities": {
            "image_input": {"supported": model.vision},
            "thinking": {"supported": True, "types": {mode: {"supported": True}}},
        },
    }


def _event(name, **fields):
    return sse({"type": name, **fields}, name)


def stream(script, received, model):
    index = -1

    def start(**block):
        nonlocal index
        index += 1
        return _event("content_block_start", index=index, content_block=block)

    def delta(kind, **fields):
        return _event("content_block_delta", index=index, delta={"type": kind, **fields})

    usage = {"input_tokens": received.tokens, "output_tokens": 1}
    yield _event("message_start", message={"role": "assistant", "content": [], "usage": usage})
    if script.reasoning:
        yield start(type="thinking", thinking="", signature="")
        for piece in script.pieces(script.reasoning):
            yield delta("thinking_delta", thinking=piece)
        signature = _signature(received.body, received.body["messages"], script.reasoning)
        yield delta("signature_delta", signature=signature)
        yield _event("content_block_stop", index=index)
    yield _event("ping")
    if script.text:
        yield start(type="text", text="")
        yield from script.stream_text(lambda piece: delta("text_delta", text=piece))
        yield _event("content_block_stop", index=index)
    for name, arguments in script.calls:
        yield start(
            type="tool_use", id=f"toolu_{sign(received.number, index)}", name=name, input={}
        )
        for piece in script.pieces(arguments_text(arguments)):
            yield delta("input_json_delta", partial_json=piece)
        yield _event("content_block_stop", index=index)
    if not script.cut:
        reason = "tool_use" if script.calls else "end_turn"
        reason = "max_tokens" if script.ending == "length" else reason
        usage = {"output_tokens": output_tokens(script)}
        yield _event("message_delta", delta={"stop_reason": reason}, usage=usage)
        yield _event("message_stop")
