"""Code as its top-level statements, with the names that each reads and binds."""

import ast
import dis
import re
import textwrap
import warnings
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import Any

from msgspec import Struct

_LOADS = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS", "DELETE_NAME", "DELETE_GLOBAL")
_STORES = ("STORE_NAME", "STORE_GLOBAL", "DELETE_NAME", "DELETE_GLOBAL")
_EVALUATING = {"get_ipython", "eval", "exec", "globals", "locals"}
_SHOWING = ("print", "display", "plt")


class Statement(Struct, frozen=True):
    """One top-level statement."""

    node: ast.stmt
    file: str  # under which tracebacks and `inspect` find its source
    text: str  # with the comments and blank lines above it
    key: str  # the same however it is laid out
    reads: frozenset[str]  # before it has bound them
    binds: frozenset[str]
    alters: frozenset[str]  # it assigns to their items or attributes

    @property
    def only_shows(self) -> bool:
        """Whether it is there for its output alone, as `print(x)` and `x` are."""
        if not isinstance(self.node, ast.Expr):
            return False
        calls = (node for node in ast.walk(self.node) if isinstance(node, ast.Call))
        first = next(calls, None)
        return first is None or _root(first.func) in _SHOWING

    @property
    def calls(self) -> bool:
        return any(isinstance(node, ast.Call) for node in ast.walk(self.node))

    @property
    def is_bare_call(self) -> bool:
        return isinstance(self.node, ast.Expr) and not self.only_shows

    @property
    def acts_on(self) -> frozenset[str]:
        """What it may change, by its text alone."""
        receiver = [_root(self.node.value)] if isinstance(self.node, ast.Expr) else []
        return self.binds | self.alters | frozenset(receiver if self.is_bare_call else ())

    def is_failed_run_of(self, other: "Statement") -> bool:
        return isinstance(self.node, ast.Try) and ast.dump(self.node.body[0]) == other.key


def parse_statements(shell: Any, code: str) -> list[Statement]:
    """The statements of a cell's code. Raises SyntaxError, as running it would."""
    code = textwrap.dedent(code).strip("\n")
    source = shell.transform_cell(code)
    lines, typed = source.split("\n"), code.split("\n")
    if len(lines) == len(typed) + 1 and not code.startswith("%%"):
        # A line magic reads better as it was typed. A cell magic cannot stand among other code.
        pairs = zip(lines, typed, strict=False)
        lines = [
            raw if "get_ipython()." in line and re.search("[%!?]", raw) else line
            for line, raw in pairs
        ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # running it gives them
        name = shell.compile.cache(source, shell.execution_count, raw_code=code)
        nodes = ast.parse(source, name).body
        statements, start = [], 0
        for node, following in zip(nodes, [*nodes[1:], None], strict=False):
            end = node.end_lineno or node.lineno
            shares_a_line = node.lineno <= start or (following and following.lineno == end)
            text = ast.unparse(node) if shares_a_line else "\n".join(lines[start:end])
            statements.append(_statement(node, name, text))
            start = end
    return statements


def failing_again(statement: Statement, error: BaseException) -> Statement:
    """A statement that failed part-way, written so that it does the same part and goes on."""
    node = ast.parse(ast.unparse(statement.node)).body[0]
    for name in ast.walk(node) if isinstance(error, NameError) else ():
        # The name may be defined later, and then a second run would get further.
        if isinstance(name, ast.Name) and name.id == getattr(error, "name", None):
            name.id = f"undefined_{name.id}"
    kind = type(error).__name__ if type(error).__module__ == "builtins" else "Exception"
    handler = ast.ExceptHandler(ast.Name(kind, ast.Load()), None, [ast.Pass()])
    text = ast.unparse(ast.Try([node], [handler], [], []))
    text = text.replace("try:", "try:  # it failed part-way, and what it had done stays", 1)
    return _statement(ast.parse(text).body[0], statement.file, text)


def names_reset(statements: Iterable[Statement]) -> set[str]:
    """The names that get a value which does not depend on the one that they had."""
    read: set[str] = set()
    reset: set[str] = set()
    for statement in statements:
        read |= statement.reads
        reset |= statement.binds - read
    return reset


def global_names(code: CodeType) -> Iterator[str]:
    """The global names that a function's code may read."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in _LOADS:
            yield instruction.argval
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from global_names(inner)


def _statement(node: ast.stmt, file: str, text: str) -> Statement:
    code = compile(ast.Module([node], []), file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, True)
    reads: set[str] = set()
    binds: set[str] = set()
    for instruction in dis.get_instructions(code):
        if instruction.opname in _LOADS:
            reads |= {instruction.argval} - binds
        elif isinstance(instruction.argval, CodeType):
            reads |= set(global_names(instruction.argval)) - binds
        if instruction.opname in _STORES:
            binds.add(instruction.argval)
    parts = list(ast.walk(node))
    # A magic's code is a string, and pandas reads @name in a query.
    name = r"[^\W\d]\w*" if reads & _EVALUATING else r"(?<!\w)@([^\W\d]\w*)"
    for part in (part for part in parts if isinstance(part, ast.Constant)):
        reads.update(re.findall(name, str(part.value)))
    is_definition = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
    reads -= binds if is_definition else set()  # it may call itself
    alters = frozenset() if is_definition else frozenset(filter(None, map(_altered, parts)))
    return Statement(
        node, file, text, ast.dump(node), frozenset(reads), frozenset(binds), alters & reads
    )


def _altered(node: ast.AST) -> str:
    if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
        return _root(node)
    in_place = isinstance(node, ast.Call) and any(each.arg == "inplace" for each in node.keywords)
    return _root(node) if in_place else ""


def _root(node: ast.AST) -> str:
    """The variable that an expression starts from: `df` for `df.loc[0].name()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""
