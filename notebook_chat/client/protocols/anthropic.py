"""Anthropic's Messages API."""

from collections.abc import Sequence
from urllib.parse import urlencode

import msgspec

from notebook_chat.client.protocols import Get, constraints, encoding
from notebook_chat.client.protocols.decoding import Draft, StreamDecoder, count, within
from notebook_chat.client.protocols.parts import Kind, placed
from notebook_chat.client.request import Json, Request
from notebook_chat.conversation.messages import Ending, Message, Usage
from notebook_chat.conversation.routes import EFFORTS

KEY_HEADERS = ("authorization", "x-api-key")  # compatible servers know one or the other
LEAST_BUDGET = 1024
ENDINGS: dict[str | None, Ending] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}
KINDS: dict[str, Kind] = {
    "text": "text",
    "thinking": "reasoning",
    "redacted_thinking": "reasoning",
    "tool_use": "call",
}


def chat_path(model: str) -> str:
    return "/v1/messages"


def headers(body: bytes) -> dict[str, str]:
    fields = msgspec.json.decode(body or b"{}", type=dict[str, msgspec.Raw])
    # The newer version refuses these fields, on every model.
    samples = fields.keys() & {"temperature", "top_p", "top_k"}
    return {"anthropic-version": "2023-06-01" if samples else "2026-10-21"}


def body(request: Request) -> Json:
    messages: list[Json] = []
    for message in request.messages:
        role = "assistant" if message.role == "assistant" else "user"
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += _blocks(request, message)
        else:
            messages.append({"role": role, "content": _blocks(request, message)})
    # Thinking allows only a temperature of 1, so it goes with another only if it was asked for.
    may_think = request.effort or request.temperature in (None, 1)
    options = _thinking(request) if may_think else {}
    if schema := constraints.for_claude(request):
        output = {"format": {"type": "json_schema", "schema": schema}}
        options["output_config"] = (options.get("output_config") or {}) | output
    return {
        "model": request.model,
        "system": request.system or None,
        "messages": messages,
        "tools": [encoding.function(tool, "input_schema") for tool in request.tools] or None,
        "stream": True,
        "max_tokens": request.max_output,
        "temperature": request.temperature,
        "cache_control": {"type": "ephemeral"} if request.facts.extras else None,
        **options,
    }


def _blocks(request: Request, message: Message) -> list[Json]:
    blocks: list[Json] = []
    if message.role == "assistant":
        for part in placed(request.protocol, message):
            if call := part.call:
                input = encoding.arguments_object(call)
                blocks.append(
                    {"type": "tool_use", "id": call.id, "name": call.name, "input": input}
                )
            elif part.text is None:
                blocks.append(part.data)
            elif part.text.strip():
                blocks.append({"type": "text", "text": part.text})
        return blocks
    # A result with `is_error` may hold only text, so one with images says in words that it failed.
    text = encoding.result_text(message) if message.images else message.text
    own = encoding.before_recalled(request, message)
    blocks.append({"type": "text", "text": own or text})
    for image in message.images:
        data = encoding.base64_of(request, image)
        source = {"type": "base64", "media_type": image.media_type, "data": data}
        blocks.append({"type": "image", "source": source})
    if own:
        blocks[-1]["cache_control"] = {"type": "ephemeral"}
        blocks.append({"type": "text", "text": request.recalled})
    if message.role == "user":
        return blocks
    return [
        {
            "type": "tool_result",
            "tool_use_id": message.call_id,
            "content": blocks if message.images else message.text,
            "is_error": message.is_error and not message.images,
        }
    ]


