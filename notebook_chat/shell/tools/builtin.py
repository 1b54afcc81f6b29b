"""The tools that every notebook offers under --tools, and what they touch in one turn."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from msgspec.structs import replace

from notebook_chat.agent.host import Toolbox
from notebook_chat.agent.tool_calls import RUN_PYTHON, readable_arguments
from notebook_chat.context.variables import look_up
from notebook_chat.conversation.events import Touched
from notebook_chat.conversation.messages import ToolCall
from notebook_chat.shell.tools.applied import AppliedCode, TurnCode
from notebook_chat.shell.tools.attempt import Attempt
from notebook_chat.shell.tools.effects import State, changed_by, inputs_of, line_digest
from notebook_chat.shell.tools.execution import run_captured
from notebook_chat.shell.tools.statements import parse_statements
from notebook_chat.tools.functions import function_tool
from notebook_chat.tools.tool import Tool, ToolOutput
from notebook_chat.values.describe import describe_variable

_MOST_LISTED = 500
# The code itself is not quoted: neither hooks nor consent look at a tool's description.
_EARLIER_CODE = (
    "An earlier attempt at this prompt ran code that is still in effect. "
    "Look at the variables before you change them."
)


class NotebookToolbox(Toolbox):
    """The built-in tools of one turn, and the user's."""

    def __init__(
        self,
        applied: AppliedCode,
        code: TurnCode,
        run_code: Literal["ask", "always", "never"],
        *,
        inserts: bool,
    ) -> None:
        self._applied, self._variables, self._run_code = applied, applied.variables, run_code
        self.code, self.attempt = code, Attempt(applied, code)
        self._inserts = inserts
        self._read: dict[str, State] = {}
        self._listed: set[str] | None = None

    def tools(self) -> list[Tool]:
        built_in = [
            function_tool(self.list_variables),
            function_tool(self.inspect_variable),
        ]
        if self._run_code != "never":
            tool = function_tool(self.run_python, ask=self._run_code != "always")
            built_in.append(self._with_earlier_code(tool))
        return list({tool.spec.name: tool for tool in (*built_in, *super().tools())}.values())

    def check(self, tool: Tool, call: ToolCall) -> None:
        if call.name == RUN_PYTHON and self._applied.below(self.code):
            with suppress(SyntaxError):  # the model is told when it runs
                statements = parse_statements(self._variables.shell, readable_arguments(call))
                self._applied.check_order(self.code, statements)

    @contextmanager
    def watching(self, tool: Tool) -> Iterator[None]:
        variables = self._variables
        names = variables.reached(variables.read_by(tool.function))
        self._note_read(before := variables.states(names))
        try:
            yield
        finally:
            # What a tool of the user's keeps up itself, such as a count or a cache, is no input.
            for name, state in variables.states(names).items():
                if state != before[name]:
                    self._read.pop(name, None)

    def touched(self) -> Touched:
        effects = self.code.effects if self.attempt.begun else self.attempt.earlier
        read = self._read | inputs_of(effects)
        return Touched(
            {name: state.description for name, state in sorted(read.items())},
            None if self._listed is None else tuple(sorted(self._listed)),
            self.code.tag,
            bool(changed_by(effects)),
            self._inserts,
        )

    def list_variables(self) -> str:
        """List the notebook's variables, with the type and size of each."""
        listed = self._variables.listed()
        self._listed = (self._listed or set()) | {
            self._applied.state_before([self.code], name, State(line=line_digest(line))).line
            for name, line in listed.items()
        }
        lines = [line for _, line in sorted(listed.items())[:_MOST_LISTED]]
        if len(listed) > _MOST_LISTED:
            lines.append(f"... {len(listed) - _MOST_LISTED:,} more")
        return "\n".join(lines) or "The notebook has no variables."

    def inspect_variable(self, name: str) -> ToolOutput:
        """Show one variable: a table's columns and first rows, a function's source, any value.

        Args:
            name: A variable such as df, or an attribute such as model.coef_. Not an expression.
        """
        name = name.strip().removeprefix("@")
        self._note_read(self._variables.states([f"@{name}"]))
        try:
            value = look_up(name, self._variables.shell.user_ns)
        except LookupError as error:
            return ToolOutput(f"{error}. list_variables gives the names.", is_error=True)
        return ToolOutput.of(
            describe_variable(name, value, self._applied.notebook.workspace.secrets.search())
        )

    def run_python(self, code: str) -> ToolOutput:
        """Run Python in the notebook, where its variables are, and keep what the code defines.

        Returns what it prints, the value of its last line, its errors and its figures.
        """
        if re.search(r"\b(?:globals|locals|vars|dir)\(\)|%who", code):
            self.list_variables()
        try:
            return run_captured(self._variables.shell, code, self.attempt)
        finally:
            self._read = self.attempt.read_in_vain | self._read

    def _note_read(self, states: dict[str, State]) -> None:
        """Notes variables as inputs, unless this turn's own code has made them."""
        made = changed_by(self.code.effects if self.attempt.begun else self.attempt.earlier)
        for name, state in states.items():
            if name.removeprefix("@").partition(".")[0] not in made:
                self._read.setdefault(name, state)

    def _with_earlier_code(self, tool: Tool) -> Tool:
        if not changed_by(self.attempt.earlier):
            return tool
        description = f"{tool.spec.description}\n\n{_EARLIER_CODE}"
        return replace(tool, spec=replace(tool.spec, description=description))
