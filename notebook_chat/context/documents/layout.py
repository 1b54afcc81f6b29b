"""Headings and tables as Markdown. A PDF has neither, so they are told from where its text is."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_HEADING_SCALE = 1.15  # of the commonest size of type
_LONGEST_HEADING = 120
_MOST_BETWEEN_ROWS = 6  # lines, such as a footer and the next page's header
_MARGIN_LINES = 2


class Cell(NamedTuple):
    text: str
    left: float = 0
    right: float = 0


class Line(NamedTuple):
    """A line of a page, divided at its wide gaps."""

    cells: list[Cell]
    size: float


def table_row(cells: Iterable[str], is_first: bool) -> str:
    # A bar in a cell would shift the columns after it, and with them what is masked.
    texts = [" ".join(cell.replace("|", "¦").split()) for cell in cells]
    return f"| {' | '.join(texts)} |" + f"\n|{'---|' * len(texts)}" * is_first


def page_texts(pages: list[list[Line]]) -> Iterator[str]:
    """The text of each page. A table may run on from one to the next."""
    sizes: Counter[float] = Counter()
    for line in (line for page in pages for line in page if len(line.cells) == 1):
        sizes[line.size] += len(line.cells[0].text)
    least = _HEADING_SCALE * max(sizes, key=sizes.__getitem__, default=0)
    levels = sorted((size for size in sizes if size > least), reverse=True)
    columns: list[Cell] = []
    since_row = 0
    for page in pages:
        texts = []
        for at, (cells, size) in enumerate(page):
            is_first = False
            if len(cells) > 1 and not _placed(cells, columns):
                near = [line.cells for line in page[at : at + 3]]
                widest = max(near, key=len)
                if _placed(cells, widest) and any(_placed(each, widest) for each in near[1:]):
                    columns, is_first = widest, True
            if row := _placed(cells, columns):
                texts.append(table_row(row, is_first))
                since_row = 0
                continue
            text, since_row = "  ".join(cell.text for cell in cells), since_row + 1
            is_heading = size in levels and len(text) <= _LONGEST_HEADING
            texts.append(f"{'#' * min(levels.index(size) + 1, 3)} {text}" if is_heading else text)
            is_inside = _MARGIN_LINES <= at < len(page) - _MARGIN_LINES
            is_prose = sum(_gap(cells[0], each) < 0 for each in columns) > 1
            if (is_inside and (is_heading or is_prose)) or since_row > _MOST_BETWEEN_ROWS:
                columns = []
        yield "\n".join(texts)


def _placed(cells: list[Cell], columns: list[Cell]) -> list[str]:
    """The texts under their columns, with the empty ones; nothing if they are no such row."""
    if not 1 < len(cells) <= len(columns):
        return []
    if len(cells) == len(columns):
        return [cell.text for cell in cells]
    texts = {min(columns, key=lambda column: _gap(cell, column)): cell.text for cell in cells}
    return [texts.get(column, "") for column in columns] if len(texts) == len(cells) else []


def _gap(one: Cell, other: Cell) -> float:
    return max(one.left - other.right, other.left - one.right)
