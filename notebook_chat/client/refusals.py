"""Reads a server's error: what kind it is, and what to tell the user."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from notebook_chat.client.credentials import credential_advice, key_advice
from notebook_chat.client.failures import Kind, NoSuchModel, ProviderError, quote
from notebook_chat.client.lessons import IMAGES, lesson_in
from notebook_chat.client.request import Endpoint

LONGEST_WAIT = 120
MAX_READ = 20_000

OVERFLOW = (
    r"context_length_exceeded|exceed_context_size|exceeds? (the )?(available )?context"
    r"|maximum context length|maximum model length|input tokens exceed|prompt is too long"
    r"|input token count.{0,40}exceeds|reduce the length of the messages"
    r"|(greater|longer) than the context length|context size has been exceeded"
    r"|maximum prompt length|context window exceeds|exceeded model token limit"
)
WINDOW = (
    r'"n_ctx": (\d+)',
    r"maximum (?:context|prompt|model) length (?:is|of) (?:only )?(\d+)",
    r"configured limit of (\d+)",
    r"> (\d+) maximum",
    r"context limit: \d+ \+ \d+ > (\d+)",
    r"tokens allowed \(?(\d+)",
    r"with (\d+) maximum context",
    r"context size \((\d+)",
    r"n_ctx: (\d+)",
    r"limit (\d+), requested \d+",
)
OUT_OF_CREDIT = r"insufficient_quota|spend_limit|credit balance|insufficient balance|perday"
NO_MODEL = (
    r"model_not_found|invalid.model|not a valid model|model not exist|deploymentnotfound"
    r"|model.{0,120}(not found|does not exist)|supported api model names"
)
PASSING = (
    r"overloaded|rate.limit|server_error|api_error|unavailable|timeout|timed out|try again"
    r"|insufficient_system_resource|tool_use_failed|malformed_function_call"
)
# llama.cpp answers 500 to requests that can never succeed.
LASTING = r"jinja|template|mmproj|requires more system memory"


def from_response(
    endpoint: Endpoint, sent: bytes, status: int, headers: Mapping[str, str], body: bytes
) -> ProviderError:
    text = body.decode(errors="replace")
    try:
        payload = json.loads(text)
    except (ValueError, RecursionError):
        payload = re.sub(r"<[^<>]*>", " ", text[:MAX_READ])
    return _explain(endpoint, sent, payload, status, headers, f"answered HTTP {status}")


def from_event(endpoint: Endpoint, sent: bytes, event: Any) -> ProviderError:
    """Reads an error that came under HTTP 200."""
    code = re.search(r'"(?:status_)?code": "?([45]\d\d)\b', json.dumps(_own_words(event)))
    return _explain(endpoint, sent, event, int(code[1]) if code else 0, {}, "reported an error")


def _explain(
    endpoint: Endpoint, sent: bytes, payload: Any, status: int, headers: Mapping[str, str], did: str
) -> ProviderError:
    payload = _own_words(payload)
    said = _message(payload)
    # Codes and details count too, but the message comes first and without JSON's escapes.
    text = f"{said[:MAX_READ]}\n{json.dumps(payload)[:MAX_READ]}".lower()
    if "-" in endpoint.model:  # a name such as k2-thinking says nothing about the error
        text = text.replace(endpoint.model.lower(), "")
    what = f"{endpoint.route} {did}: {quote(said, endpoint) or 'no reason given'}"

    def error(kind: Kind, advice: str, **details: Any) -> ProviderError:
        return ProviderError(f"{what}\n{advice}", kind, status=status or None, **details)

    if 300 <= status < 400:
        target = quote(headers.get("location", "").partition("?")[0], endpoint)
        return error("fatal", f"Redirects are not followed. If you trust {target}, connect to it.")
    if advice := credential_advice(endpoint, status, text):
        return error("fatal", advice)
    if status == 402 or re.search(OUT_OF_CREDIT, text):
        return error("fatal", "Check the account's credit and quota, or pick another model.")
    if status == 413 and "token" not in text and re.search(IMAGES, sent):
        advice = f"The request was {len(sent) / 1e6:.1f} MB. Use smaller images, or another server."
        return error("lesson", advice, lesson={"max_image_bytes": len(sent) * 3 // 8})
    if _overflows(status, text):
        advice = "Shorten the prompt, run %chat compact, or pick a model with a larger window."
        return error("overflow", advice, limit=_window(text) or _window_sent(sent))
    if status < 500 and "temperature" in text and b'"temperature":' in sent:
        return error("fatal", "Run the cell without --temperature.")
    if status not in (403, 429) and (lesson := lesson_in(text, sent)):
        return error("lesson", "Run the cell again, or pick another model.", lesson=lesson)
    if _passes(status, headers, text):
        wait = _retry_after(headers, text)
        if wait is not None and wait > LONGEST_WAIT:
            return error("fatal", f"Wait {wait:.0f} s as it asks, or pick another model.")
        return error("transient", "Try again shortly, or pick another model.", retry_after=wait)
    if re.search(NO_MODEL, text):
        pull = f"Run `ollama pull {endpoint.model}`" if endpoint.protocol == "ollama" else ""
        advice = f"{pull or 'Check its id'}, or pick one from: %chat models {endpoint.provider}"
        return NoSuchModel(f"{what}\n{advice}", status=status or None)
    return error("fatal", _advice(endpoint, status))


def _own_words(payload: Any, depth: int = 8) -> Any:
    """An error without the parts that repeat the request or the reply, which hold any words."""
    if isinstance(payload, dict) and depth:
        kept = (name for name in payload if name not in ("input", "failed_generation", "choices"))
        return {name: _own_words(payload[name], depth - 1) for name in kept}
    if isinstance(payload, list) and depth:
        return [_own_words(item, depth - 1) for item in payload[:20]]
    return payload if depth else None


def _message(payload: Any) -> str:
    """The words for people, wherever this vendor keeps them."""
    found = payload
    for _ in range(6):
        if isinstance(found, list) and found:
            found = found[0]
        if not isinstance(found, dict):
            break
        metadata = found.get("metadata")
        if isinstance(metadata, dict) and isinstance(metadata.get("raw"), str):
            return f"{found.get('message')}: {metadata['raw']}"
        if "msg" in found:
            return f"{found['msg']}: {found.get('loc')}"
        inner = found.get("error") or found.get("message") or found.get("detail")
        if not inner:
            break
        found = inner
    return found if isinstance(found, str) else json.dumps(found)


def _overflows(status: int, text: str) -> bool:
    # One request above a per-minute allowance: waiting cannot help, a shorter request can.
    if allowance := re.search(r"limit (\d{1,9}), requested (\d{1,9})", text):
        return int(allowance[2]) > int(allowance[1])
    return status == 413 or (status != 429 and re.search(OVERFLOW, text) is not None)


def _window(text: str) -> int | None:
    text = re.sub(r"(?<=\d),(?=\d{3})", "", text)
    for pattern in WINDOW:
        if (match := re.search(pattern, text)) and len(match[1]) < 10:
            return int(match[1]) or None
    return None


def _window_sent(sent: bytes) -> int | None:
    """The window that a request asked Ollama for."""
    match = re.search(rb'"num_ctx":(\d+)', sent[-300:])
    return int(match[1]) if match else None


def _passes(status: int, headers: Mapping[str, str], text: str) -> bool:
    if (verdict := headers.get("x-should-retry")) in ("true", "false"):
        return verdict == "true"
    if status >= 500:
        return status != 501 and not re.search(LASTING, text)
    if "tool_use_failed" in text:
        return True
    return status in (408, 409, 429) or (not status and re.search(PASSING, text) is not None)


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    from email.utils import mktime_tz, parsedate_tz

    number = r"\d{1,9}(?:\.\d+)?"
    if re.fullmatch(number, milliseconds := headers.get("retry-after-ms", "")):
        return float(milliseconds) / 1000
    if re.fullmatch(number, after := headers.get("retry-after", "")):
        return float(after)
    if (date := parsedate_tz(after)) and date[0] < 3000:
        return max(0.0, mktime_tz(date) - time.time())
    if delay := re.search(rf'"retrydelay": "({number})s"', text):
        return float(delay[1])
    return None


def _advice(endpoint: Endpoint, status: int) -> str:
    listing = f"%chat models {endpoint.provider}"
    if status in (404, 405):
        return (
            f"Check the model's id ({listing}), and that {endpoint.url} speaks {endpoint.protocol}."
        )
    if status == 403:
        return f"This account may not use that model. {key_advice(endpoint)}"
    if status == 407:
        return "The proxy wants a password. Put it in the URL that HTTPS_PROXY or HTTP_PROXY holds."
    return "See what was sent with %chat request, or pick another model."
