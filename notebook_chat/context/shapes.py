"""The shapes and columns of the tables and arrays that a failing line names. No values."""

import inspect
import linecache
import re
import traceback
from contextlib import suppress
from itertools import islice
from types import TracebackType
from typing import Any

_MOST_NAMES = 10
_MOST_COLUMNS = 100
_LIBRARIES = {"pandas", "polars", "numpy", "scipy", "torch", "tensorflow", "jax", "jaxlib"}


def shapes_in(error: BaseException) -> str:
    """A line for each, from the failing lines of the notebook's own code, innermost first."""
    places, place = [], error.__traceback__
    while place:
        if place.tb_frame.f_globals.get("__name__") == "__main__":
            places.append(place)
        place = place.tb_next
    lines: dict[str, None] = {}
    for place in reversed(places[-_MOST_NAMES:]):
        frame = place.tb_frame
        where = "" if frame.f_code.co_name[0] == "<" else f" in {frame.f_code.co_name}()"
        for name, value in _named(place):
            with suppress(Exception):  # no odd value may fail the user's cell
                lines[f"{name}{where} is {_shape(value)}"] = None
    return "\n".join(islice(lines, _MOST_NAMES))


def _named(place: TracebackType) -> list[tuple[str, Any]]:
    """The tables and arrays on a line. Attributes are read without running any property."""
    frame, found = place.tb_frame, []
    # From Python 3.11 on, the end of an expression that spans lines is known.
    last = getattr(traceback.extract_tb(place, 1)[0], "end_lineno", None) or place.tb_lineno
    code = "".join(linecache.getlines(frame.f_code.co_filename)[place.tb_lineno - 1 : last])
    for dotted in dict.fromkeys(re.findall(r"""(?<![\w.'"])[^\W\d][\w.]*""", code[:5000])):
        name, *attributes = dotted.split(".")
        value = frame.f_locals.get(name, frame.f_globals.get(name))
        while attributes and not _has_shape(value):
            name += f".{attributes[0]}"
            value = inspect.getattr_static(value, attributes.pop(0), None)
        if _has_shape(value):
            found.append((name, value))
    return found


def _has_shape(value: object) -> bool:
    libraries = {str(base.__module__).partition(".")[0] for base in type(value).__mro__}
    return bool(libraries & _LIBRARIES) and hasattr(type(value), "shape")


def _shape(value: Any) -> str:
    text = f"a {type(value).__name__} of shape {tuple(value.shape)}"
    if not hasattr(type(value), "columns"):
        return f"{text}, dtype {_kind(value.dtype)}"
    pairs = islice(zip(value.columns, value.dtypes, strict=True), _MOST_COLUMNS)
    entries = [f"{name!r:.100} ({_kind(kind)})" for name, kind in pairs]
    more: int = value.shape[1] - len(entries)
    return f"{text}, columns {', '.join(entries)}" + f" and {more:,} more" * (more > 0)


def _kind(dtype: object) -> str:
    return str(dtype).partition("(")[0][:100]  # the brackets of an Enum list its values
