"""The built-in providers, and those that the user's settings add."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct, structs

from notebook_chat.client.hosts import secrets
from notebook_chat.client.hosts.addresses import Address, address_in_variable, parse_address
from notebook_chat.client.hosts.variables import variable
from notebook_chat.client.protocols import check_protocol
from notebook_chat.client.request import Endpoint, Json, is_loopback
from notebook_chat.errors import ChatError
from notebook_chat.text.secrets import is_distinctive
from notebook_chat.text.secrets.names import looks_random

EMBEDDED = "local"
HEADER_NAME = re.compile(r"[A-Za-z0-9_-]+")
HEADER_VALUE = re.compile(r"[!-~]+( [!-~]+)*")

# The keys of an entry that only a cloud takes.
CLOUD_OPTIONS = {"bedrock": ("region", "profile"), "vertex": ("project", "location")}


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
    query: str = ""
    key_function: Callable[[], object] | None = None
    extra_body: Json = {}
    cloud: str = ""  # the module of `hosts` that finds its address and credentials
    options: dict[str, str] = {}  # for that module
    sign_envs: tuple[str, ...] = ()  # besides a key, the variables that show it to be in use

    def address(self) -> Address:
        if value := variable(self.url_env):
            return address_in_variable(self.cloud or self.name, self.protocol, self.url_env, value)
        if not self.url and not self.cloud:
            raise ChatError(f"{self.name} has no address.\nSet {self.url_env}, then run again.")
        return Address(self.url, self.query)

    def base_url(self) -> str:
        """Empty for a cloud whose address comes with its credentials."""
        return self.address().url

    def is_set_up(self) -> bool:
        is_open = not (self.cloud or (self.needs_key and self.key_envs))
        return is_open or bool(variable(*self.key_envs, *self.sign_envs))

    def is_remote(self) -> bool:
        if self.remote is not None:
            return self.remote
        try:
            return not is_loopback(self.base_url())
        except ChatError:
            return True

    def keys(self) -> dict[str, str]:
        """Those of its variables that are set, the one in force first."""
        found = ((name, variable(name)) for name in self.key_envs)
        return {name: key for name, key in found if key}

    def other_secrets(self) -> tuple[str, ...]:
        """The credentials in its headers, extra body and query."""
        found = [*secrets.in_headers(self.headers), *secrets.in_json(self.extra_body)]
        with suppress(ChatError):
            found += secrets.in_query(self.address().query)
        return tuple(dict.fromkeys(filter(is_distinctive, found)))

    def protocol_for(self, model: str) -> str:
        if (self.cloud, self.protocol) != ("vertex", "vertex-gemini"):
            return self.protocol
        if model.startswith("claude"):
            return "vertex-claude"
        is_open_model = "/" in model and not model.startswith("endpoints/")  # as meta/llama-4
        return "openai-chat" if is_open_model else self.protocol

    def endpoint(self, model: str = "") -> Endpoint:
        key_env, key = next(iter(self.keys().items()), ("", ""))
        if self.key_envs and self.needs_key and not key:
            raise ChatError(
                f"{self.name} needs a key, and {' or '.join(self.key_envs)} is not set.\n"
                "Set it before starting Jupyter, or run: import getpass, os; "
                f"os.environ[{self.key_envs[0]!r}] = getpass.getpass()"
            )
        if key and not secrets.is_sendable(key):
            raise ChatError(
                f"The key in {key_env} holds a space, a line break or a non-ASCII character.\n"
                "Copy it again, and set the variable to the key alone."
            )
        url, query = self.address()
        function_advice = f"Check what the `key` function of {self.name} returns."
        return Endpoint(
            provider=self.name,
            url=url,
            query=query,
            protocol=self.protocol_for(model),
            dialect=self.dialect,
            remote=self.is_remote(),
            model=model,
            key=key,
            key_env=key_env,
            key_header="authorization" if key_env == "AZURE_OPENAI_AD_TOKEN" else self.key_header,
            headers=self.headers,
            extra_body=self.extra_body,
            secrets=self.other_secrets(),
            key_advice=function_advice if self.key_function else "",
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
    _row("bedrock", "bedrock-converse", "",
         "AWS_BEARER_TOKEN_BEDROCK", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME",
         needs_key=False, cloud="bedrock"),
    _row("vertex", "vertex-gemini", "",
         "", "GOOGLE_VERTEX_BASE_URL", cloud="vertex",
         sign_envs=("GOOGLE_CLOUD_LOCATION", "ANTHROPIC_VERTEX_PROJECT_ID", "CLOUD_ML_REGION")),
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
    key: Any = None
    extra_body: Json = {}
    region: str | None = None
    profile: str | None = None
    project: str | None = None
    location: str | None = None


def configured(name: str, settings: Mapping[str, Any]) -> Provider:
    """The provider that one entry of the `providers` setting describes."""
    entry = _checked_entry(name, settings)
    namesake = BUILT_IN.get(name)
    if entry.url is not None:
        protocol = entry.protocol or "openai-chat"
        url, query = parse_address(entry.url, protocol, f"The URL of {name}")
        vendor = _BY_HOST.get(urlsplit(url).hostname)
        if vendor is None and namesake and namesake.protocol == protocol:
            vendor = namesake
        base = Provider(name, protocol, url, dialect=vendor.dialect if vendor else "", query=query)
    elif namesake:
        base = namesake
    elif entry.dialect in CLOUD_OPTIONS:
        base = structs.replace(BUILT_IN[entry.dialect], name=name)
    else:
        raise ChatError(f"Provider {name} has no 'url'.\nRun: %chat connect {name} URL")
    if entry.key is not None:
        # Azure takes a token as Bearer, and only a key in its own header.
        header = "" if base.name == "azure" else base.key_header
        base = structs.replace(base, key_envs=(), key_header=header, key_function=entry.key)
    return structs.replace(
        base,
        protocol=entry.protocol or base.protocol,
        key_envs=(entry.key_env,) if entry.key_env else base.key_envs,
        needs_key=base.needs_key or bool(base.cloud and entry.key_env),
        dialect=entry.dialect or base.dialect,
        key_header=entry.key_header or base.key_header,
        remote=entry.remote,
        headers=tuple(entry.headers.items()),
        extra_body=_plain_json(name, entry.extra_body) if entry.extra_body else {},
        options=_cloud_options(name, entry, base.cloud),
    )


def _plain_json(name: str, value: Json) -> Json:
    try:
        plain: Json = json.loads(json.dumps(value, allow_nan=False, ensure_ascii=False).encode())
    except (TypeError, ValueError, RecursionError):
        raise ChatError(
            f"The extra_body of provider {name} is not plain JSON.\n"
            "Use dicts, lists, strings, finite numbers, booleans and None."
        ) from None
    return plain


def _cloud_options(name: str, entry: _Entry, cloud: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for owner, keys in CLOUD_OPTIONS.items():
        given = {key: value for key in keys if (value := getattr(entry, key))}
        if given and owner != cloud:
            raise ChatError(
                f"Provider {name} takes no {' or '.join(given)}.\n"
                f"That is for an entry with no 'url' whose name or dialect is {owner}."
            )
        options |= given
    return options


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
    if entry.key is not None and (entry.key_env or not callable(entry.key)):
        raise ChatError(
            f"The `key` of provider {name} must be a function that returns the key.\n"
            "For a fixed key, put it in an environment variable and give key_env alone."
        )
    names = [*entry.headers, entry.key_header or "authorization"]
    if not all(map(HEADER_NAME.fullmatch, names)) or not all(
        map(HEADER_VALUE.fullmatch, entry.headers.values())
    ):
        raise ChatError(f"A header of provider {name} is not valid. Use one line of ASCII.")
    return entry


def _is_variable_name(text: str) -> bool:
    looks_like_key = (len(text) > 30 and not text.isupper()) or looks_random(text)
    return text.isascii() and text.isidentifier() and not looks_like_key
