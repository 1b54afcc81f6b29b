"""The parts of a turn, as both the finished cell and Chat show them."""

import base64
import io
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache, partial

import msgspec
from msgspec import Struct

from notebook_chat.agent.tool_calls import RUN_PYTHON, readable_arguments
from notebook_chat.conversation.events import AssistantMessage, ToolResult
from notebook_chat.conversation.images import Blobs, prepare_image
from notebook_chat.conversation.messages import LONGEST_RESULT, Attachment, Image, Message, ToolCall
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import ChatError
from notebook_chat.text.plain import shortened
from notebook_chat.text.wording import count
from notebook_chat.views.formatting import dotted, duration, number, size
from notebook_chat.views.highlight import LONGEST_CODE, highlighted
from notebook_chat.views.markdown import blocks_html
from notebook_chat.views.safe import attribute, escape, excerpt, label
from notebook_chat.views.style import (
    AMBER,
    RED,
    SMALL,
    Author,
    author,
    fold,
    muted,
    notes_html,
    pre,
    verbatim,
)

CALLS_WHILE_RUNNING = 12  # few, because a running turn is drawn again for each call
_ENDINGS = {
    "switch": "Interrupted by a model switch.",
    "stopped": "Interrupted by the user.",
    "broken": "Interrupted: the stream was lost.",
    "length": "Cut off at the output limit.",
    "refusal": "The model refused, or its provider filtered the reply.",
}
_STATUSES = {
    "stopped": "The turn was stopped here.",
    "failed": "The turn failed here.",
    "rejected": "The next step was rejected.",
    "crashed": "The kernel ended during this turn.",
}
_THUMBNAIL = 480


class RenderOptions(Struct, frozen=True):
    """How a view shows a picture, and how much of a turn it has room for."""

    picture: Callable[[Image], str]
    max_prompt: int = LONGEST_CODE  # characters of a prompt or a call
    max_result: int = LONGEST_RESULT  # characters of an attachment or a result
    attachment_names_only: bool = False  # for an output that is saved with the notebook
    max_calls: int | None = None  # the most to show of one reply, around the one that is running


def divider(notice: Message, by: Author) -> str:
    return rule(notice.text, by.colour, "nbc-notice")


def rule(text: str, colour: str, name: str) -> str:
    """Renders a line across the view with words in its middle. `name` is its CSS class."""
    line = f'<span style="flex:1 0 16px;border-top:1px solid {colour}"></span>'
    return (
        f'<div class={name} style="display:flex;align-items:center;gap:8px;margin:4px 0 8px;'
        f'{SMALL}">{line}<span style="opacity:.75">{label(text, 600)}</span>{line}</div>'
    )


def authored(by: Author, body: str) -> str:
    """Puts a line in the author's colour beside `body`."""
    style = f"border-left:2px solid {by.colour};padding-left:12px;word-wrap:break-word"
    return f'<div style="{style}">{body}</div>'


def image_caption(image: Image) -> str:
    shape = f"{number(image.width)}×{number(image.height)}"
    return dotted(excerpt(image.name), shape, size(image.size))


def attachment_caption(attachment: Attachment) -> str:
    outline = attachment.outline
    return dotted(
        excerpt(attachment.name),
        excerpt(attachment.origin),
        size(outline.size),
        "image" if outline.image else "",
        "clipped" if attachment.clipped else "",
        "masked" if outline.masked else "",
    )


def masked_notes(messages: Iterable[Message]) -> list[str]:
    labels = dict.fromkeys(each for message in messages for each in message.masked)
    return [f"Masked before sending: {', '.join(labels)}."] if labels else []


def ending_notes(message: Message) -> list[str]:
    """Says why a reply ended early, if it did."""
    return [_ENDINGS[message.ending]] if message.ending in _ENDINGS else []


def call_notes(message: Message) -> list[str]:
    return [f"tool: {excerpt(call.name)}" for call in message.calls]


def attachment_notes(message: Message) -> list[str]:
    return [f"Attached: {attachment_caption(each)}" for each in message.attachments]


def notes_text(notes: Iterable[str]) -> str:
    """Writes notes as plain text, each in brackets on its own line."""
    return "\n".join(f"[{note}]" for note in notes)


