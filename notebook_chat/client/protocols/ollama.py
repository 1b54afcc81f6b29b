"""Ollama's own API, which unlike its `/v1` can be told the window and not to cut history."""

import asyncio
import re
from contextlib import suppress

from notebook_chat.client.failures import ProviderError
from notebook_chat.client.protocols import (
    OLLAMA_CLOUD,
    OLLAMA_DEFAULT_TAG,
    Get,
    constraints,
    encoding,
    framing,
)
from notebook_chat.client.protocols.decoding import StreamDecoder, count
from notebook_chat.client.request import MALFORMED, Json, Request
from notebook_chat.conversation.messages import Message, Usage

KEY_HEADERS = ("authorization",)

# Ollama sets memory aside for the whole window, so a trained maximum of 256k is not asked for.
DEFAULT_WINDOW = 16_384
DESCRIBING_SECONDS = 2.0
_DESCRIBED_AT_ONCE = 4


def chat_path(model: str) -> str:
    return "/api/chat"


def headers(body: bytes) -> dict[str, str]:
    return {}


def body(request: Request) -> Json:
    history = encoding.with_tool_images_moved(request.messages)
    if request.facts.alternate_roles:
        history = encoding.bridged(history)
    messages = [{"role": "system", "content": request.system}] if request.system else []
    messages += [_message(request, message) for message in history]
    options: Json = {"num_ctx": request.facts.context or DEFAULT_WINDOW}
    if request.max_output:
        options["num_predict"] = request.max_output
    if request.temperature is not None:
        options["temperature"] = request.temperature
    return {
        "model": request.model,
        "messages": messages,
        "tools": encoding.chat_tools(request),
        "format": _format(request) if constraints.is_wanted(request) else None,
        "think": _think(request),
        "options": options,
        "stream": True,
        "truncate": False,
        "shift": False,
    }


def _format(request: Request) -> object:
    return constraints.fitted(request.schema, constraints.GRAMMAR).schema


def _think(request: Request) -> bool | str | None:
    effort = encoding.effort_for(request, ("none", "low", "medium", "high"))
    if effort is None:
        return None
    # Only some models take a level; the others think or do not.
    return effort != "none" and (effort if request.facts.thinking == "adaptive" else True)


def _message(request: Request, message: Message) -> Json:
    if message.role == "tool":
        return {
            "role": "tool",
            "content": encoding.result_text(message),
            "tool_name": message.tool,
            "tool_call_id": message.call_id,
        }
    wire: Json = {"role": message.role, "content": message.text}
    if message.images:
        wire["images"] = [encoding.base64_of(request, image) for image in message.images]
    if message.calls:
        if message.reasoning:
            wire["thinking"] = message.reasoning
        wire["tool_calls"] = [
            {"id": c.id, "function": {"name": c.name, "arguments": encoding.arguments_object(c)}}
            for c in message.calls
        ]
    return wire


class Decoder(StreamDecoder):
    framer = framing.Lines

    def on_event(self, event: Json) -> None:
        message = event.get("message") or {}
        self.add_piece("reasoning", message.get("thinking"))
        self.add_tagged_text(message.get("content"))
        for call in message.get("tool_calls") or ():
            function = call["function"]
            arguments = function.get("arguments") or {}
            self.add_call(len(self.drafts), call.get("id"), function.get("name"), arguments)
        if event.get("done"):
            self.ending = "length" if event.get("done_reason") == "length" else "end"
            self.usage = Usage(count(event, "prompt_eval_count"), count(event, "eval_count"))
            self.closed = True


async def list_models(get: Get) -> dict[str, Json]:
    """The models in the list, which has no window and, on older servers, no abilities."""
    entries = (await get("/api/tags"))["models"] or ()
    names = [entry["name"].removesuffix(OLLAMA_DEFAULT_TAG) for entry in entries]
    few_at_once = asyncio.Semaphore(_DESCRIBED_AT_ONCE)

    async def facts(name: str) -> Json:
        async with few_at_once:
            with suppress(ProviderError, asyncio.TimeoutError, *MALFORMED):
                return await asyncio.wait_for(describe(get, name), DESCRIBING_SECONDS)
        return {}

    described = zip(names, await asyncio.gather(*map(facts, names)), strict=True)
    return {name: each for name, each in described if each.get("chats", "embed" not in name)}


async def describe(get: Get, model: str) -> Json:
    shown = await get("/api/show", {"model": model})
    info = shown.get("model_info") or {}
    family = info.get("general.architecture")
    trained = count(info, f"{family}.context_length")
    chosen = re.search(r"^num_ctx\s+(\d+)", shown.get("parameters") or "", re.MULTILINE)
    window = int(chosen[1]) if chosen else DEFAULT_WINDOW
    if trained:
        window = trained if model.endswith(OLLAMA_CLOUD) else min(window, trained)
    facts: Json = {"context": window, "vocabulary": count(info, f"{family}.vocab_size") or None}
    if able := shown.get("capabilities"):
        facts["chats"] = "completion" in able
        facts.update(vision="vision" in able, tools="tools" in able, reasoning="thinking" in able)
    if (shown.get("details") or {}).get("family") == "gptoss":
        facts.update(thinking="adaptive", efforts=("low", "medium", "high"))
    return facts
