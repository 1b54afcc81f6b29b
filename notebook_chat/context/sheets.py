"""The table in a grid of cells as people save it: under a title, with gaps and local numbers."""

import re
from typing import Any

from msgspec import Struct

from notebook_chat.values.columns import Column
from notebook_chat.values.secret_tables import row_name, secret_name
from notebook_chat.values.summaries import COLUMNS_LISTED, Table, ends, table_of

Rows = list[list[str]]

_TOP = 30  # rows among which the header is sought
_MISSING = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T][\d:.+Z-]+)?")
_NO_NUMBER = {"-", "?", "–"}
# A leading zero marks a code, not a number.
_NUMBER = (
    r"[-+]?(?:(?:0|[1-9]\d{0,29}|[1-9]\d{0,2}(?:[%s '\xa0\u202f]\d{3}){1,9})(?:[%s]\d*)?"
    r"|[%s]\d+|inf$)"
)
_POINT, _COMMA = (
    (
        re.compile(_NUMBER % (group, mark, mark) + r"(?:[eE][-+]?\d+)?"),
        str.maketrans(mark, ".", f"{group} '\xa0\u202f"),
    )
    for group, mark in (",.", ".,")
)


class Sheet(Struct):
    """One table of a file."""

    table: Table
    height: int
    above: Rows = []  # what stands over the header
    header: list[str] = []  # empty if there is none
    rows: list[list[Any]] | None = None  # all of them, unless they are too many to attach
    name: str = ""


def sheet_of(grid: Rows, decimal_comma: bool = False) -> Sheet:
    """With `decimal_comma`, 1,234 is read as a little over one."""
    grid = [row for row in grid if "".join(row).strip()]
    at = header_row(grid)
    width = max(map(len, grid[at:]), default=0)
    above, rows = grid[:at], grid[at:]
    if width * len(rows) > 10_000_000:
        raise ValueError("its rows are too uneven in length for a table")
    rows = [row + [""] * (width - len(row)) for row in rows]
    has_header = rows and not all(_POINT[0].fullmatch(cell) for cell in rows[0])
    header = [cell.strip() for cell in rows.pop(0)] if has_header else []
    # A heading of two rows may name a secret in either.
    for row in (*above[-1:], *rows[:1]) if header else ():
        header[1 : len(row)] = [row_name(b) or a for a, b in zip(header[1:], row[1:], strict=False)]
    columns = []
    for place in ends(width, COLUMNS_LISTED):
        name = (header[place] if header else "") or f"column {place + 1}"
        columns.append(_column(name, [row[place].strip() for row in rows], decimal_comma))
    table = table_of(columns, width, len(rows))
    table.labelled = True
    return Sheet(table, len(rows), above, header, rows)


def header_row(grid: Rows) -> int:
    """The first row that fills over half of the table's width, and is no `Label: value` line."""
    top = grid[:_TOP]
    filled = [sum(bool(cell.strip()) for cell in row) for row in top]
    for at, row in enumerate(top):
        # pandas leaves the heading of its index empty.
        is_wide = 2 * filled[at] > max(filled) or (len(row) == 2 and not row[0] and row[1])
        if is_wide and not (filled[at] <= 2 and row[0].rstrip().endswith(":")):
            return at
    return 0


def _column(name: str, cells: list[str], decimal_comma: bool) -> Column:
    distinct = set(cells) - _MISSING
    # A secret stays text, as a short number would not be masked.
    figures = set() if secret_name(name) else distinct - _NO_NUMBER
    has_comma = decimal_comma and any("," in cell for cell in distinct)
    for pattern, marks in (_COMMA, _POINT) if has_comma else (_POINT, _COMMA):
        if figures and all(map(pattern.fullmatch, figures)):
            plain = ((cell, cell.translate(marks)) for cell in figures)
            numbers = {cell: int(n) if n.lstrip("+-").isdigit() else float(n) for cell, n in plain}
            return Column(name, "number", list(map(numbers.get, cells)), True, False)
    is_date = bool(distinct) and all(map(_DATE.fullmatch, distinct))
    values = [cell if cell in distinct else None for cell in cells]
    return Column(name, "date" if is_date else "text", values, False, is_date)
