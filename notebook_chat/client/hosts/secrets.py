"""What can be a key, and the credentials in a provider's headers, query and extra body."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote, unquote_plus

from notebook_chat.text.secrets.names import looks_random, name_rank


def is_sendable(key: str) -> bool:
    return re.fullmatch(r"[!-~]+", key) is not None


def in_headers(headers: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in headers:
        if re.search("(?i)auth|key|token|secret|cookie", name):
            yield value.rpartition(" ")[2]  # without a scheme such as Bearer


def in_query(query: str) -> Iterator[str]:
    """Each as it is written and as a server reads it."""
    for pair in filter(None, query.split("&")):
        name, _, value = pair.partition("=")
        is_named = name_rank(name) or re.search(r"(?i)\b(sig|signature|code)$", name)
        if value and (is_named or looks_random(unquote(value))):
            yield from (unquote(value), unquote_plus(value), value)
        elif looks_random(pair):
            yield pair


def in_json(value: object, name: str = "", *, within_secret: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        within_secret = within_secret or bool(name_rank(name))
        for inner, item in value.items():
            yield from in_json(item, inner, within_secret=within_secret)
    elif isinstance(value, list):
        for item in value:
            yield from in_json(item, name, within_secret=within_secret)
    elif isinstance(value, str) and (name_rank(name) or (within_secret and looks_random(value))):
        yield re.sub(r"^(Bearer|Basic) ", "", value)
