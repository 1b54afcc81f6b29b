"""Recall: passages that a request would leave out, chosen by the prompt and sent word for word."""

from collections.abc import Container, Mapping, Sequence, Set
from itertools import groupby
from typing import NamedTuple

from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.events import MessageEvent, Recalled
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.transcript import FOR_MODEL_WITHOUT_TOOLS, message_text
from notebook_chat.prompt.excerpts import PLACE_TOKENS, chosen_spans, joined, place_of
from notebook_chat.prompt.ranking import Index, passages_of, terms_in
from notebook_chat.prompt.rebind import Clipping
from notebook_chat.prompt.tokens import estimate

_OPENING = (
    "[Passages recalled word for word from earlier in this conversation. "
    "They are not new words from the user. A turn names its model where that changes.]\n<recalled>"
)
_CLOSING = "</recalled>"
_LONGEST_REMINDER = 300  # characters
_MOST_MISSES = 20  # passages that do not fit, before the room counts as full


class LeftOut(NamedTuple):
    """What a request does not hold of the turns above."""

    events: list[MessageEvent]  # all of them
    cut: int  # this many, from the start
    pinned: Container[int]  # but for these versions
    # Attachments that go in part, by event and number, with the starts of the passages that go.
    clipped: Mapping[tuple[int, int], Set[int]]

    @classmethod
    def of(
        cls,
        events: Sequence[MessageEvent],
        skip: int,
        is_cut: bool,
        clipping: Clipping,
        facts: ModelFacts,
    ) -> "LeftOut":
        """`is_cut`: the window made it skip those, and not `%chat compact` alone."""
        clipped = {
            (position, part): {s for s, _ in chosen_spans(each, event.message.text, limit, facts)}
            for position, event in enumerate(events[skip:], skip)
            for part, each in enumerate(event.message.attachments, 1)
            if (limit := clipping.of_attachment(event, each, facts))
        }
        return cls(list(events), skip * is_cut, clipping.pinned, clipped)


class Recaller:
    """Keeps an index of one conversation, and brings it in step with each history it is given."""

    def __init__(self) -> None:
        self._events: list[MessageEvent] = []
        self._firsts = [0]  # for each event, the number of its first passage
        self._stretches: list[int] = []  # and which stretch of turns by one route it is in, from 1
        self._passages: list[Recalled] = []
        self._index = Index()
        self._tokens: dict[tuple[str, ModelFacts], int] = {}

    def choose(
        self,
        contents: LogContents,
        left_out: LeftOut,
        prompt: str,
        room: int,
        facts: ModelFacts,
    ) -> list[Recalled]:
        """The best passages that fit in `room` tokens, in the order of the conversation."""
        self._follow(contents, events := left_out.events)
        room -= estimate(f"{_OPENING}\n{_closing(prompt)}", facts) + 4
        cut, chosen, misses = self._firsts[left_out.cut], set(), 0
        paid: set[int | None] = set()  # labels that passages share: of a turn, and of a route
        for number in self._ranked(prompt):
            position, part, start, _ = self._passages[number]
            event = events[position]
            shown = left_out.clipped.get((position, part))
            is_cut = number < cut and event.version not in left_out.pinned
            if not is_cut and (shown is None or start in shown):
                continue
            labels = {
                None: f"{_speaker(contents, event, part)}: {'...' * (start > 0)}\n",
                event.version: f"[turn {contents.versions[event.version].start.turn}]\n",
                -self._stretches[position]: f", {contents.versions[event.version].route}",
            }
            cost = estimate(self._index.texts[number], facts) + PLACE_TOKENS * (part > 0)
            cost += sum(self._label_tokens(labels[each], facts) for each in labels.keys() - paid)
            if cost <= room:
                room -= cost
                chosen.add(number)
                paid.update(filter(None, labels))
            elif (misses := misses + 1) > _MOST_MISSES:
                break
        by_text = groupby((self._passages[n] for n in sorted(chosen)), lambda each: each[:2])
        return [
            (position, part, *span)
            for (position, part), passages in by_text
            for span in joined(each[2:] for each in passages)
        ]

    def _ranked(self, prompt: str) -> list[int]:
        """By the prompt. One that matches nothing, such as "why?", goes on from the one before."""
        if found := self._index.ranked(terms_in(prompt)):
            return found
        earlier = (e.message for e in reversed(self._events) if e.message.source == "prompt")
        return self._index.ranked(terms_in(next(earlier, Message("user")).text))

    def _label_tokens(self, label: str, facts: ModelFacts) -> int:
        if (label, facts) not in self._tokens:
            self._tokens[label, facts] = estimate(label, facts)
        return self._tokens[label, facts]

    def _follow(self, contents: LogContents, events: list[MessageEvent]) -> None:
        same = min(len(events), len(self._events))
        if events[:same] != self._events[:same]:
            same = next(n for n, e in enumerate(events) if e != self._events[n])
        first = self._firsts[same]
        self._index.keep_first(first)
        del self._passages[first:], self._firsts[same + 1 :], self._events[same:]
        del self._stretches[same:]
        for position, event in enumerate(events[same:], same):
            for part, text in enumerate(_texts(event.message)):
                for start, end in passages_of(text):
                    self._index.add(text[start:end])
                    self._passages.append((position, part, start, end))
            self._firsts.append(len(self._passages))
            routes = {contents.versions[each.version].route for each in (*self._events[-1:], event)}
            self._stretches.append(sum(self._stretches[-1:] or [1]) + (len(routes) > 1))
            self._events.append(event)


def recalled_text(
    contents: LogContents, events: Sequence[MessageEvent], recalled: Sequence[Recalled], prompt: str
) -> str:
    """The passages as a model gets them. `events` is the whole history."""
    lines, route = [_OPENING], ""
    for version, passages in groupby(recalled, lambda each: events[each[0]].version):
        turn, before, route = (
            contents.versions[version].start.turn,
            route,
            contents.versions[version].route,
        )
        lines.append(f"[turn {turn}]" if route == before else f"[turn {turn}, {route}]")
        for position, part, start, end in passages:
            event = events[position]
            text, speaker = _texts(event.message)[part], _speaker(contents, event, part)
            if part:
                speaker += f", {place_of(event.message.attachments[part - 1], start, end)}"
            lines.append(f"{speaker}: {'...' * (start > 0)}{text[start:end].rstrip()}")
    return "\n".join([*lines, _closing(prompt)])


def _closing(prompt: str) -> str:
    """The end of the passages. A small model answers what it read last, so the prompt follows."""
    if len(prompt) > _LONGEST_REMINDER:
        return f"{_CLOSING}\n[Now answer the user's message that stands before these passages.]"
    return f"{_CLOSING}\n[Now answer the user's message, which was:]\n{prompt}"


def _texts(message: Message) -> list[str]:
    """A message's own text with its calls, and then the text of each attachment."""
    own = "" if message.source == "notice" else message_text(message, FOR_MODEL_WITHOUT_TOOLS)
    return [own, *(each.text for each in message.attachments)]


def _speaker(contents: LogContents, event: MessageEvent, part: int) -> str:
    message = event.message
    if part:
        return f"Attachment {message.attachments[part - 1].name}"
    if message.role != "assistant":
        return f"Result of {message.tool}" if message.role == "tool" else "User"
    is_last = message.route == contents.versions[event.version].route
    about = [message.route] * (not is_last) + ["cut off"] * (message.ending != "end")
    return f"Assistant ({', '.join(about)})" if about else "Assistant"
