"""The fields of a request that depend on the server, the model and the effort."""

import json

import pytest

from notebook_chat.client.protocols import encode
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.messages import Message
from tests.client.helpers import request

ADAPTIVE = {"type": "adaptive", "display": "summarized"}
BUDGET = ModelFacts(thinking="budget")


def body(protocol, messages=None, **changes):
    return json.loads(encode(request(protocol, messages, **changes)))


def test_nothing_optional_is_sent_unasked(protocol):
    sent = encode(request(protocol, system=""))
    for word in (b"temperature", b"tools", b"think", b"reasoning", b"null", b"system"):
        assert word not in sent


def test_a_temperature_of_zero_is_sent(protocol):
    assert b'"temperature":0' in encode(request(protocol, temperature=0.0))


def test_a_model_that_does_not_reason_gets_no_effort(protocol):
    plain = encode(request(protocol))
    assert encode(request(protocol, effort="high")) != plain
    assert encode(request(protocol, effort="high", facts=ModelFacts(reasoning=False))) == plain


@pytest.mark.parametrize(
    ("protocol", "changes", "expected"),
    [
        ("openai-chat", {"effort": "low"}, {"reasoning_effort": "low"}),
        (
            "openai-chat",
            {"effort": "minimal", "facts": ModelFacts(efforts=("none", "high"))},
            {"reasoning_effort": "high"},
        ),
        (
            "openai-chat",
            {"effort": "none", "dialect": "deepseek"},
            {"thinking": {"type": "disabled"}, "reasoning_effort": None},
        ),
        ("openai-chat", {"effort": "medium", "dialect": "deepseek"}, {"reasoning_effort": "high"}),
        (
            "openai-chat",
            {"effort": "low", "dialect": "openrouter", "model": "anthropic/claude"},
            {
                "reasoning": {"effort": "low"},
                "cache_control": {"type": "ephemeral"},
                "plugins": [{"id": "context-compression", "enabled": False}],
            },
        ),
        (
            "openai-chat",
            {"dialect": "mistral"},
            {"stream_options": None, "prompt_cache_key": "cache"},
        ),
        (
            "openai-responses",
            {"effort": "max", "facts": ModelFacts(efforts=("low", "high"))},
            {"reasoning": {"effort": "high", "summary": "auto"}, "prompt_cache_key": "cache"},
        ),
        (
            "openai-responses",
            {"facts": ModelFacts(reasoning=True, extras=False)},
            {"reasoning": None, "include": ["reasoning.encrypted_content"]},
        ),
        (
            "anthropic",
            {"facts": ModelFacts(thinking="adaptive")},
            {"thinking": ADAPTIVE, "output_config": None, "cache_control": {"type": "ephemeral"}},
        ),
        ("anthropic", {"effort": "minimal"}, {"output_config": {"effort": "low"}}),
        ("anthropic", {"effort": "none"}, {"thinking": {"type": "disabled"}}),
        (
            "anthropic",
            {"effort": "none", "facts": ModelFacts(efforts=("low", "high"))},
            {"thinking": ADAPTIVE, "output_config": {"effort": "low"}},
        ),
        (
            "anthropic",
            {"effort": "high", "facts": BUDGET},
            {"thinking": {"type": "enabled", "budget_tokens": 2048}},
        ),
        ("anthropic", {"effort": "high", "facts": BUDGET, "max_output": 1024}, {"thinking": None}),
        ("ollama", {"effort": "none"}, {"think": False}),
        ("ollama", {"effort": "max", "facts": ModelFacts(thinking="adaptive")}, {"think": "high"}),
        (
            "ollama",
            {"facts": ModelFacts(context=8000)},
            {"options": {"num_ctx": 8000, "num_predict": 4096}, "truncate": False, "shift": False},
        ),
    ],
)
def test_fields(protocol, changes, expected):
    sent = body(protocol, **changes)
    assert {name: sent.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("model", "effort", "expected"),
    [
        ("gemini-3-pro", "max", {"includeThoughts": True, "thinkingLevel": "HIGH"}),
        ("gemini-2.5-flash", "low", {"includeThoughts": True, "thinkingBudget": 2048}),
        ("gemini-2.5-flash", "none", {"includeThoughts": False, "thinkingBudget": 0}),
    ],
)
def test_gemini_thinking(model, effort, expected):
    config = body("gemini", model=model, effort=effort)["generationConfig"]
    assert config["thinkingConfig"] == expected


@pytest.mark.parametrize(
    "state", [7, {"elsewhere": []}, [1], [{"kind": "call", "data": {"a": 1}}], [{"kind": "other"}]]
)
def test_state_that_does_not_fit_is_ignored(protocol, state):
    def sent(state):
        reply = Message("assistant", "Yes.", state=state)
        return body(protocol, [Message("user", "a"), reply, Message("user", "b")])

    assert sent(state) == sent({protocol: state}) == sent(None)
