"""The panel of `%chat`, and the dropdown on its own."""

from collections.abc import Callable

from ipywidgets import HTML

from notebook_chat.agent.outlook import Outlook
from notebook_chat.views.style import notes_html
from notebook_chat.views.widgets.browser import Browser
from notebook_chat.views.widgets.desk import Desk, Part
from notebook_chat.views.widgets.picker import Picker
from notebook_chat.views.widgets.stylesheet import stylesheet


class Panel(Part):
    """With no `tab` to open it is the dropdown, the effort and the meter alone."""

    def __init__(self, desk: Desk, tab: str | None, note: str = "") -> None:
        super().__init__(desk)
        self._note = note, desk.notebook.selector.selection  # it holds for that selection
        self._picker = Picker(desk, effort=True)
        self.on_close(self._picker.close)
        self._meter = self.make(HTML, "nbc-meter")
        self._notes = self.make(HTML, "nbc-notes")
        toolbar = self.box("nbc-row", *self._picker.widgets, self._meter)
        rows = [stylesheet(self), toolbar, self._notes]
        self._browser = Browser(desk) if tab else None
        self._draw_head()
        if self._browser:
            self.on_close(self._browser.close)
            self._browser.show(tab)
            rows += [self.box("nbc-row nbc-tabs", *self._browser.buttons), self._browser.widget]
        self.widget = self.box("nbc-live nbc-stack nbc-panel", *rows)
        self.follow(self._refresh)

    def on_purge(self, action: Callable[[], None]) -> None:
        """Has `action` called when text is erased from the session that is on show now."""
        if (session := self.desk.session) is None:
            return
        log, record = session.log, session.log.record

        def look() -> None:
            nonlocal record
            if log.record is not record:
                record = log.record
                action()

        self.follow(look)

    def _refresh(self) -> None:
        self._draw_head()
        if self._browser:
            self._browser.refresh()

    def _draw_head(self) -> None:
        desk = self.desk
        self._picker.refresh()
        if not desk.notebook.busy:
            outlook = desk.outlook()
            self._meter.value = meter_html(outlook) if isinstance(outlook, Outlook) else ""
        note = self._note[0] if desk.notebook.selector.selection is self._note[1] else ""
        switch = "" if note or desk.notebook.busy else desk.switch_note()
        self._notes.value = notes_html(list(filter(None, [note, *self._picker.notes, switch])))


def meter_html(outlook: Outlook) -> str:
    used, room = outlook.fit.whole, outlook.demand.room
    about = "History, as estimated for the selected model, against its input budget"
    if room is None:
        return f'<span title="{about}">{used:,} tokens, window unknown</span>'
    bar = f'<progress value="{used}" max="{room}" aria-label="Context"></progress>'
    full = ' class="nbc-full"' if used > room else ""
    return f'<span title="{about}"{full}>{bar} {used:,} of {room:,} tokens</span>'
