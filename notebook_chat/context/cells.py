"""Cells as text: those above the running one, as run and as saved, or another notebook's."""

import re
from collections.abc import Sequence

from notebook_chat.notebook.saved import SavedCell
from notebook_chat.values.content import Content

_MOST_CELLS = 2000
_LONGEST_CELL = 110_000  # more than an attachment holds, so this cut is never the one that shows


def is_chat_cell(source: str) -> bool:
    """A %%chat cell, or one with nothing but %chat lines and comments."""
    if "%chat" not in source:
        return False
    lines = (line for line in map(str.strip, source.splitlines()) if line and line[0] != "#")
    first = next(lines, "")
    return bool(re.match(r"%%chat\b", first)) or all(
        re.match(r"%chat\b", line) for line in (first, *lines)
    )


def describe_notebook(saved: Sequence[SavedCell]) -> Content:
    """Outputs stay out: they hold data, and images that would fill the attachment."""
    cells = [(cell.type, cell.source.strip("\n")) for cell in saved if cell.source.strip()]
    return Content("\n\n".join(["A notebook, without its outputs:", *_numbered(cells)]))


def _numbered(cells: Sequence[tuple[str, str]]) -> list[str]:
    return [f"--- cell {n} ({kind})\n{source}" for n, (kind, source) in enumerate(cells, 1)]


class RanCells:
    """The source of each cell as this kernel last ran it, in order of first run."""

    def __init__(self) -> None:
        self._sources: dict[str, str] = {}  # by id, or by the source itself if there is none
        self._running = ""

    def add(self, cell_id: str | None, source: str) -> None:
        source = source[:_LONGEST_CELL].strip("\n")
        self._running = cell_id or source
        self._sources[self._running] = source
        if len(self._sources) > _MOST_CELLS:
            del self._sources[next(iter(self._sources))]

    def remove(self, cell_id: str) -> None:
        self._sources.pop(cell_id, None)

    def above(self, saved: Sequence[SavedCell]) -> Content | None:
        """Nearest first, so that clipping to a budget drops the farthest."""
        cells = [
            (cell.type, self._sources.get(cell.id, cell.source.strip("\n")))
            for cell in saved[: self._position(saved)]
        ]
        known = {text for cell in saved for text in (cell.id, cell.source.strip("\n"))}
        saved_ids = {cell.id for cell in saved}
        for key, source in self._sources.items():
            if key == self._running:
                if key != source:
                    break  # with no id, a re-run cannot be told from a new cell at the end
            elif key not in saved_ids and source not in known:
                cells.append(("code", source))
        cells = [cell for cell in cells if cell[1].strip() and not is_chat_cell(cell[1])]
        if not cells:
            return None
        title = "The cells above, from last to first:"
        return Content("\n\n".join([title, *reversed(_numbered(cells))]))

    def _position(self, saved: Sequence[SavedCell]) -> int:
        """Of the running cell: by id, else by text, else at the end."""
        running = self._sources.get(self._running)
        by_id = (i for i, cell in enumerate(saved) if cell.id == self._running)
        by_text = (i for i, cell in enumerate(saved) if cell.source.strip("\n") == running)
        return next(by_id, next(by_text, len(saved)))
