"""pandas, polars and numpy objects, described through small views of them."""

import sys
from typing import Any

from msgspec.structs import replace

from notebook_chat.text.secrets import Secrets
from notebook_chat.values.columns import Column, NumpyColumn, PandasColumn, PolarsColumn
from notebook_chat.values.content import Content
from notebook_chat.values.format1 import former_schema, former_table, index_heading
from notebook_chat.values.reprs import is_instance, short_repr
from notebook_chat.values.secret_tables import secret_name
from notebook_chat.values.summaries import (
    COLUMNS_LISTED,
    FIRST_ROWS,
    Table,
    ends,
    shown_rows,
    summarise,
    table_of,
)
from notebook_chat.values.table_text import (
    cell_text,
    left_out,
    schema_text,
    summary_text,
    table_text,
)

_ELEMENTS = 400


def describe_table(value: Any, name: str, secrets: Secrets) -> Content | None:
    for module, kind, describe in (
        ("pandas", "DataFrame", _pandas),
        ("pandas", "Series", _pandas),
        ("pandas", "Index", _pandas_index),
        ("polars", "DataFrame", _polars),
        ("polars", "Series", _polars),
        ("polars", "LazyFrame", _polars_lazy),
        ("numpy", "ndarray", _numpy),
    ):
        if is_instance(value, module, kind):
            return describe(f"{module} {type(value).__name__}", value, name, secrets)
    return None


def _content(title: str, value: Any, table: Table, name: str, secrets: Secrets) -> Content:
    own = name.rpartition(".")[2] if len(value.shape) == 1 else ""
    return Content(
        title + table_text(table, secrets, own),
        former=lambda: title + former_table(value, secrets),
        note=left_out(table),
    )


def _pandas(title: str, value: Any, name: str, secrets: Secrets) -> Content:
    frame = value.to_frame() if value.ndim == 1 else value
    height, width = frame.shape
    columns = [_pandas_column(frame.iloc[:, at]) for at in ends(width, COLUMNS_LISTED)]
    table = table_of(columns, width, height)
    pairs = zip(shown_rows(height), table.rows, strict=True)
    rows = [[frame.index[at], *row] for at, row in pairs]
    table = replace(table, rows=rows, index=(index_heading(frame),), labelled=True)
    title += (
        f" of shape {value.shape}\nIndex: {type(value.index).__name__} of {value.index.dtype}\n"
    )
    return _content(title, value, table, name, secrets)


def _pandas_column(series: Any) -> Column:
    if is_instance(series.dtype, "numpy", "dtype") and series.dtype.kind in "biuf":
        return NumpyColumn(series.name, series.to_numpy(), series.dtype)
    return PandasColumn(series.name, series.array, series.dtype)


def _pandas_index(title: str, value: Any, _: str, secrets: Secrets) -> Content:
    first = [cell_text(value[i], secrets) for i in range(min(len(value), COLUMNS_LISTED))]
    more = ", ..." * (len(value) > len(first))
    return Content(
        f"{title} of length {len(value):,}, dtype {value.dtype}\n{', '.join(first)}{more}"
    )


def _polars(title: str, value: Any, name: str, secrets: Secrets) -> Content:
    frame = value.to_frame() if len(value.shape) == 1 else value
    columns = [PolarsColumn(frame.to_series(at)) for at in ends(frame.width, COLUMNS_LISTED)]
    table = table_of(columns, frame.width, frame.height)
    return _content(f"{title} of shape {value.shape}\n", value, table, name, secrets)


def _polars_lazy(title: str, value: Any, _: str, secrets: Secrets) -> Content:
    columns, title = list(value.collect_schema().items()), f"{title}, not collected\n"
    listed = (columns[at] for at in ends(len(columns), COLUMNS_LISTED))
    return Content(
        f"{title}{schema_text(listed, len(columns), secrets)}\n",
        former=lambda: f"{title}{former_schema(columns, len(columns), secrets)}\n",
    )


def _numpy(title: str, value: Any, name: str, secrets: Secrets) -> Content:
    text = title + _corner(value, secrets)
    if value.size <= _ELEMENTS:
        return Content(text)
    if value.dtype.kind not in "biufU" or hasattr(value, "mask"):
        return Content(text, note="sent as its first corner.")
    array = sys.modules["numpy"].asarray(value)
    flat = array.ravel("K") if array.flags.forc else array.flat  # neither is a copy
    (summary,) = summarise([NumpyColumn("", flat, array.dtype)], array.size)
    statistics = summary_text(summary, secret_name(name.rpartition(".")[2]), secrets)
    basis = "a sample" if summary.sample else "all elements"
    return Content(
        f"{text}\nThe whole array has {statistics}",
        former=lambda: text,
        note=f"sent as its first corner, with statistics of {basis}.",
    )


def _corner(value: Any, secrets: Secrets) -> str:
    corner = value
    if value.size > _ELEMENTS:
        # A corner is cut out, since numpy's summary of 6 items an axis is huge with many axes.
        lengths, room = [], _ELEMENTS
        for length in reversed(value.shape):
            lengths.append(max(min(length, FIRST_ROWS, room), 1))
            room //= lengths[-1]
        corner = value[tuple(slice(length) for length in reversed(lengths))]
    if value.dtype.kind in "biufcmM" and not hasattr(value, "mask"):
        numpy = sys.modules["numpy"]
        items = numpy.array2string(numpy.asarray(corner), 200, separator=", ", threshold=_ELEMENTS)
    else:
        items = short_repr(corner.tolist(), _ELEMENTS * 10, secrets)[0]
    title = "" if corner is value else f"Its first corner, of shape {corner.shape}:\n"
    kind = cell_text(str(value.dtype), secrets, 2000)
    return f" of shape {value.shape}, dtype {kind}\n{title}{items}"
