"""Making a message fit to log and send: valid text, with no secret in it."""

from collections.abc import Mapping

from msgspec.structs import replace

from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.secrets import mask
from notebook_chat.conversation.text import clean


def masked(message: Message, secrets: Mapping[str, str]) -> Message:
    labels = dict.fromkeys(message.masked)

    def safe(text: str) -> str:
        text, found = mask(clean(text), secrets)
        labels.update(dict.fromkeys(found))
        return text

    text = safe(message.text)
    attachments = tuple(replace(each, text=safe(each.text)) for each in message.attachments)
    return replace(message, text=text, attachments=attachments, masked=tuple(labels))
