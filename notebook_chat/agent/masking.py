"""Making what users write fit to log and send: valid text, with no secret in it."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from notebook_chat.agent.settings import Settings
from notebook_chat.agent.tools import Tool
from notebook_chat.conversation.messages import Message, ToolSpec
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import ChatError
from notebook_chat.providers.registry import Providers
from notebook_chat.text.plain import clean, text_digest
from notebook_chat.text.secrets import Secrets, find_secrets, is_distinctive, mask


class SecretFinder:
    """Finds the secrets that a kernel or script holds."""

    def __init__(self, settings: Settings, providers: Providers) -> None:
        self._settings, self._providers = settings, providers

    def search(self, variables: Mapping[str, object]) -> Secrets:
        found = find_secrets(os.environ)
        for label, value in find_secrets(variables).items():
            found[label if found.get(label, value) == value else f"{label} (Python)"] = value
        known = set(found.values())
        keys = (key for key in filter(is_distinctive, self._providers.keys()) if key not in known)
        return found | {f"provider key {number}": key for number, key in enumerate(keys, 1)}


def masked(message: Message, secrets: Mapping[str, str]) -> Message:
    labels = dict.fromkeys(message.masked)

    def safe(text: str) -> str:
        text, found = mask(clean(text), secrets)
        labels.update(dict.fromkeys(found))
        return text

    text = safe(message.text)
    attachments = tuple(replace(each, text=safe(each.text)) for each in message.attachments)
    return replace(message, text=text, attachments=attachments, masked=tuple(labels))


def with_earlier(
    secrets: Mapping[str, str], version: Version | None, prompt: str
) -> dict[str, str]:
    """The secrets, and those that were masked when this prompt was asked in another kernel."""
    known = dict(secrets)
    for message in (event.message for event in version.opening) if version else ():
        if message.masked and message.source == "prompt":
            from notebook_chat.text.earlier_secrets import masked_earlier

            edited = version is not None and version.prompt != text_digest(prompt)
            known = masked_earlier(message.text, prompt, edited=edited) | known
    return known


def masked_tools(tools: Iterable[Tool], secrets: Secrets) -> tuple[ToolSpec, ...]:
    def safe(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: safe(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(safe, value))
        return mask(clean(value), secrets)[0] if isinstance(value, str) else value

    specs = (tool.spec for tool in tools)
    return tuple(ToolSpec(s.name, safe(s.description), safe(s.parameters)) for s in specs)


def mask_error(error: ChatError, secrets: Mapping[str, str], last_line: str = "") -> None:
    error.args = (mask(clean(f"{error}\n{last_line}".rstrip()), secrets)[0],)
