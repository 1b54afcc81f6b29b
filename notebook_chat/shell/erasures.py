"""Taking erased text out of the notebook's outputs."""

import time
from contextlib import suppress

from notebook_chat.agent.turn import ERASED
from notebook_chat.conversation.erasures import Erasures
from notebook_chat.conversation.events import FORMAT, Erasure
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell, Run
from notebook_chat.notebook.erasures import erasure_for, erasures_of
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.notebook.records import SEVERAL_TURNS, OutputRecord
from notebook_chat.notebook.syntax import shows_conversation
from notebook_chat.shell.comms import on_main_thread
from notebook_chat.shell.plugin import Plugin
from notebook_chat.shell.screen import Bundle, Output, Screen, ahead_of_widget

_VIEW_ERASED = "This output was cleared, as a turn was erased. Run the cell to see it again."


def erased_output(
    erasure: Erasure, turn: int, *, visible: bool = True
) -> tuple[Bundle, OutputRecord]:
    """What stands in place of erased text. Its record takes the erasure along with the notebook."""
    from notebook_chat.views.reply import erased_bundle

    note = _VIEW_ERASED if turn == SEVERAL_TURNS else ERASED
    bundle = ahead_of_widget(erased_bundle(note)) if visible else {}
    return bundle, OutputRecord(FORMAT, turn=turn, erasure=erasure)


class OutputEraser:
    """Replaces the outputs that show an erased turn."""

    def __init__(self, notebook: Notebook, screen: Screen, plugin: Plugin) -> None:
        self._notebook, self._screen, self._plugin = notebook, screen, plugin
        self._since = time.time()
        self._cleared: tuple[object, ...] = ()  # what `clear_erased` last looked at
        self._named: set[tuple[str, Erasure]] = set()  # the cells that the user was told of

    def record_erased_calls(self, run: Run) -> None:
        """Adds a record for each erased turn that the cell's code asked, which has no output."""
        carried = {record.turn for record in run.records}
        for log, name in run.claimed if self._notebook.mode != "terminal" else ():
            turn = log.contents.turns.get(name) if isinstance(name, int) else None
            if turn and name not in carried and (erasure := log.contents.erasures.of_turn(turn)):
                self._screen.add(*erased_output(erasure, turn.number, visible=False))

    def clear_erased(self) -> None:
        """Replaces the outputs that have erased text, and names the cells where it cannot."""
        notebook = self._notebook
        known = erasures_of(notebook.logs)
        if (
            not known
            or notebook.workspace.turn_lock.busy
            or notebook.mode == "terminal"
            or not on_main_thread()
        ):
            return
        with suppress(ChatError):
            page = self._plugin.page.read() if self._plugin.page else notebook.page()
            if self._cleared != (basis := (page, len(known))):
                self._cleared, erasures = basis, Erasures(known)
                updated = self._clear_own(erasures)
                for number, cell in enumerate(page.cells, 1):
                    left = self._clear_in(cell, erasures, updated)
                    if left and not notebook.headless:
                        self._warn(cell, number, left)

    def _clear_own(self, erasures: Erasures) -> set[str]:
        """Updates what this kernel displayed, and returns the ids of those cells."""
        updated = set()
        for run, outputs in list(self._screen.outputs.items()):
            for output in outputs:
                if (record := output.record) and (erasure := erasure_for(record, erasures)):
                    visible = bool(output.bundle)
                    self._screen.update(
                        output, *erased_output(erasure, record.turn, visible=visible)
                    )
                    updated.add(run.id)
        return updated

    def _clear_in(self, cell: Cell, erasures: Erasures, updated: set[str]) -> Erasure | None:
        """Replaces a cell's erased outputs. Returns an erasure that it may show even so."""
        left = None
        if cell.pending or self._notebook.runs.is_running(cell.id):
            return None
        first = next((record for record in cell.records if record.turn), None)
        for record in cell.records:
            if erasure := erasure_for(record, erasures):
                output = Output(
                    None, *erased_output(erasure, record.turn, visible=not record.called)
                )
                if self._plugin.page and record.id:
                    # Sent to no page in particular, it reaches that reply on every one.
                    self._screen.replace(cell.id, record.id, output, page="")
                elif self._plugin.page and record is first:
                    self._screen.replace(cell.id, "", output)
                elif cell.id not in updated:
                    left = erasure
        # What code has printed of a reply has no record, and nor has a view of format 1.
        is_view = cell.shows and not cell.records and shows_conversation(cell.source)
        for erasure in erasures if cell.prompt is None else ():
            if erasure.time >= self._since and (is_view or cell.id in erasure.cells):
                left = erasure
        return left

    def _warn(self, cell: Cell, number: int, erasure: Erasure) -> None:
        if self._notebook.runs.current and (cell.id, erasure) not in self._named:
            self._named.add((cell.id, erasure))
            self._notebook.tell(
                f"Cell {number} may still show erased turn {erasure.turn}. "
                "Run it again, which does not send that turn, or delete it."
            )
