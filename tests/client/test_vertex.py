"""Vertex AI: our client and the vendors' against one loopback server, with made-up credentials."""

import json
import sys
from urllib.parse import parse_qs

import anthropic
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google import genai
from google.auth import jwt
from google.auth.compute_engine import _metadata

from notebook_chat import Session
from notebook_chat.client import background
from notebook_chat.client.protocols import encode
from notebook_chat.conversation.messages import Message, ToolCall
from notebook_chat.errors import ChatError
from tests.client.helpers import WAIT, ask, new_providers, request, tick
from tests.support.server.values import sse

GEMINI, CLAUDE, LLAMA = "gemini-3.5-flash", "claude-haiku-4-5@20251001", "meta/llama-4-maas"
PLACE = "projects/my-project/locations/us-east5"
STREAMS = {
    "streamGenerateContent?alt=sse": sse(
        {"candidates": [{"content": {"parts": [{"text": "Hello"}]}, "finishReason": "STOP"}]}
    ),
    "streamRawPredict": b"".join(
        sse(event, event["type"])
        for event in (
            {
                "type": "content_block_start",
                "index": 0,
                "content_block": {"type": "text", "text": "Hello"},
            },
            {"type": "message_stop"},
        )
    ),
    "completions": sse({"choices": [{"delta": {"content": "Hello"}, "finish_reason": "stop"}]}),
}


@pytest.fixture(scope="module")
def private_key():
    return rsa.generate_private_key(65537, 2048)


@pytest.fixture(autouse=True)
def tokens(gateway, private_key, monkeypatch, tmp_path):
    """Those that the server has issued to a service account, each for a verified assertion."""
    pem, issued = serialization.Encoding.PEM, []
    private = private_key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    public = private_key.public_key().public_bytes(pem, serialization.PublicFormat.PKCS1)
    account = {
        "type": "service_account",
        "project_id": "my-project",
        "client_email": "me@example.invalid",
        "private_key": private.decode(),
        "token_uri": f"{gateway.url}/token",
    }
    (tmp_path / "account.json").write_text(json.dumps(account))

    def answer(seen):
        if seen.path == "/token":
            claims = jwt.decode(parse_qs(seen.raw.decode())["assertion"][0], certs=public)
            assert claims["scope"] == "https://www.googleapis.com/auth/cloud-platform"
            issued.append(f"made-up-Zq81Xw{len(gateway.seen)}")
            return 200, {"access_token": issued[-1], "expires_in": 3600}
        if (token := seen.headers["authorization"].removeprefix("Bearer ")) not in issued:
            return 401, {"error": {"code": 401, "message": f"Invalid credentials: {token}"}}
        return 200, next(data for end, data in STREAMS.items() if seen.path.endswith(end))

    gateway.answer = answer
    # It reads NO_GCE_CHECK on import, which is before any fixture has set it.
    monkeypatch.setattr(_metadata, "_NO_GCE_CHECK", True)
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", gateway.url)
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "us-east5")
    return issued


def ours(model=GEMINI, providers=None, **changes):
    target = (providers or new_providers()).endpoint(f"vertex/{model}", tick)
    return ask(target, request(target.protocol, model=model, **changes))


def chats(gateway):
    return [seen for seen in gateway.seen if seen.path != "/token"]


def test_gemini_agrees_with_google_genai(gateway, tokens):
    assert ours(temperature=0.5).text == "Hello"
    config = {"system_instruction": "Be brief.", "max_output_tokens": 4096, "temperature": 0.5}
    with genai.Client(vertexai=True, project="my-project", location="us-east5") as client:
        (chunk,) = client.models.generate_content_stream(model=GEMINI, contents="hi", config=config)
    one, other = chats(gateway)
    expected = other.body
    del expected["systemInstruction"]["role"]  # which the API ignores
    assert (one.path, one.body, chunk.text) == (other.path, expected, "Hello")
    assert [each.headers["authorization"] for each in (one, other)] == [
        f"Bearer {token}" for token in tokens
    ]


def test_claude_agrees_with_anthropics_client(gateway, tokens):
    assert ours(CLAUDE).text == "Hello"
    place = {"region": "us-east5", "project_id": "my-project"}
    with anthropic.AnthropicVertex(base_url=f"{gateway.url}/v1", **place) as client:
        events = client.messages.create(
            model=CLAUDE,
            system="Be brief.",
            messages=[{"role": "user", "content": [{"type": "text", "text": "hi"}]}],
            max_tokens=4096,
            cache_control={"type": "ephemeral"},
            stream=True,
        )
        assert next(iter(events)).content_block.text == "Hello"
    one, other = chats(gateway)
    assert (one.path, one.body) == (other.path, other.body)
    assert one.headers.get("anthropic-version") == other.headers.get("anthropic-version")
    assert [each.headers["authorization"] for each in (one, other)] == [
        f"Bearer {token}" for token in tokens
    ]


