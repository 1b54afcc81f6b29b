"""The notebook as it was last saved."""

import codecs
import os
from collections.abc import Set
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from notebook_chat.notebook.cell import source_digest

_SIBLINGS_TRIED = 10


class Stamp(Struct, frozen=True):
    """What a reply's output carries in its metadata, to be known by later."""

    log: str = ""
    origin: str = ""
    turn: int = 0


class _OutputMetadata(Struct):
    notebook_chat: Stamp | None = None


class _Output(Struct):
    metadata: _OutputMetadata | None = None


class _Cell(Struct):
    cell_type: str = "code"
    id: str = ""
    source: str | list[str] = ""
    outputs: list[_Output] = []


class _File(Struct):
    cells: list[_Cell]


class SavedCell(NamedTuple):
    id: str
    type: str
    source: str
    stamps: tuple[Stamp, ...]


class SavedNotebook(Struct, frozen=True, eq=False, dict=True):
    modified: int  # nanoseconds
    cells: list[SavedCell]

    @cached_property
    def positions(self) -> dict[str, int]:
        return {cell.id: position for position, cell in enumerate(self.cells) if cell.id}

    @cached_property
    def digests(self) -> list[str]:
        return [source_digest(cell.source) for cell in self.cells]

    @cached_property
    def stamps(self) -> set[Stamp]:
        return {stamp for cell in self.cells for stamp in cell.stamps}


def read_saved(path: Path) -> SavedNotebook | None:
    """None if there is no notebook to read there, as in the middle of a save."""
    try:
        status = path.stat()
        return _parsed(path, status.st_mtime_ns, status.st_size, status.st_ino)
    except (OSError, ValueError, RecursionError):
        return None


@lru_cache(maxsize=2 * _SIBLINGS_TRIED)
def _parsed(path: Path, modified: int, *_identity: int) -> SavedNotebook:
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    cells = [
        SavedCell(
            cell.id,
            cell.cell_type,
            "".join(cell.source),
            tuple(
                output.metadata.notebook_chat
                for output in cell.outputs
                if output.metadata and output.metadata.notebook_chat
            ),
        )
        for cell in msgspec.json.decode(data, type=_File).cells
    ]
    return SavedNotebook(modified, cells)


class NotebookFile:
    """Follows a notebook through renames, of which a running kernel is not told."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._inode = _inode(path)
        self._recognised = False

    def modified(self) -> int:
        status = _status(self.path)
        return status.st_mtime_ns if status else 0

    def read(self, ran: Set[str]) -> SavedNotebook | None:
        """`ran`: the ids of cells that this kernel has run, by which its notebook is known."""
        saved = read_saved(self.path)
        if not ran or (saved and saved.cells and not saved.positions):
            return saved
        if saved and not ran.isdisjoint(saved.positions):
            self._inode, self._recognised = _inode(self.path), True
            return saved
        if saved and _inode(self.path) == self._inode:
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
