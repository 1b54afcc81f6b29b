"""The cell that holds the code which a turn ran, so that Run All runs it too, and only once."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Run
from notebook_chat.shell.compat import patch
from notebook_chat.shell.tools import RAN_IN_CHAT
from notebook_chat.shell.tools.applied import AppliedCode, TurnCode
from notebook_chat.shell.tools.effects import Effect, independent_groups, updated_by
from notebook_chat.shell.tools.statements import Statement, names_reset, parse_statements
from notebook_chat.text.plain import text_digest
from notebook_chat.text.wording import some

NOT_RUN = "# From the reply, and not run yet:"
_HEADER = re.compile(rf"{RAN_IN_CHAT}[^\n\[]*\[([0-9a-f]{{6}})-([0-9a-f]{{6}})\][^\n]*\n")


class CodeCell(NamedTuple):
    """The parts of such a cell's text."""

    tag: str  # the same in each cell that the turn has inserted
    digest: str  # of the code as it was inserted
    ran: str
    not_run: str

    @property
    def is_edited(self) -> bool:
        return _digest(self.ran) != self.digest


def read_code_cell(source: str) -> CodeCell | None:
    if (header := _HEADER.match(source)) is None:
        return None
    ran, _, not_run = source[header.end() :].partition(NOT_RUN)
    return CodeCell(header[1], header[2], ran, not_run)


def write_code_cell(code: TurnCode, cut_off: Iterable[str]) -> str:
    """The text of a cell for the code. It notes in `code` that this is now its cell."""
    parts = [effect.statement.text for effect in code.effects]
    for text in cut_off:
        parts.append("\n# This was cut off part-way, which cannot be repeated:")
        parts += (f"# {line}" for line in text.strip("\n").split("\n"))
    ran = "\n".join(parts).strip("\n")
    code.digest = _digest(ran)
    return f"{RAN_IN_CHAT}, and is not applied twice. [{code.tag}-{code.digest}]\n{ran}"


def _digest(code: str) -> str:
    """A digest of code without what a formatter changes most: white space and quotes."""
    return text_digest(re.sub(r"""[\s'"]""", "", code))[:6]


class CodeCellRun:
    """One run of such a cell. It leaves out the statements that are still in effect."""

    def __init__(self, applied: AppliedCode, run: Run, cell: CodeCell) -> None:
        self._applied, self._run, self._cell = applied, run, cell
        self._shell = applied.variables.shell
        self._statements: list[Statement] | None = None
        self._left_out: list[str] = []  # keys
        self._last: Effect | None = None
        self._note = ""
        self._original: Callable[..., Any] = self._shell.run_code
        self._undo = patch(self._shell, "run_code", self._run_statement)

    def end(self) -> None:
        self._undo()
        if self._note:
            print(self._note)

    def _begin(self) -> list[Statement]:
        applied, cell = self._applied, self._cell
        code = self._code = applied.register_tag(cell.tag, self._run.id)
        statements = parse_statements(self._shell, cell.ran)
        effects = applied.in_effect(code, intact=code.digest == cell.digest)
        is_current = not applied.has_all_above_run(code) and (effects or not code.ran)
        self._is_replaced = bool(
            code.digest not in ("", cell.digest) and is_current and not cell.is_edited
        )
        if self._is_replaced:
            self._left_out = [statement.key for statement in statements]
            return statements
        # In a cell that was edited, only what would change a variable again is left out.
        groups = independent_groups(effects)
        guarded = [e for group in groups if updated_by(group) or not cell.is_edited for e in group]
        self._left_out = [effect.statement.key for effect in guarded]
        keys = {statement.key for statement in statements}
        to_run = [statement for statement in statements if statement.key not in self._left_out]
        removed = updated_by([effect for effect in guarded if effect.statement.key not in keys])
        twice = removed & {name for each in to_run for name in each.binds | each.alters}
        if code.digest == cell.digest and (twice := twice - names_reset(to_run)):
            raise ChatError(
                f"What this cell did to {some(sorted(twice))} before it was edited is still in "
                "effect. Nothing was run.\nRun all the cells above, and then this one."
            )
        if not applied.has_all_above_run(code):
            applied.check_order(code, to_run)
        applied.restart(code, [e for e in effects if e in guarded or e.statement.key not in keys])
        code.digest = code.digest if cell.is_edited else cell.digest
        return statements

    async def _run_statement(self, compiled: Any, *arguments: Any, **options: Any) -> Any:
        """Stands in for `shell.run_code`, which IPython calls for each statement of a cell."""
        if self._statements is None:
            self._statements = self._begin()
        if not self._statements:  # the rest was not run by the model
            return await self._original(compiled, *arguments, **options)
        statement = self._statements.pop(0)
        if statement.key in self._left_out:
            self._left_out.remove(statement.key)
            self._note = self._why_left_out()
            return False
        measure = self._applied.variables.watch(statement, self._last, self._code.effects)
        self._undo()  # a magic may run a cell of its own
        try:
            failed = await self._original(compiled, *arguments, **options)
        finally:
            self._undo = patch(self._shell, "run_code", self._run_statement)
        if not failed:
            self._code.effects.append(effect := measure(True, None))
            self._applied.note_statements(self._code.cell, [statement])
            self._last = effect
        return failed

    def _why_left_out(self) -> str:
        # A cell that was queued with the old code may have got the new one since.
        if self._is_replaced and self._code.rewritten != self._run.id:
            return "Not run: the code of a newer reply has replaced this cell. You can delete it."
        return (
            "Not run again: this code is still in effect. To apply it anew, run the cells above "
            "first, or delete this cell's first line."
        )
