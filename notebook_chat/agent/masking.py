"""Making what users write fit to log and send: valid text, with no secret in it."""

from collections.abc import Container, Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from notebook_chat.conversation.messages import Message, ToolSpec
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import ChatError
from notebook_chat.text.plain import clean, text_digest
from notebook_chat.text.secrets import (
    Secrets,
    labels_in,
    marker,
    mask,
    masked_earlier,
    unlabelled,
)
from notebook_chat.text.secrets.names import is_words
from notebook_chat.tools.tool import Tool


def masked(message: Message, secrets: Secrets) -> Message:
    texts = [message.text, *(text for a in message.attachments for text in (a.text, a.origin))]
    known = secrets.count
    texts = [mask(clean(text), secrets)[0] for text in texts]
    if secrets.count > known and texts[1:]:  # a later text may show what an earlier one holds
        texts = [mask(text, secrets)[0] for text in texts]
    if secrets.sent:
        texts = [secrets.sent.get(unlabelled(text), text) for text in texts]
    attachments = tuple(
        replace(each, text=text, origin=origin)
        for each, text, origin in zip(message.attachments, texts[1::2], texts[2::2], strict=True)
    )
    found = (label for text in (texts[0], *texts[1::2]) for label in labels_in(text))
    labels = tuple(dict.fromkeys((*message.masked, *found)))
    return replace(message, text=texts[0], attachments=attachments, masked=labels)


def with_earlier(secrets: Secrets, version: Version | None, prompt: str) -> Secrets:
    """The secrets as they apply to a prompt that was asked before, perhaps in another kernel.

    What was masked then is masked now. If the prompt is unchanged, its markers also keep their
    labels, and a plain word that it sent stays a word, so that the cell can replay.
    """
    opening = [event.message for event in version.opening] if version else []
    message = next((each for each in opening if each.source == "prompt"), None)
    if version is None or message is None:
        return secrets
    edited = version.prompt != text_digest(prompt)
    sent = [] if edited else [message.text, *(each.text for each in message.attachments)]
    in_the_clear = {value for text in sent for _, _, value in secrets.values_in(unlabelled(text))}
    words = {v for v in in_the_clear - secrets.always if is_words(v) or v.isdecimal()}
    view = secrets.amended({}, words)
    if message.masked and unlabelled(mask(clean(prompt), view)[0]) != unlabelled(message.text):
        view = secrets.amended(masked_earlier(message.text, prompt, edited=edited), words)
    view.sent = {unlabelled(text): text for text in sent if message.masked}
    return view


def masked_tools(tools: Iterable[Tool], secrets: Secrets) -> tuple[ToolSpec, ...]:
    return tuple(
        ToolSpec(spec.name, *masked_json([spec.description, spec.parameters], secrets))
        for spec in (tool.spec for tool in tools)
    )


def masked_schema(schema: str, secrets: Secrets) -> str:
    return msgspec.json.encode(masked_json(msgspec.json.decode(schema), secrets)).decode()


def masked_json(value: Any, secrets: Secrets, credentials: Container[str] = ()) -> Any:
    """A JSON value with its strings masked. `credentials` go however short they are."""
    if isinstance(value, dict):
        return {name: masked_json(item, secrets, credentials) for name, item in value.items()}
    if isinstance(value, list):
        return [masked_json(item, secrets, credentials) for item in value]
    if not isinstance(value, str):
        return value
    return marker("provider key") if value in credentials else mask(clean(value), secrets)[0]


def mask_error(error: ChatError, secrets: Secrets, last_line: str = "") -> None:
    error.args = (mask(clean(f"{error}\n{last_line}".rstrip()), secrets)[0],)
