"""An index that finds any of many values in a text, in time that depends on the text alone."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import compress, count

from notebook_chat.text.secrets.escapes import decodings
from notebook_chat.text.secrets.names import is_words

Match = tuple[int, int, str]  # start, end, and the value that stands there whole or in part

_PREFIX = 4  # a piece is looked for by so many of its first characters
_PIECE = 48  # a longer value is kept in pieces, which bounds the work at one place
_FEW = 64  # up to so many prefixes, searching for each is quicker than looking up each position
_WHOLE_WORD_UNDER = 12
_FRAGMENT = 6  # so much of a value beside an ellipsis is the value, cut short
_FRAGMENT_OF_WORDS = 10


class KnownValues:
    """An index of values of four characters and more. It only grows."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}  # by piece
        self._lengths: dict[str, tuple[int, ...]] = {}  # of the pieces, by prefix
        self._sorted: tuple[list[str], list[str]] = [], []  # the pieces, and the pieces reversed

    def add(self, value: str) -> None:
        for piece in _pieces(value):
            self._values.setdefault(piece, value)
            lengths = self._lengths.get(piece[:_PREFIX], ())
            if len(piece) not in lengths:
                self._lengths[piece[:_PREFIX]] = (*lengths, len(piece))

    def find(self, text: str) -> Iterator[Match]:
        """Where values stand: as they are, escaped, or cut short. Matches may overlap."""
        for decoded in decodings(text) if self._values else ():
            for start, end, value in (*self._whole(decoded.text), *self._truncated(decoded.text)):
                yield decoded.written_at(start), decoded.written_at(end), value

    def _prefix_positions(self, text: str) -> Iterator[int]:
        if len(self._lengths) > _FEW:
            grams = map("".join, zip(*(text[skip:] for skip in range(_PREFIX)), strict=False))
            yield from compress(count(), map(self._lengths.__contains__, grams))
            return
        for prefix in list(self._lengths):
            start = -1
            while (start := text.find(prefix, start + 1)) >= 0:
                yield start

    def _whole(self, text: str) -> Iterator[Match]:
        for start in self._prefix_positions(text):
            for length in self._lengths[text[start : start + _PREFIX]]:
                end = start + length
                value = self._values.get(text[start:end]) if end <= len(text) else None
                if value and (
                    length >= _WHOLE_WORD_UNDER
                    or not (_in_word(text, start) or _in_word(text, end))
                ):
                    yield start, end, value

    def _truncated(self, text: str) -> Iterator[Match]:
        """Where the start of a value stands before an ellipsis, or its end after one."""
        if "..." not in text and "…" not in text:
            return
        if len(self._sorted[0]) != len(self._values):
            pieces = list(self._values)
            self._sorted = sorted(pieces), sorted(piece[::-1] for piece in pieces)
        heads, tails = self._sorted
        edges = [0, *(at for dots in re.finditer(r"\.{3,}|…", text) for at in dots.span())]
        edges.append(len(text))
        for at in range(1, len(edges) - 1, 2):
            previous, start, end, following = edges[at - 1 : at + 3]
            firsts = range(max(previous, start - _PIECE), start - _FRAGMENT + 1)
            candidates = (at for at in firsts if text[at : at + _PREFIX] in self._lengths)
            for part, piece in _longest(heads, (text[first:start] for first in candidates)):
                yield start - len(part), start, self._values[piece]
            lasts = range(min(following, end + _PIECE), end + _FRAGMENT - 1, -1)
            for part, piece in _longest(tails, (text[end:last][::-1] for last in lasts)):
                yield end, end + len(part), self._values[piece[::-1]]


def _pieces(value: str) -> Iterator[str]:
    """The strings that a value is indexed by. Long lines count alone, as they may be indented."""
    lines = [line.strip() for line in value.splitlines()]
    long_lines = (line for line in lines if len(line) >= 16 and not line.startswith("-----"))
    # The second form has single spaces, since HTML shows a run of them as one.
    for form in dict.fromkeys((value, " ".join(value.split()), *long_lines)):
        if len(form) >= _PREFIX:
            yield from (form[at : at + _PIECE] for at in range(0, len(form) - _PIECE, _PIECE // 2))
            yield form[-_PIECE:]


def _longest(pieces: list[str], parts: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The first of the parts that begins one of the sorted pieces, and that piece."""
    for part in parts:
        at = bisect_left(pieces, part)
        if at < len(pieces) and pieces[at].startswith(part):
            if len(part) >= _FRAGMENT_OF_WORDS or not is_words(part.strip()):
                yield part, pieces[at]
            return


def _in_word(text: str, position: int) -> bool:
    """Whether the position is inside a word or a number. The digits after a point are inside."""
    pair = text[max(position - 1, 0) : position + 1]
    if len(pair) == 2 and pair.isascii() and pair.isalnum():
        return True
    return position > 1 and bool(re.fullmatch(r"\d\.\d", text[position - 2 : position + 1]))
