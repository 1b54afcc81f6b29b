"""What all the widgets of one kernel share."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Protocol

import ipywidgets

from notebook_chat.agent.conversation import Conversation
from notebook_chat.agent.preview import RequestPreview
from notebook_chat.errors import ChatError
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.shell.compat import styled_widget

# The versions that this kernel showed from the log, with nothing sent.
Replayed = defaultdict[Conversation, set[int]]


class MainThread(Protocol):
    """How messages from the front end, and work from other threads, reach the main thread."""

    comms: set[str]

    def post(self, work: Callable[[], None]) -> None: ...


class WidgetContext:
    def __init__(self, notebook: Notebook, main_thread: MainThread, replayed: Replayed) -> None:
        self.notebook, self.main_thread = notebook, main_thread
        self.views: list[Callable[[], object]] = []  # each brings one view up to date
        self.replayed = replayed
        self._shared: dict[type, Any] = {}
        self._preview: RequestPreview | ChatError | None = None
        self._due = False
        self._listed_for: object = None
        self._subjects = (self.notebook.listeners, self.notebook.selector.listeners)
        for listeners in self._subjects:
            listeners.append(self.changed)

    @property
    def conversation(self) -> Conversation | None:
        return self.notebook.active

    def changed(self) -> None:
        """Any thread may call it. Many changes make one redraw, after the work in hand."""
        if not self._due:
            self._due = True
            self.main_thread.post(self._refresh)

    def _refresh(self) -> None:
        self._due, self._preview = False, None
        if self.views and self._listed_for is not self.notebook.settings.providers:
            self.list_models()
        for refresh in list(self.views):
            refresh()

    def list_models(self) -> None:
        settings = self.notebook.settings
        if not settings.offline:
            self._listed_for = settings.providers
            self.notebook.workspace.providers.list_in_background(self.changed)

    def preview(self) -> RequestPreview | ChatError | None:
        """The next request, or why there could be none. Worked out once for all the views."""
        conversation = self.conversation
        if (self._preview is None or self._due) and conversation:
            try:
                self._preview = conversation.preview() if conversation.selection else None
            except ChatError as error:
                self._preview = error
        return self._preview

    def switch_note(self) -> str:
        preview = self.preview()
        return preview.switch_note() if isinstance(preview, RequestPreview) else str(preview or "")

    def selection_route(self) -> str:
        with suppress(ChatError):  # a bad default route is reported by the cell that needs it
            selection = (
                self.conversation.selection
                if self.conversation
                else self.notebook.selector.selection
            )
            return selection.route if selection else ""
        return ""

    @property
    def used_routes(self) -> Mapping[str, int]:
        return self.conversation.log.contents.routes if self.conversation else {}

    def make(self, kind: Any, *classes: str, **traits: Any) -> Any:
        """A widget is styled by its classes, which saves each a layout and a style of its own."""
        if hasattr(kind, "style"):
            traits["style"] = self._one(kind.style.klass)
        widget = styled_widget(kind, classes, {"layout": self._one(ipywidgets.Layout), **traits})
        self.main_thread.comms.add(widget.model_id)
        return widget

    def _one(self, kind: type) -> Any:
        if kind not in self._shared or self._shared[kind].comm is None:
            self._shared[kind] = kind()
        return self._shared[kind]

    def discard(self, widget: Any) -> None:
        if widget.comm:  # it has none after `Widget.close_all()`
            self.main_thread.comms.discard(widget.model_id)
        widget.close()

    def close(self) -> None:
        for listeners in self._subjects:
            listeners.remove(self.changed)
        for widget in self._shared.values():
            widget.close()


class Part:
    """Owns widgets and other parts, and closes them with itself."""

    def __init__(self, context: WidgetContext) -> None:
        self.context = context
        self._widgets: list[Any] = []
        self._cleanups: list[Callable[[], None]] = []

    @property
    def is_open(self) -> bool:
        """False also after `Widget.close_all()`."""
        return bool(self._widgets) and self._widgets[0].comm is not None

    def make(self, kind: Any, *classes: str, **traits: Any) -> Any:
        self._widgets.append(self.context.make(kind, *classes, **traits))
        return self._widgets[-1]

    def box(self, name: str, *children: Any) -> Any:
        return self.make(ipywidgets.Box, *name.split(), children=children)

    def button(self, label: str, tooltip: str, action: Callable[[], None], *classes: str) -> Any:
        button = self.make(ipywidgets.Button, *classes, description=label, tooltip=tooltip)
        button.on_click(lambda _: action())
        return button

    def on_close(self, cleanup: Callable[[], None]) -> None:
        self._cleanups.append(cleanup)

    def follow(self, refresh: Callable[[], None]) -> None:
        """Has `refresh` called whenever the conversation, the selection or the listings change."""
        self.context.views.append(refresh)
        self.on_close(lambda: self.context.views.remove(refresh))

    def close(self) -> None:
        while self._widgets:
            self.context.discard(self._widgets.pop())
        while self._cleanups:
            self._cleanups.pop()()
