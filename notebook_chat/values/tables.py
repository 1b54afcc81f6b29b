"""Shape, types and first rows of pandas, polars and numpy objects, read through small views."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from notebook_chat.text.secrets import Secrets, mask_head
from notebook_chat.values.content import Content
from notebook_chat.values.reprs import hide_if_secret, library, short_repr
from notebook_chat.values.secret_tables import row_name, secret_name

_ROWS = 10
_WHOLE_UP_TO = 20
_COLUMNS_LISTED = 200
_COLUMNS_SHOWN = 30
_CELL = 100
_ELEMENTS = 400
_CELLS_COUNTED = 5_000_000  # each has to be read, to know if it is missing
_SLICE = 250_000


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance with no import: a library that is not loaded has made no values."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and issubclass(type(value), kind)


def describe_table(value: Any, secrets: Secrets) -> Content | None:
    for module, name, describe in (
        ("pandas", "DataFrame", _pandas),
        ("pandas", "Series", _pandas),
        ("pandas", "Index", _pandas_index),
        ("polars", "DataFrame", _polars),
        ("polars", "Series", _polars),
        ("polars", "LazyFrame", _polars_lazy),
        ("numpy", "ndarray", _numpy),
    ):
        if is_instance(value, module, name):
            return Content(f"{module} {type(value).__name__}{describe(value, secrets)}")
    return None


def _pandas(value: Any, secrets: Secrets) -> str:
    width = value.shape[1] if value.ndim == 2 else 1
    counted = value.iloc[: _rows_counted(width)]
    head = counted.iloc[: _rows_shown(len(value))]
    head = head.to_frame() if value.ndim == 1 else head.iloc[:, :_COLUMNS_LISTED]
    names = list(head.columns)
    index_name = ", ".join(str(name) for name in head.index.names if name is not None)
    columns = [head.iloc[:, i].array for i in range(min(len(names), _COLUMNS_SHOWN))]
    rows = [[head.index[i], *(column[i] for column in columns)] for i in range(len(head))]
    whole = (counted if value.ndim == 1 else counted.iloc[:, i] for i in range(len(names)))
    gaps = ((name, _pandas_gaps(each.array)) for name, each in zip(names, whole, strict=True))
    return (
        f" of shape {value.shape}\n"
        f"Index: {type(value.index).__name__} of {value.index.dtype}\n"
        + _schema(zip(names, head.dtypes, strict=True), width, secrets)
        + _missing(gaps, len(counted), len(value), secrets)
        + _rows(
            [index_name or "(index)", *names[:_COLUMNS_SHOWN]],
            rows,
            len(value),
            secrets,
            labelled=True,
        )
    )


def _pandas_gaps(column: Any) -> int:
    """The number of missing values, counted in slices since the test takes a byte a row."""
    return sum(int(column[at : at + _SLICE].isna().sum()) for at in range(0, len(column), _SLICE))


def _pandas_index(value: Any, secrets: Secrets) -> str:
    first = [_cell(value[i], secrets) for i in range(min(len(value), _COLUMNS_LISTED))]
    more = ", ..." * (len(value) > len(first))
    return f" of length {len(value):,}, dtype {value.dtype}\n{', '.join(first)}{more}"


def _polars(value: Any, secrets: Secrets) -> str:
    table = value.to_frame() if len(value.shape) == 1 else value
    counted = table.head(_rows_counted(table.width))
    listed = [counted.to_series(i) for i in range(min(table.width, _COLUMNS_LISTED))]
    shown = listed[:_COLUMNS_SHOWN]
    rows = [[column[i] for column in shown] for i in range(_rows_shown(len(table)))]
    gaps = ((column.name, _polars_gaps(column)) for column in listed)
    return (
        f" of shape {value.shape}\n"
        + _schema(((column.name, column.dtype) for column in listed), table.width, secrets)
        + _missing(gaps, len(counted), len(value), secrets)
        + _rows([column.name for column in shown], rows, len(value), secrets)
    )


def _polars_gaps(column: Any) -> int:
    """The number of missing values. NaN counts too, as it does in pandas."""
    return int(column.null_count() + (column.is_nan().sum() if column.dtype.is_float() else 0))


def _polars_lazy(value: Any, secrets: Secrets) -> str:
    columns = list(value.collect_schema().items())
    return ", not collected\n" + _schema(columns[:_COLUMNS_LISTED], len(columns), secrets)


def _numpy(value: Any, secrets: Secrets) -> str:
    corner = value
    if value.size > _ELEMENTS:
        # A corner is cut out, since numpy's summary of 6 items an axis is huge with many axes.
        lengths, room = [], _ELEMENTS
        for length in reversed(value.shape):
            lengths.append(max(min(length, _ROWS, room), 1))
            room //= lengths[-1]
        corner = value[tuple(slice(length) for length in reversed(lengths))]
    if value.dtype.kind in "biufcmM" and not hasattr(value, "mask"):
        numpy = sys.modules["numpy"]
        items = numpy.array2string(numpy.asarray(corner), 200, separator=", ", threshold=_ELEMENTS)
    else:
        items = short_repr(corner.tolist(), _ELEMENTS * 10, secrets)[0]
    title = "" if corner is value else f"Its first corner, of shape {corner.shape}:\n"
    return (
        f" of shape {value.shape}, dtype {_cell(str(value.dtype), secrets, 2000)}\n{title}{items}"
    )


def _rows_shown(count: int) -> int:
    return count if count <= _WHOLE_UP_TO else _ROWS


def _rows_counted(width: int) -> int:
    return _CELLS_COUNTED // max(min(width, _COLUMNS_LISTED), 1)


def _schema(columns: Iterable[tuple[object, object]], width: int, secrets: Secrets) -> str:
    entries = [
        f"{short_repr(name, _CELL, secrets)[0]}: {_cell(str(kind), secrets)}"
        for name, kind in columns
    ]
    more = f", ... {width - len(entries):,} more" if width > len(entries) else ""
    return f"Columns: {', '.join(entries)}{more}\n"


def _missing(gaps: Iterable[tuple[object, int]], counted: int, count: int, secrets: Secrets) -> str:
    """The line that counts missing values, for a table whose rows are not all shown."""
    if count <= _WHOLE_UP_TO:
        return ""
    entries = [f"{short_repr(name, _CELL, secrets)[0]}: {gap:,}" for name, gap in gaps if gap]
    where = f" in the first {counted:,} rows" if counted < count else ""
    return f"Missing values{where}: {', '.join(entries) or 'none in these columns'}\n"


def _rows(
    names: list[object],
    rows: Sequence[list[object]],
    count: int,
    secrets: Secrets,
    labelled: bool = False,
) -> str:
    """The rows as text, with secrets masked. With `labelled`, a row's first cell is its label."""
    lines = [f"First {len(rows)} rows:" if len(rows) < count else "All rows:"]
    lines.append(" | ".join(_cell(name, secrets) for name in names))
    columns = list(map(secret_name, names))
    for row in rows:
        label = row_name(row[0]) if row and labelled else ""
        cells = (
            hide_if_secret(column or (label if at and type(cell) is str else ""), cell, secrets)
            for at, (column, cell) in enumerate(zip(columns, row, strict=True))
        )
        lines.append(" | ".join(_cell(cell, secrets) for cell in cells))
    return "\n".join(lines)


def _cell(value: Any, secrets: Secrets, limit: int = _CELL) -> str:
    if is_instance(value, "polars", "Series"):
        value = [*value.head(limit)]
    elif is_instance(value, "numpy", "generic") or library(value) & {"datetime", "decimal"}:
        value = str(value).removesuffix(" 00:00:00")
    if isinstance(value, str):
        head = mask_head(value, limit, secrets) + "..." * (len(value) > limit)
        # Quotes show what would be invisible, or be taken for the table's own layout.
        is_plain = head and head.isprintable() and head == head.strip() and "|" not in head
        return head if is_plain else repr(head)
    return short_repr(value, limit, secrets)[0].replace("\n", " ")
