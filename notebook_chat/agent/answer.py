"""What `ask` and `map` return."""

from typing import Any

from msgspec.structs import asdict, astuple

from notebook_chat.conversation.events import AssistantMessage, SummaryReply
from notebook_chat.conversation.messages import Message, Usage
from notebook_chat.conversation.turns import Version


class Answer(Message, frozen=True, repr_omit_defaults=True):
    """A reply, with its typed value and what it took."""

    value: Any = None  # with a schema
    error: str | None = None  # for a row of `map` that failed
    usage: Usage | None = None
    cost: float | None = None  # US dollars


def answer_of(version: Version, value: object) -> Answer:
    """Its last reply, with the usage and cost of all its requests, if all are known."""
    paid = [e for e in version.events_to_end() if isinstance(e, AssistantMessage | SummaryReply)]
    counts = [astuple(event.usage) for event in paid if event.usage]
    costs = [event.cost for event in paid if event.cost is not None]
    return Answer(
        **asdict(version.answer or Message("assistant")),
        value=value,
        usage=Usage(*map(sum, zip(*counts, strict=True))) if 0 < len(counts) == len(paid) else None,
        cost=sum(costs) if 0 < len(costs) == len(paid) else None,
    )
