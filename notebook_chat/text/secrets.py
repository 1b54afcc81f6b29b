"""The secrets that have been found, and masking them in text without touching anything else."""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy
from typing import TYPE_CHECKING

from notebook_chat.text.secret_names import is_placeholder, is_readable, is_words

if TYPE_CHECKING:
    from notebook_chat.text.known_values import KnownValues

Span = tuple[int, int, str]  # start, end, label

MARKER = r"\[masked: ([\w .-]{1,80})\]"

# How far past a cut `mask_head` reads, to recognise a secret that lies across it.
_LOOKAHEAD = 1024
_MOST_PASSES = 4

# Default passwords and dummy keys, which are also words that people need to write.
_EVERYDAY = (
    "password|postgres|secret|example|default|ollama|lm-studio|docker|jupyter|airflow|"
    "localhost|testing|database|mariadb|mongodb|oracle|elastic|python|123456"
)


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
                    from notebook_chat.text.known_values import KnownValues

                    self.index = KnownValues()
                self.index.add(value)
        elif (held := self.names[value].get(name, ())) != holders or not held:
            self.names[value][name] = tuple(dict.fromkeys(held + holders))


class Secrets:
    """The values that are known to be secrets. Masking a text adds those that it shows."""

    def __init__(self, values: Mapping[str, str] | None = None) -> None:
        """`values` are secrets by name."""
        self.unmasked: Collection[str] = ()  # names, in small letters
        self.always: set[str] = set()  # values that no name can unmask
        self.sent: Mapping[str, str] = {}  # what an earlier run made of a text, by `unlabelled`
        self._found = _Found()
        self._borrowed = _Found()
        self._ordinary: Collection[str] = ()
        for name, value in (values or {}).items():
            self.add(value, name)

    @property
    def count(self) -> int:
        return len(self._found.names)

    def add(self, value: str, name: str, holders: tuple[str, ...] = ()) -> None:
        """`holders` are the variable and the keys that lead to the name."""
        self._found.add(value.strip(), name, holders)

    def has(self, value: str, name: str) -> bool:
        return name in self._found.names.get(value, ())

    def amended(self, more: Mapping[str, str], ordinary: Collection[str]) -> "Secrets":
        """For one prompt: with `more` labels by value, and the `ordinary` values left alone."""
        view = copy(self)
        view._borrowed, view._ordinary = _Found(), ordinary
        for value, label in more.items():
            view._borrowed.add(value, label, ())
        return view

    def hides(self, value: str, name: str) -> bool:
        """Whether a value that stands under a secret name is to be masked there."""
        holders = self._found.names.get(value.strip(), {}).get(name, ())
        is_listed = any(each.lower() in self.unmasked for each in (name, *holders))
        return value in self.always or not is_listed

    def label(self, value: str) -> str:
        """The oldest name of a known value that is not unmasked; or nothing, to leave it alone."""
        names = list(self._found.names.get(value) or self._borrowed.names.get(value, {}))
        if self.unmasked:
            from notebook_chat.text.secret_formats import FORMAT_LABELS
            from notebook_chat.text.secret_logins import LOGIN_LABELS

            # A name that the user gave counts for more than the look of the value.
            given = [n for n in names if n not in FORMAT_LABELS and n not in LOGIN_LABELS]
            if not any(self.hides(value, name) for name in given or names):
                return ""
        return next((name for name in names if self.hides(value, name)), "")

    def values_in(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Start, end and value, wherever a known value stands."""
        for index in (self._found.index, self._borrowed.index):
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
    # A marker can make a word boundary that reveals the secret next to it, hence the loop.
    for _ in range(_MOST_PASSES):
        if not (spans := _spans(text, secrets, file)):
            break
        text = _replace(text, spans)
    return text, labels_in(text)


def mask_known(text: str, secrets: Secrets) -> str:
    """For a text that has been masked before: only the values that are known by now."""
    spans = sorted(_by_value(text, secrets, len(text)), key=lambda span: (span[0], -span[1]))
    return _replace(text, spans) if spans else text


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
    _by_structure(text, secrets, "", len(text), holders)


def marker(label: str) -> str:
    return f"[masked: {re.sub(r'[^A-Za-z0-9 .-]', '_', label)[:80] or 'secret'}]"


def labels_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(re.findall(MARKER, text)))


def unlabelled(text: str) -> str:
    return re.sub(MARKER, marker(""), text)


def _replace(text: str, spans: list[Span]) -> str:
    pieces, position = [], 0
    for start, end, label in spans:
        if start >= position:
            pieces += [text[position:start], marker(_as_label(label))]
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def _spans(text: str, secrets: Secrets, file: str, before: int | None = None) -> list[Span]:
    """By position; of two at one place, the longer, and then the one that the text names.

    So a text's labels depend as little as they can on what else has been found.
    """
    before = len(text) if before is None else before
    spans = _by_structure(text, secrets, file, before, ())
    spans += _by_value(text, secrets, before)
    return sorted(spans, key=lambda span: (span[0], -span[1]))


def _by_value(text: str, secrets: Secrets, before: int) -> list[Span]:
    known = ((start, end, secrets.label(value)) for start, end, value in secrets.values_in(text))
    return _outside_markers(text, [span for span in known if span[2] and span[0] < before])


def _by_structure(
    text: str, secrets: Secrets, file: str, before: int, holders: tuple[str, ...]
) -> list[Span]:
    from notebook_chat.text.secret_finding import find_in_text

    findings = {each[:3]: each for each in find_in_text(text, file) if each.start < before}
    # A marker that was cut short is no new secret.
    spans = (s for s in findings if s[0] < s[1] and "[masked" not in text[s[0] : s[0] + 10])
    clear = _outside_markers(text, spans)
    for start, end, name in clear:
        for value in dict.fromkeys((text[start:end], *findings[start, end, name].values)):
            secrets.add(value, name, holders)

    def is_hidden(span: Span) -> bool:
        values = [each.strip() for each in (text[span[0] : span[1]], *findings[span].values)]
        return all(secrets.hides(value, span[2]) and secrets.label(value) for value in values)

    return list(filter(is_hidden, clear)) if secrets.unmasked else clear


def _as_label(name: str) -> str:
    """A name that is more than words could itself hold a secret."""
    return name if is_readable(name) else "secret"


def _outside_markers(text: str, spans: Iterable[Span]) -> list[Span]:
    spans = list(spans)
    if not spans or not (markers := [match.span() for match in re.finditer(MARKER, text)]):
        return spans
    starts, ends = zip(*markers, strict=True)

    def is_clear(span: Span) -> bool:
        following = bisect_right(ends, span[0])
        return following == len(starts) or starts[following] >= span[1]

    return list(filter(is_clear, spans))
