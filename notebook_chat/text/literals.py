"""Strings in quotes, as code and configuration files write them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from notebook_chat.text.escapes import BACKSLASH, MARKUP, SINGLE_QUOTES, unescaped

_DOUBLE = r'[^"\\\n]*(?:\\.[^"\\\n]*)*'
_SINGLE = r"[^'\\\n]*(?:(?:\\.|'')[^'\\\n]*)*"
QUOTED = f"\"{_DOUBLE}\"|'{_SINGLE}'"

_PREFIX = "([rRbBuUfF]{0,2}|@)"
_ESCAPED = re.compile(
    _PREFIX + r'(?:"""((?s:\\.|[^\\]){0,8000}?)"""(?!")'
    r"|'''((?s:.){0,8000}?)'''(?!')"
    rf"""|"({_DOUBLE})"|'({_SINGLE})'(?!'))"""
)
# In YAML, TOML, SQL and XML a backslash may be just that.
_VERBATIM = re.compile(_PREFIX + r"""(?:"([^"\n]*)"|'([^'\n]*(?:''[^'\n]*)*)')""")
DELIMITER = re.compile(r"[\s,;:)\]}.>/+%]|$")
# An apostrophe opens no string. One that was cut short ends with its line.
_ANYWHERE = rf"""(?<![\w\\])[rRbBuUfF]{{0,2}}(?:"({_DOUBLE})"?|'({_SINGLE})'?|`([^`\n]*)`?)"""


class Literal(NamedTuple):
    start: int  # of what is between the quotes
    end: int
    after: int  # the closing quote
    values: tuple[str, ...]  # what it stands for: in code, and then in other formats
    is_template: bool  # an f-string with a field

    @property
    def value(self) -> str:
        return self.values[0]


def literal_at(text: str, position: int) -> Literal | None:
    """Where formats would end it in different places, the longest that ends plausibly."""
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
