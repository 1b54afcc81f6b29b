"""OpenAI's Chat Completions, and the many servers that imitate it."""

from notebook_chat.client.protocols import constraints, encoding
from notebook_chat.client.protocols.call_fragments import CallFragments
from notebook_chat.client.protocols.decoding import Draft, StreamDecoder, count
from notebook_chat.client.protocols.openai_listing import list_models as list_models
from notebook_chat.client.protocols.parts import placed
from notebook_chat.client.request import Json, Request
from notebook_chat.conversation.messages import Ending, Message, Usage

KEY_HEADERS = ("authorization",)
ENDINGS: dict[str, Ending] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refusal",
}


def chat_path(model: str) -> str:
    return "/chat/completions"


def headers(body: bytes) -> dict[str, str]:
    return {}


def body(request: Request) -> Json:
    dialect, facts = request.dialect, request.facts
    history = encoding.with_tool_images_moved(request.messages)
    if facts.alternate_roles or dialect == "mistral":
        history = encoding.bridged(history)
    messages = [{"role": "system", "content": request.system}] if request.system else []
    messages += [_message(request, message) for message in history]
    renamed = facts.max_completion_tokens or dialect in ("openai", "azure")
    return {
        "model": request.model,
        "messages": messages,
        "tools": encoding.chat_tools(request),
        "stream": True,
        "max_completion_tokens" if renamed else "max_tokens": request.max_output or None,
        "temperature": request.temperature,
        "response_format": _format(request) if constraints.is_wanted(request) else None,
        **_effort(request),
        **(_extras(request) if facts.extras else {}),
    }


def _message(request: Request, message: Message) -> Json:
    if message.role == "tool":
        text = encoding.result_text(message)
        return {"role": "tool", "tool_call_id": message.call_id, "content": text}
    wire: Json = {"role": message.role, "content": message.text}
    if message.role == "user":
        own = _is_routed_claude(request) and encoding.before_recalled(request, message)
        if message.images or own:
            wire["content"] = [{"type": "text", "text": own or message.text}] + [
                {"type": "image_url", "image_url": {"url": encoding.data_url(request, image)}}
                for image in message.images
            ]
        if own:
            wire["content"][0]["cache_control"] = {"type": "ephemeral"}
            wire["content"].append({"type": "text", "text": request.recalled})
        return wire
    if request.dialect == "deepseek" or request.facts.echo_reasoning:
        wire["reasoning_content"] = message.reasoning
    if message.calls or message.state:
        chunks: list[Json] = []
        for part in placed(request.protocol, message):
            if call := part.call:
                function = {"name": call.name, "arguments": encoding.arguments_text(call)}
                wire.setdefault("tool_calls", []).append(
                    {**part.data, "id": call.id, "type": "function", "function": function}
                )
            elif isinstance(part.data.get("thinking"), list):
                chunks.append(part.data)
                wire["content"] = chunks  # Mistral takes its signed thinking among the text
            elif part.text is None:
                wire.setdefault("reasoning_details", []).append(part.data)
            elif part.text.strip():
                chunks.append({"type": "text", "text": part.text})
    return wire


def _format(request: Request) -> Json:
    if request.dialect == "deepseek":
        return {"type": "json_object"}
    return {"type": "json_schema", "json_schema": constraints.for_openai(request)}


def _effort(request: Request) -> Json:
    if request.dialect == "deepseek":
        effort = encoding.effort_for(request, ("none", "low", "high", "max"))
        if effort == "none":
            return {"thinking": {"type": "disabled"}}
    else:
        effort = encoding.effort_for(request)
    if effort and request.dialect == "openrouter":
        return {"reasoning": {"effort": effort}}
    return {"reasoning_effort": effort}


def _is_routed_claude(request: Request) -> bool:
    return request.dialect == "openrouter" and request.model.startswith("anthropic/")


def _extras(request: Request) -> Json:
    extras: Json = {}
    if request.dialect != "mistral":
        extras["stream_options"] = {"include_usage": True}
    if request.dialect in ("openai", "mistral"):
        extras["prompt_cache_key"] = request.cache_key[:64] or None
    if request.dialect == "openrouter":
        # Otherwise it may cut the middle out of a long prompt and say nothing.
        extras["plugins"] = [{"id": "context-compression", "enabled": False}]
        if _is_routed_claude(request):
            extras["cache_control"] = {"type": "ephemeral"}
    return extras


