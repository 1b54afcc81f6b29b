"""A token estimate that needs no tokenizer, and that holds for code, tables and Chinese."""

import math
import re
import string
from collections.abc import Iterable
from functools import lru_cache

import msgspec

from notebook_chat.conversation.events import MessageEvent
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.images import images_in
from notebook_chat.conversation.messages import MAX_ATTACHED_BYTES, Message, ToolSpec
from notebook_chat.text.plain import clip

_MESSAGE_FRAME = 6
_LABEL = 30  # the tags around an attachment, an image placeholder, or an interruption mark
_SMALL_VOCABULARY = 64_000
_LONGEST_EXCERPT = 32_000  # of a text that is over MAX_ATTACHED_BYTES, however large the window


def _table(otherwise: str, **classes: str) -> bytes:
    marks = {ord(member): ord(mark) for mark, members in classes.items() for member in members}
    return bytes(marks.get(byte, ord(otherwise)) for byte in range(256))


_CLASSES = _table("p", a=string.ascii_letters, d=string.digits, s=" \t", n="\r\n")
_LETTERS = _table("_", a="a")
_SPACES = _table("_", s="s")
_DENSE = _table("_", x=string.ascii_letters + string.digits + "+/")
_DENSE_RUN = re.compile(b"x{40}x*")


def _count_by_class(data: bytes) -> float:
    classes = data.translate(_CLASSES).replace(b"aaaaaa", b"w") + b"_"
    words = classes.count(b"w") + classes.translate(_LETTERS).count(b"a_")
    spaces = classes.translate(_SPACES).count(b"ss_") + classes.count(b"sd")
    return words + spaces + classes.count(b"d") + classes.count(b"n") + 0.7 * classes.count(b"p")


def estimate(text: str, facts: ModelFacts) -> int:
    plain = text.encode("ascii", "ignore")
    tokens = _count_by_class(plain)
    dense = plain.translate(_DENSE)
    if b"x" * 40 in dense:  # base64, hashes and the like split far finer than words
        for run in _DENSE_RUN.finditer(dense):
            piece = plain[run.start() : run.end()]
            tokens += max(0.0, 0.75 * len(piece) - _count_by_class(piece))
    if facts.vocabulary and facts.vocabulary < _SMALL_VOCABULARY:
        # Such a tokenizer spells other scripts almost byte by byte.
        tokens += 0.85 * (len(text.encode()) - len(plain))
    else:
        tokens += len(text) - len(plain)
    return math.ceil(tokens * facts.token_ratio)


def clip_to_tokens(text: str, limit: int, facts: ModelFacts) -> str:
    """The head of `text`, with a mark if that is not all. A limit of 0 is no limit."""
    if not limit or len(text) * 4 * facts.token_ratio <= limit:
        return text
    return _clip_long(text, limit, facts)


@lru_cache(maxsize=256)
def _clip_long(text: str, limit: int, facts: ModelFacts) -> str:
    kept, size = text, len(text.encode())
    while size and (tokens := estimate(kept, facts)) > limit:
        size = int(size * min(0.95, limit / tokens))
        kept = clip(text, size)[0]
    return kept


def attachment_limit(text: str, clip: int, facts: ModelFacts) -> int:
    """The tokens that an attachment is cut to, or 0 if it goes whole."""
    if len(text[: MAX_ATTACHED_BYTES + 1].encode()) > MAX_ATTACHED_BYTES:
        clip = min(clip or _LONGEST_EXCERPT, _LONGEST_EXCERPT)
    may_be_over = clip and len(text) * 4 * facts.token_ratio > clip
    return clip if may_be_over and _long_estimate(text, facts) > clip else 0


_long_estimate = lru_cache(maxsize=1024)(estimate)


def clippable(message: Message) -> bool:
    """Whether a message's own text may be shortened to fit. A prompt's never is."""
    return message.role == "tool" or message.ending == "switch"


class Meter:
    """Measures messages in tokens as one model would see them, and a logged one only once.

    With no `clip` at all it measures them whole, as they go when pinned.
    """

    def __init__(self, facts: ModelFacts, clip: int | None) -> None:
        self.facts, self.clip, self._is_whole = facts, clip or 0, clip is None
        self._measured: dict[int, int] = {}
        self.has_clipped = False  # whether any attachment that it has measured was too long

    def text(self, text: str) -> int:
        return estimate(text, self.facts)

    def tools(self, tools: Iterable[ToolSpec]) -> int:
        return sum(self.text(msgspec.json.encode(tool).decode()) + _LABEL for tool in tools)

    def events(self, events: Iterable[MessageEvent]) -> int:
        measured, total = self._measured, 0
        for event in events:
            tokens = measured.get(event.seq)
            if tokens is None:
                tokens = self.message(event.message)
                if event.seq:
                    measured[event.seq] = tokens
            total += tokens
        return total

    def message(self, message: Message) -> int:
        tokens = self._clipped(message.text) if clippable(message) else self.text(message.text)
        tokens += _MESSAGE_FRAME + _LABEL * (message.ending != "end")
        for attachment in message.attachments:
            limit = (
                0 if self._is_whole else attachment_limit(attachment.text, self.clip, self.facts)
            )
            self.has_clipped |= limit > 0
            tokens += (limit or self.text(attachment.text)) + _LABEL
        if message.calls:
            # Reasoning counts only with a call, because servers drop the rest.
            tokens += self._clipped(message.reasoning)
            tokens += sum(self.text(call.arguments) + _LABEL for call in message.calls)
        for image in images_in(message):
            patches = math.ceil(image.width / 28) * math.ceil(image.height / 28)
            tokens += _LABEL if self.facts.vision is False else self.facts.image_tokens or patches
        return tokens

    def _clipped(self, text: str) -> int:
        tokens = self.text(text)
        return min(tokens, self.clip) if self.clip else tokens