@pytest.mark.parametrize("location", ["global", "us", "europe-west4"])
def test_the_usual_addresses_agree_with_the_vendors(monkeypatch, location):
    monkeypatch.delenv("GOOGLE_VERTEX_BASE_URL")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "" if location == "global" else location)
    providers = new_providers({"vertex": {"project": "p", "key": lambda: "made-up-token"}})

    def url(model):  # nothing is sent
        target = providers.endpoint(f"vertex/{model}", tick)
        return background.submit(target.authorise(target)).result(WAIT).url

    place = f"projects/p/locations/{location}"
    with genai.Client(vertexai=True, project="p", location=location) as client:
        options = client._api_client._http_options
        assert url(GEMINI) == f"{options.base_url}{options.api_version}/{place}"
    with anthropic.AnthropicVertex(region=location, project_id="p") as client:
        assert url(CLAUDE) == f"{client.base_url}{place}"


def test_one_token_serves_every_kind_of_model(gateway, tokens, monkeypatch):
    monkeypatch.setenv("CLOUD_ML_REGION", "europe-west1")
    providers = new_providers()
    for model in (LLAMA, CLAUDE, "endpoints/123"):
        assert ours(model, providers).text == "Hello"
    llama, claude, tuned = chats(gateway)
    assert llama.path == f"/v1/{PLACE}/endpoints/openapi/chat/completions"
    assert "/locations/europe-west1/" in claude.path
    assert tuned.path == f"/v1beta1/{PLACE}/endpoints/123:streamGenerateContent?alt=sse"
    assert len(tokens) == 1 and providers.keys() == tokens


def test_a_revoked_token_is_replaced(gateway, tokens):
    providers = new_providers()
    ours(providers=providers)
    tokens.clear()
    assert ours(providers=providers).text == "Hello"
    assert (len(chats(gateway)), len(tokens)) == (3, 1)


def test_only_gemini_3_and_later_get_the_ids_of_calls():
    history = [
        Message("user", "hi"),
        Message("assistant", "", calls=(ToolCall("call7", "add", "{}"),)),
        Message("tool", "3", call_id="call7", tool="add"),
    ]
    bodies = (
        encode(request("vertex-gemini", history, model=m)) for m in ("gemini-2.5-pro", GEMINI)
    )
    assert [body.count(b"call7") for body in bodies] == [0, 2]


def test_claude_gets_a_temperature_with_the_version_that_has_one():
    body = json.loads(encode(request("vertex-claude", temperature=0.5)))
    assert (body["temperature"], body["anthropic_version"]) == (0.5, "vertex-2023-10-16")


def test_a_refused_token_names_the_fix_and_is_kept_out_of_the_log(gateway, tokens, tmp_path):
    answer = gateway.answer
    gateway.answer = lambda seen: (tokens.clear(), answer(seen))[1]
    with (
        Session(tmp_path / "chat.jsonl", model=f"vertex/{CLAUDE}") as session,
        pytest.raises(ChatError, match="gcloud auth application-default login") as caught,
    ):
        session.ask("hi")
    assert len(chats(gateway)) == 2
    assert "Zq81Xw" not in str(caught.value) + (tmp_path / "chat.jsonl").read_text()


def test_an_account_that_gets_no_token(gateway):
    gateway.answer = lambda seen: (400, {"error": "invalid_grant", "error_description": "Gone."})
    with pytest.raises(ChatError, match=r"invalid_grant: Gone.*\nRun `gcloud auth"):
        ours()


@pytest.mark.parametrize(
    ("variables", "entry", "words"),
    [
        ({"GOOGLE_APPLICATION_CREDENTIALS": ""}, {}, r"were not found.*\nRun `gcloud auth"),
        ({"GOOGLE_APPLICATION_CREDENTIALS": "'a.json'"}, {}, "has quotes"),
        ({"GOOGLE_CLOUD_LOCATION": "US East"}, {}, "location is not valid"),
        ({}, {"key": lambda: "made-up-token"}, "Set GOOGLE_CLOUD_PROJECT"),
    ],
)
def test_what_is_missing_is_named(gateway, monkeypatch, variables, entry, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ChatError, match=words):
        ours(providers=new_providers({"vertex": entry}))
    assert chats(gateway) == []


def test_without_google_auth_the_error_has_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "google.auth.transport.requests", None)
    with pytest.raises(ChatError, match=r'%pip install "google-auth\[requests\]"'):
        ours()
