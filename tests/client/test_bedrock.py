"""Bedrock: our client and botocore's against one loopback server, with made-up credentials."""

import hashlib
import hmac
import json
import random
import re
import ssl
import struct
import sys
from urllib.parse import quote
from zlib import crc32

import botocore.session
import pytest
import trustme

from notebook_chat import Session
from notebook_chat.client import background
from notebook_chat.client.failures import ProviderError
from notebook_chat.client.protocols import encode
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.messages import Message, ToolCall, Usage
from notebook_chat.errors import ChatError
from tests.client.helpers import (
    ADD,
    PLOT,
    WAIT,
    as_message,
    ask,
    decode,
    new_providers,
    request,
    results,
    splits,
    tick,
)

PROTOCOL = "bedrock-converse"
CLAUDE = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
ARN = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/abc123"
ID, SECRET, TOKEN = "MADEUPID7Q2W9E4R", "made/up+Zx81Kq0Lm3Vb", "madeUpSession4Hj7Tn2Pw="
HI = [{"role": "user", "content": [{"text": "hi"}]}]


def frame(name, payload, kind="event"):
    headers = b"".join(
        struct.pack("B", len(key))
        + key.encode()
        + struct.pack(">BH", 7, len(value))
        + value.encode()
        for key, value in {":message-type": kind, f":{kind}-type": name}.items()
    )
    data = json.dumps(payload).encode()
    head = struct.pack(">II", 16 + len(headers) + len(data), len(headers))
    message = head + struct.pack(">I", crc32(head)) + headers + data
    return message + struct.pack(">I", crc32(message))


def delta(index, **fields):
    return frame("contentBlockDelta", {"contentBlockIndex": index, "delta": fields})


def ending(reason):
    usage = {"inputTokens": 5, "outputTokens": 7, "cacheReadInputTokens": 20, "totalTokens": 32}
    return frame("messageStop", {"stopReason": reason}) + frame("metadata", {"usage": usage})


HELLO = frame("messageStart", {"role": "assistant"}) + delta(0, text="Hello") + ending("end_turn")
CALL = {"toolUseId": "t1", "name": "add"}
THINKS_AND_CALLS = b"".join(
    [
        delta(0, reasoningContent={"text": "Hm."}),
        delta(0, reasoningContent={"signature": "c2ln"}),
        delta(1, reasoningContent={"redactedContent": "aGlk"}),
        delta(2, text="Adding é."),
        frame("contentBlockStart", {"contentBlockIndex": 3, "start": {"toolUse": CALL}}),
        delta(3, toolUse={"input": '{"a"'}),
        delta(3, toolUse={"input": ": 1}"}),
        ending("tool_use"),
    ]
)


def signer_of(seen, secret):
    """The key's id and region, once the signature is verified by the published algorithm."""
    pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    key_id, scope, names, signature = re.fullmatch(pattern, seen.headers["authorization"]).groups()
    path, _, query = seen.path.partition("?")
    headers = "".join(f"{name}:{seen.headers[name]}\n" for name in names.split(";"))
    canonical = ["POST", quote(path), query, headers, names, hashlib.sha256(seen.raw).hexdigest()]
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    key = f"AWS4{secret}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    signed = "\n".join(["AWS4-HMAC-SHA256", seen.headers["x-amz-date"], scope, digest])
    assert hmac.digest(key, signed.encode(), "sha256").hex() == signature
    assert "host" in names.split(";") and scope.endswith("/bedrock/aws4_request")
    return key_id, scope.split("/")[1]


@pytest.fixture(autouse=True)
def aws(gateway, monkeypatch):
    gateway.answer = lambda seen: (200, HELLO)
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", gateway.url)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")


