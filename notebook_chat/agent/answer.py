"""What `ask` and `map` return."""

from typing import Any

from notebook_chat.conversation.messages import Message, Usage


class Answer(Message, frozen=True, repr_omit_defaults=True):
    """A reply, with its typed value and what it took."""

    value: Any = None  # with a schema
    error: str | None = None  # for a row of `map` that failed
    usage: Usage | None = None
    cost: float | None = None  # US dollars
