"""OpenAI's Responses API, with nothing stored on the server."""

import re

from notebook_chat.client.protocols import constraints, encoding
from notebook_chat.client.protocols.decoding import Draft, StreamDecoder, count, within
from notebook_chat.client.protocols.openai_listing import list_models as list_models
from notebook_chat.client.protocols.parts import Kind, placed
from notebook_chat.client.request import Json, Request
from notebook_chat.conversation.messages import Message, Usage

KEY_HEADERS = ("authorization",)
ITEMS: dict[str, Kind] = {"message": "text", "reasoning": "reasoning", "function_call": "call"}
DELTAS: dict[str, Kind] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_text.delta": "reasoning",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.function_call_arguments.delta": "call",
}


def chat_path(model: str) -> str:
    return "/responses"


def headers(body: bytes) -> dict[str, str]:
    return {}


def body(request: Request) -> Json:
    facts, effort = request.facts, encoding.effort_for(request)
    reasoning = {"effort": effort} if effort else {}
    reasons = effort != "none" and bool(effort or facts.reasoning)
    if reasons and facts.extras:
        reasoning["summary"] = "auto"
    tools = [{"type": "function", **encoding.function(t), "strict": False} for t in request.tools]
    return {
        "model": request.model,
        "instructions": request.system or None,
        "input": [item for message in request.messages for item in _items(request, message)],
        "tools": tools or None,
        "stream": True,
        "store": False,
        "temperature": request.temperature,
        "text": {"format": _format(request)} if constraints.is_wanted(request) else None,
        "reasoning": reasoning or None,
        "include": ["reasoning.encrypted_content"] if reasons else None,
        "prompt_cache_key": (request.cache_key[:64] or None) if facts.extras else None,
        "max_output_tokens": request.max_output or None,
    }


def _format(request: Request) -> Json:
    return {"type": "json_schema", **constraints.for_openai(request)}


def _items(request: Request, message: Message) -> list[Json]:
    if message.role == "assistant":
        return _own_items(request, message)
    content = [{"type": "input_text", "text": encoding.result_text(message)}]
    content += (
        {"type": "input_image", "image_url": encoding.data_url(request, image), "detail": "auto"}
        for image in message.images
    )
    if message.role == "user":
        return [{"role": "user", "content": content}]
    output = content if message.images else content[0]["text"]
    return [{"type": "function_call_output", "call_id": message.call_id, "output": output}]


def _own_items(request: Request, message: Message) -> list[Json]:
    items = []
    for part in placed(request.protocol, message):
        item = dict(part.data)
        if call := part.call:
            arguments = encoding.arguments_text(call)
            item.update(type="function_call", call_id=call.id, name=call.name, arguments=arguments)
        elif part.text is not None:
            if "id" in item:
                content = [{"type": "output_text", "text": part.text, "annotations": []}]
                item.update(type="message", role="assistant", status="completed", content=content)
            elif part.text.strip():
                item.update(type="message", role="assistant", content=part.text)
            else:
                continue
        items.append(item)
    return items


class Decoder(StreamDecoder):
    def begin(self) -> None:
        self._items: dict[tuple[Kind, object], Draft] = {}  # by item id and by output index
        self._begun: set[Draft] = set()
        self._open_call: Draft | None = None
        self._summary: tuple[Draft, object] | None = None
        self._refused = self._reasoned = False

    def on_event(self, event: Json) -> None:
        name = event.get("type", "")
        if kind := DELTAS.get(name):
            draft = self._find(kind, event.get("item_id"), event.get("output_index"))
            if name == "response.reasoning_summary_text.delta":
                self._start_paragraph(draft, event.get("summary_index"))
            self._refused |= name == "response.refusal.delta"
            self._add(draft, event.get("delta"))
        elif name in ("response.output_item.added", "response.output_item.done"):
            self._on_item(event["item"], event.get("output_index"), name.endswith("done"))
        elif name in ("response.completed", "response.incomplete", "response.failed"):
            self._on_end(name, event["response"])

    def _add(self, draft: Draft, piece: str | None) -> None:
        if piece:
            self._begun.add(draft)
        if draft.kind == "text":
            self.add_tagged_text(piece, draft)
        else:
            self.add(draft, piece)

    def _find(self, kind: Kind, id: object, index: object, is_new: bool = False) -> Draft:
        """The part that an event is about. Servers leave out ids or indexes, or repeat an index."""
        draft = self._items.get((kind, id)) if id else None
        if draft is None and not is_new:
            draft = self._items.get((kind, index)) or (self._open_call if kind == "call" else None)
        if draft is None:
            draft = self._items[kind, id] = self.draft(len(self.drafts), kind)
            self._items[kind, index] = draft
        return draft

    def _start_paragraph(self, draft: Draft, index: object) -> None:
        if self._summary not in (None, (draft, index)):
            self.add(draft, "\n\n")
        self._summary = draft, index

    def _on_item(self, item: Json, index: object, is_whole: bool) -> None:
        if not (kind := ITEMS.get(item["type"])):
            return
        draft = self._find(kind, item.get("id") or item.get("call_id"), index, not is_whole)
        if kind == "call":
            self._on_call(draft, item, index, is_whole)
        if not is_whole:
            return
        if draft not in self._begun:
            for part in item.get("content") or item.get("summary") or ():
                self._add(draft, part.get("text") or part.get("refusal"))
        if kind != "reasoning":
            # An item's id ties it to its reasoning, so ids go back only where that does.
            id = item.get("id") if self._reasoned else None
            self.attach(draft, {"id": id, "phase": item.get("phase")})
        elif item.get("encrypted_content") or item.get("content"):
            self.attach(draft, {**item, "status": None})
            self._reasoned = True

    def _on_call(self, call: Draft, item: Json, index: object, is_whole: bool) -> None:
        self.name_call(call, item.get("call_id"), item.get("name"))
        self._open_call = None if is_whole else call
        if is_whole:
            self._items.pop(("call", index), None)  # the next call may have the same index
            if arguments := item.get("arguments"):  # these hold, wherever the deltas went
                call.pieces.clear()
                self.add(call, arguments)

    def _on_end(self, name: str, response: Json) -> None:
        if name == "response.failed" or response.get("error"):
            raise self.failure({"error": response.get("error") or "server_error"})
        if not self.drafts:
            for index, item in enumerate(response.get("output") or ()):
                self._on_item(item, index, is_whole=True)
        if usage := response.get("usage"):
            self.usage = Usage(
                input=count(usage, "input_tokens"),
                output=count(usage, "output_tokens"),
                cache_read=count(usage, "input_tokens_details", "cached_tokens"),
                cache_write=count(usage, "input_tokens_details", "cache_write_tokens"),
                reasoning=count(usage, "output_tokens_details", "reasoning_tokens"),
            )
        # llama.cpp and Ollama say "completed" even when the limit cut the reply.
        limit = re.search(rb'"max_output_tokens":(\d+)}$', self.sent[-40:])
        at_limit = limit and count(usage, "output_tokens") >= int(limit[1])
        if self._refused or within(response, "incomplete_details", "reason") == "content_filter":
            self.ending = "refusal"
        else:
            self.ending = "length" if name == "response.incomplete" or at_limit else "end"
        self.closed = True
