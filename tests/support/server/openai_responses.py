"""OpenAI's Responses API, for clients that store nothing on the server."""

import json

from tests.support.server import openai_chat, schemas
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

CHAT = "/responses"
FIELDS = (
    "model instructions input tools stream store temperature reasoning include prompt_cache_key "
    "max_output_tokens text"
)
error = openai_chat.error
page = openai_chat.page


def _parts(item):
    content = item.get("output", item.get("content", ""))
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text(item):
    return "\n\n".join(part["text"] for part in _parts(item) if "text" in part)


def _kind(item):
    return item.get("type", "message")


def read(received):
    received.system = received.body.get("instructions", "")
    turns = received.turns
    for item in received.body["input"]:
        if _kind(item) == "message":
            turns.append((item["role"], _text(item)))
        elif _kind(item) == "function_call_output":
            turns.append(("tool", _text(item)))
        elif _kind(item) == "function_call" and turns[-1][0] != "assistant":
            turns.append(("assistant", ""))
        received.images += sum(part["type"] == "input_image" for part in _parts(item))
    received.tools = [tool["name"] for tool in received.body.get("tools", [])]


def check(received, model):
    body, items = received.body, received.body["input"]
    only(body, FIELDS)
    if format := body.get("text", {}).get("format"):
        only(format, "type name schema strict")
        if model.vendor == "openai":
            schemas.openai(format)
        else:
            schemas.no_tools(body)
            schemas.grammar(format["schema"])
    check_arrays(body.get("tools"), openai_chat.NO_ITEMS)
    require(body.get("store") is False, "This server stores nothing: set 'store' to false.")
    require(model.system_role or "instructions" not in body, "System messages are not supported.")
    require(model.vision or not received.images, "This model does not support image inputs.")
    require(model.tools or "tools" not in body, "This model does not support tools.")
    require(received.turns[0][0] == "user", "The input must start with a user message.")
    require(received.turns[-1][0] != "assistant", "The input must not end with the assistant.")
    ids = [item["id"] for item in items if "id" in item]
    require(len(ids) == len(set(ids)), "Duplicate item found.")
    steps = []
    for item, following in zip(items, [*items[1:], {}], strict=True):
        _check_item(received.model, item, following, ids)
        if _kind(item) == "function_call_output":
            steps.append(("result", item["call_id"]))
        elif _kind(item) != "function_call":
            steps.append(("other", None))
        elif steps[-1][0] == "calls":
            steps[-1][1].append(item["call_id"])
        else:
            steps.append(("calls", [item["call_id"]]))
    check_pairing(
        steps, "No tool output found for function call.", "No tool call found for output."
    )


def _check_item(model, item, following, ids):
    # This server's ids are KIND_REQUEST_POSITION, with an `r` after REQUEST if it reasoned.
    origin = item["id"].split("_")[1] if "id" in item else ""
    if _kind(item) == "reasoning":
        require("encrypted_content" in item, f"Item with id '{item['id']}' not found.", 404)
        require("summary" in item, "Missing required parameter: 'summary'.")
        require(
            item["encrypted_content"] == sign(model, item["id"]),
            "The encrypted content could not be verified.",
            code="invalid_encrypted_content",
        )
        require(
            following.get("id", "").endswith(f"_{origin}_1"),
            f"Item '{item['id']}' was provided without its required following item.",
        )
        return
    require(
        not origin.endswith("r") or f"rs_{origin}_0" in ids,
        f"Item '{item.get('id')}' was provided without its required 'reasoning' item.",
    )
    if _kind(item) == "function_call":
        require(0 < len(item["call_id"]) <= 64, "Invalid 'call_id': string too long.")
        require(isinstance(json.loads(item["arguments"]), dict), "Invalid 'arguments'.")
        return
    require(_text(item).strip(), "An item must have content.")
    require(item.get("role") != "system", "A system message may only come first.")
    wrong = "input_text" if item.get("role") == "assistant" else "output_text"
    require(all(part["type"] != wrong for part in _parts(item)), f"Invalid value: '{wrong}'.")


def overflow(tokens, window):
    """The real server sends this as an event under HTTP 200, and does not name the window."""
    message = "Your input exceeds the context window of this model."
    refusal = Refusal(message, 200, "context_length_exceeded", rule=False)
    refusal.event = _event("error", **error(refusal))
    return refusal


def _event(name, **fields):
    return sse({"type": name, **fields}, name)


def stream(script, received, model):
    origin = f"{received.number}{'r' if script.reasoning else ''}"
    output = []

    def event(name, **fields):
        return _event(f"response.{name}", output_index=len(output), **fields)

    def item(prefix, opening, deltas, whole):
        opening = {"id": f"{prefix}_{origin}_{len(output)}", **opening}
        yield event("output_item.added", item=opening)
        yield from deltas
        yield event("output_item.done", item=opening | whole)
        output.append(opening | whole)

    yield _event("response.created", response={"status": "in_progress"})
    if script.reasoning:
        yield from item(
            "rs",
            {"type": "reasoning", "summary": [], "encrypted_content": "incomplete"},
            (
                event("reasoning_summary_text.delta", summary_index=0, delta=piece)
                for piece in script.pieces(script.reasoning)
            ),
            {
                "summary": [{"type": "summary_text", "text": script.reasoning}],
                "encrypted_content": sign(received.model, f"rs_{origin}_0"),
            },
        )
    if script.text:
        yield from item(
            "msg",
            {"type": "message", "role": "assistant", "content": []},
            script.stream_text(lambda piece: event("output_text.delta", delta=piece)),
            {"content": [{"type": "output_text", "text": script.text}]},
        )
    for name, arguments in script.calls:
        text = arguments_text(arguments)
        call_id = f"call_{sign(origin, len(output))[:24]}"
        yield from item(
            "fc",
            {"type": "function_call", "call_id": call_id, "name": name, "arguments": ""},
            (event("function_call_arguments.delta", delta=piece) for piece in script.pieces(text)),
            {"arguments": text},
        )
    if script.cut:
        return
    usage = {"input_tokens": received.tokens, "output_tokens": output_tokens(script)}
    response = {"status": "completed", "output": output, "usage": usage}
    if script.ending == "length":
        response.update(status="incomplete", incomplete_details={"reason": "max_output_tokens"})
    yield _event(f"response.{response['status']}", response=response)