class Decoder(StreamDecoder):
    def begin(self) -> None:
        self._refused = False
        self._calls = CallFragments(self)
        self._thought: Draft | None = None
        self._thoughts: set[Draft] = set()
        self._detail_text: dict[Draft, list[str]] = {}

    def on_event(self, event: Json) -> None:
        if usage := event.get("usage") or (event.get("x_groq") or {}).get("usage"):
            self._on_usage(usage)
        for choice in (event.get("choices") or ())[:1]:
            # A server that ignores `stream` sends one whole message.
            self._on_delta(choice.get("delta") or choice.get("message") or {})
            if (reason := choice.get("finish_reason")) and self.ending != "length":
                if reason in ("error", "insufficient_system_resource"):
                    raise self.failure(choice.get("error") or f"server_error ({reason})")
                self.ending = "refusal" if self._refused else ENDINGS.get(reason, "end")

    def on_done(self) -> None:
        super().on_done()
        if self.ending is None and self.drafts:
            calls = [draft for draft in self.drafts.values() if draft.kind == "call"]
            if all(encoding.as_object("".join(call.pieces)) is not None for call in calls):
                self.ending = "end"

    def attached(self, draft: Draft) -> Json:
        if draft in self._thoughts and draft.data:
            thinking = [{"type": "text", "text": "".join(draft.pieces)}]
            return {"type": "thinking", "thinking": thinking, **draft.data}
        pieces = self._detail_text.get(draft)
        if not pieces:
            return draft.data
        return {**draft.data, "summary" if "summary" in draft.data else "text": "".join(pieces)}

    def _on_delta(self, delta: Json) -> None:
        self.add_piece("reasoning", delta.get("reasoning_content") or delta.get("reasoning"))
        for detail in delta.get("reasoning_details") or ():
            self._on_detail(detail)
        content = delta.get("content")
        if isinstance(content, list):
            for part in content:
                if "thinking" in part:
                    self._on_thought(part)
                self.add_tagged_text(part.get("text"))
        else:
            self.add_tagged_text(content)
        if refusal := delta.get("refusal"):
            self._refused = True
            self.add_piece("text", refusal)
        for call in delta.get("tool_calls") or ():
            draft = self._calls.add(call)
            if "extra_content" in call:  # Gemini's signature, through its compatible endpoint
                self.attach(draft, {"extra_content": call["extra_content"]})

    def _on_thought(self, part: Json) -> None:
        """Gathers Mistral's thinking. A thought that follows a signed one is another part."""
        signature, thoughts = part.get("signature") or None, part["thinking"] or ()
        signed = self._thought and self._thought.data.get("signature")
        if not self._thought or (thoughts and signed and signed != signature):
            self._thought = self.draft(len(self.drafts), "reasoning")
            self._thoughts.add(self._thought)
        for thought in thoughts:
            self.add(self._thought, thought.get("text"))
        self.attach(self._thought, {"signature": signature})

    def _on_detail(self, detail: Json) -> None:
        """Gathers OpenRouter's copy of the reasoning, whose fragments go back joined."""
        whole = len(self.drafts) if "data" in detail else None
        draft = self.draft((detail.get("type"), detail.get("index"), whole), "reasoning")
        if fragment := detail.get("text") or detail.get("summary"):
            self.spend(len(fragment))
            self._detail_text.setdefault(draft, []).append(fragment)
        self.attach(draft, {name: v for name, v in detail.items() if not draft.data.get(name)})

    def _on_usage(self, usage: Json) -> None:
        self.usage = Usage(
            input=count(usage, "prompt_tokens"),
            output=count(usage, "completion_tokens"),
            cache_read=count(usage, "prompt_tokens_details", "cached_tokens")
            or count(usage, "prompt_cache_hit_tokens"),
            cache_write=count(usage, "prompt_tokens_details", "cache_write_tokens"),
            reasoning=count(usage, "completion_tokens_details", "reasoning_tokens"),
        )
        cost = usage.get("cost")
        self.cost = float(cost) if isinstance(cost, int | float) and 0 <= cost < 1e6 else None
