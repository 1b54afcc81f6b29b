"""How much of a model's window a request may fill."""

import math
from typing import Any, NamedTuple

from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.errors import ChatError

_MOST_OUTPUT = 32_000
# The `output_cap` of a server that is known to limit a reply by its window alone.
WINDOW_ALONE = _MOST_OUTPUT
MODEST_OUTPUT = 4096
SMALLEST_WINDOW = 2048
_WORST_RATIO = 5
_NEED_A_LIMIT = ("anthropic", "vertex-claude")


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


def output_limit(protocol: str, facts: ModelFacts, typed: int | None, reserve: int) -> int:
    """The output limit to send, or 0. One that is only a guess goes only where it must."""
    if typed:
        return typed
    if facts.output_cap:
        return min(facts.output_cap, reserve or facts.output_cap)
    if protocol in _NEED_A_LIMIT:
        return min(reserve, MODEST_OUTPUT) if facts.plain else reserve
    return reserve if facts.max_output and not facts.plain else 0


def window_with_room(room: int) -> int:
    """A window whose input budget is about `room`."""
    return int(min(max(room / 0.6, (room + 512) / 0.75), (room + _MOST_OUTPUT) / 0.85))


def window_lesson(facts: ModelFacts, sent: int, limit: int | None, output: int) -> dict[str, Any]:
    """What an overflow teaches, at about `sent` tokens and that output limit."""
    known = None if facts.window_guessed else facts.context
    if limit:
        return {"context": limit, "window_guessed": False} if limit < (known or math.inf) else {}
    if sent >= SMALLEST_WINDOW:
        # No estimate is out by four times, so the real limit is lower than the known one.
        is_lower = not known or sent < known // 4
        return {"context": sent, "window_guessed": True} if is_lower else {}
    # It was the room asked for the reply.
    return {"max_output": SMALLEST_WINDOW} if not known and output > SMALLEST_WINDOW else {}


def default_limit_lesson(ending: str, written: int) -> dict[str, Any]:
    """What a reply teaches that was sent no limit: some servers then stop after a few lines."""
    return {"output_cap": _MOST_OUTPUT} if ending == "length" and written <= MODEST_OUTPUT else {}


def ratio_lesson(facts: ModelFacts, sent: int, room: int, limit: int | None) -> dict[str, Any]:
    """A token ratio that puts a refused request well over the room, as the window stays."""
    overstated = facts.context / limit if facts.context and limit else 1
    ratio = facts.token_ratio * max(1.25 * room / sent, overstated)
    if ratio > _WORST_RATIO * overstated:
        return {}  # the refusal had another cause, and believing it would ruin the route
    return {"token_ratio": math.ceil(ratio * 100) / 100, "ratio_context": facts.context}
