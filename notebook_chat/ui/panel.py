"""The panel of `%chat`, and its Chat and Trajectory tabs, which the toolbar also shows."""

from collections.abc import Callable
from typing import Any

from ipywidgets import HTML, BoundedIntText, Dropdown, HTMLMath, Text, ToggleButton

from notebook_chat.agent.conversation import Conversation
from notebook_chat.agent.preview import RequestPreview
from notebook_chat.errors import ChatError
from notebook_chat.ui.context import Component, WidgetContext
from notebook_chat.ui.model_picker import ModelPicker
from notebook_chat.ui.stylesheet import stylesheet
from notebook_chat.views.style import notes_html

_TURNS_A_PAGE = 10
_EVENTS_A_PAGE = 100


class Pager(Component):
    """The buttons that page through a tab. It stays on the newest page until the user leaves it."""

    def __init__(
        self, context: WidgetContext, size: int, noun: str, redraw: Callable[[], None]
    ) -> None:
        super().__init__(context)
        self._size, self._noun, self._redraw = size, noun, redraw
        self._stop: int | None = None
        self._total = 0
        self._position = self.make(HTML, "nbc-where")
        self._earlier = [
            self.button("First", f"The first {noun}", lambda: self._go(size)),
            self.button("Earlier", f"Earlier {noun}", lambda: self._go(self._end - size)),
        ]
        self._later = [
            self.button("Later", f"Later {noun}", lambda: self._go(self._end + size)),
            self.button("Newest", f"The newest {noun}", lambda: self._go(self._total)),
        ]
        self.widget = self.box("nbc-row nbc-pager")

    @property
    def _end(self) -> int:
        return self._total if self._stop is None else min(self._stop, self._total)

    def _go(self, stop: int) -> None:
        self._stop = None if stop >= self._total else max(stop, self._size)
        self._redraw()

    def reset(self) -> None:
        self._stop = None

    def update(self, total: int) -> tuple[int, int]:
        """Redraws the buttons for `total` items, and returns the current page's start and stop."""
        self._total = total
        start, stop = max(self._end - self._size, 0), self._end
        self._position.value = f"{self._noun.capitalize()} {start + 1:,}–{stop:,} of {total:,}"
        for buttons, at_end in ((self._earlier, start == 0), (self._later, stop == total)):
            for button in buttons:
                button.disabled = at_end
        self.widget.children = (
            [*self._earlier, self._position, *self._later] if total > self._size else []
        )
        return start, stop


class Tab(Component):
    """A paged view of the conversation. It is built when first opened, and drawn while open."""

    widget: Any
    _page: Any

    def __init__(self, context: WidgetContext, page_size: int, noun: str) -> None:
        super().__init__(context)
        self._pager = self.own(Pager(context, page_size, noun, self.draw))
        self._shown: Conversation | None = None

    def draw(self) -> None:
        conversation = self.context.conversation
        if conversation is not self._shown:
            self._shown = conversation
            self._pager.reset()
        try:
            self._page.value = self._draw_page(conversation) if conversation else ""
        except ChatError as error:
            self._page.value = notes_html(str(error).splitlines())

    def blank(self) -> None:
        self._page.value = ""

    def _draw_page(self, conversation: Conversation) -> str:
        """Updates the tab's controls, and returns the HTML of its current page."""
        raise NotImplementedError


class ChatTab(Tab):
    def __init__(self, context: WidgetContext) -> None:
        super().__init__(context, _TURNS_A_PAGE, "turns")
        self._page = self.make(HTMLMath, "nbc-page", "nbc-chat")
        self.widget = self.box("nbc-stack", self._page, self._pager.widget)

    def _draw_page(self, conversation: Conversation) -> str:
        from notebook_chat.views.chat import chat_html

        history, preview = conversation.sync_history(), self.context.preview()
        start, stop = self._pager.update(len(history.versions))
        fit = preview.fit if isinstance(preview, RequestPreview) else None
        replayed = self.context.replayed.get(conversation, set())
        return chat_html(conversation.log, history, start, stop, replayed, fit)


