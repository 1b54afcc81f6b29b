"""Amazon Bedrock's ConverseStream API, which serves every chat model there.

Its blocks match those of Anthropic's Messages one for one, so a body is translated from that.
"""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from urllib.parse import quote

from msgspec import structs

from notebook_chat.client.hosts.key_source import require
from notebook_chat.client.protocols import anthropic, constraints, encoding
from notebook_chat.client.protocols.decoding import count
from notebook_chat.client.protocols.framing import Lines
from notebook_chat.client.request import Json, Reply, Request
from notebook_chat.conversation.messages import Ending, Message, Usage

KEY_HEADERS = ("authorization",)
ENDINGS: dict[str | None, Ending] = anthropic.ENDINGS | {
    "guardrail_intervened": "refusal",
    "content_filtered": "refusal",
}
_CACHE_POINT = {"cachePoint": {"type": "default"}}
# The status that each error in a stream has as a response.
STATUSES = {
    "validationException": 400,
    "throttlingException": 429,
    "internalServerException": 500,
    "modelStreamErrorException": 502,  # 424 in fact, but AWS says to retry it
    "serviceUnavailableException": 503,
}


def chat_path(model: str) -> str:
    return f"/model/{quote(model, safe='')}/converse-stream"


def headers(body: bytes) -> dict[str, str]:
    return {}


def body(request: Request) -> Json:
    # A profile's ARN names no model, so the `thinking` fact marks Claude too.
    is_claude = "anthropic." in request.model or request.facts.thinking is not None
    history = request.messages if is_claude else _plain_history(request)
    source = anthropic.body(
        structs.replace(request, protocol="anthropic", messages=history, schema=None)
    )
    caches = bool(is_claude and request.facts.extras and request.facts.cache_write_price)
    messages = [
        {"role": each["role"], "content": list(_content(each["content"], caches=caches))}
        for each in source["messages"]
    ]
    if caches:
        messages[-1]["content"].append(_CACHE_POINT)
    tools = [_tool(tool) for tool in source.get("tools") or ()]
    limits = {"maxTokens": request.max_output or None, "temperature": request.temperature}
    thinking = {name: source.get(name) for name in ("thinking", "output_config")}
    return {
        "system": [{"text": request.system}] if request.system else None,
        "messages": messages,
        "toolConfig": {"tools": tools} if tools else None,
        "inferenceConfig": _given(limits) or None,
        "outputConfig": _output(request),
        "additionalModelRequestFields": _given(thinking if is_claude else _effort(request)) or None,
    }


def _output(request: Request) -> Json | None:
    if not (schema := constraints.for_claude(request)):
        return None
    definition = {"name": "reply", "schema": bytes(schema).decode()}
    return {"textFormat": {"type": "json_schema", "structure": {"jsonSchema": definition}}}


def _given(fields: Json) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _plain_history(request: Request) -> list[Message]:
    """Other models take text alone in a result, and nothing beside results in a turn."""
    history = []
    for message in encoding.bridged(encoding.with_tool_images_moved(request.messages)):
        if message.role == "tool":
            text = encoding.result_text(message)
            message = structs.replace(message, text=text, images=(), is_error=False)
        elif message.calls and "meta." in request.model:  # nor Llama any text beside calls
            message = structs.replace(message, text="", state=None)
        history.append(message)
    return history


def _content(blocks: list[Json], *, caches: bool) -> Iterator[Json]:
    for block in blocks:
        yield _block(block)
        if caches and "cache_control" in block:
            yield _CACHE_POINT


def _block(block: Json) -> Json:
    match block["type"]:
        case "image":
            source = block["source"]
            kind = source["media_type"].removeprefix("image/")
            return {"image": {"format": kind, "source": {"bytes": source["data"]}}}
        case "tool_use":
            call = {"toolUseId": block["id"], "name": block["name"], "input": block["input"]}
            return {"toolUse": call}
        case "tool_result":
            content = block["content"]
            inner = [{"type": "text", "text": content}] if isinstance(content, str) else content
            result = {
                "toolUseId": block["tool_use_id"],
                "content": [_block(each) for each in inner],
                "status": "error" if block.get("is_error") else None,
            }
            return {"toolResult": _given(result)}
        case "thinking":
            signed = {"text": block["thinking"], "signature": block["signature"]}
            return {"reasoningContent": {"reasoningText": signed}}
        case "redacted_thinking":
            return {"reasoningContent": {"redactedContent": block["data"]}}
    return {"text": block["text"]}


