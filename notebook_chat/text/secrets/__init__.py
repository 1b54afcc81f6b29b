"""Masking: the secrets that have been found, and text with a marker in place of each.

A secret is first found by the structure around it (`find`, which uses `settings`, `tables` and
`patterns`, and judges by `names`). From then on it is found by its value, in any escaped form
(`known_values`). All but `names` load on first use, which keeps start-up fast.
"""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy
from typing import TYPE_CHECKING

from notebook_chat.text.secrets.names import is_placeholder, is_readable, is_words

if TYPE_CHECKING:
    from notebook_chat.text.secrets.known_values import KnownValues

Span = tuple[int, int, str]  # start, end, label

MARKER = r"\[masked: ([\w .-]{1,80})\]"

# How far past a cut `mask_head` reads, to recognise a secret that lies across it.
_LOOKAHEAD = 1024
_LONG_TEXT = 20_000
_MOST_PASSES = 4

# Default passwords and dummy keys, which are also words that people need to write.
_EVERYDAY = (
    "password|postgres|secret|example|default|ollama|lm-studio|docker|jupyter|airflow|"
    "localhost|testing|database|mariadb|mongodb|oracle|elastic|python|123456"
)
_CONTEXT = 12  # characters on each side of a marker
_MOST_MARKERS = 50


class _Found:
    """Values with the names that they were found under. It only grows."""

    def __init__(self) -> None:
        # For each value its names, oldest first, and for each name the variables and keys above it.
        self.names: dict[str, dict[str, tuple[str, ...]]] = {}
        self.index: KnownValues | None = None

    def add(self, value: str, name: str, holders: tuple[str, ...]) -> None:
        if value not in self.names:
            self.names[value] = {name: holders}
            if is_distinctive(value):
                if self.index is None:
                    from notebook_chat.text.secrets.known_values import KnownValues

                    self.index = KnownValues()
                self.index.add(value)
        elif (held := self.names[value].get(name, ())) != holders or not held:
            self.names[value][name] = tuple(dict.fromkeys(held + holders))


