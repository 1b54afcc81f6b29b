"""A notebook in its file format, and the file that a kernel's notebook is saved in."""

import codecs
import os
from collections import Counter
from collections.abc import Callable, Set
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Raw, Struct

from notebook_chat.notebook.cell import Cell, Outputs, Page
from notebook_chat.notebook.syntax import TEMPORARY_ID

_SIBLINGS_TRIED = 10
_UNREADABLE = (OSError, ValueError, RecursionError)


class _OutputMetadata(Struct):
    notebook_chat: Raw = Raw()


class _Output(Struct):
    output_type: str = ""
    data: dict[str, Raw] = {}
    metadata: _OutputMetadata | None = None


class _CellMetadata(Struct):
    id: Any = None  # where Colab keeps it


class _Cell(Struct):
    cell_type: str = "code"
    id: str = ""
    source: str | list[str] = ""
    outputs: list[_Output] = []
    execution_count: int | None = None
    metadata: _CellMetadata | None = None


class _File(Struct):
    cells: list[_Cell]


class _CellOutputs(Struct):
    outputs: Raw = Raw(b"[]")


class _FileOutputs(Struct):
    cells: list[_CellOutputs]


def parse_notebook(read: Callable[[], bytes], *, colab: bool = False) -> Page:
    """Parses a notebook file into a page.

    `read` is called again for a cell's outputs, so that a large notebook is not held.
    """
    cells = []
    seen: Counter[str] = Counter()
    for saved in msgspec.json.decode(read(), type=_File).cells:
        raw_records = [
            bytes(each.metadata.notebook_chat) for each in saved.outputs if each.metadata
        ]
        shows = {kind for each in saved.outputs for kind in (each.output_type, *each.data)}
        colab_id = saved.metadata.id if colab and saved.metadata else None
        cell = Cell(str(colab_id or saved.id), saved.cell_type, "".join(saved.source))
        cell.raw_records, cell.shows = list(filter(None, raw_records)), shows
        cell.count = saved.execution_count
        if not cell.id or cell.id in seen:  # an old format, or a merge gone wrong
            cell.id = f"{TEMPORARY_ID}{cell.digest}-{seen[cell.digest]}"
            seen[cell.digest] += 1
        seen[cell.id] += 1
        cells.append(cell)

    def outputs(cell: Cell) -> Outputs:
        with suppress(*_UNREADABLE, KeyError):
            listed = msgspec.json.decode(read(), type=_FileOutputs).cells
            if len(listed) == len(cells):
                raw = listed[page.positions[cell.id]].outputs
                return msgspec.json.decode(raw, type=list[dict[str, Any]])
        return ()

    page = Page(cells, outputs)
    return page


def read_saved(path: Path) -> Page | None:
    """The notebook at `path`. None if there is none to read, as in the middle of a save."""
    try:
        status = path.stat()
        return _parsed(path, status.st_mtime_ns, status.st_size, status.st_ino)
    except _UNREADABLE:
        return None


@lru_cache(maxsize=2 * _SIBLINGS_TRIED)
def _parsed(path: Path, modified: int, *_identity: int) -> Page:
    page = parse_notebook(partial(_bytes_of, path))
    page.save = modified
    return page


def _bytes_of(path: Path) -> bytes:
    return path.read_bytes().removeprefix(codecs.BOM_UTF8)


class NotebookFile:
    """A notebook's file, followed through renames, of which a running kernel is not told."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._inode = _inode(path)
        self._recognised = False
        self._last: Page | None = None

    def modified(self) -> int:
        status = _status(self.path)
        return status.st_mtime_ns if status else 0

    def read(self, ran: Set[str]) -> Page | None:
        """The last save that could be read.

        `ran`: the ids of cells that this kernel has run, by which its notebook is known.
        """
        self._last = self._find(ran) or self._last
        return self._last

    def _find(self, ran: Set[str]) -> Page | None:
        saved = read_saved(self.path)
        if not ran or (saved and not saved.has_ids):
            return saved
        if saved and not ran.isdisjoint(saved.positions):
            self._inode, self._recognised = _inode(self.path), True
            return saved
        if _inode(self.path) == self._inode:
            return saved
        for sibling in self._likely_new_names():
            found = read_saved(sibling)
            if found and (_inode(sibling) == self._inode or not ran.isdisjoint(found.positions)):
                self.path, self._inode = sibling, _inode(sibling)
                return found
        return None if self._recognised else saved

    def _likely_new_names(self) -> list[Path]:
        statuses = {path: _status(path) for path in self.path.parent.glob("*.ipynb")}
        ranks = {
            path: (status.st_ino == self._inode, status.st_ctime_ns)
            for path, status in statuses.items()
            if status and path != self.path
        }
        return sorted(ranks, key=ranks.__getitem__, reverse=True)[:_SIBLINGS_TRIED]


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None


def _inode(path: Path) -> int | None:
    status = _status(path)
    return status.st_ino if status else None
