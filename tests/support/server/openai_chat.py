"""Chat Completions, with the rules of the vendors that imitate it."""

import json
import re

from tests.support.server import schemas
from tests.support.server.values import (
    Refusal,
    arguments_text,
    check_arrays,
    check_pairing,
    only,
    output_tokens,
    require,
    sign,
    sse,
)

CHAT = "/chat/completions"
FIELDS = "model messages tools stream max_tokens temperature reasoning_effort response_format"
MESSAGE_FIELDS = "role content tool_calls tool_call_id name"
NO_ITEMS = "Invalid schema for function: array schema missing items."


def _parts(message):
    content = message.get("content") or ""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(message):
    return "\n\n".join(part["text"] for part in _parts(message) if part["type"] == "text")


def read(received):
    for message in received.body["messages"]:
        if message["role"] == "system":
            received.system += _text(message)
        else:
            received.turns.append((message["role"], _text(message)))
        received.images += sum(part["type"] == "image_url" for part in _parts(message))
    received.tools = [tool["function"]["name"] for tool in received.body.get("tools", [])]


def check(received, model):
    body, messages = received.body, received.body["messages"]
    roles = [message["role"] for message in messages]
    require(model.system_role or "system" not in roles, "System role not supported")
    require(model.vision or not received.images, "This model does not support image input.")
    require(model.tools or "tools" not in body, "This model does not support tools.")
    require(model.tools or "tool" not in roles, "This model does not support tool messages.")
    require("system" not in roles[1:], "A system message may only come first.")
    require(received.turns[0][0] == "user", "The conversation must start with a user message.")
    require(roles[-1] != "assistant", "Expected last role User or Tool but got assistant")
    require(body.get("tools") != [], "[] is too short - 'tools'")
    require(None not in body.values(), "null is not a valid value")
    for name in received.tools:
        require(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), "Invalid 'tools[].function.name'")
    check_arrays(body.get("tools"), NO_ITEMS)
    for message in messages:
        _check_message(message)
        for part in _parts(message):
            if part["type"] == "thinking":
                require(model.vendor == "mistral", "Invalid value: 'thinking'.")
                thought = "".join(chunk["text"] for chunk in part["thinking"])
                require(part["signature"] == sign(received.model, thought), "Invalid signature.")
    check_pairing(
        map(_step, messages),
        "An assistant message with 'tool_calls' must be followed by tool messages.",
        "Messages with role 'tool' must be a response to a preceding message with 'tool_calls'.",
    )
    if "response_format" in body:
        _check_format(received, model.vendor, body["response_format"])
    if model.vendor in VENDORS:
        VENDORS[model.vendor](body, messages)


def _check_format(received, vendor, format):
    if vendor == "groq":
        require(not received.tools, "json mode cannot be combined with tool/function calling")
    if vendor != "openai":
        schemas.no_tools(received.body)
    if format["type"] == "json_object":
        said = received.system + "".join(text for _, text in received.turns)
        require("json" in said.lower(), "Prompt must contain the word 'json' in some form")
        return
    require(vendor != "deepseek", "This response_format type is unavailable now")
    if vendor in ("openai", "openrouter", "groq", "mistral"):
        schemas.openai(format["json_schema"])
    else:
        schemas.grammar(format["json_schema"]["schema"])


def _step(message):
    if message["role"] == "tool":
        return "result", message["tool_call_id"]
    return "calls", [call["id"] for call in message.get("tool_calls", [])]


def _check_message(message):
    calls = message.get("tool_calls", [])
    require(calls or _text(message).strip(), "A message must have content or tool_calls.")
    for part in _parts(message):
        if part["type"] not in ("text", "thinking"):
            require(message["role"] == "user", "Image URLs are only allowed for role 'user'.")
            require(part["image_url"]["url"].startswith("data:image/"), "Invalid image URL.")
    for call in calls:
        require(0 < len(call["id"]) <= 40, "Invalid 'id': string too long.")
        require(isinstance(json.loads(call["function"]["arguments"]), dict), "Invalid arguments.")


