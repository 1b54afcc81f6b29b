"""The panel of `%chat`, and the dropdown on its own."""

from collections.abc import Callable

from ipywidgets import HTML

from notebook_chat.agent.preview import RequestPreview
from notebook_chat.ui.context import Part, WidgetContext
from notebook_chat.ui.model_picker import ModelPicker
from notebook_chat.ui.stylesheet import stylesheet
from notebook_chat.ui.tabs import Tabs
from notebook_chat.views.style import notes_html


class Panel(Part):
    """With no `tab` to open it is the dropdown, the effort and the meter alone."""

    def __init__(self, context: WidgetContext, tab: str | None, note: str = "") -> None:
        super().__init__(context)
        self._note = note, context.notebook.selector.selection  # it holds for that selection
        self._picker = ModelPicker(context, effort=True)
        self.on_close(self._picker.close)
        self._meter = self.make(HTML, "nbc-meter")
        self._notes = self.make(HTML, "nbc-notes")
        toolbar = self.box("nbc-row", *self._picker.widgets, self._meter)
        rows = [stylesheet(self), toolbar, self._notes]
        self._tabs = Tabs(context) if tab else None
        self._draw_head()
        if self._tabs:
            self.on_close(self._tabs.close)
            self._tabs.show(tab)
            rows += [self.box("nbc-row nbc-tabs", *self._tabs.buttons), self._tabs.widget]
        self.widget = self.box("nbc-live nbc-stack nbc-panel", *rows)
        self.follow(self._refresh)

    def on_purge(self, action: Callable[[], None]) -> None:
        """Has `action` called when text is erased from the session that is on show now."""
        if (conversation := self.context.conversation) is None:
            return
        log, contents = conversation.log, conversation.log.contents

        def look() -> None:
            nonlocal contents
            if log.contents is not contents:
                contents = log.contents
                action()

        self.follow(look)

    def _refresh(self) -> None:
        self._draw_head()
        if self._tabs:
            self._tabs.refresh()

    def _draw_head(self) -> None:
        context = self.context
        self._picker.refresh()
        if not context.notebook.workspace.turns.busy:
            preview = context.preview()
            self._meter.value = meter_html(preview) if isinstance(preview, RequestPreview) else ""
        note = self._note[0] if context.notebook.selector.selection is self._note[1] else ""
        switch = "" if note or context.notebook.workspace.turns.busy else context.switch_note()
        self._notes.value = notes_html(list(filter(None, [note, *self._picker.notes, switch])))


def meter_html(preview: RequestPreview) -> str:
    used, room = preview.fit.whole, preview.draft.room
    about = "History, as estimated for the selected model, against its input budget"
    if room is None:
        return f'<span title="{about}">{used:,} tokens, window unknown</span>'
    toolbar = f'<progress value="{used}" max="{room}" aria-label="Context"></progress>'
    full = ' class="nbc-full"' if used > room else ""
    return f'<span title="{about}"{full}>{toolbar} {used:,} of {room:,} tokens</span>'
