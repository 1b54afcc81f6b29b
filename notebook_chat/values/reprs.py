"""A repr that is bounded in size and time, is the same in every run, and never raises."""

import dataclasses
import sys
from array import array
from collections import UserDict, UserList, deque
from collections.abc import Callable, Iterable, MappingView
from itertools import takewhile
from types import MappingProxyType, SimpleNamespace
from typing import Any

from notebook_chat.text.plain import without_addresses
from notebook_chat.text.secrets import Secrets, marker, mask_head
from notebook_chat.values.secret_search import secret_text

_DEEPEST = 8
_MOST_SORTED = 20_000
_SMALL = 100
_MAPPINGS = (dict, MappingProxyType, UserDict)
_CONTAINERS = (*_MAPPINGS, list, tuple, set, frozenset, deque, array, UserList, MappingView)
_BRACKETS: dict[type, str] = {list: "[]", tuple: "()", set: "{}", dict: "{}"}


def short_repr(value: object, limit: int, secrets: Secrets) -> tuple[str, bool]:
    """About `limit` characters at most, masked before any cut; and whether there was a cut."""
    writer = _Writer(limit, secrets)
    return writer.write(value, 0), writer.cut


def hide_if_secret(name: object, value: object, secrets: Secrets) -> object:
    """The value, or a marker in its place if it is a secret by that name."""
    if type(name) is str and (text := secret_text(name, value)) and secrets.hides(text, name):
        return marker(name)
    return value


def is_instance(value: object, module: str, name: str) -> bool:
    """isinstance with no import: a library that is not loaded has made no values."""
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and issubclass(type(value), kind)


def library(value: object) -> set[str]:
    """The top-level packages that define the value's class and its bases."""
    return {str(base.__module__).partition(".")[0] for base in type(value).__mro__}


class _Writer:
    """Writes one repr, and counts down the characters that are left for it."""

    def __init__(self, limit: int, secrets: Secrets) -> None:
        self.left = limit
        self.longest_item = max(limit // 4, 80)
        self.secrets = secrets
        self.open: set[int] = set()
        self.cut = False

    def write(self, value: Any, depth: int) -> str:
        before = self.left
        if id(value) in self.open or depth > _DEEPEST:
            text = "..."
        else:
            self.open.add(id(value))
            try:
                text = self._any(value, depth)
            except (Exception, SystemExit) as error:
                text = f"<{type(value).__name__} whose repr raised {type(error).__name__}>"
            self.open.remove(id(value))
        self.left = before - len(text) - 2
        return text

    def _any(self, value: Any, depth: int) -> str:
        kind = type(value)
        room = max(min(self.left, self.longest_item) if depth else self.left, 20)
        if kind in (float, bool, type(None)):
            return repr(value)
        if kind is int:
            bits = value.bit_length()
            return repr(value) if bits < min(room * 3, 2000) + 64 else f"<int of {bits:,} bits>"
        if kind is str or (issubclass(kind, str) and len(value) > room):
            more = f"... ({len(value):,} characters)" if len(value) > room else ""
            return repr(self._head(value, room)) + more
        if issubclass(kind, bytes | bytearray) and len(value) > room:
            head = self._head(repr(bytes(value[: room * 2 + 200])), room)
            return f"{head}... ({len(value):,} bytes)"
        if (fields := _fields(value)) is not None:
            return f"{kind.__name__}({self._entries(fields.items(), len(fields), depth, '=')})"
        if issubclass(kind, _CONTAINERS) and (_has_stock_repr(kind) or len(value) > _SMALL):
            return self._container(value, depth)
        if library(value) & {"numpy", "pandas", "polars"} and _is_bulky(value):
            return f"<{kind.__name__} of shape {tuple(value.shape)}>"
        text = without_addresses(repr(value)[: room * 2 + 200])
        more = "..." if len(text) > room else ""
        return self._head(text, room) + more

    def _head(self, text: str, room: int) -> str:
        self.cut |= len(text) > room
        return mask_head(text, room, self.secrets)

    def _container(self, value: Any, depth: int) -> str:
        kind, count = type(value), len(value)
        if isinstance(value, _MAPPINGS):
            brackets, inside = "{}", self._entries(value.items(), count, depth, ": ")
        elif isinstance(value, set | frozenset):
            if not count:
                return f"{kind.__name__}()"
            brackets, inside = "{}", self._items(self._in_order(value, depth), count, depth)
        else:
            brackets, inside = _BRACKETS.get(kind, "[]"), self._items(value, count, depth)
        text = brackets[0] + inside + ("," if kind is tuple and count == 1 else "") + brackets[1]
        return text if kind in _BRACKETS else f"{kind.__name__}({text})"

    def _in_order(self, members: Any, depth: int) -> list[Any]:
        """A set's members sorted, since its own order differs between runs; none of a huge set."""
        if len(members) <= _MOST_SORTED and set(map(type, members)) in ({str}, {int}):
            return sorted(members)
        if len(members) > _MOST_SORTED // 10:
            return []
        return sorted(members, key=lambda item: _Writer(200, Secrets()).write(item, depth + 1))

    def _items(self, items: Iterable[Any], count: int, depth: int) -> str:
        return self._join(items, count, lambda item: self.write(item, depth + 1))

    def _entries(self, pairs: Iterable[tuple[Any, Any]], count: int, depth: int, sign: str) -> str:
        def entry(pair: tuple[Any, Any]) -> str:
            name = pair[0] if sign == "=" else self.write(pair[0], depth + 1)
            return f"{name}{sign}{self.write(hide_if_secret(*pair, self.secrets), depth + 1)}"

        return self._join(pairs, count, entry)

    def _join(self, items: Iterable[Any], count: int, write: Callable[[Any], str]) -> str:
        """As many of the `count` items as there is room for, and the number of the rest."""
        parts = [write(item) for item in takewhile(lambda _: self.left > 0, items)]
        if count > len(parts):
            self.cut = True
            parts.append(f"... {count - len(parts):,} more")
        return ", ".join(parts)


def _has_stock_repr(kind: type) -> bool:
    owner = next(base for base in kind.__mro__ if "__repr__" in vars(base))
    return owner.__module__ in ("builtins", "collections", "collections.abc", "array")


def _fields(value: Any) -> dict[str, Any] | None:
    """The fields of a record, unless its author wrote a repr, which may hide some on purpose."""
    kind = type(value)
    if kind is SimpleNamespace:
        fields: dict[str, Any] = vars(value)
        return fields
    if issubclass(kind, tuple) and getattr(kind.__repr__, "__module__", "") == "collections":
        return dict(zip(value._fields, value, strict=True))
    generated = getattr(kind.__repr__, "__wrapped__", None)
    if (
        dataclasses.is_dataclass(kind)
        and generated
        and generated.__code__.co_filename == "<string>"
    ):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(kind) if f.repr}
    return None


def _is_bulky(value: Any) -> bool:
    """Whether it is a table or a large array, whose own repr may have no limit."""
    shape = value.shape if hasattr(type(value), "shape") else ()
    return bool(shape) and (type(value).__name__ != "ndarray" or value.size > _SMALL)
