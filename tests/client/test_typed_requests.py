"""A reply's schema on each protocol: in the server's own field, in words, and after a refusal."""

import json

import botocore.session
import jsonschema
import pytest
from anthropic.types import OutputConfigParam
from botocore.validate import validate_parameters
from google.genai import types as google
from pydantic import TypeAdapter

from notebook_chat.agent.settings import PlainSettings
from notebook_chat.client import calls
from notebook_chat.client.failures import ProviderError
from notebook_chat.client.protocols import CLOUD_PROTOCOLS, PROTOCOLS, encode, instruction
from notebook_chat.client.registry import Providers
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.messages import Message, ToolCall
from notebook_chat.conversation.params import Params
from notebook_chat.values.schemas import schema_for
from tests.client.helpers import ADD, ask, endpoint, request
from tests.support.server import Model, Script, schemas
from tests.support.typed import TYPES

SCHEMAS = {kind: schema_for(hint).json for kind, hint in TYPES.items()}
TICKET = SCHEMAS["dataclass"]
WORDS = instruction(TICKET)
OPEN = {"open", "tuple"}
# Protocol, dialect, model, the server's rules, and whether a schema can go beside tools.
SERVERS = [
    ("openai-responses", "openai", "gpt-5", "openai", True),
    ("openai-responses", "azure", "mine", "openai", True),
    ("openai-responses", "openai", "gpt-oss-20b", "", False),
    ("openai-chat", "openai", "gpt-4o", "openai", True),
    ("openai-chat", "groq", "m", "groq", False),
    ("openai-chat", "mistral", "m", "mistral", False),
    ("openai-chat", "deepseek", "m", "deepseek", False),
    ("openai-chat", "openrouter", "openai/gpt-5", "openrouter", False),
    ("openai-chat", "", "m", "", False),
    ("anthropic", "anthropic", "claude-haiku-4-5", "", True),
    ("anthropic", "", "qwen", "", False),
    ("gemini", "gemini", "gemini-3-flash", "", True),
    ("gemini", "gemini", "gemini-2.5-flash", "2.5", False),
    ("ollama", "ollama", "m", "", False),
]


def body_of(protocol, **changes):
    return json.loads(encode(request(protocol, **{"schema": TICKET} | changes)))


def constraint(body):
    config = body.get("generationConfig", {})
    return (
        body.get("response_format")
        or body.get("text")
        or body.get("format")
        or body.get("output_config", {}).get("format")
        or body.get("outputConfig")
        or config.get("responseJsonSchema", config.get("responseMimeType"))
    )


@pytest.mark.parametrize(("protocol", "dialect", "model", "vendor", "with_tools"), SERVERS)
def test_every_kind_of_type_passes_each_vendors_rules(
    server, protocol, dialect, model, vendor, with_tools
):
    server.models[model] = Model(vendor=vendor)

    def is_constrained(schema, **more):
        sent = request(protocol, dialect=dialect, model=model, schema=schema, **more)
        ask(endpoint(server.url(protocol), protocol, model=model), sent)
        assert server.requests[-1].turns == [("user", f"hi\n\n{instruction(schema)}")]
        return bool(constraint(server.requests[-1].body))

    in_words = {kind for kind, schema in SCHEMAS.items() if not is_constrained(schema)}
    assert in_words == (OPEN | {"recursive"} if protocol == "anthropic" else set())
    assert is_constrained(TICKET, tools=[ADD]) == with_tools
    assert server.requests[-1].tools == ["add"]


def test_openai_is_strict_wherever_it_can_be():
    def format_of(schema):
        return body_of("openai-responses", dialect="openai", schema=schema)["text"]["format"]

    assert {kind for kind, text in SCHEMAS.items() if not format_of(text)["strict"]} == OPEN
    for size in (1000, 1001):
        schema = {"type": "object", "properties": {"code": {"enum": list(range(size))}}}
        assert format_of(json.dumps(schema))["strict"] == (size == 1000)
    assert format_of(SCHEMAS["open"])["schema"]["properties"]["counts"] == {
        "type": "object",
        "additionalProperties": {"type": "integer"},
    }


@pytest.mark.parametrize("protocol", ["openai-chat", "anthropic", "gemini", "ollama"])
def test_a_fitted_schema_keeps_the_keys_and_choices_of_the_type(protocol):
    found = constraint(body_of(protocol, schema=SCHEMAS["odd"]))
    found = found.get("json_schema", found)
    fitted = jsonschema.Draft202012Validator(found.get("schema", found))
    value = {"pattern": "1", "default": [1], "temperature": {"kind": "cat"}, "reasoning": True}
    value["format"] = "https://example.com"
    assert fitted.is_valid(value) and schema_for(TYPES["odd"]).parse(json.dumps(value))
    for wrong in ({"temperature": {"kind": "dog"}}, {"reasoning": "yes"}, {"other": 1}):
        assert not fitted.is_valid(value | wrong)


def test_claude_through_openrouter_gets_no_bounds():
    routed = {"dialect": "openrouter", "model": "anthropic/claude-haiku-4.5"}
    body = body_of("openai-chat", schema=SCHEMAS["struct"], **routed)
    schemas.anthropic(body["response_format"]["json_schema"]["schema"])


