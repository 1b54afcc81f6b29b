"""What `%chat model` lines select, above all those that run again unchanged.

Such a line must not undo a choice made after it. It selects its model for the rest of its cell. Run
by hand, it is a choice like any other. After a restart, in the set-up cell and in Run All, the
earlier selection is then put back.
"""

from collections.abc import Container, Iterable, Mapping

from notebook_chat.agent.settings import DEFAULT, Selector
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.routes import Selection
from notebook_chat.conversation.turns import Directive, Entry
from notebook_chat.notebook.cell import Page, Run

_Choice = tuple[Selection, str]  # with the line that it came from


class ModelLines:
    """The `%chat model` lines that this kernel has run, and the selections they replaced."""

    def __init__(self, selector: Selector, logs: Iterable[Log]) -> None:
        self._selector, self._logs = selector, logs
        self._ran: dict[str, bool] = {}  # the lines that this kernel has run: whether each was new
        self._first = False  # the running cell has a line that this kernel had not run
        self._temporary: _Choice | None = None  # what the last repeated line selected
        self._earlier: _Choice | None = None  # what that replaced
        # The line that made the earlier choice is further down, so Run All will come to it.
        self._held = False
        self._if_run_all: _Choice | None = None
        self._in_batch = False

    def note_run(self, line: str, *, is_new: bool) -> None:
        self._first = self._first or line not in self._ran
        self._ran[line] = is_new

    def selection_of(
        self, line: str, before_headless: Mapping[Log, Container[Entry]] | None
    ) -> Selection | None:
        """What a line selects now. A headless run gives what each log showed before it began."""
        for log in self._logs:
            entry = log.contents.entries.get(line)
            if isinstance(entry, Directive) and entry.command:
                if before_headless and entry in before_headless[log] and line not in self._ran:
                    break
                return entry.command.selection
        # A headless run has no cell ids, so the last line, if it looks new, is this one edited.
        edited = before_headless is not None and self._ran.get(self._selector.line)
        return self._selector.selection if edited else None

    def repeat(self, selection: Selection, line: str) -> None:
        """Selects an unchanged line's model for now, and keeps the choice that it replaces."""
        selector = self._selector
        if not self._is_temporary():
            chosen = selector.selection if selector.line != DEFAULT else None
            self._earlier = (chosen, selector.line) if chosen else None
        selector.set(selection, line=line)
        self._temporary = selection, line

    def begin(self, run: Run) -> None:
        """Starts a cell. In Run All, it selects again a line that gave way in the first cell.

        Only the second cell of Run All can tell that it is one.
        """
        if run.batch and not self._in_batch:
            self._selector.picked = False  # Run All moves no cell to another model
            if self._if_run_all:
                self.repeat(*self._if_run_all)
                self._held = True
        self._in_batch, self._if_run_all, self._first = run.batch, None, False

    def end(self, run: Run, page: Page) -> bool:
        """Settles the selection at a cell's end. Tells whether its line gave way to another."""
        kinds = {log.contents.entries[name].run.kind for log, name in run.claimed}
        if "model" in kinds:
            return self._end_line(run, page)
        if "turn" in kinds:
            self._end_turn(run, live=page.live)
        return False

    def _end_line(self, run: Run, page: Page) -> bool:
        if not (self._earlier and self._is_temporary()):
            return False
        entries = filter(None, (log.contents.entries.get(self._earlier[1]) for log in self._logs))
        below = any(page.positions.get(e.run.cell, -1) > page.positions[run.id] for e in entries)
        sets_up = "load_ext" in run.source
        self._held = below and (run.batch or not (sets_up or page.live))
        if self._held or not (self._first or sets_up or run.batch):
            return False
        self._if_run_all = self._temporary if below else None
        return self._restore()

    def _end_turn(self, run: Run, *, live: bool) -> None:
        """Restores the earlier choice in Run All. Without the plugin, a replay is its sign."""
        if self._earlier and self._is_temporary() and not self._held:
            if run.batch or (self._selector.replayed and not live):
                self._restore()
            self._temporary = None

    def _restore(self) -> bool:
        earlier, temporary, self._temporary = self._earlier, self._temporary, None
        assert earlier and temporary
        self._selector.resume(*earlier)
        return earlier[0] != temporary[0]

    def _is_temporary(self) -> bool:
        return self._temporary is not None and self._selector.selection is self._temporary[0]
