"""Running a model's code in the notebook's namespace, with its output taken aside."""

import ast
import builtins
import getpass
import inspect
import io
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NoReturn

from notebook_chat.context.transcript import Bundle, Transcript, format_error, image_bytes
from notebook_chat.shell.compat import divert_tracebacks, patch, refuse_input
from notebook_chat.shell.tools.attempt import Attempt
from notebook_chat.shell.tools.statements import Statement, parse_statements
from notebook_chat.tools.tool import ToolOutput
from notebook_chat.tools.waiting import run_coroutine


def run_captured(shell: Any, code: str, attempt: Attempt) -> ToolOutput:
    """Runs code and gathers its output. `run_cell` would count as a cell, and fire events."""
    output = Transcript()
    errors: list[str] = []
    with _diverted(shell, output, errors):
        try:
            statements = parse_statements(shell, code)

            def execute(statement: Statement) -> object:
                value = _execute(shell, statement)
                if value is not None and statement is statements[-1]:
                    output.show(shell.display_formatter.format(value, exclude=["text/html"])[0])
                return value

            attempt.run(statements, execute)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            errors.append(format_error(error))
        finally:
            # Open figures would otherwise appear in the chat cell when it ends.
            if inline := sys.modules.get("matplotlib_inline.backend_inline"):
                inline.flush_figures()
    text = output.text()
    if errors:
        # The error comes first, because a result is clipped from its end.
        text = errors[0] + (text and f"\n\nOutput:\n{text}")
    return ToolOutput(text or "(no output)", tuple(map(image_bytes, output.images)), bool(errors))


def _execute(shell: Any, statement: Statement) -> object:
    """Runs a statement, and returns its value if it is an expression."""
    node, flags = statement.node, shell.compile.flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    if isinstance(node, ast.Expr):
        compiled = compile(ast.Expression(node.value), statement.file, "eval", flags, True)
    else:
        compiled = compile(ast.Module([node], []), statement.file, "exec", flags, True)
    value = eval(compiled, shell.user_global_ns, shell.user_ns)
    return run_coroutine(value) if compiled.co_flags & inspect.CO_COROUTINE else value


@contextmanager
def _diverted(shell: Any, output: Transcript, errors: list[str]) -> Iterator[None]:
    def write(text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        output.write(text)
        return len(text)

    def publish(data: Bundle, *_: Any, **options: Any) -> None:
        output.show(data, **options)

    def no_input(*_: Any, **__: Any) -> NoReturn:
        raise EOFError("nobody can type an answer here; put the value in the code")

    def no_exit() -> NoReturn:
        raise SystemExit

    # The streams stay the same objects, so loggers made before or during the run keep working.
    replacements: list[tuple[object, str, object]] = [
        (sys.stdout, "write", write),
        (sys.stderr, "write", write),
        (sys, "stdin", io.StringIO()),
        (builtins, "input", no_input),
        (getpass, "getpass", no_input),
        (shell.display_pub, "publish", publish),
        (shell.display_pub, "clear_output", output.clear),
        (shell.payload_manager, "write_payload", lambda p, *_, **__: publish(p.get("data", {}))),
        (shell, "ask_exit", no_exit),
    ]
    with ExitStack() as stack:
        stack.callback(divert_tracebacks(shell, lambda error: errors.append(format_error(error))))
        if kernel := getattr(shell, "kernel", None):
            stack.callback(refuse_input(kernel))  # for an input imported earlier
        for replacement in replacements:
            stack.callback(patch(*replacement))
        yield