def test_the_clouds_bodies_fit_their_vendors_own_definitions():
    thinks = {"effort": "low", "facts": ModelFacts(thinking="adaptive"), "model": "claude-x"}
    body = body_of("bedrock-converse", **thinks)
    service = botocore.session.Session().get_service_model("bedrock-runtime")
    shape = service.operation_model("ConverseStream").input_shape
    validate_parameters(body | {"modelId": "m"}, shape)
    assert body["additionalModelRequestFields"]["output_config"] == {"effort": "low"}
    schema = json.loads(body["outputConfig"]["textFormat"]["structure"]["jsonSchema"]["schema"])
    schemas.anthropic(schema)

    output = body_of("vertex-claude", **thinks)["output_config"]
    assert TypeAdapter(OutputConfigParam).validate_python(output) == {
        "effort": "low",
        "format": {"type": "json_schema", "schema": schema},
    }
    config = google.GenerationConfig(**body_of("vertex-gemini")["generationConfig"])
    assert (config.response_mime_type, config.response_json_schema) == ("application/json", schema)


@pytest.mark.parametrize("protocol", PROTOCOLS + CLOUD_PROTOCOLS)
@pytest.mark.parametrize("fact", [{"constrained_output": False}, {"plain": True}])
def test_in_words_alone_a_request_differs_only_by_those_words(protocol, fact):
    facts = ModelFacts(extras=False, **fact)
    typed = body_of(protocol, facts=facts)
    asked = [Message("user", f"hi\n\n{WORDS}")]
    assert typed == body_of(protocol, facts=facts, schema=None, messages=asked)
    assert constraint(body_of(protocol)) and not constraint(typed)


@pytest.mark.parametrize("recalled", ["", "[recalled]"])
def test_a_cache_ends_before_the_words_and_they_stay_put_through_a_tool_loop(recalled):
    messages = [
        Message("user", "first"),
        Message("assistant", "ok"),
        Message("user", f"hi\n\n{recalled}".strip()),
        Message("assistant", "", calls=(ToolCall("c1", "add", "{}"),)),
        Message("tool", "3", call_id="c1", tool="add"),
    ]
    sent = body_of("anthropic", messages=messages, recalled=recalled, tools=[ADD])["messages"]
    assert sent[2]["content"] == [
        {"type": "text", "text": "hi", "cache_control": {"type": "ephemeral"}},
        {"type": "text", "text": f"{recalled}\n\n{WORDS}".strip()},
    ]
    assert json.dumps(sent).count("JSON Schema") == 1


@pytest.fixture
def lessons(server):
    def call(protocol, schema=SCHEMAS["odd"]):
        providers = {"lab": {"url": server.url(protocol), "protocol": protocol}}
        client = calls.Client(Providers(PlainSettings(providers=providers)))
        params = Params(schema=schema, effort="low")
        events = client.stream("lab/m", [Message("user", "hi")], params)
        return [tuple(event) for event in events if isinstance(event, calls.Learned)]

    return call


@pytest.mark.parametrize(
    ("protocol", "status", "words", "guessed"),
    [
        ("openai-chat", 400, "This response_format type is unavailable now", False),
        ("openai-chat", 400, "This model does not support response format `json_schema`.", False),
        ("openai-chat", 400, "`response_format` does not support streaming", False),
        ("openai-responses", 400, "'text.format' of type 'json_schema' is not supported", False),
        ("anthropic", 400, "output_config.format: Extra inputs are not permitted", False),
        ("anthropic", 400, "'claude-3' does not support output format.", False),
        ("gemini", 400, "JSON mode is not enabled for this model", False),
        ("openai-chat", 400, "Invalid schema for response_format: 'reasoning' must be", True),
        ("openai-chat", 400, "json_validate_failed", True),
        ("anthropic", 400, "The compiled grammar is too large", True),
        ("ollama", 500, "invalid JSON schema in format", True),
        ("gemini", 400, "Request contains an invalid argument.", True),
        ("openai-chat", 422, "Nein.", True),
    ],
)
def test_a_server_that_refuses_the_field_is_asked_in_words(
    server, lessons, protocol, status, words, guessed
):
    server.script(Script(status=status, error=words))
    assert lessons(protocol) == [({"constrained_output": False}, guessed)]
    refused, answered = server.requests
    assert constraint(refused.body) and not constraint(answered.body)
    assert refused.turns == answered.turns


def test_a_refusal_with_another_cause_does_not_teach_that_schemas_are_refused(server, lessons):
    server.script(*[Script(status=400, error="Nein.")] * 2)
    assert lessons("openai-chat") == [({"plain": True, "output_cap": 0}, True)]

    tries = []
    for schema in (None, TICKET):
        server.requests.clear()
        server.script(*[Script(status=400, error="Nein.")] * (4 if schema else 3))
        with pytest.raises(ProviderError, match="Nein"):
            lessons("openai-chat", schema)
        tries.append(len(server.requests))
    assert tries == [3, 4]
