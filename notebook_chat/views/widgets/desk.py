"""What all the widgets of one kernel share."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Protocol

import ipywidgets

from notebook_chat.agent.outlook import Outlook
from notebook_chat.agent.session import Session
from notebook_chat.errors import ChatError
from notebook_chat.notebook.sessions import Sessions

# The versions that this kernel showed from the log, with nothing sent.
Replayed = defaultdict[Session, set[int]]


class Mail(Protocol):
    """How messages from the front end, and work from other threads, reach the main thread."""

    comms: set[str]

    def post(self, work: Callable[[], None]) -> None: ...


class Desk:
    def __init__(self, sessions: Sessions, mail: Mail, replayed: Replayed) -> None:
        self.sessions, self.notebook, self.mail = sessions, sessions.notebook, mail
        self.views: list[Callable[[], object]] = []  # each brings one view up to date
        self.replayed = replayed
        self._shared: dict[type, Any] = {}
        self._outlook: Outlook | ChatError | None = None
        self._due = False
        self._listed_for: object = None
        self._subjects = (self.notebook.listeners, self.notebook.selector.listeners)
        for listeners in self._subjects:
            listeners.append(self.changed)

    @property
    def session(self) -> Session | None:
        return self.sessions.active

    def changed(self) -> None:
        """Any thread may call it. Many changes make one redraw, after the work in hand."""
        if not self._due:
            self._due = True
            self.mail.post(self._refresh)

    def _refresh(self) -> None:
        self._due, self._outlook = False, None
        if self.views and self._listed_for is not self.notebook.settings.providers:
            self.list_models()
        for refresh in list(self.views):
            refresh()

    def list_models(self) -> None:
        settings = self.notebook.settings
        if not settings.offline:
            self._listed_for = settings.providers
            self.notebook.providers.list_in_background(self.changed)

    def outlook(self) -> Outlook | ChatError | None:
        """The next request, or why there could be none. Worked out once for all the views."""
        session = self.session
        if (self._outlook is None or self._due) and session:
            try:
                self._outlook = session.outlook() if session.selection else None
            except ChatError as error:
                self._outlook = error
        return self._outlook

    def switch_note(self) -> str:
        outlook = self.outlook()
        return outlook.switch_note() if isinstance(outlook, Outlook) else str(outlook or "")

    def selection_route(self) -> str:
        with suppress(ChatError):  # a bad default route is reported by the cell that needs it
            selection = self.session.selection if self.session else self.notebook.selector.selection
            return selection.route if selection else ""
        return ""

    @property
    def used_routes(self) -> Mapping[str, int]:
        return self.session.log.record.routes if self.session else {}

    def make(self, kind: Any, *classes: str, **traits: Any) -> Any:
        """A widget is styled by its classes, which saves each a layout and a style of its own."""
        if hasattr(kind, "style"):
            traits["style"] = self._one(kind.style.klass)
        widget = kind(layout=self._one(ipywidgets.Layout), _dom_classes=classes, **traits)
        self.mail.comms.add(widget.model_id)
        return widget

    def _one(self, kind: type) -> Any:
        if kind not in self._shared or self._shared[kind].comm is None:
            self._shared[kind] = kind()
        return self._shared[kind]

    def discard(self, widget: Any) -> None:
        self.mail.comms.discard(widget._model_id)
        widget.close()

    def close(self) -> None:
        for listeners in self._subjects:
            listeners.remove(self.changed)
        for widget in self._shared.values():
            widget.close()


class Part:
    """Owns widgets and other parts, and closes them with itself."""

    def __init__(self, desk: Desk) -> None:
        self.desk = desk
        self._widgets: list[Any] = []
        self._cleanups: list[Callable[[], None]] = []

    @property
    def is_open(self) -> bool:
        """False also after `Widget.close_all()`."""
        return bool(self._widgets) and self._widgets[0].comm is not None

    def make(self, kind: Any, *classes: str, **traits: Any) -> Any:
        self._widgets.append(self.desk.make(kind, *classes, **traits))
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
        self.desk.views.append(refresh)
        self.on_close(lambda: self.desk.views.remove(refresh))

    def close(self) -> None:
        while self._widgets:
            self.desk.discard(self._widgets.pop())
        while self._cleanups:
            self._cleanups.pop()()
