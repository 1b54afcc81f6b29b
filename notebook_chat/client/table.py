"""The built-in providers, and those that the user's settings add."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct, structs

from notebook_chat.client.protocols import check_protocol
from notebook_chat.client.request import Endpoint, is_loopback
from notebook_chat.errors import ChatError
from notebook_chat.text.secrets.names import looks_random

EMBEDDED = "local"
HEADER_NAME = re.compile(r"[A-Za-z0-9_-]+")
HEADER_VALUE = re.compile(r"[!-~]+( [!-~]+)*")

# The ends of URLs that people paste, and that each protocol adds for itself.
PASTED_PATHS = {
    "openai-chat": "/chat/completions",
    "openai-responses": "/responses",
    "anthropic": "/v1(/messages)?",
    "gemini": "/v1beta",
    "ollama": "/v1|/api(/chat)?",
}


class Provider(Struct, frozen=True):
    """A server's address, protocol and key variables."""

    name: str
    protocol: str
    url: str = ""
    key_envs: tuple[str, ...] = ()
    url_env: str = ""
    dialect: str = ""  # whose variant of the protocol, and whose rows of the bundled table
    key_header: str = ""
    needs_key: bool = True
    remote: bool | None = None
    headers: tuple[tuple[str, str], ...] = ()

    def base_url(self) -> str:
        url = os.environ.get(self.url_env, "").strip() if self.url_env else ""
        if not url and not self.url:
            raise ChatError(f"{self.name} has no address.\nSet {self.url_env}, then run again.")
        return _from_environment(self.name, self.url_env, url) if url else self.url

    def is_remote(self) -> bool:
        if self.remote is not None:
            return self.remote
        try:
            return not is_loopback(self.base_url())
        except ChatError:
            return True

    def keys(self) -> dict[str, str]:
        """Those of its variables that are set, the one in force first."""
        found = ((name, os.environ.get(name, "").strip()) for name in self.key_envs)
        return {name: key for name, key in found if key}

    def endpoint(self, model: str = "") -> Endpoint:
        key_env, key = next(iter(self.keys().items()), ("", ""))
        if self.key_envs and self.needs_key and not key:
            raise ChatError(
                f"{self.name} needs a key, and {' or '.join(self.key_envs)} is not set.\n"
                "Set it before starting Jupyter, or run: import getpass, os; "
                f"os.environ[{self.key_envs[0]!r}] = getpass.getpass()"
            )
        if key and not re.fullmatch(r"[!-~]+", key):
            raise ChatError(
                f"The key in {key_env} holds a space, a line break or a non-ASCII character.\n"
                "Copy it again, and set the variable to the key alone."
            )
        return Endpoint(
            provider=self.name,
            url=self.base_url(),
            protocol=self.protocol,
            dialect=self.dialect,
            remote=self.is_remote(),
            model=model,
            key=key,
            key_env=key_env,
            key_header="authorization" if key_env == "AZURE_OPENAI_AD_TOKEN" else self.key_header,
            headers=self.headers,
        )


def _row(name: str, protocol: str, url: str, keys: str, url_env: str, **rest: Any) -> Provider:
    return Provider(name, protocol, url, tuple(keys.split()), url_env, dialect=name, **rest)


# fmt: off
BUILT_IN = {row.name: row for row in (
    _row("openai", "openai-responses", "https://api.openai.com/v1",
         "OPENAI_API_KEY", "OPENAI_BASE_URL"),
    _row("azure", "openai-responses", "",
         "AZURE_OPENAI_API_KEY AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_ENDPOINT",
         key_header="api-key"),
    _row("anthropic", "anthropic", "https://api.anthropic.com",
         "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL",
         key_header="authorization"),
    _row("gemini", "gemini", "https://generativelanguage.googleapis.com",
         "GOOGLE_API_KEY GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    _row("deepseek", "openai-chat", "https://api.deepseek.com",
         "DEEPSEEK_API_KEY", "DEEPSEEK_BASE_URL"),
    _row("openrouter", "openai-chat", "https://openrouter.ai/api/v1",
         "OPENROUTER_API_KEY", "OPENROUTER_BASE_URL"),
    _row("groq", "openai-chat", "https://api.groq.com/openai/v1",
         "GROQ_API_KEY", "GROQ_BASE_URL"),
    _row("mistral", "openai-chat", "https://api.mistral.ai/v1",
         "MISTRAL_API_KEY", "MISTRAL_BASE_URL"),
    _row("ollama", "ollama", "http://127.0.0.1:11434",
         "OLLAMA_API_KEY", "OLLAMA_HOST", needs_key=False),
    Provider(EMBEDDED, "openai-chat", remote=False),
)}
# fmt: on
_BY_HOST = {urlsplit(row.url).hostname: row for row in BUILT_IN.values() if "https" in row.url}


