"""How much of a model's window a request may fill."""

import math
from typing import Any, NamedTuple

from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.errors import ChatError

_MOST_OUTPUT = 32_000


class Budget(NamedTuple):
    input: int | None  # an unknown window limits nothing
    output: int


def budget_for(route: str, facts: ModelFacts, max_output: int | None = None) -> Budget:
    window = facts.context
    output = max_output or min(
        facts.max_output or _MOST_OUTPUT, window // 4 if window else _MOST_OUTPUT, _MOST_OUTPUT
    )
    if not window:
        return Budget(None, output)
    room = window - output - max(512, int(window * 0.15))
    if room <= 0:
        remedy = "Lower --max-output." if max_output else "Pick a model with a larger window."
        raise ChatError(
            f"{route} has a window of {window:,} tokens. With {output:,} kept for the reply "
            f"and a safety margin, no room is left for a prompt.\n{remedy}"
        )
    return Budget(room, output)


def window_lesson(facts: ModelFacts, sent: int, limit: int | None) -> dict[str, Any]:
    """What an overflow at about `sent` tokens teaches about the window, if anything."""
    if limit and (not facts.context or limit < facts.context):
        return {"context": limit}
    if not limit and not facts.context:
        return {"context": max(sent, 2048)}
    return {}


def ratio_lesson(facts: ModelFacts, sent: int, room: int) -> dict[str, Any]:
    """The window is right, so the estimate was low: this makes the same request a fifth over."""
    return {"token_ratio": math.ceil(facts.token_ratio * 125 * max(1, room / sent)) / 100}
