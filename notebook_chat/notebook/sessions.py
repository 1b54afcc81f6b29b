"""The sessions of one notebook: its main log, and those that `new` and `open` lead on to."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from notebook_chat.agent.asking import refuse_if_busy
from notebook_chat.agent.lines import place_line, settle
from notebook_chat.agent.session import Session
from notebook_chat.agent.workspace import new_line_id
from notebook_chat.conversation.events import LINK, CellCommand, CellRemove, CellRun, SessionBind
from notebook_chat.conversation.files import LOG_FOLDER
from notebook_chat.conversation.turns import Entry, Line, Turn
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell, Page
from notebook_chat.notebook.finding import find_log
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.notebook.ownership import owners_of
from notebook_chat.notebook.parts import Part, links_in
from notebook_chat.notebook.records import FIRST_PART
from notebook_chat.notebook.shelf import copies_of, delete_log, named_log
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
        text = f"{LOG_FOLDER}/{name.removesuffix('.jsonl')}.jsonl"
        if earlier := self._recorded_return(text):
            return self._link(earlier, text)
        path = named_log(self.notebook.folder / LOG_FOLDER, name) or Path(os.path.expanduser(name))
        if not os.path.exists(path) and path.suffix != ".jsonl":
            raise ChatError(
                f"There is no session or file called {name}.\n"
                "%chat sessions lists the sessions. To start a file, give a name ending in .jsonl."
            )
        return self._link(Path(os.path.realpath(path)))

    def _recorded_return(self, text: str) -> Path | None:
        """The conversation above that the line went back to. In a copy it has another name."""
        notebook, run = self.notebook, self.notebook.running()
        if run is None or notebook.mode == "terminal":
            return None
        cell, digest = notebook.page().cell(run.id), text_digest(text)
        lines = (line for record in cell.records for line in record.lines) if cell else ()
        back_to = next(
            (line.line for line in lines if (line.kind, line.digest) == (LINK, digest)), ""
        )
        if not back_to:
            return None
        return self._path_of_part(notebook.main or self._main_or_clean(), back_to)

    def _path_of_part(self, main: Session, name: str) -> Path | None:
        if name == FIRST_PART:
            return main.path
        parts, here = self.notebook.parts()
        part = next((each for each in parts[: parts.index(here) + 1] if each.name == name), None)
        if part is None or (part.link is None and part.back_to):
            return None
        return self.notebook.path_of(part.link or self._stand_in(main, part))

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
        copies = copies_of(path)
        delete_log(path)
        for copy in copies:
            notebook.tell(f"{copy} has some of that conversation too, and is as it was.")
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
        """What an earlier kernel ran after the last save is taken to be still in the notebook."""
        notebook = self.notebook
        entries = [
            entry
            for log in notebook.logs()
            for entry in (*log.record.shown, *log.record.links.values())
            if entry.run.cell and entry.owner == notebook.owner and not entry.removed
            if _is_unsaved(entry, page)
        ]
        cells = dict.fromkeys(entry.run.cell for entry in sorted(entries, key=lambda e: e.made))
        sources = {e.run.cell: e.run.source for e in sorted(entries, key=lambda e: e.run.time)}
        notebook.runs.assume(((name, sources[name]) for name in cells), page.save)

    def _replace_main(self, deleted: Session) -> None:
        """The links outlive the main log, or the sessions after it would be cut adrift."""
        main = self._start_main(self.notebook.new_path())
        for link in links_in(deleted.log):
            assert link.command
            main.log.append(replace(link.run, cell="" if link.removed else link.run.cell))
            owners = (*(link.command.owners or ()), deleted.log.start.origin)
            main.log.append(replace(link.command, owners=owners))
        self._bind(main)
        if links_in(main.log):
            main.save()

    def _fork(self, main: Session, page: Page) -> None:
        notebook, bound = self.notebook, main.log.record.bound
        old_folder = Path(bound.notebook).parent if bound and bound.notebook else notebook.folder
        forks, main_path = [main], notebook.new_path()
        moved = {main.path: main_path}
        for link in links_in(main.log):
            command = link.command
            assert command
            source = (old_folder / command.text).resolve()
            is_own = command.name == "new" and source.parent.name == LOG_FOLDER
            if is_own and source not in moved and source.exists():
                forks.append(notebook.open(source))
                forks[-1].log.fork(notebook.new_path())
                moved[source] = forks[-1].path
            if source in moved:
                command = replace(command, text=notebook.relative(moved[source]))
                main.log.append(command)
            asked = main.log.record.cells.keys() if source == main.path else notebook.cells_in(link)
            if page.positions.keys().isdisjoint({link.run.cell, *asked}):
                main.log.append(replace(command, text=""))  # it came after the copy was made
        main.log.fork(main_path)
        self._bind(main)
        for session in forks:
            # What the original's code has made since it was edited is not this notebook's.
            for entry in list(session.log.record.entries.values()):
                cell = page.cell(entry.run.cell)
                if cell and cell.digest != entry.run.source and not entry.run.magic:
                    session.log.append(CellRemove(entry.run.entry, "replaced"))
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

    def _stand_in(self, main: Session, part: Part) -> Line:
        """A link for a line that has not run here. It opens no path that the line names."""
        name, cell = part.name or new_line_id(), part.starts_in or Cell("")
        earlier = self._path_of_part(main, part.back_to) if part.back_to else None
        target = earlier or self.notebook.new_path()
        if name in main.log.record.entries and name not in main.log.record.links:
            raise ChatError("The break above this cell has a damaged record.\nUse %chat new.")
        main.log.append(
            CellRun(name, cell.id, LINK, part.index, text_digest(""), cell.digest, True)
        )
        after = self._cells_above(part.cells[0].id)
        main.log.append(
            CellCommand(name, "new", self.notebook.relative(target), after=after, assumed=True)
        )
        main.save_if_possible()
        return main.log.record.links[name]

    def _cells_above(self, cell_id: str) -> tuple[str, ...]:
        page = self.notebook.page()
        return tuple(cell.id for cell in page.cells[: page.positions.get(cell_id)][-_CELLS_NOTED:])

    def _link(self, path: Path | None, text: str = "") -> Session:
        """`text` tells the line from others, if not the path."""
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
        line, earlier = place_line(main, LINK, text or (notebook.relative(path) if path else ""))
        again = earlier and path is None
        session = notebook.target(line) if again else notebook.open(path or notebook.new_path())
        if not (earlier and notebook.selector.selection):
            self._take_selection(session)
        command = CellCommand(str(line.run.entry), "open" if path else "new")
        command.text = self.notebook.relative(path or session.path)
        command.after = self._cells_above(run.id if run else "")
        if path:
            command.owners = earlier.owners if earlier else self._owners_in(session)
        settle(main.log, line, command)
        session.save(changed=not session.path.exists())
        main.save()
        return self._activate(session)

    def _owners_in(self, session: Session) -> tuple[str, ...]:
        notebook, run = self.notebook, self.notebook.running()
        page = (notebook.saved() if notebook.headless else None) or notebook.page()
        here = page.positions.get(run.id, len(page.cells)) if run else len(page.cells)
        return tuple(sorted(owners_of(session.log, page.cells[here:])))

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


def _is_unsaved(entry: Entry, page: Page) -> bool:
    """Whether the saved notebook lacks the entry's cell, or its text, or its reply."""
    cell = None if entry.run.cell in page.guessed else page.cell(entry.run.cell)
    if cell is None or cell.digest != entry.run.source:
        return entry.run.time * 1e9 > page.save
    asked = entry.chosen.start if isinstance(entry, Turn) and entry.chosen else None
    return bool(asked and not asked.copied and asked.time * 1e9 > page.save)


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0
