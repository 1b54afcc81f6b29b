"""What each cell that this kernel runs shows, kept for @error, @plot, @out and @outputs."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from notebook_chat.context.transcript import Bundle, Shown, Transcript, format_error
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Run
from notebook_chat.notebook.runs import Runs
from notebook_chat.notebook.syntax import is_chat_only
from notebook_chat.shell.compat import patch

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_MOST_CELLS = 500


class Activity:
    """Copies what running cells print, display and raise."""

    def __init__(self, shell: "InteractiveShell", runs: Runs) -> None:
        self._shell: Any = shell
        self._runs = runs
        self.shown: WeakKeyDictionary[Run, Shown] = WeakKeyDictionary()
        self.earlier_error = ""  # from before the extension was loaded
        self._last_error: object = None  # `sys.last_value` before the running cell
        self._running: tuple[Any, Shown] | None = None  # the cell's info, and its output
        self._undo_cell: list[Callable[[], None]] = []
        self._undo_start: list[Callable[[], None]] = []

    def start(self) -> None:
        if self._undo_start:
            return
        # The last error is kept, as people often load the extension to ask about it.
        earlier = getattr(sys, "last_value", None)
        if not self.shown and earlier and not isinstance(earlier, ChatError):
            self.earlier_error = format_error(earlier)
        publisher, hook = self._shell.display_pub, self._shell.displayhook
        self._undo_start = [
            self._watch(publisher, "publish", self._on_display),
            self._watch(publisher, "clear_output", self._on_clear),
            self._watch(hook, "write_format_data", self._on_result),
        ]

    def stop(self) -> None:
        if not self._undo_start:
            return
        self._end_cell()
        while self._undo_start:
            self._undo_start.pop()()

    def before_cell(self, info: Any) -> None:
        # Code outside the history is skipped: magics and front ends run it, not the user.
        if not info.store_history:
            return
        self._end_cell()
        if (run := self._runs.current) and not is_chat_only(info.raw_cell):
            if len(self.shown) >= _MOST_CELLS:
                del self.shown[next(iter(self.shown))]
            self._running = info, self.shown.setdefault(run, Shown())
            self._last_error = getattr(sys, "last_value", None)
            for stream in (sys.stdout, sys.stderr):
                with suppress(AttributeError, TypeError):  # a stream of the user's may be sealed
                    self._undo_cell.append(_copy_writes(stream, self._running[1].transcript))

    def after_cell(self, result: Any) -> None:
        # An interrupted cell with top-level await has no result.
        if not self._running or (result is not None and result.info is not self._running[0]):
            return
        shown = self._running[1]
        errors = () if result is None else (result.error_before_exec, result.error_in_exec)
        # Magics such as %run show an error and let the cell succeed.
        last = getattr(sys, "last_value", None)
        only_shown = None if last is self._last_error else last
        error = next((error for error in errors if error is not None), only_shown)
        self._end_cell()
        if error is not None and not isinstance(error, ChatError):
            from notebook_chat.context.shapes import shapes_in

            shown.fail(format_error(error))
            shown.shapes = shapes_in(error)

    def _end_cell(self) -> None:
        self._running = None
        while self._undo_cell:
            self._undo_cell.pop()()

    def _watch(self, owner: object, name: str, observe: Callable[..., None]) -> Callable[[], None]:
        original = getattr(owner, name)

        def watched(*args: Any, **kwargs: Any) -> Any:
            # Copying is paused: a terminal prints a display, which would be kept twice.
            shown = self._running[1] if self._running else Shown()
            shown.transcript.paused = True
            try:
                result = original(*args, **kwargs)
            finally:
                shown.transcript.paused = False
            with suppress(Exception):  # no odd display may fail the user's cell
                observe(shown, *args, **kwargs)
            return result

        return patch(owner, name, watched)

    def _on_display(
        self, shown: Shown, data: Bundle, metadata: Any = None, *_: Any, **options: Any
    ) -> None:
        if self._running:
            shown.display(data, metadata, **options)

    def _on_result(self, shown: Shown, format_dict: Bundle, md_dict: Any = None) -> None:
        self._on_display(shown, format_dict, md_dict)

    def _on_clear(self, shown: Shown, wait: bool = False) -> None:
        shown.transcript.clear(wait)


def _copy_writes(stream: Any, transcript: Transcript) -> Callable[[], None]:
    """Copies a stream's writes to a transcript, and returns the undo.

    The stream stays the same object, since libraries keep it and check its class.
    """
    original, copy = stream.write, transcript.write

    def write(text: str) -> Any:
        written = original(text)
        copy(text)
        return written

    return patch(stream, "write", write)
