"""Cutting texts into passages, and ranking those for a prompt. Recall and attachments share it.

The score is BM25 without term counts. A second pass adds the rare words of the best passages to the
query, and each passage then gets a share of its neighbours' scores, as an answer often stands
beside the words that find it.
"""

import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import chain, islice

from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.prompt.terms import terms_of, words_in
from notebook_chat.prompt.tokens import estimate

_PASSAGE_TOKENS = 120
_LONGEST_PASSAGE = 600  # characters
_LENGTH_WEIGHT = 0.25
_NEIGHBOURS = (0.4, 0.3, 0.2, 0.1)
_FEEDBACK_PASSAGES, _FEEDBACK_TERMS, _FEEDBACK_WEIGHT = 5, 15, 0.3
_LEAST_SHARE = 0.05  # of the best score
# These bound the work of a query. The commonest terms say least, and are left out first.
_MOST_POSTINGS = 2000
_MOST_SPREAD = 200
_LONGEST_QUERY = 8000  # characters from each end

Span = tuple[int, int]
_ANY_MODEL = ModelFacts()


def passages_of(text: str) -> list[Span]:
    """Spans that cover the text. They end at a paragraph, a line, a sentence or a word."""
    if len(text) <= _PASSAGE_TOKENS:
        return [(0, len(text))] if text.strip() else []
    sample = text[:2000]
    fitting = _PASSAGE_TOKENS * len(sample) // max(1, estimate(sample, _ANY_MODEL))
    size = min(_LONGEST_PASSAGE, max(2, fitting // 50) * 50)
    body = f".{{{size // 3},{size}}}"
    pattern = rf"(?s).{{1,{size}}}\Z|{body}\n\n|{body}\n|{body}(?:[.!?] |[。！？])|{body} |{body}"
    spans = [found.span() for found in re.finditer(pattern, text)]
    if text.isascii() or len(text) <= len(sample):
        return spans
    # Another script may follow the sample, and take more tokens for its length.
    return [
        (at + s, at + e)
        for at, end in spans
        for s, e in passages_of(text[at:end]) or [(0, end - at)]
    ]


def terms_in(query: str) -> set[str]:
    ends = f"{query[:_LONGEST_QUERY]} {query[_LONGEST_QUERY:][-_LONGEST_QUERY:]}"
    return set(chain.from_iterable(map(terms_of, words_in(ends))))


class Index:
    """Passages in their order, numbered from 0."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.texts: list[str] = []
        self._lengths: list[int] = []  # in distinct words
        self._found_in: dict[str, list[int]] = {}  # by word
        self._words: defaultdict[str, list[str]] = defaultdict(list)  # by term
        for text in texts:
            self.add(text)

    def add(self, text: str) -> None:
        number, found_in, words = len(self.texts), self._found_in, words_in(text)
        for word in words:
            if (numbers := found_in.get(word)) is not None:
                numbers.append(number)
                continue
            found_in[word] = [number]
            if not word.isdigit():  # a table has very many, and each is its own term
                for term in terms_of(word):
                    self._words[term].append(word)
        self.texts.append(text)
        self._lengths.append(len(words))

    def keep_first(self, count: int) -> None:
        for word in set(chain.from_iterable(map(words_in, self.texts[count:]))):
            numbers = self._found_in[word]
            del numbers[bisect_left(numbers, count) :]
        del self.texts[count:], self._lengths[count:]

    def ranked(self, terms: Iterable[str]) -> list[int]:
        """The passages that match, or stand near one that does, the best first."""
        weights = dict.fromkeys(sorted(terms), 1.0)
        scores = self._scores(weights)
        for number, score in self._scores(self._feedback(scores, weights)).items():
            scores[number] = scores.get(number, 0.0) + score
        spread = defaultdict(float, scores)
        for number in _best(scores, _MOST_SPREAD):
            score = scores[number]
            for distance, share in enumerate(_NEIGHBOURS, 1):
                spread[number - distance] += share * score
                spread[number + distance] += share * score
        least, total = _LEAST_SHARE * max(spread.values(), default=0), len(self.texts)
        return [n for n in _best(spread, len(spread)) if spread[n] >= least and 0 <= n < total]

    def _postings(self, term: str) -> list[list[int]]:
        """For each word that gives the term, the passages that have it."""
        words = self._words.get(term, [])[-_MOST_POSTINGS:]
        is_word = term.isdigit() and term in self._found_in
        return list(map(self._found_in.__getitem__, [term] * is_word + words))

    def _count(self, term: str) -> int:
        return min(len(self.texts), sum(map(len, self._postings(term))))

    def _rarity(self, count: int) -> float:
        return math.log(1 + (len(self.texts) - count + 0.5) / (count + 0.5))

    def _scores(self, weights: Mapping[str, float]) -> dict[int, float]:
        sums: defaultdict[int, float] = defaultdict(float)
        room = _MOST_POSTINGS
        for count, term in sorted((self._count(term), term) for term in weights):
            if count > room and sums:
                break
            newest = chain.from_iterable(map(reversed, reversed(self._postings(term))))
            gain = weights[term] * self._rarity(count)
            for number in set(islice(newest, room)):
                sums[number] += gain
            room -= count
        lengths = self._lengths
        slope = _LENGTH_WEIGHT * len(lengths) / (sum(lengths) or 1)
        return {n: s / (1 - _LENGTH_WEIGHT + slope * lengths[n]) for n, s in sums.items()}

    def _feedback(self, scores: dict[int, float], asked: Mapping[str, float]) -> dict[str, float]:
        """The terms that the best passages add to a query, with their weights."""
        gains: defaultdict[str, float] = defaultdict(float)
        for number in _best(scores, _FEEDBACK_PASSAGES):
            for term in sorted(terms_in(self.texts[number]) - asked.keys()):
                if (count := self._count(term)) > 1:
                    gains[term] += self._rarity(count) * scores[number]
        best = Counter(gains).most_common(_FEEDBACK_TERMS)
        return {term: _FEEDBACK_WEIGHT * gain / best[0][1] for term, gain in best}


def _best(scores: Mapping[int, float], count: int) -> list[int]:
    """Those that score most, in that order. Of two that score the same, the newer."""
    return sorted(sorted(scores, reverse=True), key=scores.__getitem__, reverse=True)[:count]