class TrajectoryTab(Tab):
    def __init__(self, context: WidgetContext) -> None:
        from notebook_chat.views.events import KINDS

        super().__init__(context, _EVENTS_A_PAGE, "events")
        kinds = [("All kinds", ""), *((kind, kind) for kind in KINDS)]
        self._search = self.make(
            Text, "nbc-search", description="Search", placeholder="Search the whole log"
        )
        self._route = self.make(Dropdown, description="Route", options=[("All routes", "")])
        self._kind = self.make(Dropdown, description="Kind", options=kinds)
        self._inspect = self.make(
            ToggleButton, description="Inspect request", tooltip="Show a request as it was sent"
        )
        self._request = self.make(
            BoundedIntText, "nbc-number", description="Request number", value=1, min=1, max=1
        )
        self._filters = [self._search, self._route, self._kind]
        for control in self._filters:
            control.observe(self._on_filter, "value")
        self._inspect.observe(self._on_inspect, "value")
        self._request.observe(lambda _: context.changed(), "value")
        self._page = self.make(HTML, "nbc-page", "nbc-trajectory")
        self._controls = self.box("nbc-row")
        self.widget = self.box("nbc-stack")

    def _on_filter(self, _change: object) -> None:
        self._pager.reset()
        self.context.changed()

    def _on_inspect(self, change: Any) -> None:
        if change.new:
            self._request.value = self._request.max
        self.context.changed()

    def _draw_page(self, conversation: Conversation) -> str:
        from notebook_chat.views.events import find_events
        from notebook_chat.views.inspector import inspector_html
        from notebook_chat.views.trajectory import trajectory_html

        contents = conversation.log.contents
        self._update_routes()
        self._request.max = max(len(contents.headers), 1)
        self._inspect.disabled = not contents.headers
        if self._inspect.value and contents.headers:
            self._controls.children = [self._request, self._inspect]
            self.widget.children = [self._controls, self._page]
            return inspector_html(conversation.log, self._request.value)
        self._controls.children = [*self._filters, self._inspect]
        self.widget.children = [self._controls, self._page, self._pager.widget]
        events = find_events(contents, self._route.value, self._kind.value, self._search.value)
        start, stop = self._pager.update(len(events))
        return trajectory_html(contents, events[start:stop])

    def _update_routes(self) -> None:
        used, chosen = self.context.used_routes, self._route.value
        options = (("All routes", ""), *((route, route) for route in used))
        if options != tuple(self._route.options):
            with self._route.hold_sync():
                self._route.options = options
                self._route.value = chosen if chosen in used else ""


TABS = {"Chat": ChatTab, "Trajectory": TrajectoryTab}


class Tabs(Component):
    """The tabs' `buttons`, and the `widget` of the open one. Pressing its button again folds it."""

    def __init__(self, context: WidgetContext) -> None:
        super().__init__(context)
        self._tabs: dict[str, Tab] = {}
        self._open: str | None = None
        self.buttons = [self.make(ToggleButton, "nbc-tab", description=name) for name in TABS]
        for button in self.buttons:
            button.observe(self._on_toggle, "value")
        self.widget = self.box("nbc-stack")

    def _on_toggle(self, change: Any) -> None:
        name = change.owner.description
        if change.new != (name == self._open):
            self.show(name if change.new else None)

    def show(self, name: str | None) -> None:
        if self._open:
            self._tabs[self._open].blank()
        self._open = name
        for button in self.buttons:
            button.value = button.description == name
        if name and name not in self._tabs:
            self._tabs[name] = self.own(TABS[name](self.context))
        self.refresh()
        self.widget.children = [self._tabs[name].widget] if name else []

    def refresh(self) -> None:
        if self._open:
            self._tabs[self._open].draw()


class Panel(Component):
    """The model picker and the context meter, with the tabs below if `tab` names one to open."""

    def __init__(self, context: WidgetContext, tab: str | None, note: str = "") -> None:
        super().__init__(context)
        self._note = note, context.notebook.selector.selection  # shown while that is selected
        self._picker = self.own(ModelPicker(context, effort=True))
        self._meter = self.make(HTML, "nbc-meter")
        self._notes = self.make(HTML, "nbc-notes")
        top_row = self.box("nbc-row", *self._picker.widgets, self._meter)
        rows = [stylesheet(self), top_row, self._notes]
        self._tabs = self.own(Tabs(context)) if tab else None
        self._draw_head()
        if self._tabs:
            self._tabs.show(tab)
            rows += [self.box("nbc-row nbc-tabs", *self._tabs.buttons), self._tabs.widget]
        self.widget = self.box("nbc-live nbc-stack nbc-panel", *rows)
        self.follow(self._refresh)

    def on_purge(self, action: Callable[[], None]) -> None:
        """Has `action` called when text is erased from the conversation that is on show now."""
        if (conversation := self.context.conversation) is None:
            return
        log, contents = conversation.log, conversation.log.contents

        def check() -> None:
            nonlocal contents
            if log.contents is not contents:
                contents = log.contents
                action()

        self.follow(check)

    def _refresh(self) -> None:
        self._draw_head()
        if self._tabs:
            self._tabs.refresh()

    def _draw_head(self) -> None:
        context = self.context
        self._picker.refresh()
        if not context.notebook.workspace.turn_lock.busy:
            preview = context.preview()
            self._meter.value = meter_html(preview) if isinstance(preview, RequestPreview) else ""
        note = self._note[0] if context.notebook.selector.selection is self._note[1] else ""
        switch = "" if note or context.notebook.workspace.turn_lock.busy else context.switch_note()
        self._notes.value = notes_html(list(filter(None, [note, *self._picker.notes, switch])))


def meter_html(preview: RequestPreview) -> str:
    used, room = preview.fit.whole, preview.draft.room
    about = "History, as estimated for the selected model, against its input budget"
    if room is None:
        return f'<span title="{about}">{used:,} tokens, window unknown</span>'
    bar = f'<progress value="{used}" max="{room}" aria-label="Context"></progress>'
    full = ' class="nbc-full"' if used > room else ""
    return f'<span title="{about}"{full}>{bar} {used:,} of {room:,} tokens</span>'
