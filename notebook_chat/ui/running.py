"""A turn under way: its replies as they stream, what it waits for, and Stop."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from ipywidgets import HTML, HTMLMath, ToggleButton

from notebook_chat.agent.observer import Answer, LiveTurn, Permission, visible
from notebook_chat.conversation.events import AssistantCheckpoint
from notebook_chat.ui.context import Component, WidgetContext
from notebook_chat.ui.stylesheet import stylesheet
from notebook_chat.views.markdown import StreamingHtml
from notebook_chat.views.parts import authored
from notebook_chat.views.reply import progress_html
from notebook_chat.views.safe import label, literal
from notebook_chat.views.style import author

_FRAME_SECONDS = 0.1
_LONG_WAIT_SECONDS = 3
_PIECE_CHARACTERS = 1000
_PIECES_A_BOX = 24


class GrowingText(Component):
    """Shows Markdown as it streams, in pieces, so that only a small last one is sent again."""

    def __init__(self, context: WidgetContext, route: str, chunks: list[str], name: str) -> None:
        super().__init__(context)
        self.chunks, self._taken = chunks, 0
        self._author = author(route, context.used_routes)
        self._html = StreamingHtml()
        self._finished = ""  # the blocks in the last piece that will not change
        self._piece: Any = None
        self.widget = self.box(f"nbc-stack {name}")

    @property
    def awaits_first(self) -> bool:
        return bool(self.chunks) and not self._taken

    def draw(self) -> None:
        if self._taken == len(self.chunks):
            return
        self._html.feed("".join(self.chunks[self._taken :]))
        self._taken = len(self.chunks)
        blocks, tail = self._html.take_frame()
        self._finished += "".join(blocks)
        if len(self._finished) > _PIECE_CHARACTERS:
            self._write(self._finished)
            self._finished, self._piece = "", None
        if html := self._finished + tail:
            self._write(html)

    def _write(self, html: str) -> None:
        html = authored(self._author, html)
        if self._piece:
            self._piece.value = html
            return
        # Pieces go in boxes of a few, because a box sends all its children for each new one.
        self._piece = self.make(HTMLMath, "nbc-piece", value=html)
        boxes = self.widget.children
        if boxes and len(boxes[-1].children) < _PIECES_A_BOX:
            boxes[-1].children += (self._piece,)
        else:
            self.widget.children += (self.box("nbc-stack", self._piece),)


class Column(Component):
    """Shows one model's turn. With `replies` off, it shows only what is being waited for."""

    def __init__(self, context: WidgetContext, turn: LiveTurn, *, replies: bool) -> None:
        super().__init__(context)
        self._turn, self._version = turn, turn.version if replies else None
        self._events_seen = 0
        self._views_stale, self._next_refresh = False, 0.0
        self._quiet_since = time.monotonic()
        self.asking = False
        self._status = self.make(HTML, "nbc-status")
        self._past: Any = None
        self._unfold: Any = None
        self._text: GrowingText | None = None
        self._reasoning: GrowingText | None = None
        self.on_close(self._close_texts)
        self.widget = self.box("nbc-stack nbc-lane", self._status)

    @property
    def awaits_first(self) -> bool:
        """Whether a request's first text has come, and is not on show yet."""
        text = self._text
        if self._version is None or not self._turn.text:
            return False
        return text is None or text.chunks is not self._turn.text or text.awaits_first

    def draw(self) -> None:
        self._draw_status()
        conversation = self.context.conversation
        if self._version is None or conversation is None:
            return
        turn, events = self._turn, self._version.events
        if any(not isinstance(e, AssistantCheckpoint) for e in events[self._events_seen :]):
            self._draw_past(progress_html(conversation.log.blobs, self._version))
        self._events_seen = len(events)
        # Other views are refreshed at most once a frame, because a panel redraws whole turns.
        if self._views_stale and time.monotonic() >= self._next_refresh:
            self._views_stale, self._next_refresh = False, time.monotonic() + _FRAME_SECONDS
            self.context.changed()
        if self._text is None or self._text.chunks is not turn.text:
            self._close_texts()
            self._text = GrowingText(self.context, turn.route, turn.text, "nbc-text")
        self._text.draw()
        shown = [self._past, *self._draw_reasoning(), self._text.widget, self._status]
        self.widget.children = list(filter(None, shown))

    def _draw_past(self, html: str) -> None:
        if self._past:
            self._past.value = html
        elif html:
            self._past = self.make(HTMLMath, "nbc-past", value=html)
        self._views_stale = True

    def _draw_reasoning(self) -> list[Any]:
        """Returns the toggle and, if it is open, the reasoning. Folded text is not rendered."""
        if not self._turn.reasoning:
            return []
        self._unfold = self._unfold or self.make(ToggleButton, "nbc-fold", description="Reasoning")
        if not self._unfold.value:
            return [self._unfold]
        self._reasoning = self._reasoning or GrowingText(
            self.context, self._turn.route, self._turn.reasoning, "nbc-reasoning"
        )
        self._reasoning.draw()
        return [self._unfold, self._reasoning.widget]

    def _close_texts(self) -> None:
        for text in filter(None, (self._text, self._reasoning)):
            text.close()
        self._text = self._reasoning = None

    def _draw_status(self) -> None:
        turn = self._turn
        end = turn.version.end if turn.version else None
        if end:
            doing = end.error.partition("\n")[0] or end.status.capitalize()
        elif self.asking:
            doing = "Waiting for you"
        else:
            doing = turn.status or (
                "Writing" if turn.text else "Thinking" if turn.reasoning else ""
            )
        if doing:
            self._quiet_since = time.monotonic()
        waited = time.monotonic() - self._quiet_since
        waiting = f"Waiting, {waited:.0f} s" if waited >= _LONG_WAIT_SECONDS else "Waiting"
        doing = doing.removeprefix(f"{turn.route} ") or waiting
        bar = "" if turn.progress is None else f'<progress value="{turn.progress:.3f}"></progress>'
        colour = author(turn.route, self.context.used_routes).colour
        dot = "nbc-dot" if end else "nbc-dot nbc-pulse"
        self._status.value = (
            f'<span class="{dot}" style="background:{colour}"></span>'
            f"{label(turn.route)} · {label(doing, 400)}{bar}"
        )


