"""The controls that go with a running turn, and then stay under its reply."""

from collections.abc import Callable, Sequence
from typing import Any

from ipywidgets import HTML, Box
from msgspec import Struct

from notebook_chat.conversation.turns import Turn, Version
from notebook_chat.ui.context import Component, WidgetContext
from notebook_chat.ui.model_picker import ModelPicker
from notebook_chat.ui.panel import Tabs
from notebook_chat.ui.running import RunningTurn
from notebook_chat.ui.stylesheet import stylesheet
from notebook_chat.views.style import notes_html


class ToolbarState(Struct):
    """What the toolbar says about the reply above it, and lets the user do with it."""

    notes: list[str] = []
    route: str = ""  # the reply's; none if the cell has -m
    next_route: Callable[[], str] = str  # the one that the cell would ask if it ran now
    transient_notes: Sequence[str] = ()
    buttons: "ReplyButtons | None" = None


class ReplyButtons(Component):
    """Regenerate, the arrows that step through the runs of a question, and a comparison's Keep.

    Each reply has its own: VS Code sends what a button outputs to the cell that made the button.
    """

    def __init__(
        self,
        context: WidgetContext,
        turn: Turn,
        shown: Version,
        choose: Callable[[Version], None],
        regenerate: Callable[[], None] | None,
    ) -> None:
        super().__init__(context)
        self._choose, self._kept = choose, turn.kept
        # Only runs of the same question are offered, as no other belongs under this cell.
        runs = [run for run in turn.answered_runs() if _same_question(run[0], shown)]
        own = next((run for run in runs if shown in run), [])
        self.arrows = self._arrows(runs, own) if own and len(runs) > 1 else []
        keep = [self._keep_button(each, each is shown) for each in own] if len(own) > 1 else []
        self.keep_row = [self.box("nbc-row nbc-winners", *keep)] if keep else []
        self.regenerate = (
            [self.button("Regenerate", "Ask this again", regenerate)] if regenerate else []
        )

    def _arrows(self, runs: list[list[Version]], own: list[Version]) -> list[Any]:
        at = runs.index(own)
        back = self.button("‹", "Previous version", lambda: self._go_to(runs[at - 1]))
        on = self.button("›", "Next version", lambda: self._go_to(runs[at + 1]))
        back.disabled, on.disabled = at == 0, at == len(runs) - 1
        where = self.make(HTML, "nbc-where", value=f"{at + 1} / {len(runs)}")
        return [self.box("nbc-row nbc-versions", back, where, on)]

    def _go_to(self, run: list[Version]) -> None:
        kept = self._kept.get(run[0].start.group)
        self._choose(kept if kept and kept in run else run[0])

    def _keep_button(self, version: Version, kept: bool) -> Any:
        label = f"{'Kept:' if kept else 'Keep'} {version.route}"
        button = self.button(label, "Go on from this answer", lambda: self._choose(version))
        button.disabled = kept
        return button


def _same_question(one: Version, other: Version) -> bool:
    if one.format == other.format:
        return one.start.key == other.start.key
    return one.prompt == other.prompt  # by text, as the formats make their keys differently


class Toolbar(Component):
    """The kernel's one toolbar. It moves from cell to cell in a new outer box."""

    def __init__(self, context: WidgetContext) -> None:
        super().__init__(context)
        self._picker, self._tabs = self.own(ModelPicker(context)), self.own(Tabs(context))
        self._state = ToolbarState()
        self._running: RunningTurn | None = None
        self._use_here = self.button("", "Move this cell to that model", self._on_use_here)
        self._notes = self.make(HTML, "nbc-notes")
        self._toolbar = self.box("nbc-row nbc-toolbar")
        self._style = stylesheet(self)
        self._outer: Any = None
        self.on_close(self.hide)
        self.follow(self._refresh)

    def move(self, state: ToolbarState, running: RunningTurn | None = None) -> Any:
        """Closes the old box, which empties its place, and returns a new one to display."""
        self.hide()
        self._state, self._running = state, running
        self._draw()
        self._outer = self.context.make(
            Box, "nbc-live", "nbc-stack", "nbc-bar", children=self._rows()
        )
        return self._outer

    def hide(self) -> None:
        if self._outer:
            self.context.discard(self._outer)
        self._outer, self._state, self._running = None, ToolbarState(), None
        self._tabs.show(None)

    def update(self, state: ToolbarState, running: RunningTurn | None = None) -> None:
        self._state, self._running = state, running
        self._draw()
        self._outer.children = self._rows()

    def _on_use_here(self) -> None:
        """Moves the cell to the selected model, which the dropdown shows and so cannot pick."""
        if not self._running:
            self._picker.pick_again()

    def _refresh(self) -> None:
        if self._outer:
            self._draw()
            self._tabs.refresh()

    def _rows(self) -> list[Any]:
        state, running = self._state, self._running
        head = [self._toolbar, self._notes, self._tabs.widget]
        if running:
            return [self._style, *head, running.widget]
        return [self._style, *(state.buttons.keep_row if state.buttons else ()), *head]

    def _draw(self) -> None:
        context, state = self.context, self._state
        self._picker.refresh(self._running.route if self._running else "")
        notes = self._picker.notes
        if self._running:
            actions = [self._running.stop]
        else:
            selector, selected = context.notebook.selector, context.selection_route()
            next_route = state.next_route() if state.route else selected
            kept = next_route != selected
            if kept:
                self._use_here.description = f"Use {selected} here"
                notes.append(f"This cell keeps its model, {next_route}. New cells use {selected}.")
            elif state.route not in ("", selected):
                notes.append(f"If this cell runs next, it too asks {selected}.")
            actions = [
                *(state.buttons.arrows if state.buttons else ()),
                *([self._use_here] if kept else ()),
                *(state.buttons.regenerate if state.buttons else ()),
            ]
            just_picked = selector.recent and not context.notebook.workspace.turn_lock.busy
            notes += [
                *state.transient_notes,
                *state.notes,
                context.switch_note() if just_picked else "",
            ]
        self._toolbar.children = [*self._picker.widgets, *self._tabs.buttons, *actions]
        self._notes.value = notes_html(list(filter(None, notes)))