def status_notes(version: Version) -> list[str]:
    """Says how a turn ended early, unless its last reply already says so."""
    answer = version.answer
    said = answer is not None and answer.ending in ("stopped", "broken")
    return [_STATUSES[version.status]] if version.status in _STATUSES and not said else []


def step_html(
    version: Version, reply: AssistantMessage, notice: Message | None, options: RenderOptions
) -> str:
    """Renders one reply with its reasoning and tool calls, below the notice of a model switch."""
    message, results = reply.message, version.steps[reply.step].results
    by = author(message.route, version.routes)
    pieces = []
    if message.reasoning.strip():
        pieces.append(
            fold("Reasoning", f'<div style="opacity:.8">{blocks_html(message.reasoning)}</div>')
        )
    is_value = version.start.options.schema and message.text.lstrip().startswith(("{", "["))
    pieces.append(_value_html(message.text) if is_value else blocks_html(message.text))
    total = len(message.calls)
    room = options.max_calls or total
    start = max(min(len(results) - room // 2, total - room), 0)
    stop = min(start + room, total)
    pieces.append(muted(count(start, "earlier call")) if start else "")
    for index, call in enumerate(message.calls[start:stop], start):
        pieces.append(_call_html(call, results[index] if index < len(results) else None, options))
    pieces.append(muted(count(total - stop, "more call")) if stop < total else "")
    pieces.append(notes_html(ending_notes(message), AMBER))
    return (divider(notice, by) if notice else "") + authored(by, "".join(pieces))


def _value_html(text: str) -> str:
    with suppress(ValueError, RecursionError):
        text = msgspec.json.format(text)
    return pre(highlighted(text, "json"))


def call_source(call: ToolCall) -> tuple[str, str]:
    """Returns a call's arguments for reading, and the language to colour them as."""
    return readable_arguments(call), "python" if call.name == RUN_PYTHON else "json"


def _call_html(call: ToolCall, result: ToolResult | None, options: RenderOptions) -> str:
    source, language = call_source(call)
    body = (
        pre(highlighted(shortened(source, options.max_prompt), language)) if source != "{}" else ""
    )
    summary = f"Tool <b>{label(call.name)}</b>"
    if result:
        message = result.message
        summary = dotted(
            summary,
            f'<span style="color:{RED}">error</span>' if message.is_error else "",
            duration(result.seconds) if result.seconds else "",
            "clipped" if message.clipped else "",
        )
        body += muted("Result") + verbatim(message.text or "(no output)", options.max_result)
    # Figures stay outside the fold, because they are what was asked for.
    figures = map(options.picture, result.message.images if result else ())
    return fold(summary, body) + "".join(figures)


def picture_html(blobs: Blobs, image: Image) -> str:
    return _image_html(image, lambda: (image.media_type, blobs.read(image)))


def thumbnail_html(blobs: Blobs, image: Image) -> str:
    return _image_html(image, partial(_thumbnail, blobs, image))


def _image_html(image: Image, encode: Callable[[], tuple[str, bytes]]) -> str:
    """Renders an image with its caption. `encode` gives the media type and the bytes."""
    caption = image_caption(image)
    try:
        media_type, data = encode()
    except ChatError:
        return notes_html([f"{caption}: the image is missing or damaged."], AMBER)
    return (
        f'<img src="data:{media_type};base64,{base64.b64encode(data).decode()}" '
        f'alt="{attribute(image.name)}" style="display:block;max-width:100%;max-height:320px;'
        f'margin:6px 0 2px;border-radius:4px">{muted(escape(caption))}'
    )


@lru_cache(maxsize=32)
def _thumbnail(blobs: Blobs, image: Image) -> tuple[str, bytes]:
    data = blobs.read(image)
    if len(data) <= 30_000:
        return image.media_type, data
    from PIL.Image import open as open_picture

    # The image is read under the limits for an attachment, because a log can hold any bytes.
    picture = open_picture(io.BytesIO(prepare_image(data, image.name)[1]))
    picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
    picture.save(small := io.BytesIO(), "JPEG", quality=80)
    return "image/jpeg", small.getvalue()