class RunningTurn(Component):
    """Shows a column for each model that is being asked, the Stop button and any approval."""

    def __init__(
        self, context: WidgetContext, live_turns: Sequence[LiveTurn], *, replies: bool
    ) -> None:
        super().__init__(context)
        self._columns = [self.own(Column(context, turn, replies=replies)) for turn in live_turns]
        self._next_frame = 0.0
        self._live_turns, self._selection = live_turns, context.notebook.selector.selection
        self.stop = self.button("Stop", "End this turn, and keep what has come", self._stop)
        self._row = self.box("nbc-lanes", *(column.widget for column in self._columns))
        self.widget = self.box("nbc-stack nbc-running", self._row)
        self.draw()

    @property
    def route(self) -> str:
        """The one route that is being asked, unless the user has picked another since."""
        picked = self.context.notebook.selector.selection is not self._selection
        turns = self._live_turns
        return turns[0].route if len(turns) == 1 and turns[0].version and not picked else ""

    def _stop(self) -> None:
        self.context.notebook.workspace.turn_lock.stop(pressed=True)

    def draw_if_due(self) -> None:
        if time.monotonic() >= self._next_frame or any(c.awaits_first for c in self._columns):
            self.draw()

    def draw(self) -> None:
        for column in self._columns:
            column.draw()
        self._next_frame = time.monotonic() + _FRAME_SECONDS

    def ask(self, approval: "Approval | None") -> None:
        for column in self._columns:
            column.asking = approval is not None
        self.draw()
        self.widget.children = [self._row, approval.widget] if approval else [self._row]

    def make_standalone(self) -> Any:
        """Makes the widget to display where there is no toolbar to hold the turn."""
        return self.box("nbc-live nbc-row nbc-alone", stylesheet(self), self.widget, self.stop)


class Approval(Component):
    """A request for approval. Its buttons are its own, so a late click can answer no other."""

    def __init__(self, context: WidgetContext, permission: Permission) -> None:
        super().__init__(context)
        self.answer: Answer | None = None
        question, detail = visible(permission.question), visible(permission.detail)
        text = f"<b>{literal(question)}</b><pre>\n{literal(detail)}</pre>"
        buttons = [
            self.button(
                permission.yes, "Go ahead", partial(self._set_answer, "yes"), "nbc-primary"
            ),
            self.button("Deny", "Refuse", partial(self._set_answer, "no")),
        ]
        if permission.always:
            always = partial(self._set_answer, "always")
            buttons.insert(1, self.button(permission.always, "Do not ask again", always))
        row = self.box("nbc-row", *buttons)
        self.widget = self.box("nbc-stack nbc-approval", self.make(HTML, value=text), row)

    def _set_answer(self, answer: Answer) -> None:
        self.answer = self.answer or answer
