"""From a URL as people give it to a server's base URL and query."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from notebook_chat.errors import ChatError

# The ends of URLs that people paste, and that each protocol adds for itself.
_OPENAI_PATHS = "/chat/completions|/responses"
_PASTED_PATHS = {
    "openai-chat": _OPENAI_PATHS,
    "openai-responses": _OPENAI_PATHS,
    "anthropic": "/v1(/messages)?",
    "gemini": "/v1beta(/models(/[^/]+)?)?",
    "ollama": "/v1(/chat/completions)?|/api(/chat|/generate|/tags)?",
    "bedrock-converse": "/model/[^/]+/converse(-stream)?",
    "vertex-gemini": "/publishers/google/models/[^/]+",
    "vertex-claude": "/publishers/anthropic/models/[^/]+",
}


class Address(NamedTuple):
    """The query is kept apart, since it may hold a credential and the URL is shown."""

    url: str
    query: str = ""


@lru_cache(maxsize=64)
def parse_address(url: str, protocol: str, what: str) -> Address:
    # The URL is never echoed here, since it may hold a password.
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise ChatError(f"{what} is not valid. It looks like this: http://localhost:8000/v1")
    if "@" in parts.netloc or "#" in url:
        raise ChatError(
            f"{what} holds a password or a fragment.\n"
            "Give the URL without it, and name the key's variable with --key-env."
        )
    path = re.sub(rf"({_PASTED_PATHS[protocol]})$", "", parts.path.rstrip("/"))
    return Address(f"{parts.scheme}://{parts.netloc}{path}", parts.query)


@lru_cache(maxsize=64)
def address_in_variable(provider: str, protocol: str, variable: str, value: str) -> Address:
    """Reads the variable as that vendor's own tools do."""
    if provider == "ollama" and "://" not in value:
        host, slash, path = value.partition("/")
        host = f"127.0.0.1{host}" if host.startswith(":") else host
        port = "" if re.search(r":\d+$", host) else ":11434"
        value = f"http://{host}{port}{slash}{path}"
    url, query = parse_address(value, protocol, variable)
    if provider == "ollama":
        url = re.sub(r"(?<=://)0\.0\.0\.0\b", "127.0.0.1", url)
    elif provider == "azure":
        # The portal gives a deployment's URL with a dated version, which /openai/v1 does not take.
        url = re.sub(r"(?<!/)(/openai(/v1|/deployments/[^/]+)?|/v1)$", "", url) + "/openai/v1"
        query = "&".join(each for each in query.split("&") if not re.match(r"api-version=\d", each))
    elif provider == "groq" and not url.endswith("/v1"):
        url += "/openai/v1"
    elif provider == "vertex":
        url = re.sub(r"(?<!/)/v1(beta1)?(/projects/.*)?$", "", url)
    return Address(url, query)


def with_query(path: str, query: str) -> str:
    """A protocol's path and query, then the user's. Of two with one name, the protocol's stays."""
    path, _, own = path.partition("?")
    pairs = list(filter(None, own.split("&")))
    names = {pair.partition("=")[0] for pair in pairs}
    pairs += (pair for pair in query.split("&") if pair and pair.partition("=")[0] not in names)
    return f"{path}?{'&'.join(pairs)}" if pairs else path
