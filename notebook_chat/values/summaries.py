"""The statistics of a table's columns, at a bounded cost and the same in every run."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from heapq import nsmallest
from random import Random
from typing import Any

from msgspec import Struct

from notebook_chat.values.columns import SCALARS, Column

COLUMNS_LISTED = 200
COLUMNS_SHOWN = 30
FIRST_ROWS = 10
LAST_ROWS = 5
WHOLE_UP_TO = 20

# Nanoseconds, as the columns estimate them. A clock would make the text differ between runs.
_BUDGET = 80_000_000
_SAMPLE_BUDGET = 15_000_000
_PROBE = 256
_MOST_SAMPLED = 20_000
_FEW = 20
_COMMONEST = 5


class Summary(Struct):
    rows: int  # that were read
    sample: bool = False  # they are not all
    missing: int = 0
    extent: tuple[Any, ...] = ()  # the least and the greatest
    is_extent_whole: bool = False  # it is of all rows, though the rest is of a sample
    mean: float | None = None
    distinct: int = 0
    commonest: list[tuple[Any, int]] = []


class Table(Struct):
    """All that is told of a table."""

    width: int
    names: list[Any]  # of the listed columns
    kinds: list[str]
    summaries: list[Summary]
    rows: list[list[Any]]  # of the shown columns, after the index
    is_cut: bool  # there are more rows
    index: tuple[str, ...] = ()  # its heading, if there is one
    labelled: bool = False  # a row's first cell may name a secret
    sample: str = ""  # the rows that were read from a file, if not all


def ends(size: int, most: int) -> list[int]:
    """Up to `most` positions: the first, and for a fifth of them the last."""
    return (
        [*range(size)] if size <= most else [*range(most - most // 5), *range(size)[-most // 5 :]]
    )


def shown_rows(height: int) -> list[int]:
    rows = range(height)
    return [*rows] if height <= WHOLE_UP_TO else [*rows[:FIRST_ROWS], *rows[-LAST_ROWS:]]


@lru_cache(maxsize=4)
def spread(size: int, most: int) -> list[int]:
    """A position in each of `most` equal stretches. Fixed steps would be misled by a cycle."""
    if size <= most:
        return [*range(size)]
    random = Random(0).random
    return [int((at + random()) * size / most) for at in range(most)]


def table_of(columns: Sequence[Column], width: int, height: int) -> Table:
    """A table from its listed columns. One that is shown whole needs no statistics."""
    shown = [columns[at] for at in ends(len(columns), COLUMNS_SHOWN)]
    rows = [[column.cell(at) for column in shown] for at in shown_rows(height)]
    is_cut = height > len(rows)
    summaries = summarise(columns, height) if is_cut or width > len(shown) else []
    names, kinds = [each.name for each in columns], [each.kind for each in columns]
    return Table(width, names, kinds, summaries, rows, is_cut)


def summarise(columns: Sequence[Column], height: int) -> list[Summary]:
    """Reads whole the columns that the budget covers, first those that may be classes."""
    summaries = [Summary(height) for _ in columns]
    plans = []
    for at, column in enumerate(columns):
        with suppress(Exception):  # an odd column must not cost the others their statistics
            plans.append((*_plan(column, height), at))
    left = _BUDGET
    for is_varied, cost, is_counted, at in sorted(plans):
        column, rows = columns[at], height
        share = _SAMPLE_BUDGET / len(columns) / (cost + 150)  # picking a row has its price too
        most = min(max(int(share) // 1000 * 1000, _PROBE), _MOST_SAMPLED)
        with suppress(Exception):
            if cost * height <= left or height <= most:
                left = max(left - int(cost * height), 0)
            else:
                column, rows = column.take(spread(height, most)), most
            summary = Summary(rows, rows < height)
            if is_counted:
                _count(column, summary)
            if column.ordered and (is_varied or not is_counted):
                summary.missing, summary.extent, summary.mean = column.extent()
            elif not is_counted:
                summary.missing = column.missing()
            summaries[at] = summary
    return summaries


def _plan(column: Column, height: int) -> tuple[bool, float, bool]:
    """Whether a column has many values, the cost of a row, and whether to count each value."""
    values = column.take(spread(height, _PROBE)).values()
    present = [value for value in values if value is not None]
    if not (column.ordered or set(map(type, present)) <= SCALARS):
        return True, 50, False
    counts = Counter(present)
    # The share of values that were seen once is about the share of rows with an unseen value.
    is_varied = sum(number == 1 for number in counts.values()) > 4
    if column.ordered and (len(counts) > _FEW or is_varied or not column.is_number):
        return True, column.range_cost * (1 if len(present) == len(values) else 5), False
    length = sum(len(each) for each in present if type(each) in (str, bytes)) / _PROBE
    return is_varied, column.count_cost * (30 if is_varied else 1) + length // 8, True


def _count(column: Column, summary: Summary) -> None:
    counts = column.counts()
    summary.distinct, present = len(counts), sum(counts.values())
    summary.missing = summary.rows - present
    is_few = len(counts) <= _FEW
    listed = counts.items() if is_few else (item for item in counts.items() if item[1] > 1)
    # Ties go by value, since a library's own order may differ between runs.
    most = _FEW if is_few else _COMMONEST
    summary.commonest = nsmallest(most, listed, key=lambda item: (-item[1], str(item[0])))
    if column.is_number and counts:
        summary.extent = min(counts), max(counts)
        summary.mean = sum(sorted(float(v) * n for v, n in counts.items())) / present
