"""Holding back an interrupt until nothing would be left half done.

Python raises it between any two instructions, also in the middle of an import or of a widget's
making. So our own code holds it, and raises it where a turn waits or the user's code runs.
"""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

_FORCE_AFTER_SECONDS = 1.0


class _Holder:
    """A handler of SIGINT that holds an interrupt for the real one."""

    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler = handler
        self.since: float | None = None  # when the interrupt that it holds arrived
        self.firm = self.open = False

    def __call__(self, _number: int, _frame: FrameType | None) -> None:
        if self.open:
            self.since = time.monotonic()  # in case the user's code swallows it
            self.handler(signal.SIGINT, _frame)
        elif self.since is None:
            self.since = time.monotonic()
        elif not self.firm and time.monotonic() > self.since + _FORCE_AFTER_SECONDS:
            self.release()

    def release(self) -> None:
        if self.since is not None:
            self.since = None
            self.handler(signal.SIGINT, None)


def _handler() -> object:
    on_main_thread = threading.current_thread() is threading.main_thread()
    return signal.getsignal(signal.SIGINT) if on_main_thread else None


@contextmanager
def interrupts_deferred(*, firm: bool = False) -> Iterator[None]:
    """Holds an interrupt until `raise_if_interrupted`, or the end of the outermost block.

    Unless the block is `firm`, a user who has waited a second can force it with another.
    """
    handler = _handler()
    if not callable(handler):
        yield
        return
    holder = handler if isinstance(handler, _Holder) else _Holder(handler)
    if is_outermost := not isinstance(handler, _Holder):
        signal.signal(signal.SIGINT, holder)
    was_firm, was_open = holder.firm, holder.open
    holder.firm, holder.open = was_firm or firm, False
    try:
        yield
    finally:
        holder.firm, holder.open = was_firm, was_open
        if is_outermost:
            signal.signal(signal.SIGINT, handler)
        if is_outermost or was_open:
            holder.release()


def uninterrupted() -> AbstractContextManager[None]:
    """Holds every interrupt, for short work that must be done whole, such as a write."""
    return interrupts_deferred(firm=True)


def raise_if_interrupted() -> None:
    if isinstance(holder := _handler(), _Holder) and not holder.firm:
        holder.release()


@contextmanager
def interruptible() -> Iterator[None]:
    """Lets an interrupt through at once, for the user's code and for waits on the user."""
    holder = _handler()
    if not isinstance(holder, _Holder) or holder.firm:
        yield
        return
    was_open = holder.open
    try:
        holder.open = True
        holder.release()
        yield
    except KeyboardInterrupt:
        holder.since = None
        raise
    finally:
        holder.open = was_open
