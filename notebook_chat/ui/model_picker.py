"""The model dropdown with its filter, and the effort dropdown."""

from typing import Any

from ipywidgets import Dropdown, Text

from notebook_chat.conversation.routes import EFFORTS
from notebook_chat.errors import ChatError
from notebook_chat.notebook.conversations import Conversations
from notebook_chat.text.wording import count
from notebook_chat.ui.context import Component, WidgetContext

_PLACEHOLDER = "Choose a model…"


class ModelPicker(Component):
    """The widgets that select a model.

    Options are only added at the end, except when the user changes the filter. The front end sends
    a pick as a position, which must mean the route that the user saw.
    """

    def __init__(self, context: WidgetContext, *, effort: bool = False) -> None:
        super().__init__(context)
        self._options: dict[str, str] = {}  # route -> label
        self._filtered_by = self._problem = self._found = ""
        self._drawing = False
        selected = context.selection_route()
        self._add_options(selected)
        self._models = self.make(
            Dropdown,
            "nbc-models",
            description="Model",
            options=self._labelled(),
            value=selected,
        )
        self._filter = self.make(
            Text, "nbc-filter", description="Filter models", placeholder="Filter or type a route"
        )
        self._models.observe(lambda change: self._pick_route(change.new), "value")
        self._filter.observe(self._on_filter, "value")
        self.widgets = [self._models, self._filter]
        self._effort = self._make_effort() if effort else None

    @property
    def notes(self) -> list[str]:
        return [self._problem, self._found]

    def _make_effort(self) -> Any:
        options = [("Default effort", ""), *((f"Effort: {level}", level) for level in EFFORTS)]
        effort = self.make(Dropdown, "nbc-effort", description="Effort", options=options)
        effort.observe(self._on_effort, "value")
        self.widgets.append(effort)
        return effort

    def refresh(self, route: str = "") -> None:
        """Updates the options, and shows `route` or else the selected one."""
        before, selected = list(self._options), route or self.context.selection_route()
        if (wanted := self._filter.value.strip()) != self._filtered_by:
            self._filtered_by, self._options = wanted, {}
        self._add_options(selected)
        self._drawing = True
        try:
            with self._models.hold_sync():
                if list(self._options) != before:
                    self._models.options = self._labelled()
                self._models.value = selected
            if self._effort:
                selection = self.context.notebook.selector.selection
                self._effort.disabled = selection is None
                self._effort.value = (selection and selection.effort) or ""
        finally:
            self._drawing = False

    def _labelled(self) -> list[tuple[str, str]]:
        return [(label, route) for route, label in self._options.items()]

    def _add_options(self, selected: str) -> None:
        words = self._filtered_by.lower().split()
        routes = dict.fromkeys(
            [*self.context.used_routes, *self.context.notebook.workspace.providers.known_routes()]
        )
        matches = [route for route in routes if all(word in route.lower() for word in words)]
        typed = self._typed_route()
        self._options.setdefault(selected, selected or _PLACEHOLDER)
        for route in matches:
            self._options.setdefault(route, route)
        if typed:
            self._options.setdefault(typed, f"{typed} (not listed)")
        self._found = f"The filter matches {count(len(matches), 'model')}." if words else ""
        if typed and typed not in routes:
            self._found += f" {typed} is not listed, and can be picked all the same."

    def _typed_route(self) -> str:
        if "/" not in self._filtered_by or " " in self._filtered_by:
            return ""
        try:
            return self.context.notebook.workspace.providers.canonical(self._filtered_by)
        except ChatError:
            return ""

    def _on_filter(self, _change: object) -> None:
        # The redraw is only queued, as a pick from the old options may wait behind this message.
        self._problem = ""
        self.context.list_models()
        self.context.changed()

    def _pick_route(self, route: str | None) -> None:
        selection = self.context.notebook.selector.selection
        self._pick(route, selection.effort if selection else None)

    def pick_again(self) -> None:
        self._pick_route(self.context.selection_route())

    def _on_effort(self, change: Any) -> None:
        self._pick(self.context.selection_route(), change.new or None)

    def _pick(self, route: str | None, effort: str | None) -> None:
        if self._drawing:
            return
        self._problem = ""
        try:
            if route:
                notebook = self.context.notebook
                (notebook.active or Conversations(notebook).open_current()).pick(route, effort)
        except ChatError as error:
            self._problem = str(error)
        self.context.changed()
