"""What all the widgets of one kernel share, and the base class of their components."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Protocol, TypeVar

import ipywidgets

from notebook_chat.agent.conversation import Conversation
from notebook_chat.agent.preview import RequestPreview
from notebook_chat.errors import ChatError
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.shell.compat import styled_widget

# The versions that this kernel showed from the log, with nothing sent.
Replayed = defaultdict[Conversation, set[int]]
_Child = TypeVar("_Child", bound="Component")


class MainThread(Protocol):
    """How messages from the front end, and work from other threads, reach the main thread."""

    comms: set[str]

    def post(self, work: Callable[[], None]) -> None: ...


class WidgetContext:
    """Makes widgets, answers their questions about the notebook, and redraws them on a change."""

    def __init__(self, notebook: Notebook, main_thread: MainThread, replayed: Replayed) -> None:
        self.notebook, self.main_thread = notebook, main_thread
        self.refreshers: list[Callable[[], object]] = []  # each brings one view up to date
        self.replayed = replayed
        self._shared: dict[type, Any] = {}
        self._preview: RequestPreview | ChatError | None = None
        self._due = False
        self._listed_for: object = None
        self._listener_lists = (self.notebook.listeners, self.notebook.selector.listeners)
        for listeners in self._listener_lists:
            listeners.append(self.changed)

    @property
    def conversation(self) -> Conversation | None:
        return self.notebook.active

    def changed(self) -> None:
        """Queues one redraw for any number of changes. Any thread may call it."""
        if not self._due:
            self._due = True
            self.main_thread.post(self._refresh)

    def _refresh(self) -> None:
        self._due, self._preview = False, None
        if self.refreshers and self._listed_for is not self.notebook.settings.providers:
            self.list_models()
        for refresh in list(self.refreshers):
            refresh()

    def list_models(self) -> None:
        settings = self.notebook.settings
        if not settings.offline:
            self._listed_for = settings.providers
            self.notebook.workspace.providers.list_in_background(self.changed)

    def preview(self) -> RequestPreview | ChatError | None:
        """Returns the next request, or why there could be none. It is cached until a change."""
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
        with suppress(ChatError):  # ignored, as the cell that needs a bad default route reports it
            selection = (self.conversation or self.notebook.selector).selection
            return selection.route if selection else ""
        return ""

    @property
    def used_routes(self) -> Mapping[str, int]:
        return self.conversation.log.contents.routes if self.conversation else {}

    def make(self, kind: Any, *classes: str, **traits: Any) -> Any:
        """Makes a widget with CSS classes, so that all can share one layout and style widget."""
        if hasattr(kind, "style"):
            traits["style"] = self._ensure_shared(kind.style.klass)
        widget = styled_widget(
            kind, classes, {"layout": self._ensure_shared(ipywidgets.Layout), **traits}
        )
        self.main_thread.comms.add(widget.model_id)
        return widget

    def _ensure_shared(self, kind: type) -> Any:
        if kind not in self._shared or self._shared[kind].comm is None:
            self._shared[kind] = kind()
        return self._shared[kind]

    def discard(self, widget: Any) -> None:
        if widget.comm:  # it has none after `Widget.close_all()`
            self.main_thread.comms.discard(widget.model_id)
        widget.close()

    def close(self) -> None:
        for listeners in self._listener_lists:
            listeners.remove(self.changed)
        for widget in self._shared.values():
            widget.close()


class Component:
    """A group of widgets. It owns them and other components, and closes them with itself."""

    def __init__(self, context: WidgetContext) -> None:
        self.context = context
        self._widgets: list[Any] = []
        self._cleanups: list[Callable[[], None]] = []

    @property
    def is_open(self) -> bool:
        """Whether its widgets are alive. `Widget.close_all()` also ends them."""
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

    def own(self, child: _Child) -> _Child:
        """Returns `child`, which will be closed with this component."""
        self.on_close(child.close)
        return child

    def on_close(self, cleanup: Callable[[], None]) -> None:
        self._cleanups.append(cleanup)

    def follow(self, refresh: Callable[[], None]) -> None:
        """Has `refresh` called whenever the conversation, the selection or the listings change."""
        self.context.refreshers.append(refresh)
        self.on_close(lambda: self.context.refreshers.remove(refresh))

    def close(self) -> None:
        while self._widgets:
            self.context.discard(self._widgets.pop())
        while self._cleanups:
            self._cleanups.pop()()
