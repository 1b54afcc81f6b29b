"""Google's generateContent API, with the rules of Gemini 3 unless the vendor is "2.5"."""

from base64 import b64encode
from urllib.parse import parse_qs

from tests.support.server import schemas
from tests.support.server.values import (
    Refusal,
    check_arrays,
    only,
    output_tokens,
    require,
    sign,
    sse,
)

CHAT = "/v1beta/models/([^/]+):streamGenerateContent"
PLACEHOLDER = b64encode(b"skip_thought_signature_validator").decode()


def _text(content):
    parts = content["parts"]
    return "\n\n".join(part["text"] for part in parts if "text" in part and "thought" not in part)


def _all(content, field):
    return [part[field] for part in content.get("parts", []) if field in part]


def read(received):
    body = received.body
    received.system = _text(body.get("systemInstruction", {"parts": []}))
    for content in body["contents"]:
        results = _all(content, "functionResponse")
        for result in results:
            (text,) = result["response"].values()
            received.turns.append(("tool", text))
            received.images += len(_all(result, "inlineData"))
        if not results:
            role = "assistant" if content["role"] == "model" else "user"
            received.turns.append((role, _text(content)))
        received.images += len(_all(content, "inlineData"))
    for tool in body.get("tools", []):
        received.tools += [function["name"] for function in tool["functionDeclarations"]]


def _signature(model, part):
    call = part.get("functionCall")
    return sign(model, [call["name"], call["args"]] if call else "text")


def check(received, model):
    body, contents = received.body, received.body["contents"]
    only(body, "systemInstruction contents tools generationConfig", 'Unknown name "{}"')
    require(model.system_role or not received.system, "Developer instruction is not enabled")
    require(model.vision or not received.images, "Image input modality is not enabled")
    require(model.tools or "tools" not in body, "Function calling is not enabled for this model")
    check_arrays(body.get("tools"), "properties.items: missing field.")
    require(contents[0]["role"] == "user", "A function call turn must follow a user turn.")
    require(contents[-1]["role"] == "user", "Requests ending with a model turn are not supported")
    is_json = body.get("generationConfig", {}).get("responseMimeType") == "application/json"
    if schema := body.get("generationConfig", {}).get("responseJsonSchema"):
        require(is_json, "response_json_schema needs a response mime type")
        schemas.gemini(schema)
    if model.vendor == "2.5":
        require(
            not (is_json and received.tools),
            "Function calling with a response mime type: 'application/json' is unsupported",
        )
        config = body["generationConfig"].get("thinkingConfig", {})
        require("thinkingLevel" not in config, "Thinking level is not supported for this model.")
    for before, content in zip([{}, *contents], contents, strict=False):
        _check_content(received.model, model, before, content)
    for content in reversed(contents):
        if content["role"] == "user" and not _all(content, "functionResponse"):
            break
        calls = [part for part in content["parts"] if "functionCall" in part]
        require(
            model.vendor == "2.5" or not calls or "thoughtSignature" in calls[0],
            "Function call is missing a thought_signature in functionCall parts.",
        )


def _check_content(name, model, before, content):
    parts, results = content["parts"], _all(content, "functionResponse")
    require(content["role"] in ("user", "model"), "Please use a valid role: user, model.")
    require(parts, "contents.parts must not be empty.")
    require((before.get("role"), content["role"]) != ("model", "model"), "Turns must alternate.")
    require(
        [(call.get("id"), call["name"]) for call in _all(before, "functionCall")]
        == [(result.get("id"), result["name"]) for result in results],
        "The number of function response parts must equal the number of function call parts.",
    )
    require(len(results) in (0, len(parts)), "Requests ending with a model turn are not supported")
    for result in results:
        require(model.vendor != "2.5" or "parts" not in result, "Multimodal function responses")
    for part in parts:
        require(part.get("text", "x").strip(), "Unable to submit an empty text parameter.")
        require(isinstance(part.get("functionCall", {}).get("args", {}), dict), "Invalid args.")
        require(
            part.get("thoughtSignature") in (None, PLACEHOLDER, _signature(name, part)),
            "Corrupted thought signature.",
        )


def overflow(tokens, window):
    return Refusal(
        f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})",
        rule=False,
    )


def error(refusal):
    return {"error": {"code": refusal.status, "message": str(refusal), "status": "REFUSED"}}


def page(path, query, raw, models):
    """Two models to a page, so that clients must follow `nextPageToken`."""
    if path != "/v1beta/models":
        return None
    start = int(parse_qs(query).get("pageToken", [0])[0])
    entries = [
        {
            "name": f"models/{name}",
            "inputTokenLimit": model.context,
            "supportedGenerationMethods": ["generateContent"],
        }
        for name, model in list(models.items())[start : start + 2]
    ]
    more = {"nextPageToken": str(start + 2)} if len(models) > start + 2 else {}
    return {"models": entries, **more}


def stream(script, received, model):
    def chunk(parts, usage=None, **fields):
        candidate = {"content": {"role": "model", "parts": parts}, **fields}
        usage = {"promptTokenCount": received.tokens, **(usage or {})}
        return sse({"candidates": [candidate], "usageMetadata": usage}, end="\r\n")

    for piece in script.pieces(script.reasoning):
        yield chunk([{"text": piece, "thought": True}])
    yield from script.stream_text(lambda piece: chunk([{"text": piece}]))
    parts = [{"functionCall": {"name": name, "args": args}} for name, args in script.calls]
    if model.vendor != "2.5":
        for index, part in enumerate(parts):
            part["functionCall"]["id"] = sign(received.number, index)[:8]
        parts = parts or [{"text": ""}]
        parts[0]["thoughtSignature"] = _signature(received.model, parts[0])
    if not script.cut:
        reason = "MAX_TOKENS" if script.ending == "length" else "STOP"
        yield chunk(parts, {"candidatesTokenCount": output_tokens(script)}, finishReason=reason)
