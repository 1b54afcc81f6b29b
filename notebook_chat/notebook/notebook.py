"""The workspace of a notebook, where cells own their turns."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from notebook_chat.agent.session import Session
from notebook_chat.agent.settings import Settings
from notebook_chat.agent.workspace import Workspace
from notebook_chat.conversation.events import EntryId, Removal
from notebook_chat.conversation.files import LOG_FOLDER
from notebook_chat.conversation.log import Log, new_log_path
from notebook_chat.conversation.routes import Selection
from notebook_chat.conversation.turns import Entry, Line
from notebook_chat.notebook.cell import Cell, has_magic, is_lasting
from notebook_chat.notebook.claims import claim, find_entry
from notebook_chat.notebook.following import entries_of, follow, lift_above_failed_turns, remove
from notebook_chat.notebook.saved import NotebookFile, SavedNotebook

Mode = Literal["notebook", "headless", "terminal"]
_Takes = Callable[[str, Entry], bool]  # given a log's origin and one of its entries


class _Departure(NamedTuple):
    reason: Removal
    takes: _Takes
    save: int = 0  # the time of the save that was on disk then, if that was looked up


class Notebook(Workspace):
    """Keeps each open log in step with the cells. `Sessions` says which log a cell belongs to."""

    def __init__(self, settings: Settings, cwd: Path) -> None:
        super().__init__(settings)
        self.mode: Mode = "terminal"
        self.file: NotebookFile | None = None
        self.folder = self.started_in = cwd
        self.opened: list[Session] = []
        self.ran: dict[str, None] = {}  # lasting ids of the cells that this kernel has run
        self.listeners: list[Callable[[], None]] = []  # called when any conversation has changed
        self._followed: dict[Log, SavedNotebook | None] = {}
        self._gone: dict[str, _Departure] = {}  # by cell, for logs that are opened later
        self._new_entries: set[EntryId] = set()

    def identify(self, mode: Mode, path: Path | None) -> None:
        """What runs this kernel. It can be told anew until a log is opened."""
        self.mode, self.headless = mode, mode == "headless"
        if mode == "notebook" and path and self.file is None:
            self.file = NotebookFile(path)
            self.folder = path.parent

    def running(self) -> Cell | None:
        """The cell whose code is running, if any is."""
        raise NotImplementedError

    def in_cell(self) -> bool:
        return self.mode != "terminal" and self.running() is not None

    def saved(self) -> SavedNotebook | None:
        return self.file.read(self.ran.keys()) if self.file and self.mode == "notebook" else None

    def new_path(self) -> Path:
        return new_log_path(self.folder / LOG_FOLDER, self.file.path.stem if self.file else "chat")

    def open(self, path: Path) -> Session:
        path = Path(os.path.realpath(path))
        session = next((each for each in self.opened if path in each.log.paths), None)
        if session is None:
            session = Session(path, workspace=self)
            session.listeners.append(self.changed)
            self.opened.append(session)
            for cell_id, departure in self._gone.items():
                self._apply(session.log, cell_id, departure)
        return session

    def changed(self) -> None:
        for listener in list(self.listeners):
            listener()

    def catch_up(self, log: Log, *, copied: bool = False) -> SavedNotebook | None:
        """Takes in the cells deleted, and the save made, since the last look."""
        if self.mode != "notebook":
            return None
        if cell := self.running():
            self.note_start(cell)
        saved = self.saved()
        if saved is not self._followed.get(log):
            self._followed[log] = saved
            follow(log, saved, None, copied=copied)
        return saved

    def place(self, log: Log, kind: str, text: str) -> tuple[Entry, bool]:
        cell = self.running()
        if cell is None or self.mode == "terminal":
            return super().place(log, kind, text)
        saved = self.catch_up(log)
        found = find_entry(log, cell, kind, text, saved)
        before = found.run if found else None
        entry = claim(log, cell, kind, text, found)
        self._gone.pop(cell.id, None)
        if found is None:
            self._new_entries.add(entry.run.entry)
            if kind in ("forget", "compact"):
                lift_above_failed_turns(log, entry)
        moved = before is None or (before.cell, before.index) != (cell.id, entry.run.index)
        shared = len(cell.claimed) > 1 or len(entries_of(log, cell.id)) > 1
        if self.mode == "notebook" and (moved or not entry.saved) and (saved or shared):
            follow(log, saved, cell)
        return entry, before is not None and before.text == text

    def line_selection(self, line: str) -> Selection | None:
        for session in self.opened:
            record = session.log.record
            entry = record.entries.get(line)
            if not (isinstance(entry, Line) and entry.command):
                continue
            if entry.removed or not self.headless or entry.kernel == record.opened.seq:
                return entry.command.selection
        # Without cell ids an edited line looks new. Run in order, the last one is the one.
        edited = self.headless and self.selector.line in self._new_entries
        return self.selector.selection if edited else None

    def note_start(self, cell: Cell) -> None:
        if is_lasting(cell.id):
            self.ran[cell.id] = None
        deleted, cell.deleted = cell.deleted, ()
        for cell_id in deleted:
            if cell_id != cell.id:  # a cell that was cut and pasted back is reported too
                self._drop(cell_id, _Departure("deleted", lambda *_: True, self._last_save()))

    def note_end(self, cell: Cell, *, succeeded: bool) -> None:
        """What the cell put in the conversation before, and did not this time, leaves it."""
        if self.mode != "notebook" or not cell.id:
            return
        self.note_start(cell)

        def takes(origin: str, entry: Entry) -> bool:
            if succeeded:
                return (origin, entry.run.entry) not in cell.claimed
            # A cell that failed may not have got that far.
            return entry.run.magic and not has_magic(cell.source, entry.run.kind)

        self._drop(cell.id, _Departure("replaced", takes))

    def _drop(self, cell_id: str, departure: _Departure) -> None:
        self._gone[cell_id] = departure
        for session in self.opened:
            if self._apply(session.log, cell_id, departure):
                session.save_if_possible()

    def _apply(self, log: Log, cell_id: str, departure: _Departure) -> bool:
        present = (entry for entry in entries_of(log, cell_id) if not entry.removed)
        entries = [entry for entry in present if departure.takes(log.start.origin, entry)]
        if entries:
            remove(log, entries, departure.reason, departure.save or self._last_save())
        return bool(entries)

    def _last_save(self) -> int:
        return self.file.modified() if self.file else 0