def _tool(tool: Json) -> Json:
    spec = {"name": tool["name"], "description": tool.get("description") or None}
    return {"toolSpec": _given(spec) | {"inputSchema": {"json": tool["input_schema"]}}}


def _effort(request: Request) -> Json:
    if "amazon.nova" in request.model:
        effort = encoding.effort_for(request, ("none", "low", "medium", "high"))
        config = {"type": "enabled", "maxReasoningEffort": effort}
        return {"reasoningConfig": config} if effort not in (None, "none") else {}
    if re.search(r"openai\.gpt-\d", request.model):
        effort = encoding.effort_for(request)
        return {"reasoning": {"effort": effort}} if effort else {}
    return {"reasoning_effort": encoding.effort_for(request, ("low", "medium", "high"))}


class EventStream(Lines):
    """AWS's binary frames, each as JSON with its name in `type`."""

    def __init__(self) -> None:
        self._library = require("botocore.eventstream", "botocore")
        self._buffer = self._library.EventStreamBuffer()

    def feed(self, chunk: bytes) -> list[bytes]:
        self._buffer.add_data(chunk)
        events = []
        try:
            for frame in self._buffer:
                events.append(json.dumps(_event(frame.headers, frame.payload)).encode())
        except (self._library.ParserError, ValueError, LookupError, TypeError, RecursionError):
            events.append(chunk)  # the decoder reports it as unreadable
        return events

    def end(self) -> list[bytes]:
        return []


def _event(headers: Json, payload: bytes) -> Json:
    fields: Json = json.loads(payload or b"{}")
    if name := headers.get(":event-type"):
        return fields | {"type": name}
    name = headers.get(":exception-type") or headers.get(":error-code", "")
    error = {"message": headers.get(":error-message", name), "code": STATUSES.get(name)}
    return {"error": error | fields | {"type": name}}


class Decoder(anthropic.Decoder):
    framer = EventStream

    def on_event(self, event: Json) -> None:
        index = event.get("contentBlockIndex")
        match event["type"]:
            case "contentBlockDelta":
                self._on_delta(index, event["delta"])
            case "contentBlockStart":
                if call := event["start"].get("toolUse"):
                    self.add_call(index, call["toolUseId"], call["name"], None)
            case "messageStop":
                if event["stopReason"].startswith("malformed"):
                    raise self.failure({"error": f"{event['stopReason']}; try again"})
                self.ending = ENDINGS.get(event["stopReason"], "end")
            case "metadata":
                read = count(event, "usage", "cacheReadInputTokens")
                written = count(event, "usage", "cacheWriteInputTokens")
                self.usage = Usage(
                    input=count(event, "usage", "inputTokens") + read + written,
                    output=count(event, "usage", "outputTokens"),
                    cache_read=read,
                    cache_write=written,
                )
                self.closed = self.ending is not None

    def _on_delta(self, index: int | None, delta: Json) -> None:
        self.add_tagged_text(delta.get("text"))
        if call := delta.get("toolUse"):
            self.add_call(index, None, None, call["input"])
        if reasoning := delta.get("reasoningContent"):
            draft = self.draft(index, "reasoning")
            self.add(draft, reasoning.get("text"))
            if signature := reasoning.get("signature"):
                self.attach(draft, {"signature": draft.data.get("signature", "") + signature})
            if piece := reasoning.get("redactedContent"):
                data = b64encode(b64decode(draft.data.get("data", "")) + b64decode(piece)).decode()
                self.attach(draft, {"type": "redacted_thinking", "data": data})

    def reply(self) -> Reply:
        """Keeps reasoning state under the name that `anthropic.body` reads it by."""
        reply = super().reply()
        if not isinstance(reply.state, dict):
            return reply
        return structs.replace(reply, state={"anthropic": reply.state["bedrock-converse"]})