def _openai(body, messages):
    require(
        "max_tokens" not in body,
        "Unsupported parameter: 'max_tokens' is not supported with this model. "
        "Use 'max_completion_tokens' instead.",
    )


def _deepseek(body, messages):
    if "tools" not in body or body.get("thinking") == {"type": "disabled"}:
        return
    for message in reversed(messages):
        if message["role"] == "user":
            break
        require(
            message["role"] != "assistant" or "reasoning_content" in message,
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        )


def _groq(body, messages):
    only(body, f"{FIELDS} stream_options", "property '{}' is unsupported")
    for message in messages:
        only(message, MESSAGE_FIELDS, "'messages' : property '{}' is unsupported")


def _mistral(body, messages):
    only(body, f"{FIELDS} prompt_cache_key", "extra_forbidden: body.{}", 422)
    for before, message in zip([{}, *messages], messages, strict=False):
        only(message, MESSAGE_FIELDS, "extra_forbidden: body.messages.{}", 422)
        pair = (before.get("role"), message["role"])
        require(pair != ("tool", "user"), "Unexpected role 'user' after role 'tool'")
        for call in message.get("tool_calls", []):
            require(
                re.fullmatch("[A-Za-z0-9]{9}", call["id"]),
                f"Tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9.",
            )


def _alternating(body, messages):
    spoken = [m for m in messages if m["role"] in ("user", "assistant") and "tool_calls" not in m]
    for index, message in enumerate(spoken):
        require(
            (message["role"] == "user") == (index % 2 == 0),
            "Jinja Exception: Conversation roles must alternate user/assistant/user/assistant/...",
            500,
        )


VENDORS = {
    "openai": _openai,
    "deepseek": _deepseek,
    "groq": _groq,
    "mistral": _mistral,
    "alternating": _alternating,
}


def overflow(tokens, window):
    return Refusal(
        f"This model's maximum context length is {window} tokens. However, your messages "
        f"resulted in {tokens} tokens.",
        code="context_length_exceeded",
        rule=False,
    )


def error(refusal):
    return {"error": {"message": str(refusal), "type": "request_error", "code": refusal.code}}


def page(path, query, raw, models):
    if path != "/models":
        return None
    entries = [
        {
            "id": name,
            "object": "model",
            "context_length": model.context,
            "capabilities": {"vision": model.vision, "function_calling": model.tools},
        }
        for name, model in models.items()
    ]
    return {"object": "list", "data": entries}


def stream(script, received, model):
    head = {
        "id": f"chatcmpl-{received.number}",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": received.model,
    }

    def chunk(finish=None, **delta):
        return sse({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    yield chunk(role="assistant", content="")
    for piece in script.pieces(script.reasoning):
        if model.vendor == "mistral":
            thinking = [{"type": "text", "text": piece}]
            yield chunk(content=[{"type": "thinking", "thinking": thinking}])
        else:
            yield chunk(**{"reasoning" if model.vendor == "groq" else "reasoning_content": piece})
    if script.reasoning and model.vendor == "mistral":
        signature = sign(received.model, script.reasoning)
        yield chunk(content=[{"type": "thinking", "thinking": [], "signature": signature}])
    yield from script.stream_text(lambda piece: chunk(content=piece))
    for index, (name, arguments) in enumerate(script.calls):
        unique = sign(received.number, index)
        id = unique[:9] if model.vendor == "mistral" else f"call_{unique[:24]}"
        function = {"name": name, "arguments": ""}
        yield chunk(
            tool_calls=[{"index": index, "id": id, "type": "function", "function": function}]
        )
        for piece in script.pieces(arguments_text(arguments)):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    if script.cut:
        return
    yield chunk("length" if script.ending == "length" else "tool_calls" if script.calls else "stop")
    if model.vendor == "mistral" or received.body.get("stream_options", {}).get("include_usage"):
        usage = {"prompt_tokens": received.tokens, "completion_tokens": output_tokens(script)}
        yield sse({**head, "choices": [], "usage": {**usage, "total_tokens": sum(usage.values())}})
    yield b"data: [DONE]\n\n"
