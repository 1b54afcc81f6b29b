"""The sessions of one notebook: its main log, and those that `new` and `open` lead on to."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from notebook_chat.agent.asking import refuse_if_busy
from notebook_chat.agent.lines import place_line, settle
from notebook_chat.agent.session import Session
from notebook_chat.agent.workspace import new_line_id
from notebook_chat.conversation.events import LINK, CellCommand, CellRun, EntryId, SessionBind
from notebook_chat.conversation.files import LOG_FOLDER
from notebook_chat.conversation.turns import Line
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell, Page
from notebook_chat.notebook.finding import find_log
from notebook_chat.notebook.following import inherited_from
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.notebook.parts import Part, links_in
from notebook_chat.notebook.shelf import delete_log, named_log
from notebook_chat.text.plain import text_digest

_CELLS_NOTED = 8


class Sessions:
    def __init__(self, notebook: Notebook) -> None:
        self.notebook = notebook
        self.active: Session | None = None  # the one that a cell used last

    def current(self) -> Session:
        """The session of the running cell."""
        notebook, run = self.notebook, self.notebook.running()
        if self.active and (notebook.busy or run is None or notebook.mode == "terminal"):
            return self.active
        if notebook.mode == "terminal":
            return self._activate(notebook.open(notebook.new_path()))
        main = notebook.main or self._open_main()
        parts, here = notebook.parts()
        self._bind(main)
        if here is parts[0]:
            return self._activate(main)
        return self._activate(notebook.target(here.link or self._stand_in(main, here)))

    def new(self) -> Session:
        return self._link(None)

    def open(self, name: str) -> Session:
        path = named_log(self.notebook.folder / LOG_FOLDER, name) or Path(os.path.expanduser(name))
        if not os.path.exists(path) and path.suffix != ".jsonl":
            raise ChatError(
                f"There is no session or file called {name}.\n"
                "%chat sessions lists the sessions. To start a file, give a name ending in .jsonl."
            )
        return self._link(Path(os.path.realpath(path)))

    def delete(self, name: str) -> bool:
        """Tells whether there was such a session."""
        notebook = self.notebook
        refuse_if_busy(notebook)
        if notebook.settings.offline:
            raise ChatError("Offline, nothing is written, so nothing can be deleted.")
        path = named_log(notebook.folder / LOG_FOLDER, name)
        if path is None:
            return False
        session = next((each for each in notebook.opened if each.path == path.resolve()), None)
        if session:
            session.close()
        delete_log(path)
        if session:
            notebook.opened.remove(session)
            self.active = None if session is self.active else self.active
            if session is notebook.main:
                self._replace_main(session)
            notebook.changed()
        return True

    def _activate(self, session: Session) -> Session:
        if session is not self.active:
            self.active = session
            self.notebook.changed()
        return session

    def _open_main(self) -> Session:
        notebook = self.notebook
        if notebook.headless:
            return self._start_main(notebook.new_path())
        page = notebook.page()
        path = notebook.file.path if notebook.file else None
        found = find_log(path, notebook.folder, notebook.started_in, page)
        main = self._start_main(found.log or notebook.new_path())
        if found.fork:
            self._fork(main, page)
        elif found.log and not page.live:
            self._assume_unsaved(page)
        if found.note:
            notebook.tell(found.note)
        if not notebook.selector.recent:
            self._resume_newest_selection(main)
        return main

    def _start_main(self, path: Path) -> Session:
        self.notebook.owner = ""
        main = self.notebook.main = self.notebook.open(path)
        self.notebook.owner = main.log.start.origin
        return main

    def _assume_unsaved(self, page: Page) -> None:
        """A cell that first ran after the last save is taken to be still in the notebook."""
        notebook = self.notebook
        entries = [
            entry
            for log in notebook.logs()
            for entry in (*log.record.shown, *log.record.links.values())
            if entry.run.cell and entry.owner == notebook.owner and not entry.removed
            if entry.run.time * 1e9 > page.save
        ]
        saved = page.positions.keys() - page.guessed
        cells = dict.fromkeys(entry.run.cell for entry in sorted(entries, key=lambda e: e.made))
        sources = {e.run.cell: e.run.source for e in sorted(entries, key=lambda e: e.run.time)}
        notebook.runs.assume(
            ((name, sources[name]) for name in cells if name not in saved), page.save
        )

    def _replace_main(self, deleted: Session) -> None:
        """The links outlive the main log, or the sessions after it would be cut adrift."""
        main = self._start_main(self.notebook.new_path())
        for link in links_in(deleted.log):
            assert link.command
            main.log.append(replace(link.run, cell="" if link.removed else link.run.cell))
            main.log.append(replace(link.command))
        self._bind(main)
        if links_in(main.log):
            main.save()

    def _fork(self, main: Session, page: Page) -> None:
        notebook, bound = self.notebook, main.log.record.bound
        old_folder = Path(bound.notebook).parent if bound and bound.notebook else notebook.folder
        forks = [main]
        for link in links_in(main.log):
            command = link.command
            assert command
            source = (old_folder / command.text).resolve()
            cells = {link.run.cell}
            if command.name == "new" and source.parent.name == LOG_FOLDER and source.exists():
                forks.append(notebook.open(source))
                forks[-1].log.fork(notebook.new_path())
                command = replace(command, text=self._relative(forks[-1].path))
                main.log.append(command)
            if page.positions.keys().isdisjoint(cells | notebook.cells_in(link)):
                main.log.append(replace(command, text=""))  # it came after the copy was made
        main.log.fork(notebook.new_path())
        self._bind(main)
        for session in forks:
            session.save()

    def _resume_newest_selection(self, main: Session) -> None:
        """The selection is in the log that was in use when it was made."""
        notebook, sessions = self.notebook, [main]
        links = sorted(links_in(main.log), key=lambda link: _modified(notebook.path_of(link)))
        with suppress(ChatError):
            sessions += map(notebook.target, links[-1:])
        selected = [(each.log.record.selected, each) for each in sessions]
        max(selected, key=lambda pair: pair[0].time if pair[0] else 0)[1].resume_selection()

    def _bind(self, main: Session) -> None:
        notebook, bound = self.notebook, main.log.record.bound
        path = str(notebook.file.path) if notebook.file else ""
        if notebook.mode == "notebook" and (bound is None or bound.notebook != path):
            main.log.append(SessionBind(path, tuple(notebook.runs.ids)[:_CELLS_NOTED]))
            if bound:
                main.save_if_possible()

    def _relative(self, path: Path) -> str:
        folder = self.notebook.folder.resolve()
        return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else str(path)

    def _stand_in(self, main: Session, part: Part) -> Line:
        """A link for a line that has not run here. It gets a new log, and opens no path."""
        name, cell = part.name or new_line_id(), part.starts_in or Cell("")
        if name in main.log.record.entries and name not in main.log.record.links:
            raise ChatError("The break above this cell has a damaged record.\nUse %chat new.")
        main.log.append(
            CellRun(name, cell.id, LINK, part.index, text_digest(""), cell.digest, True)
        )
        target, after = (
            self._relative(self.notebook.new_path()),
            self._cells_above(part.cells[0].id),
        )
        main.log.append(CellCommand(name, "new", target, after=after))
        main.save_if_possible()
        return main.log.record.links[name]

    def _cells_above(self, cell_id: str) -> tuple[str, ...]:
        page = self.notebook.page()
        return tuple(cell.id for cell in page.cells[: page.positions.get(cell_id)][-_CELLS_NOTED:])

    def _link(self, path: Path | None) -> Session:
        notebook, run = self.notebook, self.notebook.running()
        refuse_if_busy(notebook)
        if notebook.mode == "terminal":
            session = notebook.open(path or notebook.new_path())
            self._take_selection(session)
            session.save()
            return self._activate(session)

        main = notebook.main or self._main_or_clean()
        self._bind(main)
        if path:
            notebook.open(path)  # a file that cannot be opened must not become the link
        line, earlier = place_line(main, LINK, self._relative(path) if path else "")
        again = earlier and path is None
        session = notebook.target(line) if again else notebook.open(path or notebook.new_path())
        if not (earlier and notebook.selector.selection):
            self._take_selection(session)
        command = CellCommand(str(line.run.entry), "open" if path else "new")
        command.text = self._relative(path or session.path)
        command.after = self._cells_above(run.id if run else "")
        if path:
            command.entries = earlier.entries if earlier else self._brought_by(session)
        settle(main.log, line, command)
        session.save(changed=not session.path.exists())
        main.save()
        return self._activate(session)

    def _brought_by(self, session: Session) -> tuple[EntryId, ...]:
        notebook, run = self.notebook, self.notebook.running()
        page = (notebook.saved() if notebook.headless else None) or notebook.page()
        here = page.positions.get(run.id, len(page.cells)) if run else len(page.cells)
        entries = inherited_from(session.log, page.cells[here:], [])
        if entries is None:
            entries = [] if notebook.headless else session.log.record.shown
        return tuple(entry.run.entry for entry in entries)

    def _main_or_clean(self) -> Session:
        """`new` and `open` are the way past a main log that is damaged."""
        try:
            return self._open_main()
        except ChatError:
            return self.notebook.main or self._start_main(self.notebook.new_path())

    def _take_selection(self, session: Session) -> None:
        if self.notebook.selector.recent:
            return
        if session.log.record.selected:
            session.resume_selection()
        else:
            session.take_default()


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0
