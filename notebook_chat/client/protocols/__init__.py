"""The wire protocols. Each is one module, imported on first use."""

from collections.abc import Awaitable, Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Protocol, cast

import msgspec

from notebook_chat.client.request import Json, Request
from notebook_chat.errors import ChatError

if TYPE_CHECKING:
    from notebook_chat.client.protocols.decoding import StreamDecoder

PROTOCOLS = ("openai-chat", "openai-responses", "anthropic", "gemini", "ollama")

# The clouds' own, which list no models.
CLOUD_PROTOCOLS = ("bedrock-converse", "vertex-gemini", "vertex-claude")

# The listing's entry for a server that has one model and answers to any id.
ANY_MODEL = ""

# A local Ollama passes the models with these endings on to ollama.com.
OLLAMA_CLOUD = (":cloud", "-cloud")

# To Ollama, a name with this ending and the name alone are one model.
OLLAMA_DEFAULT_TAG = ":latest"


class Get(Protocol):
    """Fetches JSON from a path under the base URL; with `../`, from beside its `/v1`."""

    def __call__(self, path: str, body: Any = None) -> Awaitable[Any]: ...


class Wire(Protocol):
    """What a protocol's module defines."""

    KEY_HEADERS: tuple[str, ...]
    Decoder: "type[StreamDecoder]"

    def chat_path(self, model: str) -> str: ...

    def body(self, request: Request) -> Json: ...

    def headers(self, body: bytes) -> Mapping[str, str]: ...

    async def list_models(self, get: Get) -> dict[str, Json]:
        """ModelFacts fields by model id, not yet checked. A cloud's protocol has none."""


def check_protocol(protocol: str) -> None:
    if protocol not in (known := PROTOCOLS + CLOUD_PROTOCOLS):
        raise ChatError(f"{protocol!r} is no protocol. Use one of: {', '.join(known)}.")


@cache
def load(protocol: str) -> Wire:
    check_protocol(protocol)
    return cast(Wire, import_module(f"{__name__}.{protocol.replace('-', '_')}"))


def encode(request: Request) -> bytes:
    """The request's body: a pure function of `request`."""
    if request.schema:
        request = _with_words(request, instruction(request.schema))
    body = load(request.protocol).body(request)
    return msgspec.json.encode(_merged(body, request.extra_body))


def instruction(schema: str) -> str:
    """The words that ask for a schema. They always go, as many servers do not show it otherwise."""
    return f"Give your final answer as only a JSON object that fits this JSON Schema:\n{schema}"


def _with_words(request: Request, words: str) -> Request:
    """Ends the last user message with words that the next turn will not repeat."""
    messages, recalled = list(request.messages), request.recalled
    last = next(n for n in reversed(range(len(messages))) if messages[n].role == "user")
    text = messages[last].text
    messages[last] = messages[last].with_text(f"{text}\n\n{words}")
    if text.endswith(recalled):  # or else a cache ends earlier already
        recalled = f"{recalled}\n\n{words}" if recalled else words
    return msgspec.structs.replace(request, messages=messages, recalled=recalled)


def _merged(fields: Json, extra: Json) -> Json:
    """Objects merge deeply, and null removes a field."""
    merged = fields | extra
    for name, value in extra.items():
        if isinstance(value, dict) and isinstance(fields.get(name), dict):
            merged[name] = _merged(fields[name], value)
    return {name: value for name, value in merged.items() if value is not None}
