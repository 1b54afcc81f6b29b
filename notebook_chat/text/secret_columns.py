"""The values under a secret-named heading, in a table that is only text: CSV, or as printed."""

import re
from collections.abc import Callable, Iterator

from notebook_chat.text.secret_names import CERTAIN, is_secret, name_rank

Cell = tuple[int, int]  # start and end in its line
RowReader = Callable[[str], list[Cell] | None]  # None for a line that is no row of the table

_SECRET_WORD = re.compile(r"(?:key|token|secret|pass(?:word|wd|phrase)?|pwd)(?![a-z])")
# Four words, as in "I forgot my password", are a sentence.
_HEADING = re.compile(r"""\s*"?((?:[\w.-]+ ){0,2}[\w.-]+)"?\s*""")
_DELIMITERS = ("\t", "│┆", "|", ";", ",")
_CODE_OR_PROSE = re.compile(
    r"[ #]"  # indented, or a comment
    r"|[^,;]*[,;]\s*$"  # one item of a list
    r'|[^\t|│"]*?[,;] '  # a space after a comma
    r"|[^,;\t|]*\w[=(]"  # an assignment or a call
)
_SHORTEST = 4  # below it are NaN, yes, no and the names of types
_MOST_MISFITS = 2  # lines in a row, such as a rule or the mark of rows that were left out


def secret_cells(text: str, lowered: str) -> Iterator[tuple[int, int, str]]:
    """Start, end and heading of each. `lowered` is the text in small letters."""
    position = 0
    while word := _SECRET_WORD.search(lowered, position):
        start = text.rfind("\n", 0, word.start()) + 1
        position = _line_end(text, start)
        header = text[start:position]
        read, cells = _delimited(header) or _aligned(header) or (None, [])
        if not (read and (secret := _secret_headings(header, cells))):
            continue
        misfits, start = 0, position + 1
        while misfits <= _MOST_MISFITS and (line := text[start : _line_end(text, start)]).strip():
            row = read(line)
            misfits = 0 if row else misfits + 1
            if row:
                position = start + len(line)
                for index, name in secret.items():
                    if found := _secret_in(line, row[index], name):
                        yield start + found[0], start + found[1], name
            start += len(line) + 1


def _line_end(text: str, start: int) -> int:
    end = text.find("\n", start)
    return len(text) if end < 0 else end


def _secret_headings(header: str, cells: list[Cell]) -> dict[int, str]:
    """By position. A column with a vague name such as "key" holds ids."""
    headings = enumerate(_HEADING.fullmatch(header, *cell) for cell in cells)
    return {at: name[1] for at, name in headings if name and name_rank(name[1]) == CERTAIN}


def _secret_in(line: str, cell: Cell, name: str) -> Cell | None:
    written = line[cell[0] : cell[1]]
    value = written.strip()
    if len(value) > 1 and value[0] == value[-1] == '"':
        value = value[1:-1]
    elif line[cell[0] - 1 : cell[0] + 1] in (", ", "; "):
        return None  # a sentence below the table
    if len(value) < _SHORTEST or not is_secret(name, value):
        return None
    start = cell[0] + written.index(value)
    return start, start + len(value)


def _delimited(header: str) -> tuple[RowReader, list[Cell]] | None:
    marks = next((marks for marks in _DELIMITERS if any(mark in header for mark in marks)), None)
    if marks is None or _CODE_OR_PROSE.match(header):
        return None
    field = re.compile(rf'(?:^|(?<=[{marks}]))(?: *"(?:[^"]|"")*")?[^{marks}]*')

    def split(line: str) -> list[Cell]:
        return [match.span() for match in field.finditer(line)]

    def read(line: str) -> list[Cell] | None:
        row = split(line)
        return row if len(row) == len(cells) else None

    cells = split(header)
    return read, cells


def _aligned(header: str) -> tuple[RowReader, list[Cell]] | None:
    """As pandas prints: lines of one length, a label first, and each value under its name's end."""
    if not header.startswith(" ") or _CODE_OR_PROSE.match(header.lstrip()):
        return None
    ends = [name.end() for name in re.finditer(r"\S+", header)]
    cells = list(zip([0, *ends], ends, strict=False))

    def read(line: str) -> list[Cell] | None:
        if len(line) != len(header) or any(line[end : end + 1].strip() for end in ends[-1:]):
            return None
        label = re.match(r"\S.*? {2}|\S+ ", line)
        return [(max(start, label.end()), end) for start, end in cells] if label else None

    return read, cells
