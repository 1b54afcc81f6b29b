"""Quoted strings and escapes: what they stand for, and where that is in the text as written."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from html import unescape
from typing import NamedTuple


class Escaping(NamedTuple):
    """One way to escape characters, such as backslashes or HTML entities."""

    signs: tuple[str, ...]  # a text with none of these has no such escape
    pattern: str
    decode: Callable[[str], str]


def _utf8(lead: str) -> str:
    """The pattern of one character, written as bytes that each have `lead` before them."""
    more = f"(?:{lead}[89ab][0-9a-f])"
    return f"{lead}(?i:[cd][0-9a-f]{more}|e[0-9a-f]{more}{{2}}|f[0-4]{more}{{3}}|[0-9a-f]{{2}})"


def _from_bytes(digits: str) -> str:
    data = bytes.fromhex(digits)
    return data.decode("utf-8" if data[1:] else "latin-1", "replace")


def _backslash(escape: str) -> str:
    kind = escape[1]
    if len(escape) == 2:
        return {"n": "\n", "t": "\t", "r": "\r"}.get(kind, kind)
    if kind == "x":
        return _from_bytes(escape.replace("\\x", ""))
    data = bytes.fromhex(escape.replace(escape[:2], ""))
    return data.decode("utf-16-be" if kind == "u" else "utf-32-be", "replace")


def _percent(escape: str) -> str:
    return " " if escape == "+" else _from_bytes(escape.replace("%", ""))


_HEX = "[0-9a-fA-F]"
BACKSLASH = Escaping(
    ("\\",),
    _utf8(r"\\x") + rf"|\\u[dD][89abAB]{_HEX}{{2}}\\u{_HEX}{{4}}|\\u{_HEX}{{4}}|\\U{_HEX}{{8}}|\\.",
    _backslash,
)
PERCENT = Escaping(("%",), _utf8("%"), _percent)
FORM = Escaping(("+",), _utf8("%") + r"|\+", _percent)
MARKUP = Escaping(("&",), r"&#?\w{1,8};", lambda entity: unescape(entity).replace("\xa0", " "))
# As CSV, as SQL and YAML, and as a shell write a quote inside quotes.
DOUBLE_QUOTES = Escaping(('""',), '""', lambda _: '"')
SINGLE_QUOTES = Escaping(("''", "'\"'\"'"), r"""'"'"'|'\\''|''""", lambda _: "'")

_ALL = (BACKSLASH, PERCENT, FORM, MARKUP, DOUBLE_QUOTES, SINGLE_QUOTES)
# The escapings that may lie inside each, as in the repr of JSON or a URL in HTML.
_INSIDE = {
    BACKSLASH: (BACKSLASH, MARKUP, DOUBLE_QUOTES, SINGLE_QUOTES),
    PERCENT: (BACKSLASH, PERCENT),
    FORM: (BACKSLASH,),
    MARKUP: (BACKSLASH,),
    DOUBLE_QUOTES: (BACKSLASH,),
}

_DOUBLE = r'[^"\\\n]*(?:\\.[^"\\\n]*)*'
_SINGLE = r"[^'\\\n]*(?:(?:\\.|'')[^'\\\n]*)*"
QUOTED = f"\"{_DOUBLE}\"|'{_SINGLE}'"

_PREFIX = "([rRbBuUfF]{0,2}|[@N])"
_ESCAPED = re.compile(
    _PREFIX + r'(?:"""((?s:\\.|[^\\]){0,8000}?)"""(?!")'
    r"|'''((?s:.){0,8000}?)'''(?!')"
    rf"""|"({_DOUBLE})"|'({_SINGLE})'(?!'))"""
)
# A string in which a backslash escapes nothing, as in YAML, TOML, SQL and XML.
_VERBATIM = re.compile(_PREFIX + r"""(?:"([^"\n]*)"|'([^'\n]*(?:''[^'\n]*)*)')""")
DELIMITER = re.compile(r"[\s,;:)\]}.>/+%]|$")
# A string anywhere in a text. An apostrophe opens none, and one cut short ends with its line.
_ANYWHERE = rf"""(?<![\w\\])[rRbBuUfF]{{0,2}}(?:"({_DOUBLE})"?|'({_SINGLE})'?|`([^`\n]*)`?)"""


class Decoded:
    """A text with escapes undone, which can map its positions back to the text as written."""

    def __init__(self, text: str, outer: "Decoded | None" = None) -> None:
        self.text, self._outer = text, outer
        self._ends = [0]  # of each escape, here
        self._written_ends = [0]  # and in the outer text

    def without(self, escaping: Escaping) -> "Decoded":
        """This text with one more kind of escape undone; itself, if it has none."""
        if not any(sign in self.text for sign in escaping.signs):
            return self
        inner, pieces = Decoded("", self), []
        for match in re.finditer(escaping.pattern, self.text):
            piece = self.text[inner._written_ends[-1] : match.start()] + escaping.decode(match[0])
            pieces.append(piece)
            inner._ends.append(inner._ends[-1] + len(piece))
            inner._written_ends.append(match.end())
        inner.text = "".join(pieces) + self.text[inner._written_ends[-1] :]
        return inner if pieces else self

    def written_at(self, position: int) -> int:
        """Where that position is in the text as it was written."""
        if self._outer is None:
            return position
        last = bisect_right(self._ends, position) - 1
        return self._outer.written_at(self._written_ends[last] + position - self._ends[last])


def unescaped(text: str, escaping: Escaping) -> str:
    return Decoded(text).without(escaping).text


def decodings(text: str) -> Iterator[Decoded]:
    """The text, and each other that it may be an escaped form of."""
    yield (written := Decoded(text))
    for escaping in _ALL:
        if (once := written.without(escaping)) is not written:
            yield once
            for inside in _INSIDE.get(escaping, ()):
                if (twice := once.without(inside)) is not once:
                    yield twice


class Literal(NamedTuple):
    """A string in quotes."""

    start: int  # of what is between the quotes
    end: int
    after: int  # the closing quote
    values: tuple[str, ...]  # what it stands for: in code, and then in other formats
    is_template: bool  # an f-string with a field

    @property
    def value(self) -> str:
        return self.values[0]


def literal_at(text: str, position: int) -> Literal | None:
    """The string that begins at the position, if any.

    Formats differ on where a string ends, so this takes the longest that a delimiter follows.
    """
    matches = [match for each in (_ESCAPED, _VERBATIM) if (match := each.match(text, position))]
    if not matches:
        return None
    match = max(matches, key=lambda each: (bool(DELIMITER.match(text, each.end())), each.end()))
    group, prefix = match.lastindex or 0, match[1].lower()
    written = match[group]
    values = tuple(unescaped(written, each) for each in (BACKSLASH, SINGLE_QUOTES, MARKUP))
    return Literal(*match.span(group), match.end(), values, "f" in prefix and "{" in written)


def string_spans(text: str) -> Iterator[tuple[int, int]]:
    """What is between the quotes of each string on one line."""
    return (match.span(match.lastindex or 0) for match in re.finditer(_ANYWHERE, text))
