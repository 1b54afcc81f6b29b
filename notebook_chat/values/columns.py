"""One column of a list, numpy, pandas, polars or Arrow, behind the same few methods."""

import sys
from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

SCALARS = {str, bytes, bool, int, float, Decimal, date, datetime, time, timedelta}

Extent = tuple[int, tuple[Any, ...], float | None]  # missing values, least and greatest, mean


class Column:
    """A list, with None for what is missing. Nothing here copies more than a slice of the data."""

    # About how many nanoseconds a row takes, for `extent` and for `counts` of a few values.
    range_cost: float = 0
    count_cost: float = 0

    def __init__(self, name: Any, kind: str, data: Any, is_number: bool, is_time: bool) -> None:
        self.name, self.kind, self.data = name, kind, data
        self.is_number, self.ordered = is_number, is_number or is_time

    def cell(self, at: int) -> Any:
        return self.data[at]

    def take(self, positions: list[int]) -> "Column":
        part = object.__new__(type(self))
        vars(part).update(vars(self), data=self._taken(positions))
        return part

    def _taken(self, positions: list[int]) -> Any:
        return [self.data[at] for at in positions]

    def values(self) -> list[Any]:
        return list(self.data)

    def missing(self) -> int:
        return self.values().count(None)

    def counts(self) -> dict[Any, int]:
        """How often each value occurs, without the missing ones."""
        return Counter(value for value in self.data if value is not None)

    def extent(self) -> Extent:
        values = [value for value in self.data if value is not None]
        mean = sum(values) / len(values) if self.is_number and values else None
        return self.missing(), (min(values), max(values)) if values else (), mean

    def _slices(self, size: int) -> Iterator[Any]:
        return (self.data[at : at + size] for at in range(0, len(self.data), size))


class NumpyColumn(Column):
    """Numbers, booleans or strings in one dimension."""

    def __init__(self, name: Any, data: Any, dtype: Any) -> None:
        super().__init__(name, str(dtype), data, dtype.kind in "iuf", False)
        apart = 0 if getattr(data, "strides", ()) == (dtype.itemsize,) else 10
        self.range_cost = apart + (0.9 if dtype == "float64" else 1.2)
        self.count_cost = apart + {"f": 10, "U": 100}.get(dtype.kind, 2.5)

    def _taken(self, positions: list[int]) -> Any:
        return self.data[positions]

    def values(self) -> list[Any]:
        return [value if value == value else None for value in self.data.tolist()]

    def counts(self) -> dict[Any, int]:
        numpy, counts = sys.modules["numpy"], Counter[Any]()
        for part in self._slices(50_000):
            if part.dtype.kind in "biu" and part.min() >= 0 and part.max() < 5000:
                numbers = numpy.bincount(part.astype("intp", copy=False))
                values = numbers.nonzero()[0]
                values, numbers = values.astype(part.dtype), numbers[values]
            else:
                values, numbers = numpy.unique(part[part == part], return_counts=True)
            counts.update(dict(zip(values.tolist(), numbers.tolist(), strict=True)))
        return counts

    def extent(self) -> Extent:
        present, total, edges = 0, 0.0, []
        for part in self._slices(50_000):
            part = sys.modules["numpy"].ascontiguousarray(part)
            if (low := part.min()) != low:
                part = part[part == part]
                low = part.min() if len(part) else None
            if low is not None:
                edges += [low.item(), part.max().item()]
                present, total = present + len(part), total + float(part.sum(dtype="float64"))
        if not present:
            return len(self.data), (), None
        return len(self.data) - present, (min(edges), max(edges)), total / present


