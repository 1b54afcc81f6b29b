"""The controls that go with a running turn, and then stay under its reply."""

from collections.abc import Callable, Sequence
from typing import Any

from ipywidgets import HTML, Box
from msgspec import Struct

from notebook_chat.conversation.turns import Turn, Version
from notebook_chat.views.style import notes_html
from notebook_chat.views.widgets.browser import Browser
from notebook_chat.views.widgets.desk import Desk, Part
from notebook_chat.views.widgets.picker import Picker
from notebook_chat.views.widgets.running import Running
from notebook_chat.views.widgets.stylesheet import stylesheet


class Offer(Struct):
    """What the bar says about the reply above it, and lets the user do with it."""

    notes: list[str] = []
    route: str = ""  # the reply's; none if the cell has -m
    next_route: Callable[[], str] = str  # the one that the cell would ask if it ran now
    remarks: Sequence[str] = ()
    buttons: "ReplyButtons | None" = None


class ReplyButtons(Part):
    """Regenerate, the arrows that step through the runs of a question, and a comparison's Keep.

    Each reply has its own: VS Code sends what a button outputs to the cell that made the button.
    """

    def __init__(
        self,
        desk: Desk,
        turn: Turn,
        shown: Version,
        choose: Callable[[Version], None],
        regenerate: Callable[[], None] | None,
    ) -> None:
        super().__init__(desk)
        self._choose, self._kept = choose, turn.kept
        # An answer to other words would not belong under this cell.
        runs = [run for run in turn.answered_runs() if _same_question(run[0], shown)]
        own = next((run for run in runs if shown in run), [])
        self.steps = self._steps(runs, own) if own and len(runs) > 1 else []
        winners = [self._winner(each, each is shown) for each in own] if len(own) > 1 else []
        self.winners = [self.box("nbc-row nbc-winners", *winners)] if winners else []
        self.again = [self.button("Regenerate", "Ask this again", regenerate)] if regenerate else []

    def _steps(self, runs: list[list[Version]], own: list[Version]) -> list[Any]:
        at = runs.index(own)
        back = self.button("‹", "Previous version", lambda: self._go_to(runs[at - 1]))
        on = self.button("›", "Next version", lambda: self._go_to(runs[at + 1]))
        back.disabled, on.disabled = at == 0, at == len(runs) - 1
        where = self.make(HTML, "nbc-where", value=f"{at + 1} / {len(runs)}")
        return [self.box("nbc-row nbc-versions", back, where, on)]

    def _go_to(self, run: list[Version]) -> None:
        kept = self._kept.get(run[0].start.group)
        self._choose(kept if kept and kept in run else run[0])

    def _winner(self, version: Version, kept: bool) -> Any:
        label = f"{'Kept:' if kept else 'Keep'} {version.route}"
        button = self.button(label, "Go on from this answer", lambda: self._choose(version))
        button.disabled = kept
        return button


def _same_question(one: Version, other: Version) -> bool:
    if one.format == other.format:
        return one.start.key == other.start.key
    return one.prompt == other.prompt  # the formats make their keys differently


class Bar(Part):
    """One for the kernel. It moves from cell to cell in a new outer box."""

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._picker, self._browser = Picker(desk), Browser(desk)
        self._offer = Offer()
        self._running: Running | None = None
        self._adopt = self.button("", "Move this cell to that model", self._on_adopt)
        self._notes = self.make(HTML, "nbc-notes")
        self._toolbar = self.box("nbc-row nbc-toolbar")
        self._style = stylesheet(self)
        self._outer: Any = None
        for cleanup in (self._picker.close, self._browser.close, self.withdraw):
            self.on_close(cleanup)
        self.follow(self._refresh)

    def moved(self, offer: Offer, running: Running | None = None) -> Any:
        """The widget to display in a new place. Closing the old box empties the old place."""
        self.withdraw()
        self._offer, self._running = offer, running
        self._draw()
        self._outer = self.desk.make(Box, "nbc-live", "nbc-stack", "nbc-bar", children=self._rows())
        return self._outer

    def withdraw(self) -> None:
        if self._outer:
            self.desk.discard(self._outer)
        self._outer, self._offer, self._running = None, Offer(), None
        self._browser.show(None)

    def update(self, offer: Offer, running: Running | None = None) -> None:
        self._offer, self._running = offer, running
        self._draw()
        self._outer.children = self._rows()

    def _on_adopt(self) -> None:
        """The dropdown shows that model already, so it cannot be picked there."""
        if not self._running:
            self._picker.pick_again()

    def _refresh(self) -> None:
        if self._outer:
            self._draw()
            self._browser.refresh()

    def _rows(self) -> list[Any]:
        offer, running = self._offer, self._running
        head = [self._toolbar, self._notes, self._browser.widget]
        if running:
            return [self._style, *head, running.widget]
        return [self._style, *(offer.buttons.winners if offer.buttons else ()), *head]

    def _draw(self) -> None:
        desk, offer = self.desk, self._offer
        self._picker.refresh(self._running.route if self._running else "")
        notes = self._picker.notes
        if self._running:
            actions = [self._running.stop]
        else:
            selector, selected = desk.notebook.selector, desk.selection_route()
            next_route = offer.next_route() if offer.route else selected
            kept = next_route != selected
            if kept:
                self._adopt.description = f"Use {selected} here"
                notes.append(f"This cell keeps its model, {next_route}. New cells use {selected}.")
            elif offer.route not in ("", selected):
                notes.append(f"If this cell runs next, it too asks {selected}.")
            actions = [
                *(offer.buttons.steps if offer.buttons else ()),
                *([self._adopt] if kept else ()),
                *(offer.buttons.again if offer.buttons else ()),
            ]
            just_picked = selector.recent and not desk.notebook.busy
            notes += [*offer.remarks, *offer.notes, desk.switch_note() if just_picked else ""]
        self._toolbar.children = [*self._picker.widgets, *self._browser.buttons, *actions]
        self._notes.value = notes_html(list(filter(None, notes)))
