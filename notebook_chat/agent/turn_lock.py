"""One turn at a time: turns that are asked from several threads queue here."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from notebook_chat.conversation.interrupts import interruptible, raise_if_interrupted
from notebook_chat.errors import ChatError

_PATIENCE_SECONDS = 1.0
_POLL_SECONDS = 0.05


class _Call:
    """A tool or hook that is running."""

    refuses = False


class TurnLock:
    """A lock that refuses a thread which a tool or hook may be waiting for.

    That thread would wait for the turn, and the turn for it. Nothing tells whose thread it is, so
    one that asks during such a call is refused if the call does not end soon.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._call: _Call | None = None
        self.busy = False  # a turn or a summary is under way
        self.stopping = False
        self.stop_pressed = False  # and not asked for by the program

    def refuse_if_busy(self) -> None:
        if self.busy:
            raise ChatError("A turn is under way, and this has to wait until it has ended.")

    @contextmanager
    def occupied(self) -> Iterator[None]:
        self.refuse_if_busy()
        self.busy, self.stopping, self.stop_pressed = True, False, False
        try:
            yield
        finally:
            self.busy = False

    def stop(self, *, pressed: bool = False) -> None:
        """Asks the turn under way to end. Any thread may call it."""
        self.stopping, self.stop_pressed = True, pressed

    def __enter__(self) -> None:
        call, began = self._call, time.monotonic()
        while not self._lock.acquire(timeout=0 if call and call.refuses else _POLL_SECONDS):
            raise_if_interrupted()
            is_stuck = call is self._call and time.monotonic() > began + _PATIENCE_SECONDS
            if call and (call.refuses or is_stuck):
                break
        else:
            if not (call and call.refuses):
                return
            self._lock.release()
        call.refuses = True
        raise ChatError(
            "A turn is under way, and its tool or hook is running, so this was not asked.\n"
            "To ask a model from inside a tool, use a notebook_chat.Session of its own."
        )

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    @contextmanager
    def calling_out(self) -> Iterator[None]:
        """Marks the time in which the user's code runs inside a turn."""
        call = self._call = _Call()
        try:
            with interruptible():
                yield
        except KeyboardInterrupt:
            call.refuses = True  # what its threads have queued must not be sent now
            raise
        finally:
            self._call = None
