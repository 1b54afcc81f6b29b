"""What Tab offers for a half-typed mention."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from itertools import islice

from notebook_chat.context.files import find_path
from notebook_chat.context.parser import RUN, without_code
from notebook_chat.context.variables import look_up

_KEYWORDS = ("error", "notebook", "out", "outputs", "plot")
_SHELL_NAMES = ("In", "Out", "exit", "get_ipython", "open", "quit")
_MOST = 500


def complete_mention(
    text_before_cursor: str, namespace: Mapping[str, object]
) -> tuple[str, list[str]] | None:
    """The mention so far and its completions, all with their `@`; None outside a mention."""
    if "@" not in text_before_cursor:
        return None
    tail = without_code(text_before_cursor)[-1000:]
    match = re.search(rf"""@(?<![A-Za-z0-9]@)(?:("[^"\n]*|'[^'\n]*)|({RUN})?)\Z""", tail)
    if not match:
        return None
    if match[1] is not None:
        return match[0], [_quoted(path, match[1][0]) for path in _paths(match[1][1:])]
    typed = match[2] or ""
    paths = (f"@{path}" if re.fullmatch(RUN, path) else _quoted(path) for path in _paths(typed))
    return match[0], list(dict.fromkeys([*(f"@{n}" for n in _names(typed, namespace)), *paths]))


def _names(typed: str, namespace: Mapping[str, object]) -> list[str]:
    owner, dot, start = typed.rpartition(".")
    if not dot:
        variables = (name for name in namespace if name not in _SHELL_NAMES)
        return _matching(variables, start, hidden="_") + _matching(_KEYWORDS, start, hidden="_")
    try:
        attributes = dir(look_up(owner, namespace))
    except Exception:  # __dir__ is the user's code
        return []
    return [f"{owner}.{name}" for name in _matching(attributes, start, hidden="_")]


def _paths(typed: str) -> list[str]:
    start = os.path.basename(typed)
    folder, start = typed.removesuffix(start), _as_typed(start)
    try:
        with os.scandir(find_path(folder or ".")) as entries:
            found = (entry for entry in entries if _as_typed(entry.name).startswith(start))
            names = [_as_typed(e.name) + "/" * e.is_dir() for e in islice(found, _MOST)]
    except (OSError, ValueError):
        return []
    return [folder + name for name in _matching(names, start, hidden=".")]


def _as_typed(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\u202f", " ")


def _matching(names: Iterable[object], start: str, hidden: str) -> list[str]:
    found = (name for name in names if isinstance(name, str) and name.startswith(start))
    return sorted(name for name in found if start or not name.startswith(hidden))[:_MOST]


def _quoted(path: str, quote: str = '"') -> str:
    """The path as a quoted mention. A folder's quote stays open, for the next Tab."""
    return f"@{quote}{path}{'' if path.endswith('/') else quote}"
