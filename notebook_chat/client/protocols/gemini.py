"""Google's generateContent API."""

import re
from collections.abc import Iterable
from urllib.parse import quote, urlencode

from notebook_chat.client.protocols import Get, constraints, encoding
from notebook_chat.client.protocols.decoding import StreamDecoder, count, within
from notebook_chat.client.protocols.parts import placed
from notebook_chat.client.request import Json, Request
from notebook_chat.conversation.messages import Ending, Message, Usage

KEY_HEADERS = ("x-goog-api-key",)

# Google's stand-in for the signature of a call that another model made.
UNSIGNED = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I="
FAILURES = ("MALFORMED", "UNEXPECTED_TOOL_CALL", "MISSING_THOUGHT_SIGNATURE", "TOO_MANY_TOOL")
ENDINGS: dict[str, Ending] = {"STOP": "end", "MAX_TOKENS": "length", "CONTINUATION": "length"}
NOT_CHAT = r"embedding|-tts|-image|-audio|\baqa\b"


def chat_path(model: str) -> str:
    name = quote(model.removeprefix("models/"), safe="")
    return f"/v1beta/models/{name}:streamGenerateContent?alt=sse"


def headers(body: bytes) -> dict[str, str]:
    return {}


def body(request: Request) -> Json:
    history: Iterable[Message] = request.messages
    images_in_results = bool(re.search(r"gemini-([3-9]|\d\d)", request.model))
    if not images_in_results:
        history = encoding.with_tool_images_moved(request.messages)
    contents: list[Json] = []
    previous = ""
    for message in history:
        if message.role == "assistant":
            contents.append({"role": "model", "parts": _model_parts(request, message)})
        elif message.role == "user":
            # Never in one content with results: Gemini refuses that.
            parts = [{"text": message.text}, *_images(request, message)]
            contents.append({"role": "user", "parts": parts})
        else:
            if previous != "tool":
                contents.append({"role": "user", "parts": []})
            contents[-1]["parts"].append(_result(request, message, images_in_results))
        previous = message.role
    config: Json = {"maxOutputTokens": request.max_output} if request.max_output else {}
    if request.temperature is not None:
        config["temperature"] = request.temperature
    if thinking := _thinking(request):
        config["thinkingConfig"] = thinking
    if constraints.is_wanted(request):
        config["responseMimeType"] = "application/json"
        fitted = constraints.fitted(request.schema, constraints.GEMINI)
        if not fitted.is_recursive:  # which it unrolls only a few times, or refuses
            config["responseJsonSchema"] = fitted.schema
    functions = [encoding.function(tool, "parametersJsonSchema") for tool in request.tools]
    return {
        "systemInstruction": {"parts": [{"text": request.system}]} if request.system else None,
        "contents": contents,
        "tools": [{"functionDeclarations": functions}] if functions else None,
        "generationConfig": config,
    }


def _images(request: Request, message: Message) -> list[Json]:
    return [
        {"inlineData": {"mimeType": image.media_type, "data": encoding.base64_of(request, image)}}
        for image in message.images
    ]


def _result(request: Request, message: Message, with_images: bool) -> Json:
    response = {"error" if message.is_error else "output": message.text}
    result: Json = {"id": message.call_id, "name": message.tool, "response": response}
    if with_images and message.images:
        result["parts"] = _images(request, message)
    return {"functionResponse": result}


def _model_parts(request: Request, message: Message) -> list[Json]:
    parts: list[Json] = []
    signature = {"thoughtSignature": UNSIGNED}
    for part in placed(request.protocol, message):
        if call := part.call:
            function = {"id": call.id, "name": call.name, "args": encoding.arguments_object(call)}
            parts.append({"functionCall": function, **signature, **part.data})
            signature = {}
        elif part.text is None:
            parts.append(part.data)
        elif part.text.strip():
            parts.append({"text": part.text, **part.data})
    return parts


def _thinking(request: Request) -> Json:
    facts = request.facts
    by_budget = facts.thinking == "budget" or (not facts.thinking and "gemini-2" in request.model)
    levels = ("minimal", "low", "medium", "high")
    effort = encoding.effort_for(request, ("none", *levels, "max") if by_budget else levels)
    if not effort:
        return {"includeThoughts": True} if facts.reasoning else {}
    if not by_budget:
        return {"includeThoughts": True, "thinkingLevel": effort.upper()}
    return {"includeThoughts": effort != "none", "thinkingBudget": encoding.BUDGETS[effort]}


class Decoder(StreamDecoder):
    def begin(self) -> None:
        self._run = 0  # text pieces join until a call or a signature ends the part

    def on_event(self, event: Json) -> None:
        usage = event.get("usageMetadata")
        if count(usage, "promptTokenCount"):
            thoughts = count(usage, "thoughtsTokenCount")
            self.usage = Usage(
                input=count(usage, "promptTokenCount"),
                output=count(usage, "candidatesTokenCount") + thoughts,
                cache_read=count(usage, "cachedContentTokenCount"),
                reasoning=thoughts,
            )
        if within(event, "promptFeedback", "blockReason"):
            self.ending = "refusal"
        for candidate in (event.get("candidates") or ())[:1]:
            for part in within(candidate, "content", "parts") or ():
                self._on_part(part)
            self._on_finish(candidate.get("finishReason"))

    def _on_part(self, part: Json) -> None:
        signature = part.get("thoughtSignature")
        if call := part.get("functionCall"):
            draft = self.add_call(
                self._run, call.get("id"), call.get("name"), call.get("args") or {}
            )
        elif part.get("thought"):
            draft = self.draft(self._run, "reasoning")
            self.add(draft, part.get("text"))
        else:
            draft = self.draft(self._run, "text")
            self.add_tagged_text(part.get("text"), draft)
        if signature:
            self.attach(
                draft, part if draft.kind == "reasoning" else {"thoughtSignature": signature}
            )
        if call or signature:
            self._run += 1

    def _on_finish(self, reason: str | None) -> None:
        if not reason or reason == "FINISH_REASON_UNSPECIFIED":
            return
        if reason.startswith(FAILURES):
            raise self.failure(reason)
        # All the other reasons are filters of one kind or another.
        self.ending = ENDINGS.get(reason, "refusal")


async def list_models(get: Get) -> dict[str, Json]:
    models: dict[str, Json] = {}
    query = {"pageSize": "1000"}
    while True:
        page = await get(f"/v1beta/models?{urlencode(query)}")
        for entry in page.get("models") or ():
            methods = entry.get("supportedGenerationMethods") or ["generateContent"]
            if "generateContent" in methods and not re.search(NOT_CHAT, entry["name"]):
                models[entry["name"].removeprefix("models/")] = {
                    "context": entry.get("inputTokenLimit"),
                    "max_output": entry.get("outputTokenLimit"),
                    "reasoning": entry.get("thinking"),
                }
        if (page.get("nextPageToken") or None) in (None, query.get("pageToken")):
            return models
        query["pageToken"] = page["nextPageToken"]
