"""The placement of turns in a notebook, where the cells decide what the conversation is."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from notebook_chat.agent.conversation import Conversation
from notebook_chat.agent.host import Host, Placement, new_directive_id
from notebook_chat.agent.settings import Selector, Settings
from notebook_chat.agent.workspace import Workspace
from notebook_chat.conversation.events import LINK, CellRun, Footer
from notebook_chat.conversation.files import LOG_FOLDER
from notebook_chat.conversation.history import History, history_of
from notebook_chat.conversation.log import Log, new_log_path
from notebook_chat.conversation.routes import Selection
from notebook_chat.conversation.turns import Entry, Version, answered_in
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell, Page, Run
from notebook_chat.notebook.claims import claim, recover_entry, remove_stale_entries
from notebook_chat.notebook.entries import Ownership, PageEntries, owners_of
from notebook_chat.notebook.erasures import (
    recognise_erasures,
    share_erasures,
    shows_erased_reply,
)
from notebook_chat.notebook.logs import OpenLogs
from notebook_chat.notebook.model_lines import ModelLines
from notebook_chat.notebook.parts import Part, divide
from notebook_chat.notebook.replies import next_number
from notebook_chat.notebook.runs import Runs
from notebook_chat.notebook.saved import NotebookFile
from notebook_chat.text.plain import text_digest

Mode = Literal["notebook", "headless", "terminal"]


class Notebook(Placement):
    """Reads the page, and keeps each log in step with it."""

    def __init__(self, settings: Settings, host: Host, cwd: Path) -> None:
        self.workspace = Workspace(settings, self, host)
        self.settings, self.selector = settings, self.workspace.selector
        self.mode: Mode = "terminal"
        self.file: NotebookFile | None = None
        self.started_in = cwd
        self.logs = OpenLogs(cwd, self._load)
        self.active: Conversation | None = None  # the one that a cell used last
        self.runs = Runs(lambda cell: shows_erased_reply(cell, self.logs))
        self.listeners: list[Callable[[], None]] = []  # called when any conversation has changed
        self._parts: tuple[object, list[Part], Part] | None = None
        self._entries: dict[Log, tuple[list[Part], PageEntries]] = {}
        self._ownership: dict[Log, Ownership] = {}
        self._told: set[tuple[str, str]] = set()
        self._model_lines = ModelLines(self.selector, self.logs)

    # What the front end provides

    def running(self) -> Run | None:
        """The run whose code is calling, if any is."""
        raise NotImplementedError

    def read_live_page(self) -> Page | None:
        """The notebook as the front end shows it now, if it can tell."""
        raise NotImplementedError

    def footer_of(self, version: Version) -> Footer:
        """The footer that a reply shows, for its record."""
        raise NotImplementedError

    def redraw(self, cell: Cell, log: Log, version: Version, opens: str) -> None:
        """Draws again a reply that shows another turn's number, or the wrong break."""
        raise NotImplementedError

    def tell(self, note: str) -> None:
        self.workspace.host.tell(note)

    # The page

    def identify(self, mode: Mode, path: Path | None) -> None:
        """Sets what runs this kernel, and its file. It can be set anew until a log is opened."""
        self.mode, self.headless = mode, mode == "headless"
        if mode != "terminal" and path and self.file is None:
            self.file = NotebookFile(path)
            self.logs.folder = path.parent if mode == "notebook" else self.logs.folder

    def read_saved(self) -> Page | None:
        """Reads the notebook as it was last saved, following a rename of its file."""
        return self.file.read(self.runs.ids.keys()) if self.file else None

    def last_save(self) -> int:
        """The time of the last save in nanoseconds, or 0."""
        return self.file.modified() if self.file and not self.headless else 0

    def page(self) -> Page:
        """The cells as they are now: from the front end if it can tell, else from the file."""
        return self.runs.page(
            lambda: self.read_live_page() or self.read_saved(), in_order=self.headless
        )

    def divide_page(self) -> tuple[list[Part], Part]:
        """Cuts the page at its `%chat new` and `open` lines, which may open their logs.

        Gives the parts, and that of the running cell.
        """
        assert self.logs.main
        page, main = self.page(), self.logs.main.log
        links = [
            (e.command, (main, name) in self._claimed) for name, e in main.contents.links.items()
        ]
        basis = page, main.contents, links
        if self._parts is None or self._parts[0] != basis:
            self._parts = basis, *divide(page, main, self.runs.current, self.logs.read_cell_ids)
        return self._parts[1:]

    def report_left_out(self, cell: Cell, why: str) -> None:
        """Tells the user, once, that a reply above the running cell is not in history."""
        run, positions = self.runs.current, self.page().positions
        number = positions[cell.id] + 1
        if (cell.id, why) not in self._told and run and number <= positions[run.id]:
            self._told.add((cell.id, why))
            self.tell(
                f"The reply in cell {number} is not in the conversation: {why}. "
                "Run that cell to bring it back."
            )

    # The logs

    def new_path(self) -> Path:
        """A path for a new log, named after the notebook."""
        named = self.file and self.mode == "notebook"
        name = self.file.path.stem if self.file and named else "chat"
        return new_log_path(self.logs.folder / LOG_FOLDER, name)

    def _load(self, path: Path) -> Conversation:
        """Reads a log, and removes the entries of cells that ran again before it was open."""
        conversation = Conversation(path, self.workspace)
        conversation.listeners.append(self.changed)
        log = conversation.log
        self._ownership[log] = Ownership(log, headless=self.headless)
        for run in self.runs.ended.values() if self.mode == "notebook" else ():
            if not run.assumed:
                remove_stale_entries(log, run)
        return conversation

    def open_logs(self) -> list[Log]:
        return self.logs.open_all()

    def is_committed(self, log: Log) -> bool:
        return self.mode == "notebook" and log.path.parent.name != LOG_FOLDER

    def changed(self) -> None:
        """Tells the listeners that a conversation has changed."""
        for listener in list(self.listeners):
            listener()

    # The conversation

    def cell_run(self) -> Run | None:
        return self.runs.current

    def in_cell(self) -> bool:
        return self.mode != "terminal" and self.running() is not None

    def sync_history(self, log: Log, above: Entry | None = None) -> History:
        on_page = self.follow(log)
        return history_of(log.contents, above, on_page.replies.readings if on_page else {})

    def follow(self, log: Log) -> PageEntries | None:
        """Brings a log in step with the page. In a terminal there is none."""
        if self.mode == "terminal" or self.logs.main is None:
            return None
        known, on_page = self._entries.get(log, (None, None))
        if on_page and self.workspace.turn_lock.busy and on_page.contents is log.contents:
            return on_page
        if not self.workspace.turn_lock.busy and known is not self.divide_page()[0]:
            pages = (self.page(), self.read_saved() if self.headless else None)
            share_erasures(log, self.logs, filter(None, pages))
        parts, here = self.divide_page()
        if on_page is None or known is not parts or on_page.contents is not log.contents:
            ours = [part for part in parts if self._leads_to(part, parts, log)]
            ownership, page = self._ownership[log], self.page()
            ownership.owners = self._owners(log, ours)
            ownership.note_lost_ids(page, self.runs.ended.keys())
            on_page = PageEntries(log, page, self, ownership)
            on_page.read(parts, set(ours), here, self.runs.current)
            self._entries[log] = parts, on_page
            self._show(on_page)
        return on_page

    def place(self, log: Log, kind: str, text: str) -> tuple[Entry, bool]:
        run = self.running()
        if run and kind == "turn" and self.mode != "terminal":
            recognise_erasures(log, self.page().cell(run.id), text, headless=self.headless)
        on_page = None if kind == LINK else self.follow(log)
        if run is None or self.mode == "terminal":
            if on_page:
                self._entries.pop(log)
            return super().place(log, kind, text)
        digest = text_digest(text)
        found = (
            recover_entry(on_page, run, kind, text) if on_page else self._take_next_link(log, run)
        )
        unchanged = found is not None and found.run.text == digest
        if found:
            name = found.run.entry
        elif kind == "turn":
            erasure = log.contents.erasures.of_prompt(text)
            is_free = erasure and erasure.turn and erasure.turn not in log.contents.turns
            name = erasure.turn if erasure and is_free else self.next_turn(log)
        else:
            name = new_directive_id()
        entry = claim(log, run, kind, digest, name)
        if kind == "model":
            self._model_lines.note_run(str(name), is_new=found is None)
        if on_page:
            self._show(on_page)
        return entry, unchanged

    def first_below(self, log: Log) -> Entry | None:
        on_page = self.follow(log)
        rest = (*on_page.own, *on_page.below) if on_page else ()
        return next((each for each in rest if (log, each.run.entry) not in self._claimed), None)

    def is_followed(self, log: Log, context: int) -> bool:
        if not self.headless:
            return super().is_followed(log, context)
        # The saved file and the log as it was opened stand for the cells below, yet to run.
        saved = self.read_saved()
        replies = saved.replies if saved else []
        now = log.contents.erasures.context_now
        return any(now(reply.context) == context for reply in replies) or answered_in(
            self._ownership[log].shown_before, context
        )

    def next_turn(self, log: Log) -> int:
        if self.mode == "terminal":
            return super().next_turn(log)
        return next_number(self.page(), [log, *self.logs])

    @property
    def _claimed(self) -> dict[tuple[Log, int | str], None]:
        return self.runs.current.claimed if self.runs.current else {}

    def _show(self, on_page: PageEntries) -> None:
        log, contents = on_page.log, on_page.contents
        entries = (contents.entries[name] for each, name in self._claimed if each is log)
        on_page.show([entry for entry in entries if entry.run.kind != LINK])

    def _leads_to(self, part: Part, parts: list[Part], log: Log) -> bool:
        if part.link:
            return self.logs.path_of(part.link) in log.paths
        return part is parts[0] and self.logs.main is not None and log is self.logs.main.log

    def _owners(self, log: Log, parts: list[Part]) -> set[str] | None:
        """Under which owners this notebook is in a log that `%chat open` brought, else None."""
        command = parts[0].link.command if parts and parts[0].link else None
        if command is None or command.name != "open":
            return None
        if command.owners is None:  # format 1 did not note them
            return {self.owner, *owners_of(log, parts[0].cells)}
        return {self.owner, *command.owners} if command.owners or not self.headless else None

    def _take_next_link(self, main: Log, run: Run) -> Entry | None:
        """Finds or logs the link of the running cell's next `%chat new` or `open` line."""
        parts, here = self.divide_page()
        following = next(iter(parts[parts.index(here) + 1 :]), None)
        if following is None or run.id not in following.lines:
            return None
        if following.link is None and following.name:
            main.append(CellRun(following.name, run.id, LINK))
        return main.contents.entries.get(following.name)

    # `%chat model` lines

    def repeat_line(self, selector: Selector, selection: Selection, line: str) -> None:
        if self.mode == "notebook":
            self._model_lines.repeat(selection, line)
        else:
            super().repeat_line(selector, selection, line)

    def line_selection(self, line: str) -> Selection | None:
        earlier = {log: self._ownership[log].shown_before for log in self.logs}
        return self._model_lines.selection_of(line, earlier if self.headless else None)

    # The start and end of a cell

    def begin(self, run: Run) -> None:
        if self.runs.current:  # its end was not seen
            self.runs.end(self.runs.current, self.last_save())
        self.runs.begin(run, self.last_save())
        self._model_lines.begin(run)

    def end(self, run: Run) -> None:
        """Ends a run, and logs what it deleted or no longer makes."""
        self.runs.end(run, self.last_save())
        for conversation in self.logs.opened if self.mode == "notebook" else ():
            log = conversation.log
            removed = remove_stale_entries(log, run)
            # A deletion is logged too, or a restart would take the cell for an unsaved one.
            if removed or not log.contents.cells.keys().isdisjoint(run.deleted):
                with suppress(ChatError):
                    self.follow(log)
                    conversation.save()

    def settle_selection(self, run: Run) -> bool:
        """Sets the selection at a cell's end. Tells whether its `%chat model` line gave way."""
        if self.mode != "notebook" or not run.claimed:
            return False
        return self._model_lines.end(run, self.page())
