"""An attachment that is too long: its opening, then the passages that match its prompt."""

import re
from collections.abc import Iterable
from functools import lru_cache

from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.messages import Attachment
from notebook_chat.prompt.ranking import Index, Span, passages_of, terms_in
from notebook_chat.prompt.tokens import estimate

PLACE_TOKENS = 20  # the line that says where a passage stands
_OPENING_SHARE = 0.25
_MOST_MISSES = 20  # passages that do not fit, before the room counts as full


@lru_cache(maxsize=2)
def _indexed(text: str) -> tuple[list[Span], Index]:
    spans = passages_of(text)
    return spans, Index(text[start:end] for start, end in spans)


@lru_cache(maxsize=256)
def chosen_spans(attachment: Attachment, prompt: str, limit: int, facts: ModelFacts) -> list[Span]:
    """The passages that go, in order. Room that matches leave is filled from the opening on."""
    spans, index = _indexed(attachment.text)
    chosen: set[int] = set()
    room = limit - 2 * PLACE_TOKENS

    def take(number: int, spare: float = 0) -> bool:
        nonlocal room
        if number not in chosen:
            is_apart = number > 0 and chosen.isdisjoint((number - 1, number + 1))
            cost = estimate(index.texts[number], facts) + PLACE_TOKENS * is_apart
            if cost > room - spare:
                return False
            room -= cost
            chosen.add(number)
        return True

    ranked = index.ranked(terms_in(prompt.replace(attachment.name, " ")))
    for number in (*ranked[:1], 0):  # in a small window only one may fit
        take(number)
    all(take(number, limit * (1 - _OPENING_SHARE)) for number in range(len(spans)))
    misses = 0
    for number in ranked:
        if (misses := misses + (not take(number))) > _MOST_MISSES:
            break
    all(map(take, range(len(spans))))
    return [spans[number] for number in sorted(chosen)]


@lru_cache(maxsize=256)
def excerpt(attachment: Attachment, prompt: str, limit: int, facts: ModelFacts) -> str:
    """The text to send for it, in at most `limit` tokens. Empty if not one passage fits."""
    text, spans = attachment.text, joined(chosen_spans(attachment, prompt, limit, facts))
    if not spans:
        return ""
    pieces = [
        (f"[... {place_of(attachment, start, end)}:]\n" if start else "") + text[start:end].rstrip()
        for start, end in spans
    ]
    left_out = len(text) - sum(end - start for start, end in spans)
    return "\n".join([*pieces, f"[clipped: {left_out:,} more characters]"])


def joined(spans: Iterable[Span]) -> list[Span]:
    """Spans in order, with those that touch made one."""
    whole: list[Span] = []
    for start, end in spans:
        whole.append((whole.pop()[0] if whole and whole[-1][1] == start else start, end))
    return whole


def place_of(attachment: Attachment, start: int, end: int) -> str:
    """Where a span is in what was attached: its pages, or else its lines."""
    text = attachment.text
    shown = text[start:end].rstrip()
    if attachment.paged:
        unit, last = "page", _page_at(text, start + len(shown))
        first = _page_at(text, start + len(shown) - len(shown.lstrip()))
    else:
        unit, first = "line", text.count("\n", 0, start) + 1 - attachment.heading
        first, last = max(1, first), first + shown.count("\n")
    return f"{unit} {first}" if last <= first else f"{unit}s {first}-{last}"


def _page_at(text: str, position: int) -> int:
    """The page's own label is preferred, since masking a secret may take a form feed with it."""
    label = re.compile(r"\[page (\d{1,9})\]").match(text, text.rfind("\f", 0, position) + 1)
    return int(label[1]) if label else text.count("\f", 0, position) + 1
