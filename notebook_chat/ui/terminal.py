"""Replies as plain text, printed as they stream."""

import sys
import time
from collections.abc import Callable, Sequence

from notebook_chat.agent.observer import Answer, LiveTurn, Permission, TurnObserver, typed_answer
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.turns import Version
from notebook_chat.views import parts
from notebook_chat.views.safe import printable

_PATIENCE_SECONDS = 2.0  # a shorter wait is not worth a line


class TerminalObserver(TurnObserver):
    """A comparison's replies are printed one after another, each as it comes."""

    guards_local_data = True

    def __init__(self, pump: Callable[[], None], *, can_ask: bool, replies: bool = True) -> None:
        self._pump, self._can_ask, self._replies = pump, can_ask, replies
        self._waiting: list[LiveTurn] = []
        self._headed = self._mid_line = False
        self._events = self._chunks = self._characters = 0  # how much has been printed
        self._doing, self._since = "", 0.0

    def begin(self, lives: Sequence[LiveTurn]) -> None:
        self._waiting, self._headed = list(lives), len(lives) > 1
        self._since = time.monotonic()

    def poll(self) -> None:
        self._pump()
        self._print_news()

    def before_blocking(self) -> None:
        self._print_news()

    def end(self) -> None:
        self._print_news()
        self._line("")

    def ask(self, permission: Permission) -> Answer:
        self.end()
        return typed_answer(permission) if self._can_ask else "no"

    def _print_news(self) -> None:
        while self._waiting:
            live = self._waiting[0]
            if live.version and self._replies:
                self._print_version(live, live.version)
            if not (live.version and live.version.end):
                self._print_status(live)
                return
            self._waiting.pop(0)
            self._events = 0

    def _print_version(self, live: LiveTurn, version: Version) -> None:
        if self._headed and not self._events:
            self._line(f"--- {live.route} ---")
        for event in version.events[self._events :]:
            if isinstance(event, ev.AssistantMessage):
                self._text(event.message.text[self._characters :])
                self._chunks = self._characters = 0
            elif isinstance(event, ev.RequestHeader):
                self._chunks = self._characters = 0
            elif isinstance(event, ev.TurnEnd) and self._headed:
                self._line(event.error)
            if not isinstance(event, ev.AssistantCheckpoint):
                self._line(_notes_text(event))
        self._events = len(version.events)
        text = "".join(live.text[self._chunks :])
        self._chunks, self._characters = len(live.text), self._characters + len(text)
        self._text(text)

    def _print_status(self, live: LiveTurn) -> None:
        """A line for each new thing that is waited for, and for each tenth of a download."""
        tenths = "" if live.progress is None else f" {int(live.progress * 10) * 10}%"
        doing = "".join(c for c in live.status if not c.isdigit()) + tenths
        if not live.status:
            self._doing, self._since = "", time.monotonic()
        elif doing != self._doing and time.monotonic() > self._since + _PATIENCE_SECONDS:
            self._doing = doing
            self._line("")
            print(printable(live.status) + tenths, file=sys.stderr, flush=True)

    def _text(self, text: str) -> None:
        if text:
            print(printable(text), end="", flush=True)
            self._mid_line = not text.endswith("\n")

    def _line(self, text: str) -> None:
        """Ends the line in hand, and adds `text` as one of its own."""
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
