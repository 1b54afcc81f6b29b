"""What this kernel ran and showed, kept for @error, @plot, @out and @notebook."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from notebook_chat.context.cells import RanCells, is_chat_cell
from notebook_chat.context.transcript import (
    Bundle,
    Transcript,
    format_error,
    image_bytes,
    image_in,
)
from notebook_chat.errors import ChatError
from notebook_chat.kernel.patching import patch
from notebook_chat.notebook.saved import SavedCell
from notebook_chat.values.content import Content

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_OTHER_FIGURE = re.compile(r"image/svg|application/pdf|application/vnd\.(?:plotly|vega|bokehjs_e)")


class Activity:
    def __init__(self, shell: "InteractiveShell", cell_id: Callable[[], str | None]) -> None:
        self._shell: Any = shell
        self._cell_id = cell_id
        self._cells = RanCells()
        self._error: Content | None = None
        self._shown_error: BaseException | None = None
        self._figure: Bundle = {}
        self._output = Transcript()
        self._running: tuple[Any, Transcript] | None = None  # the cell's info, and its output
        self._undo_cell: list[Callable[[], None]] = []
        self._undo_start: list[Callable[[], None]] = []

    def start(self) -> None:
        if self._undo_start:
            return
        # People often load the extension to ask about the error that they have just had.
        earlier = getattr(sys, "last_value", None)
        if self._error is None and earlier and not isinstance(earlier, ChatError):
            self._error = Content(format_error(earlier))
        self._shell.events.register("pre_run_cell", self._before_cell)
        self._shell.events.register("post_run_cell", self._after_cell)
        publisher, hook = self._shell.display_pub, self._shell.displayhook
        self._undo_start = [
            self._watch(publisher, "publish", self._on_display),
            self._watch(publisher, "clear_output", self._on_clear),
            self._watch(hook, "write_format_data", self._on_result),
            self._watch(self._shell, "_showtraceback", self._on_traceback),
        ]

    def stop(self) -> None:
        if not self._undo_start:
            return
        self._shell.events.unregister("pre_run_cell", self._before_cell)
        self._shell.events.unregister("post_run_cell", self._after_cell)
        self._end_cell()
        while self._undo_start:
            self._undo_start.pop()()

    def keywords(
        self, saved_cells: Callable[[], Sequence[SavedCell]]
    ) -> Mapping[str, Callable[[], Content | None]]:
        return {
            "error": lambda: self._error,
            "plot": self._last_figure,
            "out": self._last_output,
            "notebook": lambda: self._cells.above(saved_cells()),
        }

    def _before_cell(self, info: Any) -> None:
        # Magics and front ends run code of their own, which is kept out of the history.
        if not info.store_history:
            return
        self._end_cell()
        request = getattr(self._shell, "parent_header", None) or {}
        for deleted in request.get("metadata", {}).get("deletedCells") or ():
            self._cells.remove(deleted)
        self._cells.add(self._cell_id(), info.raw_cell)
        if not is_chat_cell(info.raw_cell):
            self._running = info, Transcript()
            for stream in (sys.stdout, sys.stderr):
                with suppress(AttributeError, TypeError):  # a stream of the user's may be sealed
                    self._undo_cell.append(_copy_writes(stream, self._running[1]))

    def _after_cell(self, result: Any) -> None:
        # An interrupted cell with top-level await has no result.
        if not self._running or (result is not None and result.info is not self._running[0]):
            return
        info, self._output = self._running
        errors = () if result is None else (result.error_before_exec, result.error_in_exec)
        error = next((error for error in errors if error is not None), self._shown_error)
        self._end_cell()
        if error is not None and not isinstance(error, ChatError):
            trace = format_error(error)
            self._output.write(trace)
            self._error = Content(f"{trace}\n\nThe cell that raised it:\n{info.raw_cell}")

    def _end_cell(self) -> None:
        self._running = self._shown_error = None
        while self._undo_cell:
            self._undo_cell.pop()()

    def _watch(self, owner: object, name: str, observe: Callable[..., None]) -> Callable[[], None]:
        original = getattr(owner, name)

        def watched(*args: Any, **kwargs: Any) -> Any:
            # In a terminal a display is printed, and would be recorded a second time.
            output = self._running[1] if self._running else Transcript()
            output.paused = True
            try:
                result = original(*args, **kwargs)
            finally:
                output.paused = False
            with suppress(Exception):  # no odd display may fail the user's cell
                observe(output, *args, **kwargs)
            return result

        return patch(owner, name, watched)

    def _on_display(
        self, output: Transcript, data: Bundle, metadata: Any = None, *_: Any, **options: Any
    ) -> None:
        if "notebook_chat" in (metadata or ()):
            return
        if image_in(data) or any(map(_OTHER_FIGURE.match, data)):
            self._figure = data
        output.show(data, **options)

    def _on_result(self, output: Transcript, format_dict: Bundle, md_dict: Any = None) -> None:
        self._on_display(output, format_dict, md_dict)

    def _on_traceback(self, output: Transcript, etype: Any, evalue: Any, stb: Any) -> None:
        """Magics such as %run show an error and let the cell succeed."""
        if self._running and isinstance(evalue, BaseException):
            self._shown_error = evalue

    def _on_clear(self, output: Transcript, wait: bool = False) -> None:
        output.clear(wait)

    def _last_figure(self) -> Content | None:
        if image := image_in(self._figure):
            return Content(image=image_bytes(image))
        if self._figure:
            raise ChatError(
                "The last figure was not shown as PNG or JPEG, so @plot has no image of it.\n"
                "Mention a matplotlib figure by its variable, or show the figure as PNG."
            )
        return None

    def _last_output(self) -> Content | None:
        output = self._output
        text, image = output.text(), image_bytes(output.images[-1]) if output.images else None
        return Content(text, image, bool(output.left_out)) if text or image else None


def _copy_writes(stream: Any, transcript: Transcript) -> Callable[[], None]:
    """The stream stays the same object, since libraries keep it and check its class."""
    original, record = stream.write, transcript.write

    def write(text: str) -> Any:
        written = original(text)
        record(text)
        return written

    return patch(stream, "write", write)
