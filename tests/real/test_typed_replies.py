"""A model far too small to follow a schema in words, held to one by real servers."""

import pytest

from notebook_chat.agent.settings import PlainSettings
from notebook_chat.client import calls
from notebook_chat.client.registry import Providers
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.params import Params
from notebook_chat.values.schemas import schema_for
from tests.support import real_servers
from tests.support.typed import TYPES

ASKED = [Message("user", "Ann, who is 31, was billed twice in the north and is cross.")]


def check_replies(route, kinds, **providers):
    client = calls.Client(Providers(PlainSettings(providers=providers)))
    for kind in kinds.split():
        schema = schema_for(TYPES[kind])
        params = Params(schema=schema.json, temperature=0, max_output=200)
        reply = client.reply(route, ASKED, params)
        assert len(schema.row(schema.parse(reply.text))) == len(schema.fields)


def test_the_embedded_model_gives_valid_values():
    pytest.importorskip("xllamacpp", reason="the extra `local` is not installed")
    kinds = "typeddict struct enum list tuple"
    check_replies(f"local/{real_servers.SMALL_MODEL}", kinds)


def test_ollama_gives_valid_values_on_three_protocols():
    with real_servers.ollama(modelfile="PARAMETER num_ctx 2048") as real:
        for protocol, kinds in (
            ("ollama", "dataclass pydantic"),
            ("openai-chat", "literal"),
            ("openai-responses", "enum"),
        ):
            entry = {"url": real.url(protocol), "protocol": protocol}
            check_replies(f"real/{real.model}", kinds, real=entry)
