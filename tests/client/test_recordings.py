"""Real responses, against what each vendor's own SDK read from them."""

import json
import random
from pathlib import Path

import pytest

from notebook_chat.client.failures import ProviderError
from tests.client.helpers import ask, decode, decoder_for, endpoint, splits
from tests.support.server import Script

FOLDER = Path(__file__).parents[3] / "shared" / "streams"
INDEX = FOLDER / "index.json"
RECORDINGS = (
    [pytest.param(entry, id=entry["file"]) for entry in json.loads(INDEX.read_bytes())]
    if INDEX.exists()
    else [pytest.param(None, marks=pytest.mark.skip(reason=f"no recordings in {FOLDER}"))]
)
CUT = ("length", "max_tokens", "max_output_tokens", "MAX_TOKENS")


def check_reply(reply, expected):
    ending = "length" if expected["stop_reason"] in CUT else "end"
    assert reply.ending == ("refusal" if expected["refusal"] else ending)
    text = expected["text"] or expected["refusal"] or ""
    leaked, tag, rest = text.rpartition("</think>")
    assert reply.text == (rest.lstrip() if tag else text)
    assert reply.reasoning == (leaked.strip() or expected["reasoning"])
    whole = [c for c in expected["tool_calls"] if c["arguments"] is not None or ending == "end"]
    assert [(call.name, json.loads(call.arguments)) for call in reply.calls] == [
        (call["name"], call["arguments"] or {}) for call in whole
    ]
    for call, wanted in zip(reply.calls, whole, strict=True):
        assert call.id == wanted["id"] if wanted["id"] else call.id
    for name, count in (expected["usage"] or {}).items():
        assert getattr(reply.usage, name) == (count or 0), name
    state = json.dumps(reply.state)
    places = [state.index(blob) for blob in expected["reasoning_state"]]
    assert places == sorted(places)


def check_error(error, expected):
    body = expected["error"]["body"]
    assert body.get("error", body)["message"][:100] in str(error)


@pytest.mark.parametrize("entry", RECORDINGS)
def test_a_recording_decodes_however_it_is_split(entry, server):
    data, expected = (FOLDER / entry["file"]).read_bytes(), entry["expected"]
    protocol = entry["protocol"]
    if expected["error"] and expected.get("stop_reason") in CUT:
        # The SDK raises at OpenRouter's "Token limit reached", which only repeats the ending.
        expected = expected | {"error": None}
    server.script(Script(status=entry["status"], raw=[data]))
    if expected["error"]:
        with pytest.raises(ProviderError) as caught:
            ask(endpoint(server.url(protocol), protocol))
        check_error(caught.value, expected)
    else:
        check_reply(ask(endpoint(server.url(protocol), protocol)), expected)

    for chunks in splits(data, random.Random(0)):
        decoder = decoder_for(protocol)
        if expected["error"]:
            with pytest.raises(ProviderError) as caught:
                decode(protocol, chunks, decoder)
            check_error(caught.value, expected)
        else:
            check_reply(decode(protocol, chunks, decoder), expected)
        assert decoder.text.take(True) == (expected.get("text") or expected.get("refusal") or "")
        assert decoder.reasoning.take(True) == (expected.get("reasoning") or "")