class Secrets:
    """The values that are known to be secrets. Masking a text adds those that it shows."""

    def __init__(self, values: Mapping[str, str] | None = None) -> None:
        """Starts with `values`, which are secrets by name."""
        self.unmasked: Collection[str] = ()  # names, in small letters
        self.always: set[str] = set()  # values that no name can unmask
        self.sent: Mapping[str, str] = {}  # what an earlier run made of a text, by `unlabelled`
        self._found = _Found()
        self._of_prompt = _Found()
        self._ordinary: Collection[str] = ()
        for name, value in (values or {}).items():
            self.add(value, name)

    @property
    def count(self) -> int:
        return len(self._found.names)

    def add(self, value: str, name: str, holders: tuple[str, ...] = ()) -> None:
        """Records a secret. `holders` are the variable and the keys that lead to its name."""
        self._found.add(value.strip(), name, holders)

    def has(self, value: str, name: str) -> bool:
        return name in self._found.names.get(value, ())

    def amended(self, more: Mapping[str, str], ordinary: Collection[str]) -> "Secrets":
        """A view for one prompt, with `more` labels by value and without `ordinary` values."""
        view: Secrets = copy(self)
        view._of_prompt, view._ordinary = _Found(), ordinary
        for value, label in more.items():
            view._of_prompt.add(value, label, ())
        return view

    def hides(self, value: str, name: str) -> bool:
        """Whether a value that stands under a secret name is to be masked there."""
        holders = self._found.names.get(value.strip(), {}).get(name, ())
        is_listed = any(each.lower() in self.unmasked for each in (name, *holders))
        return value in self.always or not is_listed

    def label(self, value: str) -> str:
        """The oldest name of a known value that is not unmasked; or nothing, to leave it alone."""
        names = list(self._found.names.get(value) or self._of_prompt.names.get(value, {}))
        if self.unmasked:
            from notebook_chat.text.secrets.patterns import GENERIC_LABELS

            # Names that the user gave decide; a generic label such as "API key" does not.
            given = [name for name in names if name not in GENERIC_LABELS]
            if not any(self.hides(value, name) for name in given or names):
                return ""
        return next((name for name in names if self.hides(value, name)), "")

    def values_in(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Start, end and value, wherever a known value stands."""
        for index in (self._found.index, self._of_prompt.index):
            matches = index.find(text) if index else ()
            yield from (match for match in matches if match[2] not in self._ordinary)


def is_distinctive(value: str) -> bool:
    """Whether it can be masked wherever it stands, with no harm to ordinary text."""
    if len(value) < 6:
        is_mixed = re.search("[A-Za-z]", value) and not is_words(value)
        return len(value) >= 4 and bool(is_mixed) and not is_placeholder(value)
    return not (re.fullmatch(_EVERYDAY, value.lower()) or is_placeholder(value))


def mask(text: str, secrets: Secrets, file: str = "") -> tuple[str, tuple[str, ...]]:
    """`text` with a marker for each secret, and the labels of all the markers it then holds.

    `file` is the name of the text's file, which may tell its format.
    """
    # Masking repeats, since a marker can make a word boundary that reveals the secret next to it.
    for _ in range(_MOST_PASSES):
        if not (spans := _spans(text, secrets, file)):
            break
        text = _replace(text, spans)
    return text, labels_in(text)


def mask_known(text: str, secrets: Secrets) -> str:
    """`text` with only the known values masked, for a text whose structure was read before."""
    return _replace(text, _known_spans(text, secrets, len(text)))


def mask_head(text: str, length: int, secrets: Secrets, file: str = "") -> str:
    """About `length` characters from the start of `text`, masked before they are cut off."""
    spans = _spans(text[: length + _LOOKAHEAD], secrets, file, before=length)
    return _replace(text[:length], spans)


def blanked(text: str, secrets: Secrets) -> str:
    """`text` with a space for each character of a secret, so that all else keeps its position."""
    characters = list(text)
    for start, end, _ in _spans(text, secrets, ""):
        characters[start:end] = " " * (end - start)
    return "".join(characters)


def learn(text: str, secrets: Secrets, holders: tuple[str, ...] = ()) -> None:
    """Adds the secrets that the structure of a text shows."""
    _learn_spans(text, secrets, "", len(text), holders)


def marker(label: str) -> str:
    return f"[masked: {re.sub(r'[^A-Za-z0-9 .-]', '_', label)[:80] or 'secret'}]"


def labels_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(MARKER, text)))


def unlabelled(text: str) -> str:
    """`text` with the same label in every marker, so that two maskings can be compared."""
    return re.sub(MARKER, marker(""), text)


def _replace(text: str, spans: list[Span]) -> str:
    """`text` with a marker for each span. Of two that begin at one place, the longer counts."""
    pieces, position = [], 0
    for start, end, label in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= position:
            # A name that is more than words is left out, since it could itself hold a secret.
            pieces += [text[position:start], marker(label if is_readable(label) else "secret")]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def _spans(text: str, secrets: Secrets, file: str, before: int | None = None) -> list[Span]:
    """Where the secrets that begin before a position stand, whether new or known.

    Those that the text itself names come first and so win a tie. A text's labels then depend as
    little as they can on what else has been found.
    """
    before = len(text) if before is None else before
    return _learn_spans(text, secrets, file, before, ()) + _known_spans(text, secrets, before)


def _known_spans(text: str, secrets: Secrets, before: int) -> list[Span]:
    known = ((start, end, secrets.label(value)) for start, end, value in secrets.values_in(text))
    return _outside_markers(text, [span for span in known if span[2] and span[0] < before])


def _learn_spans(
    text: str, secrets: Secrets, file: str, before: int, holders: tuple[str, ...]
) -> list[Span]:
    """Adds the secrets that the text's structure shows, and gives the spans to mask."""
    from notebook_chat.text.secrets.find import find_in_long_text, find_in_text

    find = find_in_long_text if len(text) > _LONG_TEXT else find_in_text
    findings = {each[:3]: each for each in find(text, file) if each.start < before}
    # Spans that begin with a marker are dropped, since one that was cut short looks like a value.
    spans = (s for s in findings if s[0] < s[1] and "[masked" not in text[s[0] : s[0] + 10])
    clear = _outside_markers(text, spans)
    for start, end, name in clear:
        for value in dict.fromkeys((text[start:end], *findings[start, end, name].values)):
            secrets.add(value, name, holders)

    def is_hidden(span: Span) -> bool:
        values = [each.strip() for each in (text[span[0] : span[1]], *findings[span].values)]
        return all(secrets.hides(value, span[2]) and secrets.label(value) for value in values)

    return list(filter(is_hidden, clear)) if secrets.unmasked else clear


def _outside_markers(text: str, spans: Iterable[Span]) -> list[Span]:
    spans = list(spans)
    if not spans or not (markers := [match.span() for match in re.finditer(MARKER, text)]):
        return spans
    starts, ends = zip(*markers, strict=True)

    def is_clear(span: Span) -> bool:
        following = bisect_right(ends, span[0])
        return following == len(starts) or starts[following] >= span[1]

    return list(filter(is_clear, spans))


def masked_earlier(sent: str, typed: str, *, edited: bool) -> dict[str, str]:
    """What stands in `typed` where `sent` has a marker, with that marker's label.

    This recovers a secret that was masked in a prompt once, when this kernel has no variable for
    it.
    """
    found: dict[str, str] = {}
    pieces = re.split(MARKER, sent, maxsplit=_MOST_MARKERS)  # text, label, text and so on
    for before, label, after in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        left = re.escape(before[-_CONTEXT:]) or r"\A"
        right = re.escape(after[:_CONTEXT]) or r"\Z"
        is_enclosed = not edited or (before and after)
        match = re.search(rf"{left}(.{{1,500}}?){right}", typed) if is_enclosed else None
        value = match[1] if match else _beside(left, right, before[-1:], after[:1], typed)
        if is_distinctive(value):
            found.setdefault(value, label)
    return found


def _beside(left: str, right: str, opening: str, closing: str, typed: str) -> str:
    """The word that has `left` before it or `right` after it, but no plain one.

    With only one side as it was, a plain word may as well be a part of the edit.
    """
    start, end = re.escape(opening) or r"\A", re.escape(closing) or r"\Z"
    patterns = rf"{left}(\S{{1,500}}?)(?:{end}|\s|\Z)", rf"{start}(\S{{1,500}}?){right}"
    values = (match[1] for each in patterns if (match := re.search(each, typed)))
    return next((value for value in values if not value.strip(".,:;!?").isalpha()), "")
