"""How a request fails, and what the caller can do about it."""

import re
from typing import Any, Literal

from notebook_chat.client.request import Endpoint
from notebook_chat.errors import ChatError
from notebook_chat.text.secrets import Secrets, mask

Kind = Literal["transient", "overflow", "lesson", "fatal"]

MAX_QUOTE = 400
KEY_FRAGMENT = 8


class ProviderError(ChatError):
    """A failed request. `kind` says what may help: waiting, less history, `lesson`, or nothing."""

    def __init__(
        self,
        message: str,
        kind: Kind = "fatal",
        *,
        retry_after: float | None = None,
        limit: int | None = None,
        lesson: dict[str, Any] | None = None,
        status: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        self.limit = limit  # the window, when an overflow names it
        self.lesson = lesson or {}  # ModelFacts fields to set before one retry
        self.status = status


class Unusable(ProviderError):
    """Any other prompt would fail too: the fault is in the key, the account or the options."""


class NotRunning(Unusable):
    """Nothing listens at a loopback address."""


class Broken(ProviderError):
    """The connection ended without ending the response."""


class NoCredential(Unusable):
    """The credential, or what must go with it, could not be fetched."""


class NoSuchModel(Unusable):
    """The server does not have the model."""


def quote(text: str, endpoint: Endpoint) -> str:
    """A server's words as one short printable line, with no key or part of one."""
    keys = [key for key in (endpoint.key, *endpoint.secrets) if key]
    if endpoint.query:
        text = text.replace(endpoint.query, "[query]")
    for key in keys:
        if len(key) >= KEY_FRAGMENT:
            text = text.replace(key, "[key]")
    text = " ".join(text[: MAX_QUOTE * 10].split())
    text = "".join(filter(str.isprintable, text))

    def safe(word: re.Match[str]) -> str:
        return "[key]" if any(_echoes(word[0], key) for key in keys) else word[0]

    text = re.sub(r"[\w*.+/=-]+", safe, text)
    text = mask(text, Secrets())[0]
    return text if len(text) <= MAX_QUOTE else text[:MAX_QUOTE] + "…"


def _echoes(word: str, key: str) -> bool:
    word = word.rstrip(".")
    head, *rest = re.split(r"\*{2,}|\.{3,}", word)
    if rest and (head or rest[-1]) and key.startswith(head) and key.endswith(rest[-1]):
        return True
    starts = range(len(word) - KEY_FRAGMENT + 1)
    return word == key or any(word[i : i + KEY_FRAGMENT] in key for i in starts)
