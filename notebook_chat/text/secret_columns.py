"""The values under a secret-named heading, in a table that is only text."""

import re
from collections.abc import Iterator

from notebook_chat.text.layouts import Row, table_at
from notebook_chat.text.secret_names import CERTAIN, is_secret, name_rank

_SECRET_WORD = re.compile(r"(?:key|token|secret|pass(?:word|wd|phrase)?|pwd)(?![a-z]).*")
# Four words, as in "I forgot my password", are a sentence.
_HEADING = re.compile(r"""[\s\ufeff]*"?((?:[\w.-]+ ){0,2}[\w.-]*\w)"?\s*""")
_WRAPPED = re.compile(r"""\s*(["`]?)(.*?)\1\s*""", re.DOTALL)
# Counts, statistics, NaN, yes and no. A longer whole number may be a PIN.
_HARMLESS = re.compile(r".{0,3}|-?\d{1,5}|-?\d+\.\d+(?:e[-+]\d+)?|<NA>|-+")
_LONGEST = 2000


def secret_cells(text: str, lowered: str) -> Iterator[tuple[int, int, str]]:
    """Start, end and heading of each. `lowered` is the text in small letters."""
    position = 0
    while word := _SECRET_WORD.search(lowered, position):
        position = word.end()
        rows = table_at(text, text.rfind("\n", 0, word.start()) + 1)
        headings = next(rows, [])
        secret = _secret_headings(text, headings)
        for row in rows if secret else ():
            position = max(position, row[-1][1])
            for index, name in secret.items() if len(row) <= len(headings) else ():
                start, end = row[index] if index < len(row) else (0, 0)
                value = _WRAPPED.fullmatch(text, start, end) if end - start < _LONGEST else None
                if value and not _HARMLESS.fullmatch(value[2]) and is_secret(name, value[2]):
                    yield *value.span(2), name


def _secret_headings(text: str, row: Row) -> dict[int, str]:
    """By position. A vague name such as "key" heads ids, and a line with a number is data."""
    found = (_HEADING.fullmatch(text, *cell) for cell in row)
    names = {at: name[1] for at, name in enumerate(found) if name}
    if any(map(str.isdecimal, names.values())):
        return {}
    return {at: name for at, name in names.items() if name_rank(name) == CERTAIN}
