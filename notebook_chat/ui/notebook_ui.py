"""The widgets on show in a notebook, and the outputs that hold them."""

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

from notebook_chat.notebook.cell import Run
from notebook_chat.shell.notebook import ShellNotebook
from notebook_chat.shell.screen import Output, widget_view

if TYPE_CHECKING:
    from notebook_chat.ui.context import Replayed, WidgetContext
    from notebook_chat.ui.running import RunningTurn
    from notebook_chat.ui.toolbar import Toolbar, ToolbarState

_MOST_PANELS = 6


class Actions(Protocol):
    """What the toolbar can still do to the newest reply."""

    def note(self, text: str) -> None: ...
    def close(self) -> None: ...


class _OpenPanel(NamedTuple):
    run: Run | None
    close: Callable[[], None]


class NotebookUI:
    """Owns a notebook's toolbar and panels.

    ipywidgets is imported with the first widget, so that no request waits for it.
    """

    def __init__(self, notebook: ShellNotebook) -> None:
        self.notebook = notebook
        self.comms, self.screen = notebook.open_comms(), notebook.screen
        self.replayed: Replayed = defaultdict(set)
        self.actions: Actions | None = None
        self._toolbar: Toolbar | None = None
        self._toolbar_output: Output | None = None
        self._panels: list[_OpenPanel] = []
        self._context: WidgetContext | None = None

    def open_context(self) -> "WidgetContext":
        """Returns what the widgets share, and makes it on first need."""
        if self._context is None:
            from notebook_chat.ui.context import WidgetContext

            self._context = WidgetContext(self.notebook, self.comms, self.replayed)
        return self._context

    def show_toolbar(self, state: "ToolbarState", running: "RunningTurn | None" = None) -> None:
        """Brings the toolbar to the running cell."""
        self.hide_toolbar()
        widget = self.open_toolbar().move(state, running)
        self._toolbar_output = self.screen.add(widget_view(widget))
        self.open_context().changed()

    def show_running(self, running: "RunningTurn") -> None:
        from notebook_chat.ui.toolbar import ToolbarState

        self.show_toolbar(ToolbarState(), running)

    def open_toolbar(self) -> "Toolbar":
        """Returns the toolbar. Makes it on first need, and again after `Widget.close_all()`."""
        if self._toolbar is None or not self._toolbar.is_open:
            from notebook_chat.ui.toolbar import Toolbar

            if self._toolbar:
                self._toolbar.close()
            self._toolbar = Toolbar(self.open_context())
        return self._toolbar

    def hide_toolbar(self) -> None:
        if self.actions:
            self.actions.close()
        if self._toolbar and self._toolbar_output:
            self.screen.update(self._toolbar_output, {})
            self._toolbar.hide()
        self.actions = self._toolbar_output = None

    def register_panel(self, close: Callable[[], None]) -> None:
        """Adds a panel, and closes those of this cell's earlier runs and any beyond the limit."""
        run = self.notebook.running()
        for shown in list(self._panels):
            rerun = run and shown.run and run.id == shown.run.id and run is not shown.run
            if rerun or len(self._panels) >= _MOST_PANELS:
                self._panels.remove(shown)
                shown.close()
        self._panels.append(_OpenPanel(run, close))
        self.comms.post(self.open_context().list_models)

    def close(self) -> None:
        self.hide_toolbar()
        if self._toolbar:
            self._toolbar.close()
        while self._panels:
            self._panels.pop().close()
        if self._context:
            self._context.close()
        self._context = None
