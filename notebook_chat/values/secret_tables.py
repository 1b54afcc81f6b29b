"""The parts of a pandas, polars or numpy object that may hold secrets, read through small views."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

from notebook_chat.text.secrets.names import CERTAIN, is_odd, name_rank, names_secrets

# A name, or none for cells that may hold dicts of their own, and the values.
Part = tuple[str, list[Any]]

_MOST_LABELS = 2000
_NESTED_COLUMNS = 30
_NESTED_ROWS = 20
_MOST_SETTINGS = 200  # rows, in a table whose first column may be names


def reader_of(kind: type) -> Callable[[Any, str, int], Iterator[Part]] | None:
    """The function that gives the parts of such a table, from it, its name and the most rows."""
    for module, name, read in (
        ("pandas", "DataFrame", _pandas_frame),
        ("pandas", "Series", _pandas_series),
        ("polars", "DataFrame", _polars_frame),
        ("polars", "Series", _polars_series),
        ("numpy", "ndarray", _numpy),
    ):
        base = getattr(sys.modules.get(module), name, None)
        if isinstance(base, type) and issubclass(kind, base):
            return read
    return None


def secret_name(label: object) -> str:
    """The label, or the level of it, that names secrets; or nothing."""
    levels: tuple[object, ...] = label if type(label) is tuple else (label,)
    return next((each for each in levels if type(each) is str and names_secrets(each)), "")


def row_name(label: object) -> str:
    """The secret name in a row's label. Only a certain one counts, as labels are often data."""
    name = secret_name(label)
    return name if name_rank(name) == CERTAIN and " " not in name else ""


def _ends(values: Any, most: int, listed: Callable[[Any], list[Any]]) -> list[Any]:
    """The first and the last values, since those are the ones that get printed."""
    if len(values) <= most:
        return listed(values)
    return listed(values[: most // 2]) + listed(values[-(most // 2) :])


def _pandas_values(column: Any, most: int) -> list[Any]:
    """A column's first and last values; none of another library's array, which may run code."""
    values = column.array
    is_stock = type(values).__module__.partition(".")[0] == "pandas"
    return _ends(values, most, lambda part: part.tolist()) if is_stock else []


def _named(index: Any, most: int, name_of: Callable[[object], str]) -> list[tuple[int, str]]:
    """The position and the name of each label in a pandas index that names secrets."""
    labels = index[: min(most, _MOST_LABELS)].tolist() if index.dtype.kind in "OU" else []
    return [(at, name) for at, label in enumerate(labels) if (name := name_of(label))]


def _pandas_index(index: Any, most: int) -> Iterator[Part]:
    for level, label in enumerate(index.names):
        if name := secret_name(label):
            yield name, index[:most].get_level_values(level).tolist()


def _pandas_frame(table: Any, _: str, most: int) -> Iterator[Part]:
    frame = sys.modules["pandas"].DataFrame
    table = table if type(table) is frame else frame(table, copy=False)  # a subclass may run code
    yield from _pandas_index(table.index, most)
    for at, name in _named(table.columns, most, secret_name):
        yield name, _pandas_values(table.iloc[:, at], most)
    for at, name in _named(table.index, most, row_name):
        yield name, _strings(table.iloc[at, :most].tolist())
    kinds = table.dtypes.tolist()[:_NESTED_COLUMNS] if table.shape[1] <= _MOST_LABELS else []
    for at, kind in enumerate(kinds):
        if kind.name == "object":
            yield "", _pandas_values(table.iloc[:, at], _NESTED_ROWS)
    if kinds[1:] and kinds[0].kind in "OU" and len(table) <= _MOST_SETTINGS:
        names = _pandas_values(table.iloc[:, 0], _MOST_SETTINGS)
        yield from _settings(names, lambda at: table.iloc[at, 1:].tolist())


def _pandas_series(series: Any, own: str, most: int) -> Iterator[Part]:
    kind = sys.modules["pandas"].Series
    series = series if type(series) is kind else kind(series, copy=False)
    yield from _pandas_index(series.index, most)
    if name := secret_name(series.name) or secret_name(own):
        # Only strings count, since a count by group has the name of what was counted.
        yield name, _strings(_pandas_values(series, most))
    for at, name in _named(series.index, most, row_name):
        yield name, _strings([series.iloc[at]])
    if series.dtype.name == "object":
        yield "", _pandas_values(series, _NESTED_ROWS)


def _polars_frame(table: Any, _: str, most: int) -> Iterator[Part]:
    frame = sys.modules["polars"].DataFrame
    width, height = frame.width.fget(table), frame.height.fget(table)
    for at in range(min(width, most, _MOST_LABELS)):
        column = frame.to_series(table, at)
        yield from _polars_series(column, "", most)
        if not at and width > 1 and height <= _MOST_SETTINGS:
            yield from _settings(column.to_list(), lambda row: list(frame.row(table, row)[1:]))


def _polars_series(series: Any, own: str, most: int) -> Iterator[Part]:
    kind = sys.modules["polars"].Series
    if type(series) is not kind:
        series = kind.to_frame(series).to_series()
    if name := secret_name(series.name) or secret_name(own):
        yield name, _ends(series, most, kind.to_list)
    elif isinstance(series.dtype, sys.modules["polars"].Struct):
        for field in series.struct.fields:
            yield from _polars_series(series.struct.field(field), "", most)


def _numpy(array: Any, own: str, most: int) -> Iterator[Part]:
    array = sys.modules["numpy"].asarray(array)
    for field in array.dtype.names or ():
        if secret_name(field):
            yield field, array[field].flat[:most].tolist()
    if secret_name(own) and array.dtype.kind in "OUST":
        yield own, array.flat[:most].tolist()


def _strings(values: list[Any]) -> list[Any]:
    return [value for value in values if type(value) is str]


def _settings(names: list[Any], row_at: Callable[[int], list[Any]]) -> Iterator[Part]:
    """The odd cells of rows that begin with a secret name. Words stay, as the name may be data."""
    for at, label in enumerate(names):
        if name := row_name(label):
            yield name, [cell for cell in _strings(row_at(at)) if is_odd(cell)]