class PandasColumn(Column):
    """Any other array of pandas: strings, objects, categories, times and nullable numbers."""

    range_cost = 6

    def __init__(self, name: Any, data: Any, dtype: Any) -> None:
        super().__init__(name, str(dtype), data, dtype.kind in "iuf", dtype.kind in "mM")
        self.count_cost = 2.5 if self.kind == "category" else 20

    def _taken(self, positions: list[int]) -> Any:
        return self.data.take(positions)

    def values(self) -> list[Any]:
        if self.kind == "category":  # its values may be of any class, such as intervals
            return [code if code >= 0 else None for code in self.data.codes.tolist()]
        pairs = zip(self.data.tolist(), self.data.isna().tolist(), strict=True)
        return [None if is_missing else value for value, is_missing in pairs]

    def missing(self) -> int:
        return sum(int(part.isna().sum()) for part in self._slices(250_000))

    def counts(self) -> dict[Any, int]:
        if self.kind == "category":
            codes, names = self.data.codes, self.data.categories
            numbers = NumpyColumn("", codes, codes.dtype).counts()
            numbers.pop(-1, None)
            return dict(zip(names.take(list(numbers)).tolist(), numbers.values(), strict=True))
        counts = Counter[Any]()
        for part in self._slices(500_000):
            found = sys.modules["pandas"].Series(part, dtype=self._dtype, copy=False)
            found = found.value_counts(sort=False)
            counts.update(dict(zip(found.index.tolist(), found.tolist(), strict=True)))
        return counts

    @property
    def _dtype(self) -> Any:
        return object if self.kind == "object" else None  # else pandas would convert strings

    def extent(self) -> Extent:
        series, missing = sys.modules["pandas"].Series(self.data, copy=False), self.missing()
        if missing == len(series):
            return missing, (), None
        mean = float(series.mean()) if self.is_number else None
        return missing, (series.min(), series.max()), mean


class PolarsColumn(Column):
    range_cost = 2.5

    def __init__(self, data: Any) -> None:
        kind = data.dtype
        super().__init__(data.name, str(kind), data, kind.is_numeric(), kind.is_temporal())
        self.count_cost = 4 if kind.is_integer() else 20

    def _taken(self, positions: list[int]) -> Any:
        return self.data.gather(positions)

    def _present(self) -> Any:
        """NaN is missing too, as it is in pandas."""
        has_nan = self.data.dtype.is_float() and self.data.is_nan().any()
        return self.data.fill_nan(None) if has_nan else self.data

    def values(self) -> list[Any]:
        # A nested value may be huge, and only its being there matters.
        return [()] if self.data.dtype.is_nested() else list(self._present().to_list())

    def missing(self) -> int:
        return int(self.data.null_count())

    def counts(self) -> dict[Any, int]:
        rows = self._present().to_frame("value").group_by("value").len().rows()
        return {value: number for value, number in rows if value is not None}

    def extent(self) -> Extent:
        data = self._present()
        if data.null_count() == len(data):
            return len(data), (), None
        return data.null_count(), (data.min(), data.max()), data.mean() if self.is_number else None


class ArrowColumn(Column):
    """A column of a Parquet file."""

    count_cost = 1  # understated, since a file may take longer than a variable

    def __init__(self, name: str, data: Any) -> None:
        types, kind = sys.modules["pyarrow"].types, data.type
        is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)
        super().__init__(name, str(kind), data, is_number, types.is_temporal(kind))
        self._compute = sys.modules["pyarrow.compute"]
        if types.is_duration(kind):  # its type names the unit
            self.data, self.is_number = data.cast("int64"), True
        elif types.is_floating(kind):
            data = data.cast("float64")
            self.data = self._compute.if_else(self._compute.is_nan(data), None, data)
        elif types.is_dictionary(kind):
            self.data = data.cast(kind.value_type)

    def cell(self, at: int) -> Any:
        return self._plain(self.data[at])

    def _plain(self, scalar: Any) -> Any:
        """Times are given as text, since Python's own cannot hold all of them."""
        return (scalar.cast("string") if self.ordered and not self.is_number else scalar).as_py()

    def values(self) -> list[Any]:
        return list(map(self._plain, self.data))

    def _taken(self, positions: list[int]) -> Any:
        return self.data.take(positions)

    def missing(self) -> int:
        return int(self.data.null_count)

    def counts(self) -> dict[Any, int]:
        values, numbers = self.data.drop_null().value_counts().flatten()
        return dict(zip(values.to_pylist(), numbers.to_pylist(), strict=True))

    def extent(self) -> Extent:
        if self.missing() == len(self.data):
            return self.missing(), (), None
        edges = tuple(map(self._plain, self._compute.min_max(self.data).values()))
        floats = self.data.cast("float64", safe=False) if self.is_number else None
        mean = None if floats is None else self._compute.mean(floats).as_py()
        return self.missing(), edges, mean
