"""A message as plain text, for a model that reads a transcript and for the views."""

import msgspec
from msgspec import Struct

from notebook_chat.conversation.images import images_in
from notebook_chat.conversation.messages import Attachment, Message

GONE = "is left out: it is no longer available"


class TextFormat(Struct, frozen=True):
    """A `str.format` template for each part of a message. An empty one leaves that part out."""

    call: str
    image: str = ""
    attachment: str = ""
    reasoning: str = ""
    separator: str = "\n"
    readable_only: bool = False  # list only the images and texts that a model could be sent


# Models are sent these two, so a change to either changes requests that must replay exactly.
FOR_SUMMARY = TextFormat(
    call="[called {0.name} with {0.arguments}]",
    image="[image {0.name}]",
    attachment="[attached {0.name}]\n{0.text}",
    readable_only=True,
)
FOR_MODEL_WITHOUT_TOOLS = TextFormat("[called tool {0.name} with {0.arguments}]", separator="\n\n")

FOR_CHAT = TextFormat("[tool: {0.name}]", separator=" ")
FOR_PREVIEW = TextFormat("[call] {0.name} {0.arguments}")
FOR_TRAJECTORY = TextFormat(
    call=FOR_PREVIEW.call,
    image="[image] {0.name}",
    attachment="[attached] {0.name}\n{0.text}",
    reasoning="[reasoning]\n{0}",
    separator="\n\n",
)


def attachment_text(attachment: Attachment, text: str) -> str:
    """An attachment as a model gets it, with as much of its text as goes."""
    if attachment.missing:
        return f"[attachment {attachment.name} {GONE}]"
    name = msgspec.json.encode(attachment.name).decode()
    return f"<attachment name={name}>\n{text}\n</attachment>" if attachment.text else ""


def message_text(message: Message, form: TextFormat) -> str:
    """Writes a message's text, then its calls, images, attachments and reasoning."""
    if not (message.calls or message.images or message.attachments or message.reasoning):
        return message.text  # the usual case, kept fast because a search reads every message
    images = images_in(message) if form.readable_only else message.images
    attachments = (each for each in message.attachments if each.text or not form.readable_only)
    pieces = (
        message.text,
        *map(form.call.format, message.calls),
        *map(form.image.format, images),
        *map(form.attachment.format, attachments),
        form.reasoning.format(message.reasoning) if message.reasoning else "",
    )
    return form.separator.join(filter(None, pieces))
