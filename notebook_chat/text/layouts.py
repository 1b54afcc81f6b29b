"""Tables that are only text, as CSV or as printed: where their cells are."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

Span = tuple[int, int]  # start and end in the whole text
Row = list[Span]
# Given where a line starts: its cells, none if it is no row of the table, and where it ends.
Reader = Callable[[int], tuple[Row, int]]

_MOST_MISFITS = 2  # lines in a row, such as a blank, a rule or the mark of rows that were left out
_RULE = re.compile(r"[ |│┆├+:]*(?:--|──)[ |│┆┼┤+:─-]*\r?$", re.MULTILINE)
_BARE_NAMES = re.compile(r"[\w.-]+(?:\|[\w .-]*[\w.-])+|[\w.-]*(?: ?\| [\w.-]+)+(?: \|)?")
_CODE_OR_PROSE = re.compile(
    r"# "  # a comment
    r"|[^,;]*[,;]\s*$"  # one item of a list
    r'|(?![\w.-]+(?:[,;] [\w.-]+)+\s*$)[^\t|│"]*?[,;] '  # spaced commas, but for bare names
    r"|[^,;\t|]*(?:=|\w\([^()]*$)"  # an assignment, or a call that goes on
)


def table_at(text: str, start: int) -> Iterator[Row]:
    """The heading and then the rows, if a table begins with the line at `start`."""
    header = _line(text, start)
    read = _reader(text, start, header)
    if read is None or _follows_a_row(text, start, read):
        return
    misfits = 0
    while misfits <= _MOST_MISFITS and start < len(text):
        row, end = read(start)
        misfits, start = 0 if row else misfits + 1, end + 1
        if row:
            yield row


def _line(text: str, start: int) -> str:
    end = text.find("\n", start)
    return text[start : len(text) if end < 0 else end]


def _follows_a_row(text: str, start: int, read: Reader) -> bool:
    """Then the line is data, whatever words it holds. A title fills half the cells at most."""

    def filled(line_start: int) -> int:
        return sum(bool(text[first:end].strip()) for first, end in read(line_start)[0])

    own = filled(start)
    for _ in range(_MOST_MISFITS + 1):
        if not start:
            break
        start = text.rfind("\n", 0, start - 1) + 1
        if re.search(r"\w|^\s*$", _line(text, start)):
            return 2 * filled(start) > own
    return False


def _reader(text: str, start: int, header: str) -> Reader | None:
    rule = _RULE.match(text, min(start + len(header) + 1, len(text)))
    if re.search("[│┆]", header):
        return partial(_delimited, text, "│┆", header) if rule else None
    if "|" in header:
        # With no rule below, anything but bare names is a pipeline, a union or a pattern.
        is_table = rule or _BARE_NAMES.fullmatch(header.rstrip())
        return partial(_delimited, text, "|", header) if is_table else None
    if rule and " -" in rule[0].strip():
        starts = [dashes.start() for dashes in re.finditer("-+", rule[0])]
        return partial(_under_a_rule, text, starts)
    if _CODE_OR_PROSE.match(header.lstrip()):
        return None
    if mark := next((mark for mark in "\t;," if mark in header), None):
        return None if header[0] == " " else partial(_delimited, text, mark, header)
    read = partial(_right_aligned, text, header)
    return read if " " in header.rstrip() and read(start + len(header) + 1)[0] else None


def _delimited(text: str, marks: str, header: str, start: int) -> tuple[Row, int]:
    """A quoted field may span lines."""
    fields = re.compile(rf'((?: *"[^"]*(?:""[^"]*)*")?[^{marks}\n]*)([{marks}]?)')
    row = []
    for field in fields.finditer(text, start):
        row.append(field.span(1))
        if not field[2]:
            break
    end = row[-1][1]
    is_indented = header[0] == text[start : start + 1] == "\t" and _line(text, start) != header
    is_spaced = marks in ",;" and all(text[first : first + 1] == " " for first, _ in row[1:])
    is_sentence = is_spaced and (f"{marks} " not in header or text[end - 1] in ".?!:")
    return [] if is_indented or is_sentence or len(row) < 2 else row, end


def _under_a_rule(text: str, starts: list[int], start: int) -> tuple[Row, int]:
    line = _line(text, start)
    edges = [start + min(edge, len(line)) for edge in (*starts, len(line))]
    fits = line.strip() and all(not line[edge - 1 : edge].strip() for edge in starts[1:])
    return list(pairwise(edges)) if fits else [], start + len(line)


def _right_aligned(text: str, header: str, start: int) -> tuple[Row, int]:
    """As pandas prints: lines of one length, with each value under the end of its name."""
    line = _line(text, start)
    if len(line) != len(header):
        return [], start + len(line)
    ends = [name.end() for name in re.finditer(r"\S+", header)]
    gaps = [not line[end : end + 1].strip() for end in ends]
    # Padding tells a table from lines of code or prose that happen to be as long as each other.
    is_padded = "  " in header.strip() or len(line.lstrip()) != len(header.lstrip())
    if not (line == header or "  " in line.strip() or (is_padded and all(gaps))):
        return [], start + len(line)
    row, left, indent = [], 0, len(line) - len(line.lstrip())
    for end, is_gap in zip(ends, gaps, strict=True):
        filled = is_gap and line[end - 1 : end].strip()
        # What stands further left in the first cell is the row's label.
        label = 0 if left else line.find("  ", indent, end)
        first = max(left, label) if filled else end
        row.append((start + first, start + end))
        left = end if is_gap else left
    return row, start + len(line)
