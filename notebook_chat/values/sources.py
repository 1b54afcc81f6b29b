"""The source of functions and classes, those defined in cells included."""

import ast
import inspect
import linecache
import os
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from notebook_chat.text.plain import without_addresses
from notebook_chat.text.secrets import Secrets, mask_head
from notebook_chat.values.content import Content

_LONGEST = 30_000


def describe_code(value: Any, secrets: Secrets) -> Content | None:
    if inspect.ismodule(value):
        return Content(f"module {value.__name__} {vars(value).get('__version__', '')}".strip())
    is_wrapper = callable(value) and "__wrapped__" in getattr(value, "__dict__", ())
    if not (inspect.isroutine(value) or inspect.isclass(value) or is_wrapper):
        return None
    text = _source(value) or _outline(value)
    clipped = len(text) > _LONGEST
    return Content(mask_head(text, _LONGEST, secrets) + "..." * clipped, clipped=clipped)


def _source(value: Any) -> str:
    try:
        return textwrap.dedent(inspect.getsource(value)).rstrip()
    except (OSError, TypeError):
        is_from_cell = inspect.isclass(value) and value.__module__ == "__main__"
        return _class_in_cells(value) if is_from_cell else ""


def _outline(value: Any) -> str:
    signature = "(...)"
    with suppress(ValueError, TypeError):
        signature = without_addresses(str(inspect.signature(value)))
    kind = "class" if inspect.isclass(value) else "function"
    return f"{kind} {value.__name__}{signature}, no source\n{inspect.getdoc(value) or ''}".strip()


def _class_in_cells(kind: type) -> str:
    """The newest definition in a cell that fits the class best, since a class records no cell."""
    method_files = {f.__code__.co_filename for f in vars(kind).values() if inspect.isfunction(f)}
    best, source = (False, -1), ""
    for file, lines, node in _definitions(kind.__name__):
        score = (file in method_files, _members_in_common(node, kind))
        if score >= best and score[1] >= 0:
            first = node.decorator_list[0].lineno if node.decorator_list else node.lineno
            best, source = score, "".join(lines[first - 1 : node.end_lineno])
    return textwrap.dedent(source).rstrip()


def _definitions(name: str) -> Iterator[tuple[str, list[str], ast.ClassDef]]:
    for file, entry in list(linecache.cache.items()):
        # Cells are the entries with no modification time, or in IPython 7 with no file.
        if len(entry) != 4 or (entry[1] is not None and os.path.exists(file)):
            continue
        if f"class {name}" in (text := "".join(entry[2])):
            with suppress(SyntaxError):
                for node in ast.walk(ast.parse(text)):
                    if isinstance(node, ast.ClassDef) and node.name == name:
                        yield file, entry[2], node


def _members_in_common(node: ast.ClassDef, kind: type) -> int:
    """-1 if the definition has a member that the class lacks, or another constant."""
    members = {**dict.fromkeys(getattr(kind, "__annotations__", ())), **vars(kind)}
    count = 0
    for statement in node.body:
        match statement:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
                if name.startswith("_"):
                    continue
                actual = members.get(name)
                written = value.value if isinstance(value, ast.Constant) else None
                if name not in members or (type(actual) is type(written) and actual != written):
                    return -1
                count += 1
    return count
