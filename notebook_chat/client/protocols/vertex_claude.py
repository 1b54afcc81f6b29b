"""Claude on Vertex AI: the Messages API, with the model in the path and the version in the body."""

from urllib.parse import quote

from msgspec import structs

from notebook_chat.client.protocols import anthropic
from notebook_chat.client.request import Endpoint, Json, Request

KEY_HEADERS = ("authorization",)
_VERSION_WITH_TEMPERATURE = "vertex-2023-10-16"


def chat_path(model: str) -> str:
    return f"/publishers/anthropic/models/{quote(model, safe='@')}:streamRawPredict"


def headers(body: bytes) -> dict[str, str]:
    return {}


def body(request: Request) -> Json:
    wire = anthropic.body(structs.replace(request, protocol="anthropic"))
    newest = anthropic.headers(b"{}")["anthropic-version"]
    version = newest if request.temperature is None else _VERSION_WITH_TEMPERATURE
    return wire | {"model": None, "anthropic_version": version}


class Decoder(anthropic.Decoder):
    """Keeps reasoning state under the name that `anthropic.body` reads it by."""

    def __init__(self, endpoint: Endpoint, sent: bytes) -> None:
        super().__init__(structs.replace(endpoint, protocol="anthropic"), sent)
