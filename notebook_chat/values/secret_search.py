"""Finding the secrets in variables: under their keys, attributes, columns and labels.

None of the user's code runs. A value is read through the built-in type that it derives from, and
never through its own methods, properties or metaclass.
"""

import re
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from types import (
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any

from notebook_chat.text.secrets import Secrets, learn
from notebook_chat.text.secrets.names import (
    CERTAIN,
    HINTS,
    LONGEST,
    is_odd,
    is_schema_key,
    is_secret,
    name_rank,
    names_secrets,
)
from notebook_chat.values.secret_tables import reader_of

MOST_ITEMS = 60_000
MOST_ROWS = 10_000

_DEEPEST = 12
_OBJECT_DEPTH = 3  # a library's object counts as so many levels, as it may lead anywhere
_TABLE_COST = 300  # items that take as long to read as a table's labels
_LONGEST_LINE = 1000
_SAMPLE = 30
# Packages that are not searched: their objects lead to thousands of others, and hold no login.
_SKIPPED = (
    *("notebook_chat", "IPython", "ipykernel", "ipywidgets", "traitlets", "zmq", "matplotlib"),
    *("numpy", "pandas", "polars", "logging", "threading", "asyncio", "typing"),
)
_MRO = type.__dict__["__mro__"].__get__
_MEMBERS = type.__dict__["__dict__"].__get__
_MODULE_MEMBERS = _MEMBERS(ModuleType)["__dict__"].__get__

Path = tuple[str, ...]
Reader = Callable[["_Search", Any, Path, int], None]

_readers: dict[int, tuple[type, Reader | None]] = {}  # by id, since a metaclass may define a hash
_CHANGED_ITEMS = 240_000  # shared among the variables that may have changed
_LEAST_ITEMS = 200
_ROUTINE_ITEMS = 1500  # of the others, which take turns
_LONGEST_CODE = 20_000


def search_value(
    name: str, value: object, secrets: Secrets, most: int = MOST_ITEMS, holders: Path = ()
) -> int:
    """Adds the secrets in a variable, reading about `most` items. Returns how many it read."""
    search = _Search(secrets, most)
    search.take((*holders, name), value, 0)
    while search.queue and search.left > 0:
        read, item, path, depth = search.queue.popleft()
        with suppress(Exception):  # another thread may change it, or it may be half made
            read(search, item, path, depth)
    return most - search.left


def secret_text(name: str, value: object) -> str:
    """The value as text, if it is a secret under that name; or nothing."""
    kind: type = type(value)
    held: Any = value
    if issubclass(kind, str):
        text = str.__getitem__(held, slice(LONGEST + 1))
    elif kind is bytes:
        text = held[: LONGEST + 1].decode(errors="replace")
    elif kind is int and 10**5 <= held < 10**40 and name_rank(name) == CERTAIN:
        text = str(held)
    else:
        return ""
    return text if is_secret(name, text) else ""


class _Search:
    """The search of one value. It is breadth first, so the top is read whatever lies below."""

    def __init__(self, secrets: Secrets, most: int) -> None:
        self.secrets, self.left = secrets, most
        self.queue: deque[tuple[Reader, Any, Path, int]] = deque()
        self.seen: dict[int, object] = {}

    def take(self, path: Path, value: Any, depth: int, *, listed: bool = False) -> None:
        """Records a secret or queues a container. `listed` means one of several under a name."""
        self.left -= 1
        name, kind = path[-1], type(value)
        if name_rank(name) and (not listed or names_secrets(name)):
            is_known = kind is str and self.secrets.has(value, name)
            if text := value if is_known else secret_text(name, value):
                self.secrets.add(text, name, path[:-1])
                return
        if kind is str:
            if not listed and len(value) < _LONGEST_LINE and _may_be_a_login(value):
                self.left -= 50
                learn(value, self.secrets, path)
        elif depth < _DEEPEST and (read := _reader(kind)) and id(value) not in self.seen:
            self.seen[id(value)] = value
            self.queue.append((read, value, path, depth + 1))

    def entries(self, pairs: Iterable[tuple[Any, Any]], path: Path, depth: int) -> None:
        rest = iter(pairs)
        first = list(islice(rest, _SAMPLE))
        is_schema = (type(key) is str and is_schema_key(key) for key, _ in first)
        by_owner = name_rank(path[-1]) == CERTAIN and not any(is_schema)
        # Half is kept for what lies below these entries.
        for key, value in chain(first, islice(rest, max(self.left // 2, 0))):
            is_named = type(key) is str and not (
                (by_owner and not name_rank(key)) or key in ("value", "default", "_secret_value")
            )
            if is_named:
                self.take((*path, key), value, depth)
            else:
                self.take(path, value, depth, listed=True)

    def mapping(self, value: Any, path: Path, depth: int) -> None:
        self.entries(dict.items(value), path, depth)

    def sequence(self, value: Any, path: Path, depth: int, base: Any) -> None:
        size, most = base.__len__(value), min(max(self.left // 6, _SAMPLE), MOST_ROWS)
        items = list(islice(base.__iter__(value), _SAMPLE))
        if size == 2 and self._pair(items, path):
            return
        if size > _SAMPLE and (names_secrets(path[-1]) or any(_reader(type(i)) for i in items)):
            items = list(islice(base.__iter__(value), most if size <= most else most // 2))
            if size > most and base in (list, tuple):
                items += base.__getitem__(value, slice(-(most // 2), None))
        for item in items:
            self.take(path, item, depth, listed=True)

    def _pair(self, items: list[Any], path: Path) -> bool:
        """Reads two strings as a login, or as a name and its value. Returns whether they are."""
        first, second = items
        if type(first) is not str or type(second) is not str:
            return False
        if path[-1].lower().endswith(("auth", "credentials", "creds", "login")):
            name = "password"
        elif names_secrets(first) and is_odd(second):
            name = first
        else:
            return False
        self.take((*path, name), second, _DEEPEST)
        return True

    def record(self, value: Any, path: Path, depth: int, fields: tuple[str, ...]) -> None:
        self.entries(zip(fields, tuple.__iter__(value), strict=False), path, depth)

    def instance(
        self, value: Any, path: Path, depth: int, slots: dict[str, Any], step: int
    ) -> None:
        pairs: list[Iterable[tuple[Any, Any]]] = []
        for name, slot in slots.items():
            with suppress(AttributeError):  # not set
                held = slot.__get__(value)
                pairs.append(dict.items(held) if name == "__dict__" else [(name, held)])
        self.entries(chain(*pairs), path, depth + step - 1)
        if step == 1:
            self.take(path, type(value), depth)

    def definition(self, value: Any, path: Path, depth: int) -> None:
        """Reads a class or a module of the user's own, since it may be a list of settings."""
        is_module = issubclass(type(value), ModuleType)
        members = _MODULE_MEMBERS(value) if is_module else _MEMBERS(value)
        if _is_own(members.get("__name__" if is_module else "__module__")):
            pairs = ((k, v) for k, v in members.items() if type(k) is str and k[:2] != "__")
            self.entries(pairs, path, depth + 2 * is_module)

    def table(self, value: Any, path: Path, depth: int, parts: Any) -> None:
        most = min(max(self.left, _SAMPLE), MOST_ROWS)
        self.left -= _TABLE_COST
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for name, cells in parts(value, path[-1], most):
                inner = (*path, name)
                for cell in cells:
                    self.take(inner, cell, depth, listed=True)
                if self.left < -MOST_ITEMS:
                    return


def _may_be_a_login(text: str) -> bool:
    """Whether it looks like a URL or a connection string that holds a password."""
    is_url = "://" in text and " " not in text
    if "\n" in text or not (is_url or ";" in text):
        return False
    has_field = "=" in text and any(hint in text.lower() for hint in HINTS)
    return has_field or (is_url and ("@" in text or "hook" in text))


def _is_own(module: object) -> bool:
    """Whether a module of that name is the user's, and not Python's or an installed one."""
    if type(module) is not str or module.partition(".")[0] in _SKIPPED:
        return False
    loaded = sys.modules.get(module)
    file = _MODULE_MEMBERS(loaded).get("__file__") if type(loaded) is ModuleType else None
    if module == "__main__" or type(file) is not str:
        return module == "__main__"
    return "-packages" not in file and module.partition(".")[0] not in sys.stdlib_module_names


def _reader(kind: type) -> Reader | None:
    if id(kind) not in _readers:
        if len(_readers) > 2000:  # a cell that runs again makes its classes anew
            _readers.clear()
        _readers[id(kind)] = kind, _choose_reader(kind)
    return _readers[id(kind)][1]


def _choose_reader(kind: type) -> Reader | None:
    if issubclass(kind, (str, bytes, int, float, FunctionType, MethodType, property)):
        return None
    if issubclass(kind, dict):
        return _Search.mapping
    if issubclass(kind, (type, ModuleType)):
        return _Search.definition
    if parts := reader_of(kind):
        return partial(_Search.table, parts=parts)
    members = {k: v for base in reversed(_MRO(kind)) for k, v in _MEMBERS(base).items()}
    if issubclass(kind, tuple) and type(fields := members.get("_fields")) is tuple:
        return partial(_Search.record, fields=fields)
    for base in (list, tuple, deque, set, frozenset):
        if issubclass(kind, base):
            return partial(_Search.sequence, base=base)
    module = members.get("__module__", "types" if "__dict__" in members else None)
    if type(module) is not str or module.partition(".")[0] in _SKIPPED:
        return None
    slots = {
        name: slot
        for name, slot in members.items()
        if type(slot) is MemberDescriptorType
        or (name == "__dict__" and type(slot) is GetSetDescriptorType)
    }
    step = 1 if _is_own(module) else _OBJECT_DEPTH
    return partial(_Search.instance, slots=slots, step=step) if slots else None


class NamespaceSearch:
    """Searches a namespace again and again, at a small cost each time.

    It reads in full what is new or was named by code that ran, and a little of the rest, since code
    that changes a value nearly always names its variable.
    """

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._ids: dict[str, int] = {}  # not the values, which must be free to go
        self._waiting: list[str] = []

    def search(self, variables: Mapping[str, object], code: str) -> None:
        """Adds the secrets of the variables. `code` is what has run since the last search."""
        values = {name: value for name, value in list(variables.items()) if type(name) is str}
        before, self._ids = self._ids, dict(zip(values, map(id, values.values()), strict=True))
        changed = {name for name, address in self._ids.items() if before.get(name) != address}
        changed.update(values.keys() & re.findall(r"\w+", code[-_LONGEST_CODE:]))
        share = min(max(_CHANGED_ITEMS // max(len(changed), 1), _LEAST_ITEMS), MOST_ITEMS)
        # The order is fixed, since the first name under which a value is found is its label.
        for name in sorted(changed, key=lambda name: (not name_rank(name), name[:1] == "_", name)):
            search_value(name, values[name], self._secrets, share)
        left, unread = _ROUTINE_ITEMS, len(values)
        while left > 0 and unread:
            self._waiting = self._waiting or list(values)
            name, unread = self._waiting.pop(), unread - 1
            if name in values and name not in changed:
                left -= 4 + search_value(name, values[name], self._secrets, _ROUTINE_ITEMS // 3)
