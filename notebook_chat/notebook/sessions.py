"""The sessions of one notebook: its main log, and those that `new` and `open` lead on to.

The main log holds a link for each such line. A cell belongs to the session of the nearest link
above it, so Run All takes every cell back to the session that it was answered in.
"""

import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from notebook_chat.agent.asking import refuse_if_busy
from notebook_chat.agent.lines import place_line, settle
from notebook_chat.agent.session import Session
from notebook_chat.conversation.events import CellCommand, SessionBind
from notebook_chat.conversation.files import LOG_FOLDER, spare_folder
from notebook_chat.conversation.turns import Line
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import LINK, Cell, has_magic
from notebook_chat.notebook.claims import find_entry
from notebook_chat.notebook.finding import find_log
from notebook_chat.notebook.following import locate
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.notebook.saved import SavedNotebook
from notebook_chat.notebook.shelf import delete_log, named_log

_CELLS_NOTED = 8


class Sessions:
    def __init__(self, notebook: Notebook) -> None:
        self.notebook = notebook
        self.active: Session | None = None  # the one that a cell used last
        self._main: Session | None = None
        self._last_link: Line | None = None  # the one that this kernel ran last

    def current(self, prompt_digest: str = "") -> Session:
        """The session of the running cell, in step with the notebook."""
        notebook, cell = self.notebook, self.notebook.running()
        if self.active and notebook.busy:
            return self.active
        if notebook.mode != "notebook":
            return self._activate(self.active or notebook.open(notebook.new_path()))
        main = self._main or self._open_main()
        saved = notebook.catch_up(main.log)
        self._bind(main)
        if self.active and cell is None:
            session = self.active
        else:
            session = self._session_of(main, cell, prompt_digest, saved)
        notebook.catch_up(session.log)
        return self._activate(session)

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
            if session is self._main:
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
        if cell := notebook.running():
            notebook.note_start(cell)
        saved = notebook.saved()
        path = notebook.file.path if notebook.file else None
        found = find_log(path, notebook.folder, notebook.started_in, saved, notebook.ran.keys())
        main = self._start_main(found.log or notebook.new_path())
        if found.fork:
            self._fork(main)
        if found.note:
            notebook.tell(found.note)
        if not notebook.selector.recent:
            self._resume_newest_selection(main)
        return main

    def _start_main(self, path: Path) -> Session:
        self.notebook.owner = ""
        self._main = self.notebook.open(path)
        self.notebook.owner = self._main.log.start.origin
        return self._main

    def _replace_main(self, deleted: Session) -> None:
        """The links outlive the main log, or the sessions after it would be cut adrift."""
        main, self._last_link = self._start_main(self.notebook.new_path()), None
        for link, command in _links(deleted):
            main.log.append(replace(link.run))
            main.log.append(replace(command))
        self._bind(main)
        if _links(main):
            main.save()

    def _fork(self, main: Session) -> None:
        notebook, bound = self.notebook, main.log.record.bound
        old_folder = Path(bound.notebook).parent if bound and bound.notebook else notebook.folder
        forks = [main]
        for _, command in _links(main):
            source = (old_folder / command.text).resolve()
            if command.name == "new" and source.parent.name == LOG_FOLDER and source.exists():
                forks.append(notebook.open(source))
                forks[-1].log.fork(notebook.new_path())
                main.log.append(replace(command, text=self._relative(forks[-1].path)))
        main.log.fork(notebook.new_path())
        self._bind(main)
        for session in forks:
            notebook.catch_up(session.log, copied=True)
            session.save()

    def _resume_newest_selection(self, main: Session) -> None:
        sessions = [main]
        with suppress(ChatError):
            sessions += [self._target(link) for link, _ in _links(main)[-1:]]
        selected = [(each.log.record.selected, each) for each in sessions]
        max(selected, key=lambda pair: pair[0].time if pair[0] else 0)[1].resume_selection()

    def _bind(self, main: Session) -> None:
        notebook, bound = self.notebook, main.log.record.bound
        path = str(notebook.file.path) if notebook.file else ""
        if bound is None or bound.notebook != path:
            main.log.append(SessionBind(path, tuple(notebook.ran)[:_CELLS_NOTED]))
            if bound:
                main.save_if_possible()

    def _session_of(
        self, main: Session, cell: Cell | None, digest: str, saved: SavedNotebook | None
    ) -> Session:
        links = [link for link, _ in _links(main)]
        if not links or cell is None:
            return self._target(links[-1]) if links else main
        positions = locate(main.log, saved) if saved else {}
        here = saved.positions.get(cell.id) if saved else None
        candidates: list[Line | None] = []
        for link in reversed(links):
            if cell.id and link.run.cell == cell.id:
                ran = (main.log.start.origin, link.run.entry) in cell.claimed
                above: bool | None = ran or not has_magic(cell.source, LINK)
            else:
                above = None if here is None or link not in positions else positions[link] < here
            if above is not False:
                candidates.append(link)
            if above:
                break
        else:
            candidates.append(None)

        # Where the saved notebook cannot tell, the cell stays in the session that knows it.
        for candidate in candidates if len(candidates) > 1 else ():
            with suppress(ChatError):
                session = self._target(candidate) if candidate else main
                known = bool(cell.id) and cell.id in session.log.record.cells
                if known or (digest and find_entry(session.log, cell, "turn", digest, saved)):
                    return session
        latest = self._last_link and self._last_link in candidates
        chosen = self._last_link if latest else candidates[0]
        return self._target(chosen) if chosen else main

    def _target(self, link: Line) -> Session:
        assert link.command
        notebook = self.notebook
        path = (notebook.folder / link.command.text).resolve()
        own_folders = (notebook.folder.resolve(), spare_folder(notebook.folder / LOG_FOLDER))
        if not (
            any(map(path.is_relative_to, own_folders))
            or any(path in session.log.paths for session in notebook.opened)
        ):
            raise ChatError(
                f"This notebook's conversation is in {path}, outside its folder.\n"
                "Run its %chat open line again to go on with it, or use %chat new."
            )
        return notebook.open(path)

    def _relative(self, path: Path) -> str:
        folder = self.notebook.folder.resolve()
        return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else str(path)

    def _link(self, path: Path | None) -> Session:
        notebook = self.notebook
        refuse_if_busy(notebook)
        if notebook.mode != "notebook":
            session = notebook.open(path or notebook.new_path())
            self._take_selection(session)
            session.save()
            return self._activate(session)

        main = self._main or self._main_or_clean()
        self._bind(main)
        if path:
            notebook.open(path)  # a file that cannot be opened must not become the link
        line, earlier = place_line(main, LINK, self._relative(path) if path else "")
        again = earlier and path is None
        session = self._target(line) if again else notebook.open(path or notebook.new_path())
        notebook.catch_up(session.log)
        self._take_selection(session)
        session.save()
        entry, target = str(line.run.entry), self._relative(path or session.path)
        settle(main, line, CellCommand(entry, "open" if path else "new", target))
        main.save()
        self._last_link = line
        return self._activate(session)

    def _main_or_clean(self) -> Session:
        """`new` and `open` are the way past a main log that is damaged."""
        try:
            return self._open_main()
        except ChatError:
            return self._main or self._start_main(self.notebook.new_path())

    def _take_selection(self, session: Session) -> None:
        if self.notebook.selector.recent:
            return
        if session.log.record.selected:
            session.resume_selection()
        else:
            session.take_default()


def _links(main: Session) -> list[tuple[Line, CellCommand]]:
    return [
        (entry, entry.command)
        for entry in main.log.record.entries.values()
        if entry.run.kind == LINK and isinstance(entry, Line) and entry.command
    ]