@pytest.fixture
def keys(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_SESSION_TOKEN", TOKEN)


@pytest.fixture
def profile(monkeypatch, tmp_path):
    def write(secret):
        lines = f"aws_access_key_id={ID}\naws_secret_access_key={secret}\naws_session_token={TOKEN}"
        (tmp_path / "config").write_text(f"[profile work]\nregion=ap-south-1\n{lines}")

    write(SECRET)
    monkeypatch.delenv("AWS_DEFAULT_REGION")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    return write


def ours(model=CLAUDE, providers=None, **changes):
    target = (providers or new_providers()).endpoint(f"bedrock/{model}", tick)
    return ask(target, request(PROTOCOL, model=model, **{"system": "", "max_output": 0} | changes))


def theirs(model=CLAUDE, **fields):
    client = botocore.session.Session().create_client("bedrock-runtime")
    return list(client.converse_stream(modelId=model, **{"messages": HI} | fields)["stream"])


def assert_same(gateway):
    one, other = gateway.seen[-2:]
    assert (one.path, one.body) == (other.path, other.body)
    return one, other


@pytest.mark.parametrize("model", [CLAUDE, ARN])
def test_url_signature_and_body_agree_with_botocore(gateway, keys, model):
    assert ours(model).text == theirs(model)[1]["contentBlockDelta"]["delta"]["text"] == "Hello"
    for seen in assert_same(gateway):
        assert signer_of(seen, SECRET) == (ID, "eu-west-1")
        assert seen.headers["x-amz-security-token"] == TOKEN


def test_an_api_key_comes_before_other_credentials(gateway, keys, monkeypatch, tmp_path):
    # botocore sends such a key only over HTTPS.
    authority, gateway.tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(gateway.tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name in ("SSL_CERT_FILE", "AWS_CA_BUNDLE"):
        monkeypatch.setenv(name, str(tmp_path / "ca.pem"))
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", gateway.url.replace("http", "https"))
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "made-up-api-key")
    ours(), theirs()
    sent = [seen.headers["authorization"] for seen in assert_same(gateway)]
    assert sent == ["Bearer made-up-api-key"] * 2
    ours(providers=new_providers({"bedrock": {"key": lambda: "from-a-function"}}))
    assert gateway.seen[-1].headers["authorization"] == "Bearer from-a-function"


def test_a_profile_gives_the_credentials_and_the_region(gateway, profile, monkeypatch):
    providers = new_providers()
    monkeypatch.setenv("AWS_PROFILE", "work")
    ours(providers=providers), theirs()
    assert [signer_of(seen, SECRET) for seen in assert_same(gateway)] == [(ID, "ap-south-1")] * 2
    assert {ID, SECRET, TOKEN} <= set(providers.keys())
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    ours(providers=providers)
    assert signer_of(gateway.seen[-1], SECRET) == (ID, "us-west-2")


def test_a_second_account_has_an_entry_of_its_own(gateway, profile):
    entry = {"dialect": "bedrock", "profile": "work", "region": "ca-central-1"}
    ask(new_providers({"team": entry}).endpoint(f"team/{CLAUDE}", tick))
    assert signer_of(gateway.seen[0], SECRET) == (ID, "ca-central-1")


def test_an_entry_with_a_url_gets_no_aws_credentials(gateway, keys):
    ours(providers=new_providers({"bedrock": {"url": gateway.url, "protocol": PROTOCOL}}))
    assert not {"authorization", "x-amz-security-token"} & gateway.seen[0].headers.keys()


def test_the_usual_address_is_the_regions(keys, monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
    target = new_providers().endpoint(f"bedrock/{CLAUDE}", tick)
    found = background.submit(target.authorise(target)).result(WAIT)  # nothing is sent
    assert (found.url, found.remote) == ("https://bedrock-runtime.eu-west-1.amazonaws.com", True)


def test_claudes_tool_loop_agrees_with_botocore(gateway, keys):
    gateway.answer = lambda seen: (200, THINKS_AND_CALLS)
    facts = new_providers().facts(f"bedrock/{CLAUDE}", {})
    reply = ours()
    history = [Message("user", "hi"), as_message(reply), *results(reply, images=(PLOT,))]
    options = {"system": "Be brief.", "max_output": 8000, "effort": "low", "tools": [ADD]}
    ours(messages=[*history, Message("user", "more")], facts=facts, **options)
    image = {"image": {"format": "png", "source": {"bytes": b"png"}}}
    said = [
        {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}},
        {"reasoningContent": {"redactedContent": b"hid"}},
        {"text": "Adding é."},
        {"toolUse": CALL | {"input": {"a": 1}}},
    ]
    result = {"toolResult": {"toolUseId": "t1", "content": [{"text": "3"}, image]}}
    then = [result, {"text": "more"}, {"cachePoint": {"type": "default"}}]
    spec = {"name": "add", "description": "Adds.", "inputSchema": {"json": ADD.parameters}}
    theirs(
        messages=[*HI, {"role": "assistant", "content": said}, {"role": "user", "content": then}],
        system=[{"text": "Be brief."}],
        toolConfig={"tools": [{"toolSpec": spec}]},
        inferenceConfig={"maxTokens": 8000},
        additionalModelRequestFields={"thinking": {"type": "enabled", "budget_tokens": 2048}},
    )
    assert_same(gateway)


def test_other_models_get_results_as_text_in_a_turn_of_their_own(gateway, keys):
    model = "us.meta.llama4-scout-17b-instruct-v1:0"
    history = [
        Message("user", "hi"),
        Message("assistant", "Adding.", calls=(ToolCall("t1", "add", "{}"),)),
        Message("tool", "no", (PLOT,), call_id="t1", tool="add", is_error=True),
    ]
    ours(model, messages=history, temperature=0.5)
    turns = gateway.seen[0].body["messages"]
    kinds = [[next(iter(block)) for block in turn["content"]] for turn in turns]
    assert kinds == [["text"], ["toolUse"], ["toolResult"], ["text"], ["text", "image"]]
    result = {"toolUseId": "t1", "content": [{"text": "Error: no"}]}
    assert turns[2]["content"] == [{"toolResult": result}]
    turns[4]["content"][1]["image"]["source"]["bytes"] = b"png"
    theirs(model, messages=turns, inferenceConfig={"temperature": 0.5})
    assert_same(gateway)


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        ("openai.gpt-oss-20b-1:0", {"reasoning_effort": "high"}),
        ("us.openai.gpt-6-sol", {"reasoning": {"effort": "high"}}),
        (
            "us.amazon.nova-2-lite-v1:0",
            {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "high"}},
        ),
    ],
)
def test_each_maker_has_its_own_field_for_effort(model, fields):
    def sent(**changes):
        body = json.loads(encode(request(PROTOCOL, model=model, **changes)))
        return body.get("additionalModelRequestFields")

    assert sent(effort="high") == fields
    assert sent() is sent(effort="high", facts=ModelFacts(reasoning=False)) is None


