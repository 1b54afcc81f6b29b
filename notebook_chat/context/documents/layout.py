"""Headings and tables as Markdown. A PDF has neither, so they are told from where its text is."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import takewhile
from typing import NamedTuple

_HEADING_SCALE = 1.15  # of the commonest size of type
_LONGEST_HEADING = 120
_MOST_BETWEEN_ROWS = 6  # lines, such as a footer and the next page's header
_HEADER_LINES = 2


class Cell(NamedTuple):
    text: str
    left: float = 0
    right: float = 0


class Line(NamedTuple):
    """A line of a page, divided at its wide gaps."""

    cells: list[Cell]
    size: float
    in_margin: bool = False


def table_row(cells: Iterable[str], is_first: bool) -> str:
    # A bar in a cell would shift the columns after it, and with them what is masked.
    texts = [" ".join(cell.replace("|", "¦").split()) for cell in cells]
    return f"| {' | '.join(texts)} |" + f"\n|{'---|' * len(texts)}" * is_first


def page_texts(pages: list[list[Line]]) -> Iterator[str]:
    """The text of each page. A table may run on from one to the next."""
    levels = _heading_sizes(pages)
    margins = Counter(_unnumbered(line) for page in pages for line in page if line.in_margin)
    columns: list[Cell] = []
    since_row = 0
    for page in pages:
        texts = []
        for at, line in enumerate(page):
            cells, is_first = line.cells, False
            is_running = line.in_margin and margins[_unnumbered(line)] > 1  # a header or a footer
            row = _placed(cells, columns)
            if not row and len(cells) > 1 and (columns_here := _columns(page, at)):
                columns, row, is_first = columns_here, _placed(cells, columns_here), True
            # A lone cell is in the table if it goes on with a row, as after one that wraps.
            is_apart = len(cells) == 1 and (since_row or any(row[:1]))
            if row and not is_apart and (all(row) or is_first or not is_running):
                texts.append(table_row(row, is_first))
                since_row = 0
                continue
            text, since_row = "  ".join(cell.text for cell in cells), since_row + 1
            level = levels.get(line.size, 0) * (len(text) <= _LONGEST_HEADING)
            texts.append(f"{'#' * level} {text}".lstrip())
            is_body = at >= _HEADER_LINES and not line.in_margin
            if (is_body and (level or not row)) or since_row > _MOST_BETWEEN_ROWS:
                columns = []
        yield "\n".join(texts)


def _heading_sizes(pages: list[list[Line]]) -> dict[float, int]:
    """The level of heading for each size of type that is larger than the prose."""
    sizes: Counter[float] = Counter()
    for line in (line for page in pages for line in page if len(line.cells) == 1):
        sizes[line.size] += len(line.cells[0].text)
    least = _HEADING_SCALE * max(sizes, key=sizes.__getitem__, default=0)
    larger = sorted((size for size in sizes if size > least), reverse=True)
    return {size: min(level, 3) for level, size in enumerate(larger, 1)}


def _unnumbered(line: Line) -> str:
    return re.sub(r"\b\d{1,4}\b", "", " ".join(cell.text for cell in line.cells))


def _columns(page: list[Line], at: int) -> list[Cell]:
    """The columns of the table that a line begins, if it does."""
    near: Iterable[list[Cell]] = (line.cells for line in page[at : at + _MOST_BETWEEN_ROWS])
    near = takewhile(lambda cells: len(cells) > 1 or _placed(cells, page[at].cells), near)
    first, *rest = rows = [cells for cells in near if len(cells) > 1][:3]
    widest = max(rows, key=len)
    return widest if _placed(first, widest) and any(_placed(row, widest) for row in rest) else []


def _placed(cells: list[Cell], columns: list[Cell]) -> list[str]:
    """The texts under their columns, with the empty ones; nothing if they are no such row."""
    if len(cells) == len(columns):
        return [cell.text for cell in cells]
    if len(cells) > len(columns) or sum(_gap(cells[0], each) < 0 for each in columns) > 1:
        return []
    texts = {min(columns, key=partial(_distance, cell)): cell.text for cell in cells}
    return [texts.get(column, "") for column in columns] if len(texts) == len(cells) else []


def _distance(one: Cell, other: Cell) -> float:
    """How far they are from sharing a left edge, a right edge or a middle."""
    left, right = one.left - other.left, one.right - other.right
    return min(abs(left), abs(right), abs(left + right) / 2)


def _gap(one: Cell, other: Cell) -> float:
    return max(one.left - other.right, other.left - one.right)
