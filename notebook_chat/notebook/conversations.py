"""The conversations of one notebook: the main one, and those that `new` and `open` lead on to."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from notebook_chat.agent.conversation import Conversation
from notebook_chat.agent.directives import place_directive, settle
from notebook_chat.agent.host import new_directive_id
from notebook_chat.conversation.events import LINK, CellCommand, CellRemove, CellRun, SessionBind
from notebook_chat.conversation.files import LOG_FOLDER
from notebook_chat.conversation.turns import Directive, Entry, Turn
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell, Page
from notebook_chat.notebook.entries import owners_of
from notebook_chat.notebook.log_index import copies_of, delete_log, find_log, named_log
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.notebook.parts import Part, links_in
from notebook_chat.notebook.records import FIRST_PART
from notebook_chat.text.plain import text_digest

_CELLS_NOTED = 8


class Conversations:
    """Finds, starts, opens and deletes a notebook's conversations."""

    def __init__(self, notebook: Notebook) -> None:
        self.notebook = notebook

    def open_current(self) -> Conversation:
        """Opens the conversation of the running cell, and makes it the active one."""
        notebook, run = self.notebook, self.notebook.running()
        if notebook.active and (
            notebook.workspace.turn_lock.busy or run is None or notebook.mode == "terminal"
        ):
            return notebook.active
        if notebook.mode == "terminal":
            return self._activate(notebook.logs.open(notebook.new_path()))
        main = notebook.logs.main or self._open_main()
        parts, here = notebook.divide_page()
        self._bind(main)
        if here is parts[0]:
            return self._activate(main)
        return self._activate(notebook.logs.open_link(here.link or self._assume_link(main, here)))

    def new(self) -> Conversation:
        """Starts a conversation for the cells below, as `%chat new` does."""
        return self._switch_to(None)

    def open(self, name: str) -> Conversation:
        """Goes on with a conversation or log file of that name, as `%chat open` does."""
        text = f"{LOG_FOLDER}/{name.removesuffix('.jsonl')}.jsonl"
        if earlier := self._resolve_recorded_return(text):
            return self._switch_to(earlier, text)
        path = named_log(self.notebook.logs.folder / LOG_FOLDER, name) or Path(
            os.path.expanduser(name)
        )
        if not os.path.exists(path) and path.suffix != ".jsonl":
            raise ChatError(
                f"There is no conversation or file called {name}.\n"
                "%chat sessions lists them. To start a file, give a name ending in .jsonl."
            )
        return self._switch_to(Path(os.path.realpath(path)))

    def _resolve_recorded_return(self, text: str) -> Path | None:
        """Finds the log above that the line went back to. In a copy it has another name."""
        notebook, run = self.notebook, self.notebook.running()
        if run is None or notebook.mode == "terminal":
            return None
        cell, digest = notebook.page().cell(run.id), text_digest(text)
        lines = cell.recorded_lines if cell else ()
        back_to = next(
            (line.line for line in lines if (line.kind, line.digest) == (LINK, digest)), ""
        )
        if not back_to:
            return None
        return self._resolve_part(notebook.logs.main or self._open_main_or_new(), back_to)

    def _resolve_part(self, main: Conversation, name: str) -> Path | None:
        if name == FIRST_PART:
            return main.path
        parts, here = self.notebook.divide_page()
        part = next((each for each in parts[: parts.index(here) + 1] if each.name == name), None)
        if part is None or (part.link is None and part.back_to):
            return None
        return self.notebook.logs.path_of(part.link or self._assume_link(main, part))

    def delete(self, name: str) -> bool:
        """Deletes a conversation's log, and tells whether there was one of that name."""
        notebook = self.notebook
        notebook.workspace.turn_lock.refuse_if_busy()
        if notebook.settings.offline:
            raise ChatError("Offline, nothing is written, so nothing can be deleted.")
        path = named_log(notebook.logs.folder / LOG_FOLDER, name)
        if path is None:
            return False
        conversation = next(
            (each for each in notebook.logs.opened if each.path == path.resolve()), None
        )
        if conversation:
            conversation.log.close()
        copies = copies_of(path)
        delete_log(path)
        for copy in copies:
            notebook.tell(f"{copy} has some of that conversation too, and is as it was.")
        if conversation:
            notebook.logs.opened.remove(conversation)
            if conversation is notebook.active:
                notebook.active = None
            if conversation is notebook.logs.main:
                self._replace_main(conversation)
            notebook.changed()
        return True

    def _activate(self, conversation: Conversation) -> Conversation:
        if conversation is not self.notebook.active:
            self.notebook.active = conversation
            self.notebook.changed()
        return conversation

    def _open_main(self) -> Conversation:
        notebook = self.notebook
        if notebook.headless:
            return self._start_main(notebook.new_path())
        page = notebook.page()
        path = notebook.file.path if notebook.file else None
        found = find_log(path, notebook.logs.folder, notebook.started_in, page)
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

    def _start_main(self, path: Path) -> Conversation:
        self.notebook.owner = ""
        main = self.notebook.logs.main = self.notebook.logs.open(path)
        self.notebook.owner = main.log.start.origin
        return main

    def _assume_unsaved(self, page: Page) -> None:
        """Takes what an earlier kernel ran after the last save to be still in the notebook."""
        notebook = self.notebook
        entries = [
            entry
            for log in notebook.open_logs()
            for entry in (*log.contents.shown, *log.contents.links.values())
            if entry.run.cell and entry.owner == notebook.owner and not entry.removed
            if _is_unsaved(entry, page)
        ]
        cells = dict.fromkeys(entry.run.cell for entry in sorted(entries, key=lambda e: e.made))
        sources = {e.run.cell: e.run.source for e in sorted(entries, key=lambda e: e.run.time)}
        notebook.runs.assume(((name, sources[name]) for name in cells), page.save)

    def _replace_main(self, deleted: Conversation) -> None:
        """Starts a main log with the deleted one's links, so later logs are still found."""
        main = self._start_main(self.notebook.new_path())
        for link in links_in(deleted.log):
            assert link.command
            main.log.append(replace(link.run, cell="" if link.removed else link.run.cell))
            owners = (*(link.command.owners or ()), deleted.log.start.origin)
            main.log.append(replace(link.command, owners=owners))
        self._bind(main)
        if links_in(main.log):
            main.save()

    def _fork(self, main: Conversation, page: Page) -> None:
        """Copies the logs of a notebook that was copied or moved, and points the links there."""
        notebook, bound = self.notebook, main.log.contents.bound
        old_folder = (
            Path(bound.notebook).parent if bound and bound.notebook else notebook.logs.folder
        )
        forks, main_path = [main], notebook.new_path()
        moved = {main.path: main_path}
        for link in links_in(main.log):
            command = link.command
            assert command
            source = (old_folder / command.text).resolve()
            is_own = command.name == "new" and source.parent.name == LOG_FOLDER
            if is_own and source not in moved and source.exists():
                forks.append(notebook.logs.open(source))
                forks[-1].log.fork(notebook.new_path())
                moved[source] = forks[-1].path
            if source in moved:
                command = replace(command, text=notebook.logs.relative(moved[source]))
                main.log.append(command)
            asked = (
                main.log.contents.cells.keys()
                if source == main.path
                else notebook.logs.read_cell_ids(link)
            )
            if page.positions.keys().isdisjoint({link.run.cell, *asked}):
                main.log.append(replace(command, text=""))  # it came after the copy was made
        main.log.fork(main_path)
        self._bind(main)
        for conversation in forks:
            # What the original's code has made since it was edited is not this notebook's.
            for entry in list(conversation.log.contents.entries.values()):
                cell = page.cell(entry.run.cell)
                if cell and cell.digest != entry.run.source and not entry.run.magic:
                    conversation.log.append(CellRemove(entry.run.entry, "replaced"))
            conversation.save()

    def _resume_newest_selection(self, main: Conversation) -> None:
        """Resumes the newer selection of the main log and the one last written."""
        notebook, conversations = self.notebook, [main]
        links = sorted(links_in(main.log), key=lambda link: _modified(notebook.logs.path_of(link)))
        with suppress(ChatError):
            conversations += map(notebook.logs.open_link, links[-1:])
        selected = [(each.log.contents.selected, each) for each in conversations]
        max(selected, key=lambda pair: pair[0].time if pair[0] else 0)[1].resume_selection()

    def _bind(self, main: Conversation) -> None:
        """Logs which notebook file the main log belongs to, if that has changed."""
        notebook, bound = self.notebook, main.log.contents.bound
        path = str(notebook.file.path) if notebook.file else ""
        if notebook.mode == "notebook" and (bound is None or bound.notebook != path):
            main.log.append(SessionBind(path, tuple(notebook.runs.ids)[:_CELLS_NOTED]))
            if bound:
                main.save_if_possible()

    def _assume_link(self, main: Conversation, part: Part) -> Directive:
        """Logs a link for a line that has not run here. It opens no path that the line names."""
        name, cell = part.name or new_directive_id(), part.starts_in or Cell("")
        earlier = self._resolve_part(main, part.back_to) if part.back_to else None
        target = earlier or self.notebook.new_path()
        if name in main.log.contents.entries and name not in main.log.contents.links:
            raise ChatError("The break above this cell has a damaged record.\nUse %chat new.")
        main.log.append(
            CellRun(name, cell.id, LINK, part.index, text_digest(""), cell.digest, True)
        )
        after = self._cells_above(part.cells[0].id)
        main.log.append(
            CellCommand(name, "new", self.notebook.logs.relative(target), after=after, assumed=True)
        )
        main.save_if_possible()
        return main.log.contents.links[name]

    def _cells_above(self, cell_id: str) -> tuple[str, ...]:
        page = self.notebook.page()
        return tuple(cell.id for cell in page.cells[: page.positions.get(cell_id)][-_CELLS_NOTED:])

    def _switch_to(self, path: Path | None, text: str = "") -> Conversation:
        """Links the running line to the log at `path`, or to a new one, and activates it.

        `text` tells the line from others, if the path does not.
        """
        notebook, run = self.notebook, self.notebook.running()
        notebook.workspace.turn_lock.refuse_if_busy()
        if notebook.mode == "terminal":
            conversation = notebook.logs.open(path or notebook.new_path())
            self._take_selection(conversation)
            conversation.save()
            return self._activate(conversation)

        main = notebook.logs.main or self._open_main_or_new()
        self._bind(main)
        if path:
            notebook.logs.open(path)  # a file that cannot be opened must not become the link
        line, earlier = place_directive(
            main, LINK, text or (notebook.logs.relative(path) if path else "")
        )
        again = earlier and path is None
        conversation = (
            notebook.logs.open_link(line)
            if again
            else notebook.logs.open(path or notebook.new_path())
        )
        if not (earlier and notebook.selector.selection):
            self._take_selection(conversation)
        command = CellCommand(str(line.run.entry), "open" if path else "new")
        command.text = notebook.logs.relative(path or conversation.path)
        command.after = self._cells_above(run.id if run else "")
        if path:
            command.owners = earlier.owners if earlier else self._owners_in(conversation)
        settle(main.log, line, command)
        conversation.save(changed=not conversation.path.exists())
        main.save()
        return self._activate(conversation)

    def _owners_in(self, conversation: Conversation) -> tuple[str, ...]:
        notebook, run = self.notebook, self.notebook.running()
        page = (notebook.read_saved() if notebook.headless else None) or notebook.page()
        here = page.positions.get(run.id, len(page.cells)) if run else len(page.cells)
        return tuple(sorted(owners_of(conversation.log, page.cells[here:])))

    def _open_main_or_new(self) -> Conversation:
        """Opens the main log, or a new one, so that `new` and `open` get past damage."""
        try:
            return self._open_main()
        except ChatError:
            return self.notebook.logs.main or self._start_main(self.notebook.new_path())

    def _take_selection(self, conversation: Conversation) -> None:
        if self.notebook.selector.recent:
            return
        if conversation.log.contents.selected:
            conversation.resume_selection()
        else:
            conversation.take_default()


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
