"""Replies as plain text, printed as they stream."""

import sys
import time
from collections.abc import Callable, Sequence

from notebook_chat.agent.observer import Answer, LiveTurn, Permission
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.turns import Version
from notebook_chat.ui.observers import SilentObserver
from notebook_chat.views import parts
from notebook_chat.views.safe import printable

_DELAY_SECONDS = 2.0  # a shorter wait prints no status line


class TerminalObserver(SilentObserver):
    """Prints a turn as it streams. A comparison's replies come one after another."""

    def __init__(self, pump: Callable[[], None], *, can_ask: bool, replies: bool = True) -> None:
        super().__init__(can_ask=can_ask)
        self._pump, self._replies = pump, replies
        self._waiting: list[LiveTurn] = []
        self._with_headings = self._mid_line = False
        self._events = self._chunks = self._characters = 0  # how much has been printed
        self._doing, self._since = "", 0.0

    def begin(self, live_turns: Sequence[LiveTurn]) -> None:
        self._waiting, self._with_headings = list(live_turns), len(live_turns) > 1
        self._since = time.monotonic()

    def poll(self) -> None:
        self._pump()
        self._print_new()

    def before_blocking(self) -> None:
        self._print_new()

    def end(self) -> None:
        self._print_new()
        self._line("")

    def ask(self, permission: Permission) -> Answer:
        self.end()
        return super().ask(permission)

    def _print_new(self) -> None:
        while self._waiting:
            turn = self._waiting[0]
            if turn.version and self._replies:
                self._print_version(turn, turn.version)
            if not (turn.version and turn.version.end):
                self._print_status(turn)
                return
            self._waiting.pop(0)
            self._events = 0

    def _print_version(self, turn: LiveTurn, version: Version) -> None:
        if self._with_headings and not self._events:
            self._line(f"--- {turn.route} ---")
        for event in version.events[self._events :]:
            if isinstance(event, ev.AssistantMessage):
                self._text(event.message.text[self._characters :])
                self._chunks = self._characters = 0
            elif isinstance(event, ev.RequestHeader):
                self._chunks = self._characters = 0
            elif isinstance(event, ev.TurnEnd) and self._with_headings:
                self._line(event.error)
            if not isinstance(event, ev.AssistantCheckpoint):
                self._line(_notes_text(event))
        self._events = len(version.events)
        text = "".join(turn.text[self._chunks :])
        self._chunks, self._characters = len(turn.text), self._characters + len(text)
        self._text(text)

    def _print_status(self, turn: LiveTurn) -> None:
        """Prints a line for each new thing that is waited for, and each tenth of a download."""
        tenths = "" if turn.progress is None else f" {int(turn.progress * 10) * 10}%"
        doing = "".join(c for c in turn.status if not c.isdigit()) + tenths
        if not turn.status:
            self._doing, self._since = "", time.monotonic()
        elif doing != self._doing and time.monotonic() > self._since + _DELAY_SECONDS:
            self._doing = doing
            self._line("")
            print(printable(turn.status) + tenths, file=sys.stderr, flush=True)

    def _text(self, text: str) -> None:
        if text:
            print(printable(text), end="", flush=True)
            self._mid_line = not text.endswith("\n")

    def _line(self, text: str) -> None:
        """Ends the current line, and prints `text` on one of its own."""
        self._text("\n" * self._mid_line + (text and f"{text}\n"))


def _notes_text(event: ev.TurnEvent) -> str:
    """Returns what is printed of an event besides a reply's text."""
    if not isinstance(event, ev.MessageEvent):
        return parts.notes_text(event.notes) if isinstance(event, ev.TurnEnd) else ""
    message = event.message
    if message.source == "notice":
        return message.text
    notes = parts.attachment_notes(message) + parts.masked_notes([message])
    return parts.notes_text(notes + parts.call_notes(message) + parts.ending_notes(message))