def test_a_stream_is_read_wherever_it_is_cut():
    for chunks in splits(THINKS_AND_CALLS, random.Random(1)):
        reply = decode(PROTOCOL, chunks)
        assert (reply.text, reply.reasoning) == ("Adding é.", "Hm.")
        assert reply.calls == (ToolCall("t1", "add", '{"a": 1}'),)
        assert reply.usage == Usage(input=25, output=7, cache_read=20)
    assert decode(PROTOCOL, [ending("max_tokens")]).ending == "length"
    assert decode(PROTOCOL, [ending("guardrail_intervened")]).ending == "refusal"


@pytest.mark.parametrize(
    ("stream", "kind", "words"),
    [
        (frame("throttlingException", {"message": "Slow"}, "exception"), "transient", "Slow"),
        (frame("validationException", {"message": "Odd"}, "exception"), "fatal", "Odd"),
        (ending("malformed_tool_use"), "transient", "malformed_tool_use"),
        (HELLO[:150], "transient", "ended before"),
        (b"<html>Sign in to the network</html>", "fatal", "unreadable: <html>Sign in"),
        (HELLO.replace(b"Hello", b"Jello"), "fatal", "unreadable"),
    ],
    ids=["busy", "refused", "bad call", "cut", "a page", "bad checksum"],
)
def test_streams_that_fail(stream, kind, words):
    with pytest.raises(ProviderError, match=words) as caught:
        decode(PROTOCOL, [stream])
    assert caught.value.kind == kind


def test_refused_credentials_are_read_again(gateway, profile, monkeypatch):
    def answer(seen):
        profile("a-newer-secret")
        expired = {"message": "The security token included in the request is expired"}
        return (403, expired) if len(gateway.seen) == 1 else (200, HELLO)

    gateway.answer = answer
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert ours().text == "Hello"
    assert signer_of(gateway.seen[1], "a-newer-secret")


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("The security token included in the request is expired", "has expired. Check the AWS"),
        ("The security token included in the request is invalid.", "profile work.\nRun `aws sso"),
        (
            "The request signature we calculated does not match the signature you provided. "
            f"The Canonical String should have been 'POST\nx {TOKEN}\n{ID}'",
            "profile work",
        ),
        ("Signature expired: 20270101T000000Z is now earlier than 20270101T001000Z", "clock"),
        ("User: arn:aws:iam::1:user/a is not authorized to perform it", "needs the permission"),
    ],
    ids=["expired", "unknown", "wrong secret", "clock", "permission"],
)
def test_a_403_names_the_fix_and_no_credential(gateway, profile, tmp_path, message, words):
    gateway.answer = lambda seen: (403, {"message": message})
    settings = {"model": f"bedrock/{CLAUDE}", "providers": {"bedrock": {"profile": "work"}}}
    with (
        Session(tmp_path / "chat.jsonl", **settings) as session,
        pytest.raises(ChatError, match=words) as caught,
    ):
        session.ask("hi")
    told = str(caught.value) + (tmp_path / "chat.jsonl").read_text()
    assert not any(secret in told for secret in (ID, SECRET, TOKEN))
    assert len(gateway.seen) == 2


def test_a_refused_api_key_names_its_variable(gateway, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "made-up-api-key")
    refusal = {"Message": "Authentication failed: Please make sure your API Key is valid."}
    gateway.answer = lambda seen: (403, refusal)
    with pytest.raises(ChatError, match="Check the key in AWS_BEARER_TOKEN_BEDROCK"):
        ours()


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({}, "none were found.\nRun `aws sso login`"),
        ({"AWS_DEFAULT_REGION": ""}, "Set AWS_REGION"),
        ({"AWS_PROFILE": "nobody"}, r"profile \(nobody\) could not be found"),
        ({"AWS_SECRET_ACCESS_KEY": f'"{SECRET}"'}, "AWS_SECRET_ACCESS_KEY has quotes"),
    ],
)
def test_what_is_missing_is_named(gateway, monkeypatch, variables, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ChatError, match=words):
        ours()
    assert gateway.seen == []


def test_without_botocore_the_error_has_the_install_line(monkeypatch):
    for name in ("botocore", "botocore.eventstream"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ChatError, match='%pip install "botocore"'):
        ours()
