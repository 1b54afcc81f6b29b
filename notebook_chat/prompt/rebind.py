"""Hand-over: any history, in a form that the next model accepts."""

import hashlib
import re
from collections.abc import Callable, Container, Sequence
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from notebook_chat.conversation.events import MessageEvent
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.images import images_in
from notebook_chat.conversation.messages import Attachment, Image, Message, ToolCall
from notebook_chat.conversation.routes import model_of
from notebook_chat.conversation.transcript import (
    FOR_MODEL_WITHOUT_TOOLS,
    GONE,
    attachment_text,
    message_text,
)
from notebook_chat.prompt.tokens import attachment_limit, clip_to_tokens, clippable

_MARKS = {
    "switch": "[interrupted by a model switch; not to be continued]",
    "stopped": "[interrupted by the user]",
    "broken": "[interrupted: the rest of this reply was lost]",
    "length": "[cut off at the output limit]",
}
_START_OVER = Message("user", "[the reply above was interrupted; answer again from the start]")


def images_left_out(events: Sequence[MessageEvent], facts: ModelFacts) -> list[Image]:
    """Returns the oldest images, as many as the model cannot take."""
    images = [
        image
        for event in events
        if event.message.attachments or event.message.images
        for image in images_in(event.message)
    ]
    totals = accumulate(image.size for image in reversed(images))
    kept = 0 if facts.vision is False else sum(total <= facts.max_image_bytes for total in totals)
    if facts.max_images is not None:
        kept = min(kept, facts.max_images)
    return images[: len(images) - kept]


class Clipping(Struct, frozen=True):
    """How much goes of each attachment and result."""

    tokens: int
    pinned: Container[int] = ()  # versions that go whole
    ranked: bool = True  # format 1 sent an attachment's opening alone

    def of_text(self, event: MessageEvent) -> int:
        return self.tokens if clippable(event.message) and event.version not in self.pinned else 0

    def of_attachment(self, event: MessageEvent, attachment: Attachment, facts: ModelFacts) -> int:
        if event.version in self.pinned:
            return 0
        return attachment_limit(attachment.text, self.tokens, facts)


def clipped_in(events: Sequence[MessageEvent], clipping: Clipping, facts: ModelFacts) -> list[str]:
    """The names of the texts that are too long to go whole."""
    names: list[str] = []
    for event in events:
        message = event.message
        names += (a.name for a in message.attachments if clipping.of_attachment(event, a, facts))
        if clip_to_tokens(message.text, clipping.of_text(event), facts) != message.text:
            names.append(
                f"the result of {message.tool}" if message.tool else "an interrupted reply"
            )
    return list(dict.fromkeys(names))


def image_limit(facts: ModelFacts) -> str:
    return (
        "cannot read images"
        if facts.vision is False
        else "cannot take so many images, or such large ones"
    )


def rebind(
    events: Sequence[MessageEvent],
    route: str,
    facts: ModelFacts,
    clipping: Clipping,
    state_holds: Callable[[int], bool],
    after: tuple[int, str] = (-1, ""),
) -> list[Message]:
    """Rewrites history as messages that the model at `route` accepts.

    `state_holds(i)` says whether all before message i is as it was when that was written.
    `after` is the position of a user's message, and a text to end it with.
    """
    binder = _Binder(route, facts, clipping, len(images_left_out(events, facts)))
    bound: list[Message] = []
    role = ""
    for position, event in enumerate(events):
        message = event.message
        if message.role == "assistant":
            if message.calls or message.reasoning or message.state or message.ending != "end":
                message = binder.reply(event, bool(message.state) and state_holds(position))
            if role == "assistant":
                bound.append(_START_OVER)
        elif message.role == "tool":
            message = binder.result(event)
        elif message.attachments or message.images:
            message = binder.prompt(event)
        if position == after[0]:
            message = message.with_text(_joined(message.text, after[1]))

        if message.role == role == "user":
            above = bound[-1]
            text = f"{above.text}\n\n{message.text}"
            bound[-1] = Message("user", text, images=above.images + message.images)
        else:
            bound.append(message)
        role = message.role
    if role == "assistant":
        bound.append(_START_OVER)
    return bound


