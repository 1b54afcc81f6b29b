"""The cells above the running one, for `@out`, `@outputs`, `@error`, `@plot` and `@notebook`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from notebook_chat.context.transcript import FIGURE, Shown, image_bytes, image_in
from notebook_chat.conversation.events import ToolResult
from notebook_chat.conversation.portable import portable_events
from notebook_chat.conversation.turns import Turn
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell, Run
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.notebook.replies import figures_in
from notebook_chat.notebook.syntax import LONGEST_CODE, is_chat_only
from notebook_chat.text.wording import count, ordinal
from notebook_chat.values.content import Content

_READABLE = ("stream", "error", "text/", "image/")
_LONGEST_OUTPUT = 4000
_MOST_OUTPUTS = 80_000  # characters, with their cells


def describe_notebook(saved: Sequence[Cell]) -> Content:
    """A notebook's cells without outputs, whose data and images would fill the attachment."""
    cells = [(cell.type, cell.source.strip("\n")) for cell in saved if cell.source.strip()]
    return Content("\n\n".join(["A notebook, without its outputs:", *_numbered(cells)]))


def _numbered(cells: Sequence[tuple[str, str]]) -> list[str]:
    return [f"--- cell {n} ({kind})\n{source}" for n, (kind, source) in enumerate(cells, 1)]


def _raised(shown: Shown, ran_here: bool) -> str:
    return "" if ran_here else shown.error.rpartition("\n")[2]


class CellsAbove:
    """The keyword mentions, read from the cells above the running one.

    `shown` has what this kernel's runs showed, and `earlier_error` came before any of them.
    """

    def __init__(self, notebook: Notebook, shown: Mapping[Run, Shown], earlier_error: str) -> None:
        self._notebook, self._shown, self._earlier_error = notebook, shown, earlier_error

    def keywords(self) -> Mapping[str, Callable[[], Content | None]]:
        return {
            "error": self._error,
            "plot": self._plot,
            "out": self._out,
            "outputs": self._all_outputs,
            "notebook": self._code,
        }

    @cached_property
    def _above(self) -> list[Cell]:
        page, run = self._notebook.page(), self._notebook.runs.current
        return page.cells[: page.positions[run.id] if run else None]

    def _nearest_first(self) -> list[Cell]:
        """The cells above, nearest first.

        A cell whose place is not known is taken to be below the one that ran before it.
        """
        page, run, above = self._notebook.page(), self._notebook.runs.current, self._above
        place = len(above)
        if run and run.id in page.guessed and run.after:
            place = min(page.positions.get(run.after.id, place) + 1, place)
        return [*reversed(above[:place]), *reversed(above[place:])]

    def _outputs(self, cell: Cell, wanted: Callable[[str], object]) -> tuple[Shown, bool] | None:
        """What an ordinary cell shows, and whether this kernel saw it run.

        The page is asked only if it has a kind of output that is `wanted`.
        """
        if cell.type != "code" or is_chat_only(cell.source):
            return None
        run = self._notebook.runs.behind(cell)
        if run and run in self._shown:
            return self._shown[run], True
        if any(map(wanted, cell.shows)) and not cell.run:
            return Shown.from_outputs(self._notebook.page().outputs(cell)), False
        return None

    def _label(self, cell: Cell) -> str:
        number = self._notebook.page().positions[cell.id] + 1
        return f"{ordinal(number)} cell: {cell.source.strip()[:2000]}"

    def _out(self) -> Content | None:
        for cell in self._nearest_first():
            if found := self._outputs(cell, lambda kind: kind.startswith(_READABLE)):
                output = found[0].transcript
                text, images = output.text(), output.images
                if text or images:
                    image = image_bytes(images[-1]) if images else None
                    return Content(
                        text, image, bool(output.left_out), self._label(cell), _raised(*found)
                    )
        return None

    def _error(self) -> Content | None:
        # An error from before the extension was loaded is newer than any in the saved notebook.
        earlier = "" if self._notebook.page().live else self._earlier_error
        for cell in self._nearest_first():
            found = self._outputs(cell, "error".__eq__)
            if found and found[0].error and (found[1] or not earlier):
                return self._error_of(cell, *found)
        return Content(earlier) if earlier else None

    def _error_of(self, cell: Cell, shown: Shown, ran_here: bool) -> Content:
        source = f"\n\nThe cell that raised it:\n{cell.source}"
        shapes = shown.shapes and f"\n\nWhen it was raised:\n{shown.shapes}"
        return Content(
            shown.error + shapes + source,
            origin=self._label(cell),
            raised=_raised(shown, ran_here),
            former=(lambda: shown.error + source) if shapes else None,
        )

    def _all_outputs(self) -> Content | None:
        """The cells above with their text outputs, nearest first, for as long as there is room."""
        cells, parts, room, cut = self._ordinary(), [], _MOST_OUTPUTS, 0
        for number, cell in reversed(list(enumerate(cells, 1))):
            if room <= 0:
                break
            part = f"--- cell {number} ({cell.type})\n{cell.source[:LONGEST_CODE].strip()}"
            if found := self._outputs(cell, lambda kind: kind.startswith(_READABLE)):
                shown, text = found[0], found[0].transcript.text(_LONGEST_OUTPUT)
                cut += len(text) < len(shown.transcript.text())
                part += text and f"\n--- its output\n{text}"
            parts.append(part)
            room -= len(part)
        if not parts:
            return None
        omissions = [f"the middle of {count(cut, 'long output')}"] * (cut > 0)
        if far := len(cells) - len(parts):
            omissions.append(f"the first {count(far, 'cell')}")
        note = f"sent without {' and '.join(omissions)}." * bool(omissions)
        title = f"The cells above with their text outputs, from last to first{note and ', '}"
        title += f"{note[:-1]}:"
        return Content("\n\n".join([title, *parts]), clipped=bool(note), note=note)

    def _ordinary(self) -> list[Cell]:
        return [c for c in self._above if c.source.strip() and not is_chat_only(c.source)]

    def _plot(self) -> Content | None:
        for cell in self._nearest_first():
            if cell.prompt is not None:
                if drawn := list(self._drawn_by_tools(cell)):
                    return Content(image=drawn[-1], origin=self._label(cell))
            elif (found := self._outputs(cell, FIGURE.match)) and found[0].figure:
                if image := image_in(found[0].figure):
                    return Content(image=image_bytes(image), origin=self._label(cell))
                raise ChatError(
                    "The figure above was not shown as PNG or JPEG, so @plot has no image of it.\n"
                    "Mention a matplotlib figure by its variable, or show the figure as PNG."
                )
        return None

    def _drawn_by_tools(self, cell: Cell) -> Iterator[bytes]:
        for log in (conversation.log for conversation in self._notebook.logs.opened):
            for turn in log.contents.cells.get(cell.id, {}).values():
                if isinstance(turn, Turn) and turn.chosen and turn in log.contents.shown:
                    results = (e for e in portable_events(turn.chosen) if isinstance(e, ToolResult))
                    for image in (image for each in results for image in each.message.images):
                        with suppress(ChatError):
                            yield log.blobs.read(image)
                    return
        answers = cell.reply.answers if cell.reply else ()
        if any(message.images for answer in answers for message in answer.messages):
            yield from figures_in(self._notebook.page().outputs(cell))

    def _code(self) -> Content | None:
        """The source of the cells above, nearest first so that clipping drops the farthest."""
        cells = [(cell.type, cell.source[:LONGEST_CODE].strip("\n")) for cell in self._ordinary()]
        if not cells:
            return None
        title = "The cells above, from last to first:"
        return Content("\n\n".join([title, *reversed(_numbered(cells))]))
