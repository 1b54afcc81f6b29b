"""The observers that show a running turn in a kernel, and ask the user for approval."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from notebook_chat.agent.observer import Answer, LiveTurn, Permission, TurnObserver, typed_answer
from notebook_chat.conversation.interrupts import raise_if_interrupted, uninterrupted
from notebook_chat.notebook.syntax import is_lasting
from notebook_chat.shell.screen import widget_view
from notebook_chat.ui.notebook_ui import NotebookUI

if TYPE_CHECKING:
    from notebook_chat.ui.running import RunningTurn

_DELAY_SECONDS = 0.1  # a turn that is over by then gets no running widget
_DELAY_WITH_TEXT = 0.005  # counted from the first token, which should not wait
_POLL_SECONDS = 0.02
_DOUBLE_CLICK_SECONDS = 0.5


class SilentObserver(TurnObserver):
    """Shows nothing. It asks for approval by `input()` if somebody can answer, and else denies."""

    def __init__(self, *, can_ask: bool, guards_local_data: bool = True) -> None:
        self._can_ask, self.guards_local_data = can_ask, guards_local_data

    def ask(self, permission: Permission) -> Answer:
        return typed_answer(permission) if self._can_ask else "no"


class WidgetObserver(SilentObserver):
    """Shows a running turn in a widget. `host` displays that widget, and `close` ends it."""

    _replies = True

    def __init__(
        self, ui: NotebookUI, host: Callable[["RunningTurn"], None], *, can_ask: bool
    ) -> None:
        super().__init__(can_ask=can_ask)
        self._ui, self._host = ui, host
        self._live_turns: Sequence[LiveTurn] = ()
        self._due = self._answered = 0.0
        self._undo = ExitStack()
        self.running: RunningTurn | None = None

    def begin(self, live_turns: Sequence[LiveTurn]) -> None:
        self._live_turns, self._due = live_turns, time.monotonic() + _DELAY_SECONDS

    def poll(self) -> None:
        self._ui.comms.pump()
        if self.running:
            self.running.draw_if_due()
            return
        now = time.monotonic()
        if any(turn.text or turn.reasoning for turn in self._live_turns):
            self._due = min(self._due, now + _DELAY_WITH_TEXT)
        if now >= self._due and self._worth_showing():
            self._show()

    def before_blocking(self) -> None:
        self._show().draw()

    def ask(self, permission: Permission) -> Answer:
        from notebook_chat.ui.running import Approval

        if not self._is_attended():
            return "no"
        running, comms, notebook = self._show(), self._ui.comms, self._ui.notebook
        running.draw()
        if not comms.works:
            return super().ask(permission)
        # Pause after an answer, so that a double click cannot land on the next request's button.
        time.sleep(max(self._answered + _DOUBLE_CLICK_SECONDS - time.monotonic(), 0))
        approval = Approval(self._ui.open_context(), permission)
        try:
            running.ask(approval)
            while approval.answer is None and not notebook.workspace.turn_lock.stopping:
                time.sleep(_POLL_SECONDS)
                self.poll()
                raise_if_interrupted()
        finally:
            running.ask(None)
            approval.close()
            self._answered = time.monotonic()
        return "no" if notebook.workspace.turn_lock.stopping else approval.answer or "no"

    def close(self) -> None:
        self.running = None
        self._undo.close()

    def _is_attended(self) -> bool:
        """Whether a person can press a button. Nobody can if a program sent the code."""
        run = self._ui.notebook.runs.current
        clicked = run and run.serial  # it has ended, so a button has begun this turn
        return self._can_ask or bool(clicked or (run and is_lasting(run.sent_id)))

    def _worth_showing(self) -> bool:
        return True

    def _show(self) -> "RunningTurn":
        """Displays the running turn's widget unless it is on show, and returns it."""
        if self.running is None:
            from notebook_chat.ui.running import RunningTurn

            with uninterrupted():
                self.running = RunningTurn(
                    self._ui.open_context(), self._live_turns, replies=self._replies
                )
                self._undo.callback(self.running.close)
                self._ui.comms.waiting_on_user = True
                self._undo.callback(setattr, self._ui.comms, "waiting_on_user", False)
                self._host(self.running)
        return self.running


class StatusObserver(WidgetObserver):
    """Shows a call from Python: no reply, but what is being waited for, approval and Stop."""

    _replies = False

    def __init__(self, ui: NotebookUI, *, can_ask: bool) -> None:
        super().__init__(ui, self._display, can_ask=can_ask)

    def end(self) -> None:
        self.close()

    def _worth_showing(self) -> bool:
        return any(turn.status for turn in self._live_turns)

    def _display(self, running: "RunningTurn") -> None:
        screen = self._ui.screen
        self._undo.callback(screen.update, screen.add(widget_view(running.make_standalone())), {})
