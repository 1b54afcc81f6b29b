"""Reads a server's error: what kind it is, and what to tell the user."""

import json
import re
import time
from collections.abc import Mapping
from typing import Any

from notebook_chat.client import wordings
from notebook_chat.client.credentials import credential_advice, key_advice
from notebook_chat.client.efforts import options_in
from notebook_chat.client.failures import Kind, NoSuchModel, ProviderError, Unusable, quote
from notebook_chat.client.request import Endpoint

LONGEST_WAIT = 120
MAX_READ = 20_000

OUT_OF_CREDIT = r"insufficient_quota|spend_limit|credit balance|insufficient balance|perday"
NO_MODEL = (
    r"model_not_found|invalid.model|not a valid model|model not exist|deploymentnotfound"
    r"|model.{0,120}(not found|does not exist)|supported api model names"
)
PASSING = (
    r"overloaded|rate.limit|server_error|api_error|unavailable|timeout|timed out|try again"
    r"|insufficient_system_resource|tool_use_failed|malformed_function_call"
    r"|too_many_requests|no_capacity|throttling"
)
# llama.cpp answers 500 to requests that can never succeed.
LASTING = r"jinja|template|mmproj|requires more system memory"
FILTERED = r"content.(filter|policy|management policy)|moderation"
ABOUT_TOOLS = r"\btool|function|schema"


class NotUnderstood(ProviderError):
    """The server found fault with the request, in words that teach nothing."""


class OverAllowance(ProviderError):
    """The request is too large for the account's credit or rate limit as they are now."""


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
        failure = Unusable if kind == "fatal" else ProviderError
        return failure(f"{what}\n{advice}", kind, status=status or None, **details)

    if 300 <= status < 400:
        target = quote(headers.get("location", "").partition("?")[0], endpoint)
        return error("fatal", f"Redirects are not followed. If you trust {target}, connect to it.")
    if advice := credential_advice(endpoint, status, text):
        return error("fatal", advice)
    credit = "Check the account's credit and quota, or pick another model."
    if allowance := wordings.allowance_in(text):
        if allowance[0] == "output":
            lesson = {"output_cap": allowance[1]}
            return OverAllowance(f"{what}\n{credit}", "lesson", lesson=lesson, status=status)
        return OverAllowance(f"{what}\n{credit}", "overflow", limit=allowance[1], status=status)
    if status == 402 or re.search(OUT_OF_CREDIT, text):
        return error("fatal", credit)
    if status == 413 and "token" not in text and re.search(wordings.IMAGES, sent):
        advice = f"The request was {len(sent) / 1e6:.1f} MB. Use smaller images, or another server."
        return error("lesson", advice, lesson={"max_image_bytes": len(sent) * 3 // 8})
    overflows, window = wordings.overflow_in(text)
    if status == 413 or (overflows and status != 429):
        advice = "Shorten the prompt, run %chat compact, or pick a model with a larger window."
        return error("overflow", advice, limit=window or _window_sent(sent))
    if status < 500 and _refuses_temperature(said.lower(), sent):
        return error(
            "fatal",
            "Run the cell without --temperature"
            + ", or with --effort none" * ("thinking" in text)
            + ".",
        )
    may_teach = status not in (403, 429) and "tool_use_failed" not in text
    if may_teach and (lesson := wordings.lesson_in(text, sent)):
        return error("lesson", "Run the cell again, or pick another model.", lesson=lesson)
    if may_teach and status <= 500 and wordings.blames_constraint(text, sent):
        return NotUnderstood(f"{what}\n{_advice(endpoint, status)}", status=status or None)
    if _passes(status, headers, text):
        wait = _retry_after(headers, text)
        if wait is not None and wait > LONGEST_WAIT:
            return error("fatal", f"Wait {wait:.0f} s as it asks, or pick another model.")
        return error("transient", "Try again shortly, or pick another model.", retry_after=wait)
    if re.search(NO_MODEL, text):
        pull = f"Run `ollama pull {endpoint.model}`" if endpoint.protocol == "ollama" else ""
        advice = f"{pull or 'Check its id'}, or pick one from: %chat models {endpoint.provider}"
        return NoSuchModel(f"{what}\n{advice}", status=status or None)
    is_malformed = status in (400, 422) or (status == 500 and re.search("jinja|template", text))
    kind = NotUnderstood if is_malformed and not re.search(FILTERED, text) else ProviderError
    return kind(f"{what}\n{_advice(endpoint, status)}", status=status or None)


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
        inner = (
            found.get("error")
            or found.get("message")
            or found.get("Message")
            or found.get("detail")
        )
        if not inner:
            break
        found = inner
    return found if isinstance(found, str) else json.dumps(found)


def _refuses_temperature(message: str, sent: bytes) -> bool:
    """Whether it is about the request's own field. A tool may have a parameter of that name."""
    named = "temperature" in message and not re.search(ABOUT_TOOLS, message)
    return named and '"temperature":' in options_in(sent)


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
