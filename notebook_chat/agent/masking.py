"""Making what users write fit to log and send: valid text, with no secret in it."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from notebook_chat.conversation.messages import Message, ToolSpec
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import ChatError
from notebook_chat.text.plain import clean, text_digest
from notebook_chat.text.secrets import mask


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


def masked_tool(spec: ToolSpec, secrets: Mapping[str, str]) -> ToolSpec:
    def safe(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: safe(item) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(safe, value))
        return mask(clean(value), secrets)[0] if isinstance(value, str) else value

    return ToolSpec(spec.name, safe(spec.description), safe(spec.parameters))


def mask_error(error: ChatError, secrets: Mapping[str, str], last_line: str = "") -> None:
    error.args = (mask(clean(f"{error}\n{last_line}".rstrip()), secrets)[0],)
