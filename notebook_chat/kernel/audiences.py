"""How a turn is watched in a kernel."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from notebook_chat.agent.audience import Answer, Audience, Live, Permission, typed_answer
from notebook_chat.conversation.interrupts import raise_if_interrupted, uninterrupted
from notebook_chat.kernel.outputs import widget_view
from notebook_chat.kernel.stage import Stage
from notebook_chat.notebook.ids import is_lasting

if TYPE_CHECKING:
    from notebook_chat.views.widgets.running import Running

_PATIENCE_SECONDS = 0.1  # a turn that is over by then gets no running widget
_PATIENCE_WITH_TEXT = 0.005  # counted from the first token, which should not wait
_POLL_SECONDS = 0.02
_DOUBLE_CLICK_SECONDS = 0.5


class Unseen(Audience):
    """Shows nothing. It asks by `input()` if somebody can answer, and else takes it as a no."""

    def __init__(self, *, can_ask: bool, guards_local_data: bool = True) -> None:
        self._can_ask, self.guards_local_data = can_ask, guards_local_data

    def ask(self, permission: Permission) -> Answer:
        return typed_answer(permission) if self._can_ask else "no"


class Watch(Unseen):
    """A turn in a widget. `host` puts that widget on show, and `close` ends it."""

    _replies = True

    def __init__(self, stage: Stage, host: Callable[["Running"], None], *, can_ask: bool) -> None:
        super().__init__(can_ask=can_ask)
        self._stage, self._host = stage, host
        self._lives: Sequence[Live] = ()
        self._due = self._answered = 0.0
        self._undo = ExitStack()
        self.running: Running | None = None

    def begin(self, lives: Sequence[Live]) -> None:
        self._lives, self._due = lives, time.monotonic() + _PATIENCE_SECONDS

    def poll(self) -> None:
        self._stage.tap.pump()
        if self.running:
            self.running.draw_if_due()
            return
        now = time.monotonic()
        if any(live.text or live.reasoning for live in self._lives):
            self._due = min(self._due, now + _PATIENCE_WITH_TEXT)
        if now >= self._due and self._worth_showing():
            self._shown()

    def before_blocking(self) -> None:
        self._shown().draw()

    def ask(self, permission: Permission) -> Answer:
        from notebook_chat.views.widgets.running import Approval

        if not self._is_attended():
            return "no"
        running, tap, notebook = self._shown(), self._stage.tap, self._stage.notebook
        running.draw()
        if not tap.works:
            return super().ask(permission)
        # The second half of a double click must not land on the next request's button.
        time.sleep(max(self._answered + _DOUBLE_CLICK_SECONDS - time.monotonic(), 0))
        approval = Approval(self._stage.desk, permission)
        try:
            running.ask(approval)
            while approval.answer is None and not notebook.stopping:
                time.sleep(_POLL_SECONDS)
                self.poll()
                raise_if_interrupted()
        finally:
            running.ask(None)
            approval.close()
            self._answered = time.monotonic()
        return "no" if notebook.stopping else approval.answer or "no"

    def close(self) -> None:
        self.running = None
        self._undo.close()

    def _is_attended(self) -> bool:
        """A request that is no cell's and takes no input comes from a program, with no buttons."""
        run = self._stage.notebook.runs.current
        clicked = run and run.serial  # it has ended, so a button has begun this turn
        return self._can_ask or bool(clicked or (run and is_lasting(run.sent_id)))

    def _worth_showing(self) -> bool:
        return True

    def _shown(self) -> "Running":
        if self.running is None:
            from notebook_chat.views.widgets.running import Running

            with uninterrupted():
                self.running = Running(self._stage.desk, self._lives, replies=self._replies)
                self._undo.callback(self.running.close)
                self._stage.tap.waiting_on_user = True
                self._undo.callback(setattr, self._stage.tap, "waiting_on_user", False)
                self._host(self.running)
        return self.running


class QuietWatch(Watch):
    """For calls from Python: no reply, but what is being waited for, approval and Stop."""

    _replies = False

    def __init__(self, stage: Stage, *, can_ask: bool) -> None:
        super().__init__(stage, self._display, can_ask=can_ask)

    def end(self) -> None:
        self.close()

    def _worth_showing(self) -> bool:
        return any(live.status for live in self._lives)

    def _display(self, running: "Running") -> None:
        screen = self._stage.screen
        self._undo.callback(screen.update, screen.add(widget_view(running.on_its_own())), {})