def _thinking(request: Request) -> Json:
    facts = request.facts
    if facts.reasoning is False:
        return {}
    if facts.thinking == "budget":
        budget = encoding.BUDGETS[request.effort or "none"]
        if (
            not budget
            or request.max_output <= LEAST_BUDGET
            or _loop_began_unsigned(request.messages)
        ):
            return {}
        budget = max(LEAST_BUDGET, min(budget, request.max_output // 2))
        return {"thinking": {"type": "enabled", "budget_tokens": budget}}
    effort = encoding.effort_for(request, ("none", "low", "medium", "high", "xhigh", "max"))
    if effort == "none":
        return {"thinking": {"type": "disabled"}}
    if not effort and facts.thinking is None:
        return {}
    return {
        "thinking": {"type": "adaptive", "display": "summarized"},
        "output_config": {"effort": effort} if effort else None,
    }


def _loop_began_unsigned(messages: Sequence[Message]) -> bool:
    """Whether the tool loop opened without this model's thinking, which a budget needs."""
    first = None
    for message in reversed(messages):
        if message.role == "assistant":
            if not message.calls:
                break
            first = message
    return first is not None and not placed("anthropic", first)[0].data


class Decoder(StreamDecoder):
    def begin(self) -> None:
        self._blocks: dict[int, Draft | None] = {}  # None for a kind that is not kept
        self._latest: Draft | None = None
        self._counts: Json = {}

    def on_event(self, event: Json) -> None:
        match event.get("type"):
            case "content_block_delta":
                if draft := self._block_for(event["index"], event["delta"]):
                    self._on_content(draft, event["delta"])
            case "content_block_start":
                self._on_block(event["index"], event["content_block"])
            case "message_start":
                self._on_usage(within(event, "message", "usage"))
            case "message_delta":
                self._on_usage(event.get("usage"))
                if reason := within(event, "delta", "stop_reason"):
                    self.ending = ENDINGS.get(reason, "end")
            case "message_stop":
                self.ending = self.ending or "end"
                self.closed = True

    def attached(self, draft: Draft) -> Json:
        if draft.data.get("signature"):
            return {"type": "thinking", "thinking": "".join(draft.pieces), **draft.data}
        return draft.data

    def _block_for(self, index: int, delta: Json) -> Draft | None:
        """Gateways give deltas an index of no block, or of the text before a call."""
        draft = self._blocks.get(index, self._latest)
        misplaced = draft and draft.kind != "call" and "partial_json" in delta
        return self._latest if misplaced else draft

    def _on_block(self, index: int, block: Json) -> None:
        self._blocks[index] = None
        kind, key = KINDS.get(block["type"]), len(self.drafts)
        if kind == "call":
            input = block.get("input") or None
            self._blocks[index] = self.add_call(key, block.get("id"), block.get("name"), input)
        elif kind:
            draft = self._blocks[index] = self.draft(key, kind)
            if block["type"] == "redacted_thinking":
                self.attach(draft, block)
            self._on_content(draft, block)
        self._latest = self._blocks[index]

    def _on_content(self, draft: Draft, delta: Json) -> None:
        if draft.kind == "text":
            self.add_tagged_text(delta.get("text"), draft)
        else:
            self.add(draft, delta.get("text") or delta.get("thinking") or delta.get("partial_json"))
        if signature := delta.get("signature"):
            self.attach(draft, {"signature": draft.data.get("signature", "") + signature})

    def _on_usage(self, usage: Json | None) -> None:
        if not usage:
            return
        counts = self._counts
        counts.update((name, value) for name, value in usage.items() if value)
        read = count(counts, "cache_read_input_tokens")
        written = count(counts, "cache_creation_input_tokens")
        self.usage = Usage(
            input=count(counts, "input_tokens") + read + written,
            output=count(counts, "output_tokens"),
            cache_read=read,
            cache_write=written,
            reasoning=count(counts, "output_tokens_details", "thinking_tokens"),
        )


async def list_models(get: Get) -> dict[str, Json]:
    models: dict[str, Json] = {}
    query = {"limit": "1000"}
    while True:
        page = await get(f"/v1/models?{urlencode(query)}")
        models |= {entry["id"]: _facts(entry) for entry in page["data"]}
        if not page.get("has_more") or query.get("after_id") == page["last_id"]:
            return models
        query["after_id"] = page["last_id"]


def _facts(entry: Json) -> Json:
    def supports(*path: str) -> object:
        return within(entry, "capabilities", *path, "supported")

    thinking = "budget" if supports("thinking", "types", "enabled") else None
    thinking = "adaptive" if supports("thinking", "types", "adaptive") else thinking
    efforts = [level for level in EFFORTS if supports("effort", level)]
    if efforts and supports("thinking", "types", "disabled") is not False:
        efforts.insert(0, "none")
    return {
        "context": entry.get("max_input_tokens"),
        "max_output": entry.get("max_tokens"),
        "vision": supports("image_input"),
        "reasoning": True if thinking else supports("thinking"),
        "thinking": thinking,
        "efforts": efforts or None,
    }
