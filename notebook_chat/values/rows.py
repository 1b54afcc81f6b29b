"""Tables, series and lists as rows: reading their cells, and making a table of the same kind."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from notebook_chat.errors import ChatError
from notebook_chat.values.reprs import is_instance

_SCALARS = {str, int, float, bool, type(None)}


def is_missing(value: object) -> bool:
    if isinstance(value, float) or is_instance(value, "numpy", "floating"):
        return value != value
    return value is None or type(value).__name__ in ("NAType", "NaTType")


class Rows:
    """The rows of a pandas or polars table or series, or of a list.

    A list of dicts has their keys as columns. A series or any other list has one column.
    """

    def __init__(self, source: Any, name: str) -> None:
        self._source, self.name = source, name
        kinds = ((each, kind) for each in ("pandas", "polars") for kind in ("DataFrame", "Series"))
        self._library, kind = next((each for each in kinds if is_instance(source, *each)), ("", ""))
        if not (kind or isinstance(source, list | tuple)):
            raise ChatError(
                f"{name} is a {type(source).__name__}, which has no rows to ask about.\n"
                "Give a pandas or polars table or series, or a list."
            )
        self.count = len(source)
        are_dicts = not kind and source and all(isinstance(row, Mapping) for row in source)
        self.is_table = kind == "DataFrame" or bool(are_dicts)
        self.labels: list[Any]  # of the columns
        if are_dicts:
            self.labels = list(dict.fromkeys(key for row in source for key in row))
        elif self.is_table:
            self.labels = list(source.columns)
        else:
            self.labels = [name if not kind or source.name in (None, "") else source.name]

    def column(self, position: int) -> list[Any]:
        source = self._source
        if not self._library:
            label = self.labels[position]
            return [row.get(label) for row in source] if self.is_table else list(source)
        if self.is_table:
            is_pandas = self._library == "pandas"
            source = source.iloc[:, position] if is_pandas else source.to_series(position)
        return list(source.to_list())

    def index(self) -> list[Any]:
        """The labels of the rows, where those may be names."""
        is_named = self._library == "pandas" and self._source.index.dtype.kind in "OU"
        return list(self._source.index) if is_named else []

    def table_of(self, columns: Mapping[str, Sequence[Any]]) -> Any:
        """A table of the same kind, order and index. For a list, that is a list of dicts."""
        if not self._library:
            rows = zip(*columns.values(), strict=True)
            return [dict(zip(columns, row, strict=True)) for row in rows]
        library = sys.modules[self._library]
        make = _pandas_column if self._library == "pandas" else _polars_column
        table = library.DataFrame({name: make(library, each) for name, each in columns.items()})
        return table.set_axis(self._source.index) if self._library == "pandas" else table


def _pandas_column(pandas: Any, values: Sequence[Any]) -> Any:
    """Takes a type that has missing values, so that one failed row makes no int a float."""
    kinds = set(map(type, values))
    if kinds <= {str, type(None)}:
        return pandas.array(values, dtype="string")
    return pandas.array(values) if kinds <= _SCALARS else pandas.Series(values, dtype=object)


def _polars_column(polars: Any, values: Sequence[Any]) -> Any:
    if all(value is None for value in values):
        return polars.Series(values, dtype=polars.String)
    try:
        return polars.Series(values)
    except (TypeError, ValueError, OverflowError, polars.exceptions.PolarsError):
        return polars.Series(values, dtype=polars.Object)  # no type of its own holds them all
