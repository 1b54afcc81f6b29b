"""A reply's reasoning state: the order of its parts, and what the server attached to each.

Text and calls stay in the message; the state only says where they go.
"""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from notebook_chat.conversation.messages import Message, ToolCall

Kind = Literal["reasoning", "text", "call"]


class Part(Struct, omit_defaults=True):
    kind: Kind
    data: dict[str, Any] = {}
    length: int = 0  # of a text


class Placed(Struct):
    """A part with its text or its call. With neither, `data` is a piece of reasoning."""

    data: dict[str, Any]
    text: str | None = None
    call: ToolCall | None = None


def state_of(protocol: str, parts: list[Part]) -> object:
    # Servers refuse reasoning that nothing follows.
    while parts and parts[-1].kind == "reasoning":
        parts = parts[:-1]
    return {protocol: msgspec.to_builtins(parts)} if any(part.data for part in parts) else None


def placed(protocol: str, message: Message) -> list[Placed]:
    """An assistant message in the order that it was written, or else its text, then its calls."""
    parts = _parts(protocol, message)
    if not parts:
        texts = [Placed({}, text=message.text)] if message.text.strip() else []
        return texts + [Placed({}, call=call) for call in message.calls]
    texts_left = sum(part.kind == "text" for part in parts)
    calls, text, result = iter(message.calls), message.text, []
    for part in parts:
        if part.kind == "text":
            texts_left -= 1
            length = part.length if texts_left else len(text)
            result.append(Placed(part.data, text=text[:length]))
            text = text[length:]
        else:
            result.append(Placed(part.data, call=next(calls) if part.kind == "call" else None))
    return result


def _parts(protocol: str, message: Message) -> list[Part]:
    """None unless the state is this protocol's and still describes the message."""
    if not isinstance(message.state, dict):
        return []
    try:
        parts = msgspec.convert(message.state.get(protocol), list[Part])
    except msgspec.ValidationError:
        return []
    kinds = [part.kind for part in parts]
    fits = kinds.count("call") == len(message.calls) and ("text" in kinds or not message.text)
    return parts if fits else []
