"""Error bodies in the shapes and wordings that vendors use."""

import json
import time
from email.utils import formatdate

import pytest

from notebook_chat.client.refusals import from_event, from_response
from tests.client.helpers import endpoint

KEY = "lab-9f8e7d6c5b4a39281706f5e4"
EVERYTHING = (
    b'{"role":"system","image_url":{},"tools":[],"reasoning_effort":"max","signature":"",'
    b'"max_tokens":32000}'
)


def explain(status, said, headers=None, sent=EVERYTHING, **changes):
    body = (
        json.dumps(
            {"error": {"message": said, "type": "invalid_request_error"}}
            if isinstance(said, str)
            else said
        ).encode()
        if not isinstance(said, bytes)
        else said
    )
    target = endpoint(key=KEY, key_env="LAB_KEY", **changes)
    return from_response(target, sent, status, headers or {}, body)


@pytest.mark.parametrize(
    ("status", "said", "limit"),
    [
        (400, "This model's maximum context length is 8192 tokens. You requested 9000.", 8192),
        (400, "Input tokens exceed the configured limit of 272,000 tokens.", 272000),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", 200000),
        (
            400,
            "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000",
            200000,
        ),
        (400, "The input token count (9) exceeds the maximum number of tokens allowed (8).", 8),
        (
            400,
            "Prompt of 40000 tokens, too large for model with 32768 maximum context length",
            32768,
        ),
        (400, "Please reduce the length of the messages or completion.", None),
        (413, "Request too large on tokens per minute: Limit 6000, Requested 9000", 6000),
        (429, "Request too large on tokens per min (TPM): Limit 30000, Requested 40000.", 30000),
        (400, {"error": {"type": "exceed_context_size_error", "n_ctx": 512}}, 512),
        (400, "The number of tokens to keep is greater than the context length", None),
        (400, {"error": "prompt too long; exceeded max context length by 540451 tokens"}, None),
        (400, "litellm.ContextWindowExceededError: Max Input Tokens=128000, Got=150000", 128000),
        (400, {"error": "the model is loaded with context length of only 4096 tokens"}, 4096),
        (400, {"message": "Input is too long for requested model."}, None),
        (422, {"error": "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 6"}, 4096),
        (422, {"error": "Input validation error: `inputs` must have less than 4096 tokens."}, 4096),
        (400, "max_tokens=32000 cannot be greater than max_model_len=max_total_tokens=8192.", 8192),
        (400, "Prompt too long: 41911 tokens exceeds max context window of 32768 tokens", 32768),
    ],
)
def test_overflows(status, said, limit):
    error = explain(status, said)
    assert (error.kind, error.limit) == ("overflow", limit)


@pytest.mark.parametrize(
    ("status", "said", "lesson"),
    [
        (400, "unknown variant `image_url`, expected `text`", {"vision": False}),
        (500, "image input is not supported - hint: provide the mmproj", {"vision": False}),
        (404, "No endpoints found that support image input", {"vision": False}),
        (
            400,
            "Invalid content type. image_url is only supported by some models.",
            {"vision": False},
        ),
        (400, "m is not a multimodal model", {"vision": False}),
        (500, "tools param requires --jinja flag", {"tools": False}),
        (404, "No endpoints found that support tool use.", {"tools": False}),
        (400, '"auto" tool choice requires --enable-auto-tool-choice', {"tools": False}),
        (400, "`tool calling` is not supported with this model", {"tools": False}),
        (
            400,
            "'messages[0].role' does not support 'system' with this model.",
            {"system_role": False},
        ),
        (400, "max_tokens: 32000 > 8192, which is the maximum allowed", {"max_output": 8192}),
        (400, "This model supports at most 16384 completion tokens", {"max_output": 16384}),
        (400, "`max_tokens` must be less than or equal to `8192`", {"max_output": 8192}),
        (400, "the valid range of max_tokens is [1, 8192]", {"max_output": 8192}),
        (400, "max_tokens must be <= 4096", {"max_output": 4096}),
        (400, "max_tokens must be <= 4096.0, got 32000", {"max_output": 4096}),
        (400, "max_tokens must be less than 16,384", {"max_output": 16383}),
        (
            400,
            "<400> InvalidParameter: Range of max_tokens should be [1, 8192]",
            {"max_output": 8192},
        ),
        (400, "max_tokens (current value: 32000) must be between 0 and 4000", {"max_output": 4000}),
        (
            400,
            "max_tokens: 32000 > 8192, the maximum for haiku-20241 (ref 7f-9999)",
            {"max_output": 8192},
        ),
        (
            400,
            "maxOutputTokens of 32000, but the range is from 1 (inclusive) to 8193 (exclusive).",
            {"max_output": 8192},
        ),
        (400, "At most 1 image(s) may be provided in one request.", {"max_images": 1}),
        (400, "Total number of images exceeds the maximum allowed of 8.", {"max_images": 8}),
        (400, "`reasoning_effort` is not supported with this model", {"reasoning": False}),
        (
            400,
            "'reasoning_effort' does not support 'max'. Supported values are: 'low' and 'high'.",
            {"efforts": ("low", "high")},
        ),
        (400, "Invalid `signature` in `thinking` block", {"state_from": -1}),
        (404, "Item with id 'rs_1' not found.", {"state_from": -1}),
    ],
)
def test_lessons_are_learned_only_about_what_was_sent(status, said, lesson):
    error = explain(status, said)
    assert (error.kind, error.lesson) == ("lesson", lesson)
    if "max_output" not in lesson:
        assert explain(status, said, sent=b"{}").lesson == {}