class _Binder:
    """Rewrites one message at a time, and keeps call ids and the image count across them."""

    def __init__(self, route: str, facts: ModelFacts, clipping: Clipping, left_out: int) -> None:
        self._route, self._facts, self._clipping = route, facts, clipping
        self._images_to_leave = left_out
        self._ids: set[str] = set()
        self._awaiting: list[ToolCall] = []

    def prompt(self, event: MessageEvent) -> Message:
        message = event.message
        attached = (attachment_text(a, self._attached(event, a)) for a in message.attachments)
        parts = [message.text, *attached]
        labels, images = self._images(message)
        return Message("user", _joined(*parts, *labels), images=images)

    def reply(self, event: MessageEvent, state_holds: bool) -> Message:
        message = event.message
        text = self._text(event)
        calls = [self._call(event, index) for index in range(len(message.calls))]
        self._awaiting = calls[::-1]
        written = ""
        if self._facts.tools is False:
            only_calls = Message("assistant", calls=tuple(calls))
            written = message_text(only_calls, FOR_MODEL_WITHOUT_TOOLS)
        mark = _MARKS.get(message.ending, "")
        intact = message.route == self._route and not mark and not written
        is_wanted = event.seq >= self._facts.state_from and not self._facts.plain
        holds = intact and state_holds and is_wanted
        return Message(
            "assistant",
            _joined(text, written, mark),
            route=message.route,
            calls=() if written else tuple(calls),
            reasoning=message.reasoning if intact else "",
            state=message.state if holds else None,
        )

    def result(self, event: MessageEvent) -> Message:
        message, call = event.message, self._awaiting.pop()
        labels, images = self._images(message)
        text = _joined(self._text(event), *labels) or "(no output)"
        if self._facts.tools is False:
            kind = "error from" if message.is_error else "result of"
            return Message("user", f"[{kind} tool {call.name}]\n{text}", images=images)
        return replace(message, text=text, images=images, call_id=call.id, tool=call.name)

    def _text(self, event: MessageEvent) -> str:
        return clip_to_tokens(event.message.text, self._clipping.of_text(event), self._facts)

    def _attached(self, event: MessageEvent, attachment: Attachment) -> str:
        limit, text = self._clipping.of_attachment(event, attachment, self._facts), ""
        if limit and self._clipping.ranked:
            from notebook_chat.prompt.excerpts import excerpt

            text = excerpt(attachment, event.message.text, limit, self._facts)
        return text or clip_to_tokens(attachment.text, limit, self._facts)

    def _call(self, event: MessageEvent, index: int) -> ToolCall:
        call = event.message.calls[index]
        call_id = call.id
        if event.message.route != self._route or not call_id or call_id in self._ids:
            # The new id is nine letters and digits, the one form that every server takes.
            call_id = hashlib.sha256(b"%d/%d" % (event.seq, index)).hexdigest()[:9]
        self._ids.add(call_id)
        name = re.sub(r"[^A-Za-z0-9_-]|^(?![A-Za-z_])", "_", call.name)[:64]
        return ToolCall(call_id, name, call.arguments)

    def _images(self, message: Message) -> tuple[list[str], tuple[Image, ...]]:
        labels = [f"[image {image.name} {GONE}]" for image in message.images if image.missing]
        sent = []
        for image in images_in(message):
            if self._images_to_leave:
                self._images_to_leave -= 1
                why = f"{model_of(self._route)} {image_limit(self._facts)}"
                labels.append(f"[image {image.name} is left out: {why}]")
            else:
                labels.append(f"[image {image.name} is attached]")
                sent.append(image)
        return labels, tuple(sent)


def _joined(*parts: str) -> str:
    return "\n\n".join(part for part in parts if part.strip())
