"""Taking a turn from a reply's record into a log."""

import base64
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.interrupts import uninterrupted
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Attachment, Image, Message
from notebook_chat.conversation.portable import portable_events
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Outputs
from notebook_chat.notebook.records import Answer, OutputRecord

_FIGURE = re.compile(r'"data:image/(?:png|jpeg);base64,([A-Za-z0-9+/=]+)"')


class Typed(NamedTuple):
    """The prompt that a cell has, which a record leaves out if it was sent as typed."""

    masked: str
    digest: str


def copy_turn(
    log: Log,
    run: ev.CellRun,
    record: OutputRecord,
    typed: Typed,
    outputs: Callable[[], Outputs],
    original: Log | None = None,
) -> Version:
    """Logs the record's answers as versions of the turn of `run`, and returns the one kept.

    `original` is a log that has them with their attachments. Else figures come from `outputs`.
    """
    has_figures = any(message.images for each in record.answers for message in each.messages)
    figures = list(figures_in(outputs())) if has_figures and original is None else []
    whole = [_messages(log, answer, figures, original) for answer in record.answers]
    context = log.contents.erasures.context_now(record.context)
    first = len(log.contents.versions) + 1
    with uninterrupted():
        log.append(run)
        for number, (answer, messages) in enumerate(zip(record.answers, whole, strict=True), first):
            opening = answer.messages[0].text if answer.messages else ""
            if messages and not opening:
                messages[0] = messages[0].with_text(typed.masked)
            source = record.prompt if opening else typed.digest
            start = ev.TurnStart(
                int(run.entry), answer.selection, record.key, context, version=number
            )
            start.options, start.line, start.prompt = record.options, record.line, record.prompt
            start.group = first if len(record.answers) > 1 else 0
            about = answer.began, answer.mark, answer.footer, source, opening
            start.copied = ev.Copied(*about, answer.local, answer.format)
            for event in (start, *_events(number, messages, answer)):
                log.append(event)
        log.append(ev.TurnChoose(version=first + record.kept))
    return log.contents.versions[first + record.kept]


def _events(version: int, messages: list[Message], answer: Answer) -> Iterator[ev.Event]:
    step, seconds = 1, iter(answer.seconds)
    for message in messages:
        if message.role == "user":
            yield ev.UserMessage(message=message, version=version, step=step)
        elif message.role == "assistant":
            yield ev.AssistantMessage(message=message, version=version, step=step)
            step += 1
        else:
            yield ev.ToolResult(next(seconds, 0.0), message=message, version=version, step=step - 1)
    yield ev.TurnEnd(
        answer.status, answer.error, answer.notes, answer.id, answer.touched, version=version
    )


def _messages(
    log: Log, answer: Answer, figures: list[bytes], original: Log | None
) -> list[Message]:
    messages = answer.messages
    versions = original.contents.by_content.get(answer.id) if original else None
    if versions:
        messages = [replace(event.message, state=None) for event in portable_events(versions[0])]

    def restored(image: Image) -> bool:
        with suppress(ChatError):
            found = [original.blobs.read(image)] if original and versions else figures
            return any(log.blobs.restore(image, data) for data in found)
        return False

    def attachment(each: Attachment) -> Attachment:
        if each.image is None or restored(each.image):
            return each
        return replace(each, text="", image=None, missing=each.outline)

    return [
        replace(
            message,
            images=tuple(replace(image, missing=not restored(image)) for image in message.images),
            attachments=tuple(map(attachment, message.attachments)),
        )
        for message in messages
    ]


def figures_in(outputs: Outputs) -> Iterator[bytes]:
    """The images that a reply shows."""
    for output in outputs:
        with suppress(TypeError, KeyError, ValueError):
            yield from map(base64.b64decode, _FIGURE.findall("".join(output["data"]["text/html"])))
