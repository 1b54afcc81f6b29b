"""The tools that every notebook offers under --tools."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from notebook_chat.agent.tools import Tool, ToolOutput
from notebook_chat.context.variables import look_up
from notebook_chat.kernel.execution import run_aside
from notebook_chat.text.secrets import Secrets
from notebook_chat.values.describe import describe_variable, summary

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_MOST_LISTED = 500


def builtin_tools(
    shell: "InteractiveShell",
    run_code: Literal["ask", "always", "never"],
    secrets: Callable[[], Secrets],
) -> list[Tool]:
    def list_variables() -> str:
        """List the notebook's variables, with the type and size of each."""
        hidden = shell.user_ns_hidden
        variables = {
            name: value
            for name, value in list(shell.user_ns.items())
            if not str(name).startswith("_") and not (name in hidden and hidden[name] is value)
        }
        lines = [
            f"{name}: {summary(value)}" for name, value in sorted(variables.items())[:_MOST_LISTED]
        ]
        if len(variables) > _MOST_LISTED:
            lines.append(f"... {len(variables) - _MOST_LISTED:,} more")
        return "\n".join(lines) or "The notebook has no variables."

    def inspect_variable(name: str) -> ToolOutput:
        """Show one variable: a table's columns and first rows, a function's source, any value.

        Args:
            name: A variable such as df, or an attribute such as model.coef_. Not an expression.
        """
        name = name.strip().removeprefix("@")
        try:
            value = look_up(name, shell.user_ns)
        except LookupError as error:
            return ToolOutput(f"{error}. list_variables gives the names.", is_error=True)
        return ToolOutput.of(describe_variable(name, value, secrets()))

    def run_python(code: str) -> ToolOutput:
        """Run Python in the notebook, where its variables are, and keep what the code defines.

        Returns what it prints, the value of its last line, its errors and its figures.
        """
        return run_aside(shell, code)

    tools = [Tool.from_function(list_variables), Tool.from_function(inspect_variable)]
    if run_code != "never":
        tools.append(Tool.from_function(run_python, ask=run_code != "always"))
    return tools
