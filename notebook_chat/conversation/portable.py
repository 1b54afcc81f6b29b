"""Values and versions in a form that is the same on every machine, and digests of that form.

It is how a version travels in a record, and what its id is made from.
"""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from notebook_chat.conversation.events import MessageEvent, UserMessage
from notebook_chat.conversation.messages import LONGEST_RESULT, Attachment, Message
from notebook_chat.conversation.turns import Version
from notebook_chat.text.plain import shortened, text_digest


def plain(value: object) -> Any:
    """A value as JSON has it, without empty lists in its dicts.

    Whether msgspec leaves out an empty tuple differs between installations.
    """
    return _without_empty_lists(msgspec.to_builtins(value))


def stable_digest(*parts: object) -> str:
    text = json.dumps(plain(parts), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _without_empty_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: _without_empty_lists(each) for key, each in value.items() if each not in ((), [])
        }
    if isinstance(value, list | tuple):
        return [_without_empty_lists(each) for each in value]
    return value


def portable_events(version: Version) -> list[MessageEvent]:
    """The messages of the steps that got a reply, with the notices that were sent then."""
    answered = {reply.step for reply in version.replies}
    events = (event for event in version.events_to_end() if isinstance(event, MessageEvent))
    return [event for event in events if event.step in answered]


def portable_messages(version: Version) -> list[Message]:
    """A version's messages without what its cell hides: attachments, state, a result's end.

    A prompt that was sent as typed is left to the cell, so that what is cut from there is gone.
    """
    events = portable_events(version)
    messages = [_portable(event.message) for event in events]
    if events and isinstance(events[0], UserMessage):
        if copied := version.start.copied:
            messages[0] = messages[0].with_text(copied.opening)
        elif text_digest(messages[0].text) == version.prompt:
            messages[0] = messages[0].with_text("")
    return messages


def outlined(attachments: Sequence[Attachment]) -> tuple[Attachment, ...]:
    return tuple(replace(each, text="", image=None, missing=each.outline) for each in attachments)


def _portable(message: Message) -> Message:
    if message.attachments:
        return replace(message, attachments=outlined(message.attachments))
    if message.role == "tool":
        images = tuple(replace(image, missing=False) for image in message.images)
        return replace(message, text=shortened(message.text, LONGEST_RESULT), images=images)
    return message if message.state is None else replace(message, state=None)


def began(version: Version) -> float:
    """When the version was first asked, in whichever log."""
    return version.start.copied.began if version.start.copied else version.start.time


def content_id(version: Version) -> str:
    """The id of a version, which is the same in every log and record that has it."""
    return id_of(began(version), version.prompt, portable_messages(version))


def id_of(time: float, prompt: str, messages: Sequence[Message]) -> str:
    return stable_digest(round(time * 1000), prompt, messages)[:24]


def mark_of(version: Version, content: str) -> int:
    """The number that stands for a version in the fingerprint of a history.

    In format 1 it is the version's number, so that the turns of that format still replay.
    """
    if version.start.copied:
        return version.start.copied.mark
    return version.id if version.format == 1 else int(content[:12], 16)