class _Entry(Struct, forbid_unknown_fields=True):
    """One entry of the `providers` setting."""

    url: str | None = None
    protocol: str | None = None
    key_env: str | None = None
    remote: bool | None = None
    dialect: str | None = None
    key_header: str | None = None
    headers: dict[str, str] = {}


def configured(name: str, settings: Mapping[str, Any]) -> Provider:
    """The provider that one entry of the `providers` setting describes."""
    entry = _checked_entry(name, settings)
    namesake = BUILT_IN.get(name)
    if entry.url is not None:
        url = _checked_url(entry.url, f"The URL of {name}")
        protocol = entry.protocol or "openai-chat"
        url = re.sub(rf"(?<!/)({PASTED_PATHS[protocol]})$", "", url)
        vendor = _BY_HOST.get(urlsplit(url).hostname)
        if vendor is None and namesake and namesake.protocol == protocol:
            vendor = namesake
        base = Provider(name, protocol, url, dialect=vendor.dialect if vendor else "")
    elif namesake:
        base = namesake
    else:
        raise ChatError(f"Provider {name} has no 'url'.\nRun: %chat connect {name} URL")
    return structs.replace(
        base,
        protocol=entry.protocol or base.protocol,
        key_envs=(entry.key_env,) if entry.key_env else base.key_envs,
        dialect=entry.dialect or base.dialect,
        key_header=entry.key_header or base.key_header,
        remote=entry.remote,
        headers=tuple(entry.headers.items()),
    )


def _checked_entry(name: str, settings: Mapping[str, Any]) -> _Entry:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise ChatError("A provider's name is one word of letters, digits, '_', '-' and '.'.")
    if name == EMBEDDED:
        raise ChatError(f"{EMBEDDED!r} is the embedded provider. Give yours another name.")
    try:
        entry = msgspec.convert(settings, _Entry)
    except msgspec.ValidationError as error:
        raise ChatError(
            f"The settings of provider {name} are not valid: {error}.\n"
            f"Its keys are: {', '.join(_Entry.__struct_fields__)}."
        ) from None
    if entry.protocol is not None:
        check_protocol(entry.protocol)
    if entry.dialect is not None and entry.dialect not in BUILT_IN:
        raise ChatError(f"{entry.dialect!r} is no dialect. Use one of: {', '.join(BUILT_IN)}.")
    if entry.key_env is not None and not _is_variable_name(entry.key_env):
        # Not echoed, since it may be the key itself.
        raise ChatError("key_env is the name of an environment variable, such as LAB_API_KEY.")
    names = [*entry.headers, entry.key_header or "authorization"]
    if not all(map(HEADER_NAME.fullmatch, names)) or not all(
        map(HEADER_VALUE.fullmatch, entry.headers.values())
    ):
        raise ChatError(f"A header of provider {name} is not valid. Use one line of ASCII.")
    return entry


def _is_variable_name(text: str) -> bool:
    looks_like_key = (len(text) > 30 and not text.isupper()) or looks_random(text)
    return text.isascii() and text.isidentifier() and not looks_like_key


@lru_cache(maxsize=64)
def _checked_url(url: str, what: str) -> str:
    # The URL is never echoed here, since it may hold a password.
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise ChatError(f"{what} is not valid. It looks like this: http://localhost:8000/v1")
    if "@" in parts.netloc or "?" in url or "#" in url:
        raise ChatError(
            f"{what} holds a password, a query or a fragment.\n"
            "Give the base URL alone, and name the key's variable with --key-env."
        )
    return url.rstrip("/")


@lru_cache(maxsize=64)
def _from_environment(provider: str, variable: str, url: str) -> str:
    """Reads the variable as that vendor's own tools do."""
    if provider == "ollama" and "://" not in url:
        host, slash, path = url.partition("/")
        host = f"127.0.0.1{host}" if host.startswith(":") else host
        port = "" if re.search(r":\d+$", host) else ":11434"
        url = f"http://{host}{port}{slash}{path}"
    url = _checked_url(url, variable)
    if provider == "ollama":
        return re.sub(r"(?<=://)0\.0\.0\.0\b", "127.0.0.1", url)
    if provider == "azure":
        return url.removesuffix("/v1").removesuffix("/openai") + "/openai/v1"
    if provider == "groq" and not url.endswith("/v1"):
        return url + "/openai/v1"
    return url
