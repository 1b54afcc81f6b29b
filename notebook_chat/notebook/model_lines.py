"""`%chat model` lines that run again unchanged, and must not undo a choice made after them.

Such a line selects its model for the rest of its cell. Run by hand, it is a choice like any other.
After a restart, in the set-up cell and in Run All, the earlier selection is then put back.
"""

from collections.abc import Callable

from notebook_chat.agent.settings import DEFAULT, Selector
from notebook_chat.conversation.routes import Selection
from notebook_chat.notebook.cell import Run

_Choice = tuple[Selection, str]  # with the line that it came from


class RepeatedLines:
    def __init__(self, selector: Selector) -> None:
        self._selector = selector
        self._lent: _Choice | None = None  # what the last such line selected
        self._standing: _Choice | None = None  # what that replaced
        # The line that made the standing choice is further down, so Run All will come to it.
        self._held = False
        self._if_run_all: _Choice | None = None
        self._in_batch = False

    def lend(self, selection: Selection, line: str) -> None:
        selector = self._selector
        if not self._is_lent():
            chosen = selector.selection if selector.line != DEFAULT else None
            self._standing = (chosen, selector.line) if chosen else None
        selector.set(selection, line=line)
        self._lent = selection, line

    def begin(self, run: Run) -> None:
        """Only the second cell of Run All can tell that it is one."""
        if run.batch and not self._in_batch:
            self._selector.picked = False  # Run All moves no cell to another model
            if self._if_run_all:
                self.lend(*self._if_run_all)
                self._held = True
        self._in_batch, self._if_run_all = run.batch, None

    def end_line(
        self, run: Run, *, first: bool, live: bool, is_below: Callable[[str], bool]
    ) -> bool:
        """At the end of a cell with such a line, perhaps its `first` run in this kernel.

        Tells whether the line gave way to another selection.
        """
        if not (self._standing and self._is_lent()):
            return False
        sets_up, below = "load_ext" in run.source, is_below(self._standing[1])
        self._held = below and (run.batch or not (sets_up or live))
        if self._held or not (first or sets_up or run.batch):
            return False
        self._if_run_all = self._lent if below else None
        return self._put_back()

    def end_turn(self, run: Run, *, live: bool) -> None:
        """At the end of a cell with a turn. Without the plugin, a replay is the sign of Run All."""
        if self._standing and self._is_lent() and not self._held:
            if run.batch or (self._selector.replayed and not live):
                self._put_back()
            self._lent = None

    def _put_back(self) -> bool:
        standing, lent, self._lent = self._standing, self._lent, None
        assert standing and lent
        self._selector.resume(*standing)
        return standing[0] != lent[0]

    def _is_lent(self) -> bool:
        return self._lent is not None and self._selector.selection is self._lent[0]