@pytest.mark.parametrize("status", [408, 409, 429, 500, 502, 503, 504, 529])
@pytest.mark.parametrize("said", ["Busy.", b"", b"<h1>Bad Gateway</h1>", b"[" * 5000, b"\xff"])
def test_passing_failures(status, said):
    error = explain(status, said)
    assert error.kind == "transient"
    assert "<h1>" not in str(error)


@pytest.mark.parametrize(
    ("status", "said", "advice"),
    [
        (401, "Bad key.", "LAB_KEY"),
        (
            400,
            [{"error": {"message": "No.", "details": [{"reason": "API_KEY_INVALID"}]}}],
            "LAB_KEY",
        ),
        (402, "Pay.", "credit"),
        (429, {"error": {"message": "No.", "code": "insufficient_quota"}}, "credit"),
        (429, {"error": {"details": [{"quotaId": "RequestsPerDayPerProject"}]}}, "quota"),
        (404, "The model `k2-thinking` does not exist", "%chat models lab"),
        (404, {"detail": "Not Found"}, "speaks openai-chat"),
        (500, "Jinja Exception: unknown filter", "%chat request"),
        (400, "Invalid 'messages[1].tool_calls[0].id': string too long.", "%chat request"),
        (400, "You uploaded an unsupported image format.", "%chat request"),
        (400, "Too many images: max allowed size is 2000 pixels", "%chat request"),
        (422, {"detail": [{"msg": "Bad", "input": "the prompt is too long"}]}, "%chat request"),
    ],
)
def test_lasting_failures(status, said, advice):
    error = explain(status, said, model="k2-thinking")
    assert error.kind == "fatal"
    assert advice in str(error).splitlines()[1]


def test_a_temperature_that_the_user_asked_for_is_not_dropped_in_silence():
    said = "`temperature` may only be set to 1 when thinking is enabled."
    error = explain(400, said, sent=b'{"temperature":0,"thinking":{}}')
    assert error.kind == "fatal"
    assert "--temperature" in str(error)


@pytest.mark.parametrize(
    ("headers", "said", "wait"),
    [
        ({"retry-after": "7"}, "", 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, "", 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, "", 0),
        ({"retry-after": "nan"}, "", None),
        ({"retry-after": "-3"}, "", None),
        ({}, {"error": {"details": [{"retryDelay": "45.83s"}]}}, 45.83),
        ({}, "Rate limit: Limit 6000, Used 5000, Requested 2000", None),
    ],
)
def test_the_wait_that_a_server_asks_for(headers, said, wait):
    error = explain(429, said, headers)
    assert (error.kind, error.retry_after) == ("transient", wait)


def test_a_long_wait_is_left_to_the_user():
    error = explain(429, "", {"retry-after": formatdate(time.time() + 3600, usegmt=True)})
    assert error.kind == "fatal"
    assert "Wait 3" in str(error)


def test_the_server_may_say_whether_to_retry():
    assert explain(500, "", {"x-should-retry": "false"}).kind == "fatal"
    assert explain(400, "", {"x-should-retry": "true"}).kind == "transient"


@pytest.mark.parametrize(
    ("event", "kind"),
    [
        ({"type": "error", "error": {"type": "overloaded_error"}}, "transient"),
        ({"error": {"code": 503, "message": "Busy."}}, "transient"),
        ({"error": {"code": "tool_use_failed", "status_code": 400}}, "transient"),
        ({"type": "error", "error": {"type": "too_many_requests", "message": "No."}}, "transient"),
        (
            {"error": {"code": "no_capacity", "message": "It exceeds the maximum size."}},
            "transient",
        ),
        ({"type": "error", "code": "context_length_exceeded", "message": "No."}, "overflow"),
        ({"error": {"code": 400, "message": "Token limit reached"}}, "fatal"),
    ],
)
def test_errors_under_http_200(event, kind):
    assert from_event(endpoint(), b"{}", event).kind == kind


def test_openrouter_shows_the_upstream_reason():
    said = {"error": {"message": "Provider returned error", "metadata": {"raw": "No such region"}}}
    assert "No such region" in str(explain(400, said))


@pytest.mark.parametrize(
    "echo", [KEY, f"Bearer {KEY}.", "lab-9f**********f5e4.", "****f5e4", "lab-...f5e4", KEY[:14]]
)
def test_no_part_of_a_key_is_shown(echo):
    message = str(explain(401, f"Incorrect key: {echo} Get another."))
    assert "Incorrect key" in message
    assert "f5e4" not in message
    assert "lab-9f" not in message


def test_a_message_is_two_short_printable_lines():
    lines = str(explain(400, "\x1b[31m\ud800 long\n" * 50_000)).splitlines()
    assert len(lines) == 2
    assert all(line.isprintable() and len(line) < 500 for line in lines)
