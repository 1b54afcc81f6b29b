"""How much of a model's window a request may fill."""

import math
from typing import Any, NamedTuple

from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.errors import ChatError

_MOST_OUTPUT = 32_000
_SMALLEST_WINDOW = 2048
_WORST_RATIO = 5


class Budget(NamedTuple):
    """The tokens that a request may hold, and those kept for its reply."""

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
    if limit:
        return {"context": limit} if not facts.context or limit < facts.context else {}
    if facts.context:
        # No estimate is out by so much, so the real limit is lower than the known one.
        return {"context": sent} if _SMALLEST_WINDOW <= sent < facts.context // 4 else {}
    if sent < _SMALLEST_WINDOW and not facts.max_output:
        return {"max_output": _SMALLEST_WINDOW}  # it was the room asked for the reply
    return {"context": sent} if sent >= _SMALLEST_WINDOW else {}


def ratio_lesson(facts: ModelFacts, sent: int, room: int, limit: int | None) -> dict[str, Any]:
    """A token ratio that puts a refused request well over the room, as the window stays."""
    overstated = facts.context / limit if facts.context and limit else 1
    ratio = facts.token_ratio * max(1.25 * room / sent, overstated)
    if ratio > _WORST_RATIO * overstated:
        return {}  # the refusal had another cause, and believing it would ruin the route
    return {"token_ratio": math.ceil(ratio * 100) / 100, "ratio_context": facts.context}
