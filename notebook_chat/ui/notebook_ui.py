"""The widgets on show in a notebook, and the outputs that hold them."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

from notebook_chat.notebook.cell import Run
from notebook_chat.shell.notebook import ShellNotebook
from notebook_chat.shell.outputs import widget_view
from notebook_chat.shell.screen import Output

if TYPE_CHECKING:
    from notebook_chat.ui.context import Replayed, WidgetContext
    from notebook_chat.ui.running import RunningTurn
    from notebook_chat.ui.toolbar import Toolbar, ToolbarState

_MOST_PANELS = 6


class Actions(Protocol):
    """What the toolbar can still do to the newest reply."""

    def note(self, text: str) -> None: ...
    def close(self) -> None: ...


class _Shown(NamedTuple):
    run: Run | None
    close: Callable[[], None]


class NotebookUI:
    """ipywidgets is imported with the first widget, so that no request waits for it."""

    def __init__(self, notebook: ShellNotebook) -> None:
        self.notebook = notebook
        self.comms, self.screen = notebook.comms(), notebook.screen
        self.replayed: Replayed = defaultdict(set)
        self.actions: Actions | None = None
        self._toolbar: Toolbar | None = None
        self._toolbar_output: Output | None = None
        self._panels: list[_Shown] = []
        self._undo = ExitStack()

    @cached_property
    def context(self) -> "WidgetContext":
        from notebook_chat.ui.context import WidgetContext

        context = WidgetContext(self.notebook, self.comms, self.replayed)
        self._undo.callback(context.close)
        return context

    def show_toolbar(self, state: "ToolbarState", running: "RunningTurn | None" = None) -> None:
        """Brings the toolbar to the running cell."""
        self.hide_toolbar()
        widget = self.open_toolbar().moved(state, running)
        self._toolbar_output = self.screen.add(widget_view(widget))
        self.context.changed()

    def show_running(self, running: "RunningTurn") -> None:
        from notebook_chat.ui.toolbar import ToolbarState

        self.show_toolbar(ToolbarState(), running)

    def open_toolbar(self) -> "Toolbar":
        """Makes it on first need, and again after `Widget.close_all()`."""
        if self._toolbar is None or not self._toolbar.is_open:
            from notebook_chat.ui.toolbar import Toolbar

            if self._toolbar:
                self._toolbar.close()
            self._toolbar = Toolbar(self.context)
        return self._toolbar

    def hide_toolbar(self) -> None:
        if self.actions:
            self.actions.close()
        if self._toolbar and self._toolbar_output:
            self.screen.update(self._toolbar_output, {})
            self._toolbar.withdraw()
        self.actions = self._toolbar_output = None

    def keep_panel(self, close: Callable[[], None]) -> None:
        """Closes the panels of an earlier run of this cell, and the oldest if there are many."""
        run = self.notebook.running()
        for shown in list(self._panels):
            rerun = run and shown.run and run.id == shown.run.id and run is not shown.run
            if rerun or len(self._panels) >= _MOST_PANELS:
                self._panels.remove(shown)
                shown.close()
        self._panels.append(_Shown(run, close))
        self.comms.post(self.context.list_models)

    def close(self) -> None:
        self.hide_toolbar()
        if self._toolbar:
            self._toolbar.close()
        while self._panels:
            self._panels.pop().close()
        self._undo.close()
