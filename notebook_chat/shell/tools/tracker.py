"""Ties the code that tools have run to the notebook: its replays, and its code cells."""

from contextlib import suppress
from typing import Any, Literal

from notebook_chat.conversation.events import Touched
from notebook_chat.conversation.turns import Turn, Version
from notebook_chat.notebook.cell import Cell, Run
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.notebook.syntax import parse_chat_cell
from notebook_chat.shell.tools.applied import AppliedCode, TurnCode
from notebook_chat.shell.tools.builtin import NotebookToolbox
from notebook_chat.shell.tools.code_cell import CodeCellRun, read_code_cell, write_code_cell
from notebook_chat.shell.tools.effects import State, Variables, changed_by, line_digest
from notebook_chat.shell.tools.statements import parse_statements


class CodeTracker:
    """Gives turns their toolboxes, says which may replay, and runs their code cells."""

    def __init__(self, notebook: Notebook, shell: Any) -> None:
        self._notebook, self._variables = (
            notebook,
            Variables(shell, notebook.workspace.secrets.search),
        )
        self._applied = AppliedCode(notebook, self._variables)
        self._toolbox: NotebookToolbox | None = None  # of the running cell's last turn
        self._owed: dict[int, str] = {}  # code cells, by turn
        self._cell_run: CodeCellRun | None = None
        self._untagged: TurnCode | None = None  # the last turn's, if it had to make up a tag

    def toolbox(self, turn: Turn, run_code: Literal["ask", "always", "never"]) -> NotebookToolbox:
        tag = self._tag_of(turn)
        code = self._applied.register_turn(turn.number, turn.run.cell, tag)
        self._untagged = None if tag else code
        inserts = turn.run.magic and not self._notebook.headless
        self._toolbox = NotebookToolbox(self._applied, code, run_code, inserts=inserts)
        return self._toolbox

    def may_replay(self, turn: Turn, version: Version, touched: Touched) -> bool:
        applied, self._untagged = self._applied, None
        code = applied.register_turn(turn.number, turn.run.cell, touched.tag)
        # A replay runs nothing, so code that no cell holds has to be in effect still.
        ended_well = version.status == "done" or self._notebook.headless
        is_held = touched.inserted and (ended_well or self.cells_of(touched.tag))
        if touched.changed and not (is_held or changed_by(applied.in_effect(code))):
            return False
        codes = [code, *applied.below(code)]
        now = applied.states_before(codes, touched.read)
        differing = {n for n, digest in touched.read.items() if now[n].description != digest}
        # A name that code failed on may be one that only a cell below defines.
        added = {name for name in differing if not touched.read[name] and name[0] != "@"}
        if differing - added or self._is_any_bound_above(added, turn.run.cell):
            return False
        if touched.listed is None:
            return True
        # Only the cells above count, or any cell that is added below would make it ask again.
        listed = {"", *touched.listed}
        differing = {
            name
            for name, line in self._variables.listed().items()
            if applied.state_before(codes, name, State(line=line_digest(line))).line not in listed
        }
        return not self._is_any_bound_above(differing, turn.run.cell)

    def new_cell(self, turn: Turn, *, may_be_dropped: bool) -> str:
        """The code that the turn's tools have just run, as a cell. Empty if they ran none.

        If the front end may drop that cell, the turn's next run gives it again.
        """
        toolbox, self._toolbox = self._toolbox, None
        if toolbox and toolbox.attempt.begun:
            code, cut_off = toolbox.code, toolbox.attempt.cut_off
            self._owed[turn.number] = (
                write_code_cell(code, cut_off) if code.effects or cut_off else ""
            )
        take = self._owed.get if may_be_dropped else self._owed.pop
        return take(turn.number, "")

    def cells_of(self, tag: str) -> list[Cell]:
        """The code cells with that tag, from the running cell down to the next copy of it."""
        page, run = self._notebook.page(), self._notebook.runs.current
        found = []
        for cell in page.cells[page.positions[run.id] + 1 :] if run else ():
            if tag in _tags_in(cell):
                break
            if (held := read_code_cell(cell.source)) and held.tag == tag:
                found.append(cell)
        return found

    def note_rewritten(self, tag: str, cell_id: str) -> None:
        self._applied.register_tag(tag, cell_id).rewritten = cell_id

    def before_cell(self, run: Run) -> None:
        self._end_cell_run()
        if cell := read_code_cell(run.source):
            untagged, self._untagged = self._untagged, None
            # A headless run does not see the cells below, so it learns the tag only now.
            if untagged and self._notebook.headless:
                untagged.tag = cell.tag
            self._cell_run = CodeCellRun(self._applied, run, cell)

    def after_cell(self, run: Run) -> None:
        self._end_cell_run()
        self._toolbox, cell = None, read_code_cell(run.source)
        source = "" if run.failed else cell.not_run if cell else run.source
        if parse_chat_cell(run.source) is None:
            self._applied.note_run(run, source)

    def _end_cell_run(self) -> None:
        cell_run, self._cell_run = self._cell_run, None
        if cell_run:
            cell_run.end()

    def _tag_of(self, turn: Turn) -> str:
        """A turn's tag: from its replies, or from the code cell below if those were cleared."""
        ends = (version.end for version in reversed(turn.versions))
        if tag := next((end.touched.tag for end in ends if end and end.touched), ""):
            return tag
        page = self._notebook.page()
        taken = {code.tag for code in self._applied.codes if code.turn not in (0, turn.number)}
        taken.update(tag for cell in page.cells for tag in _tags_in(cell))
        for cell in page.cells[page.positions.get(turn.run.cell, len(page.cells)) + 1 :]:
            if cell.prompt is not None:
                break
            if (held := read_code_cell(cell.source)) and held.tag not in taken:
                return held.tag
        return ""

    def _is_any_bound_above(self, names: set[str], cell_id: str) -> bool:
        page, shell = self._notebook.page(), self._variables.shell
        for cell in page.cells[: page.positions.get(cell_id, 0)]:
            if cell.type == "code" and cell.prompt is None and any(n in cell.source for n in names):
                with suppress(SyntaxError):
                    if any(each.binds & names for each in parse_statements(shell, cell.source)):
                        return True
        return False


def _tags_in(cell: Cell) -> list[str]:
    return [each.touched.tag for each in cell.reply.answers if each.touched] if cell.reply else []
