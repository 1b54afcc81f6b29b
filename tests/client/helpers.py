"""Builds requests and runs them as the step loop does."""

import threading
import time
from types import SimpleNamespace

from notebook_chat.client.exchange import Exchange
from notebook_chat.client.protocols import encode, load
from notebook_chat.client.registry import Providers
from notebook_chat.client.request import Endpoint, Request
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.messages import Image, Message, ToolSpec

PLOT = Image("plot.png", "0" * 64, "image/png", 1, 1, 3)
ADD = ToolSpec("add", "Adds.", {"type": "object", "properties": {"a": {"type": "integer"}}})
WAIT = 60


def tick(doing, share):
    pass


def new_providers(providers=None, models=None):
    return Providers(SimpleNamespace(providers=providers or {}, models=models or {}))


def request(protocol="openai-chat", messages=None, **changes):
    usual = {
        "dialect": "",
        "model": "m",
        "facts": ModelFacts(),
        "system": "Be brief.",
        "tools": (),
        "max_output": 4096,
        "effort": None,
        "temperature": None,
        "cache_key": "cache",
        "read_image": lambda image: b"png",
    }
    return Request(
        protocol=protocol, messages=messages or [Message("user", "hi")], **usual | changes
    )


def endpoint(url="http://127.0.0.1/unused", protocol="openai-chat", **changes):
    return Endpoint(provider="lab", url=url, protocol=protocol, **{"model": "m"} | changes)


class Running:
    def __init__(self, target, sent=None):
        self.wake = threading.Event()
        self.text = self.reasoning = ""
        self.exchange = Exchange(target, encode(sent or request(target.protocol)), self.wake)

    def until(self, reached):
        deadline = time.monotonic() + WAIT
        while not reached():
            # Between the first token and the end, a reader polls.
            woken = self.wake.wait(0.01 if self.text or self.reasoning else WAIT)
            assert woken or time.monotonic() < deadline, "the exchange did not get that far"
            self.wake.clear()
            text, reasoning = self.exchange.read()
            self.text += text
            self.reasoning += reasoning
        return self

    def reply(self):
        return self.until(lambda: self.exchange.done).exchange.reply()


def ask(target, sent=None):
    return Running(target, sent).reply()


def as_message(reply):
    return Message(
        "assistant", reply.text, reasoning=reply.reasoning, calls=reply.calls, state=reply.state
    )


def results(reply, **fields):
    return [Message("tool", "3", call_id=call.id, tool=call.name, **fields) for call in reply.calls]


def decoder_for(protocol):
    return load(protocol).Decoder(endpoint(protocol=protocol), b"{}")


def decode(protocol, chunks, decoder=None):
    decoder = decoder or decoder_for(protocol)
    for chunk in chunks:
        decoder.feed(chunk)
    decoder.end()
    return decoder.reply()


def splits(data, random):
    """The same bytes whole, one by one, and cut at random."""
    yield [data]
    yield [data[i : i + 1] for i in range(len(data))]
    for _ in range(3):
        cuts = sorted(random.choices(range(len(data)), k=len(data) // 40 + 1))
        yield [data[a:b] for a, b in zip([0, *cuts], [*cuts, len(data)], strict=True)]
