"""Gemini on Vertex AI: generateContent, under a project and a location."""

import re
from urllib.parse import quote

from notebook_chat.client.protocols import gemini
from notebook_chat.client.request import Json, Request

KEY_HEADERS = ("authorization",)
Decoder = gemini.Decoder
headers = gemini.headers


def chat_path(model: str) -> str:
    """A tuned model is named by its endpoint, as `endpoints/ID`."""
    name = model if model.startswith("endpoints/") else f"publishers/google/models/{model}"
    return f"/{quote(name, safe='/@')}:streamGenerateContent?alt=sse"


def body(request: Request) -> Json:
    wire = gemini.body(request)
    if not re.search(r"gemini-([3-9]|\d\d)", request.model):  # earlier ones refuse calls' ids
        for part in (part for content in wire["contents"] for part in content["parts"]):
            (part.get("functionCall") or part.get("functionResponse") or {}).pop("id", None)
    return wire
