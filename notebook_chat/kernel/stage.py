"""The widgets on show in a notebook, and the outputs that hold them."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from notebook_chat.kernel.outputs import widget_view
from notebook_chat.kernel.screen import Output
from notebook_chat.kernel.shell_notebook import ShellNotebook
from notebook_chat.notebook.cell import Run
from notebook_chat.notebook.sessions import Sessions

if TYPE_CHECKING:
    from notebook_chat.kernel.newest import NewestReply
    from notebook_chat.views.widgets.bar import Bar, Offer
    from notebook_chat.views.widgets.desk import Desk, Replayed
    from notebook_chat.views.widgets.running import Running

_MOST_PANELS = 6


class _Shown(NamedTuple):
    run: Run | None
    close: Callable[[], None]


class Stage:
    """ipywidgets is imported with the first widget, so that no request waits for it."""

    def __init__(self, notebook: ShellNotebook, sessions: Sessions) -> None:
        self.notebook, self.sessions = notebook, sessions
        self.tap, self.screen = notebook.tap(), notebook.screen
        self.replayed: Replayed = defaultdict(set)
        self.newest: NewestReply | None = None
        self._bar: Bar | None = None
        self._bar_output: Output | None = None
        self._panels: list[_Shown] = []
        self._undo = ExitStack()

    @cached_property
    def desk(self) -> "Desk":
        from notebook_chat.views.widgets.desk import Desk

        desk = Desk(self.sessions, self.tap, self.replayed)
        self._undo.callback(desk.close)
        return desk

    @property
    def bar(self) -> "Bar":
        if self._bar is None or not self._bar.is_open:
            from notebook_chat.views.widgets.bar import Bar

            if self._bar:
                self._bar.close()
            self._bar = Bar(self.desk)
        return self._bar

    def show_bar(self, offer: "Offer", running: "Running | None" = None) -> None:
        """Brings the bar to the running cell."""
        self.hide_bar()
        self._bar_output = self.screen.add(widget_view(self.bar.moved(offer, running)))
        self.desk.changed()

    def hide_bar(self) -> None:
        if self.newest:
            self.newest.close()
        if self._bar and self._bar_output:
            self.screen.update(self._bar_output, {})
            self._bar.withdraw()
        self.newest = self._bar_output = None

    def keep_panel(self, close: Callable[[], None]) -> None:
        """Closes the panels of an earlier run of this cell, and the oldest if there are many."""
        run = self.notebook.running()
        for shown in list(self._panels):
            rerun = run and shown.run and run.id == shown.run.id and run is not shown.run
            if rerun or len(self._panels) >= _MOST_PANELS:
                self._panels.remove(shown)
                shown.close()
        self._panels.append(_Shown(run, close))
        self.tap.post(self.desk.list_models)

    def close(self) -> None:
        self.hide_bar()
        if self._bar:
            self._bar.close()
        while self._panels:
            self._panels.pop().close()
        self._undo.close()
