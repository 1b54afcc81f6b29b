"""The placement of turns in a notebook, where the cells decide what the conversation is."""

import os
from collections.abc import Callable, Set
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

from notebook_chat.agent.conversation import Conversation
from notebook_chat.agent.host import Host, Placement, new_directive_id
from notebook_chat.agent.settings import Selector, Settings
from notebook_chat.agent.workspace import Workspace
from notebook_chat.conversation.events import LINK, CellRun, Footer
from notebook_chat.conversation.files import LOG_FOLDER, spare_folder
from notebook_chat.conversation.history import History, history_of
from notebook_chat.conversation.log import Log, new_log_path
from notebook_chat.conversation.routes import Selection
from notebook_chat.conversation.turns import Directive, Entry, Version, answered_in
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell, Outputs, Page, Run
from notebook_chat.notebook.claims import claim, find_entry, left_behind, purged_in_format1
from notebook_chat.notebook.entries import PageEntries
from notebook_chat.notebook.log_index import erasures_near, erasures_shown
from notebook_chat.notebook.model_lines import RepeatedLines
from notebook_chat.notebook.ownership import Ownership, owners_of
from notebook_chat.notebook.parts import Part, divide, links_in
from notebook_chat.notebook.records import erasure_for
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
        self.folder = self.started_in = cwd
        self.main: Conversation | None = None  # the log of the first cells, which has the links
        self.opened: list[Conversation] = []
        self.active: Conversation | None = None  # the one that a cell used last
        self.runs = Runs()
        self.listeners: list[Callable[[], None]] = []  # called when any conversation has changed
        self._page: tuple[Page | None, int, Page] | None = None  # with what it was made from
        self._parts: tuple[object, list[Part], Part] | None = None
        self._entries: dict[Log, tuple[list[Part], PageEntries]] = {}
        self._ownership: dict[Log, Ownership] = {}
        self._told: set[tuple[str, str]] = set()
        self._repeated = RepeatedLines(self.selector)
        self._lines_run: dict[str, bool] = {}  # `%chat model` entries: whether each was new
        self._first = False  # the running cell has one that this kernel had not run

    # What the front end provides

    def running(self) -> Run | None:
        """The run whose code is calling, if any is."""
        raise NotImplementedError

    def live_page(self) -> Page | None:
        """The notebook as the front end shows it now, if it can tell."""
        raise NotImplementedError

    def footer_of(self, version: Version) -> Footer:
        raise NotImplementedError

    def redraw(self, cell: Cell, log: Log, version: Version, opens: str) -> None:
        """The cell shows that version under another turn's number, or with the wrong break."""
        raise NotImplementedError

    def tell(self, note: str) -> None:
        self.workspace.host.tell(note)

    # The page

    def identify(self, mode: Mode, path: Path | None) -> None:
        """What runs this kernel. It can be told anew until a log is opened."""
        self.mode, self.headless = mode, mode == "headless"
        if mode != "terminal" and path and self.file is None:
            self.file = NotebookFile(path)
            self.folder = path.parent if mode == "notebook" else self.folder

    def saved(self) -> Page | None:
        return self.file.read(self.runs.ids.keys()) if self.file else None

    def last_save(self) -> int:
        return self.file.modified() if self.file and not self.headless else 0

    def page(self) -> Page:
        """The cells now. While a cell runs, they stay as they were when it first asked."""
        runs = self.runs
        if self._page and self._page[1] == runs.changes and runs.current:
            return self._page[2]
        source = self.live_page() or self.saved()
        if not (self._page and self._page[0] is source and self._page[1] == runs.changes):
            page = runs.over(source, in_order=self.headless)
            page.outputs = partial(self._unless_erased, page.outputs)
            self._page = source, runs.changes, page
        return self._page[2]

    def _unless_erased(self, outputs: Callable[[Cell], Outputs], cell: Cell) -> Outputs:
        """A mention must not attach a figure from an erased reply that its cell still shows."""
        known = (conversation.log.contents.erasures for conversation in self.opened)
        is_erased = cell.reply and any(erasure_for(cell.reply, erasures) for erasures in known)
        return () if is_erased else outputs(cell)

    def parts(self) -> tuple[list[Part], Part]:
        """The page between its `%chat new` and `open` lines, and the part of the running cell."""
        assert self.main
        page, main = self.page(), self.main.log
        links = [
            (e.command, (main, name) in self._claimed) for name, e in main.contents.links.items()
        ]
        basis = page, main.contents, links
        if self._parts is None or self._parts[0] != basis:
            self._parts = basis, *divide(page, main, self.runs.current, self.cells_in)
        return self._parts[1:]

    def last_reply(self, cell: Cell) -> Cell | None:
        return self.runs.last_reply(cell)

    def left_out(self, cell: Cell, why: str) -> None:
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
        named = self.file and self.mode == "notebook"
        name = self.file.path.stem if self.file and named else "chat"
        return new_log_path(self.folder / LOG_FOLDER, name)

    def open(self, path: Path) -> Conversation:
        path = Path(os.path.realpath(path))
        conversation = next((each for each in self.opened if path in each.log.paths), None)
        if conversation is None:
            conversation = Conversation(path, self.workspace)
            conversation.listeners.append(self.changed)
            self.opened.append(conversation)
            self._ownership[conversation.log] = Ownership(conversation.log, headless=self.headless)
            for run in self.runs.ended.values() if self.mode == "notebook" else ():
                for removal in left_behind(conversation.log, run) if not run.assumed else ():
                    conversation.log.append(removal)
        return conversation

    def target(self, link: Directive) -> Conversation:
        """The session that a link leads to."""
        path = self.path_of(link)
        own_folders = (self.folder.resolve(), spare_folder(self.folder / LOG_FOLDER))
        if not (
            any(path in conversation.log.paths for conversation in self.opened)
            or any(map(path.is_relative_to, own_folders))
        ):
            raise ChatError(
                f"This notebook's conversation is in {path}, outside its folder.\n"
                "Run its %chat open line again to go on with it, or use %chat new."
            )
        return self.open(path)

    def open_logs(self) -> list[Log]:
        """All of this notebook's that can be read."""
        for link in links_in(self.main.log) if self.main else ():
            with suppress(ChatError):
                self.target(link)
        return [conversation.log for conversation in self.opened]

    def cells_in(self, link: Directive) -> Set[str]:
        with suppress(ChatError):
            return self.target(link).log.contents.cells.keys()
        return frozenset()

    def is_committed(self, log: Log) -> bool:
        return self.mode == "notebook" and log.path.parent.name != LOG_FOLDER

    def changed(self) -> None:
        for listener in list(self.listeners):
            listener()

    def relative(self, path: Path) -> str:
        """A log's path as a link has it."""
        folder = self.folder.resolve()
        return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else str(path)

    def path_of(self, link: Directive) -> Path:
        assert link.command
        return (self.folder / link.command.text).resolve()

    # The conversation

    def in_cell(self) -> bool:
        return self.mode != "terminal" and self.running() is not None

    def sync_history(self, log: Log, above: Entry | None = None) -> History:
        on_page = self.follow(log)
        return history_of(log.contents, above, on_page.replies.readings if on_page else {})

    def follow(self, log: Log) -> PageEntries | None:
        """Brings a log in step with the page. In a terminal there is none."""
        if self.mode == "terminal" or self.main is None:
            return None
        known, on_page = self._entries.get(log, (None, None))
        if on_page and self.workspace.turns.busy and on_page.contents is log.contents:
            return on_page
        if not self.workspace.turns.busy and known is not self.parts()[0]:
            self._share_erasures(log)
        parts, here = self.parts()
        if on_page is None or known is not parts or on_page.contents is not log.contents:
            ours = [part for part in parts if self._leads_to(part, parts, log)]
            ownership, page = self._ownership[log], self.page()
            ownership.owners = self._owners(log, ours)
            ownership.meet(page, self.runs.ended.keys())
            on_page = PageEntries(log, page, self, ownership)
            on_page.read(parts, set(ours), here, self.runs.current)
            self._entries[log] = parts, on_page
            self._show(on_page)
        return on_page

    def _share_erasures(self, log: Log) -> None:
        """Before a log reads the cells, it must know what is erased anywhere in the notebook."""
        pages = filter(None, (self.page(), self.saved() if self.headless else None))
        logged = (
            each for conversation in self.opened for each in conversation.log.contents.erasures
        )
        for erasure in sorted({*logged, *erasures_shown(pages, log.ledger)}, key=lambda e: e.time):
            if erasure not in log.contents.erasures:
                log.erase(erasure)

    def _recognise_erasures(self, log: Log, run: Run, prompt: str) -> None:
        """Adds those that only a prompt can show to be this notebook's."""
        cell = self.page().cell(run.id)
        if cell and (erasure := purged_in_format1(log, cell, prompt)):
            log.erase(erasure)
        for erasure in erasures_near(log, prompt) if self.headless else ():
            log.erase(erasure)

    def place(self, log: Log, kind: str, text: str) -> tuple[Entry, bool]:
        run = self.running()
        if run and kind == "turn" and self.mode != "terminal":
            self._recognise_erasures(log, run, text)
        on_page = None if kind == LINK else self.follow(log)
        if run is None or self.mode == "terminal":
            if on_page:
                self._entries.pop(log)
            return super().place(log, kind, text)
        digest = text_digest(text)
        found = find_entry(on_page, run, kind, text) if on_page else self._next_link(log, run)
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
            self._first = self._first or str(name) not in self._lines_run
            self._lines_run[str(name)] = found is None
        if on_page:
            self._show(on_page)
        return entry, unchanged

    def is_followed(self, log: Log, context: int) -> bool:
        if not self.headless:
            return super().is_followed(log, context)
        # The cells below have not run yet.
        saved = self.saved()
        replies = [cell.reply for cell in saved.cells] if saved else []
        now = log.contents.erasures.context_now
        return any(reply and now(reply.context) == context for reply in replies) or answered_in(
            self._ownership[log].shown_before, context
        )

    def next_turn(self, log: Log) -> int:
        if self.mode == "terminal":
            return super().next_turn(log)
        return next_number(self.page(), [log, *(conversation.log for conversation in self.opened)])

    @property
    def _claimed(self) -> dict[tuple[Log, int | str], None]:
        return self.runs.current.claimed if self.runs.current else {}

    def _show(self, on_page: PageEntries) -> None:
        log, contents = on_page.log, on_page.contents
        entries = (contents.entries[name] for each, name in self._claimed if each is log)
        on_page.show([entry for entry in entries if entry.run.kind != LINK])

    def _leads_to(self, part: Part, parts: list[Part], log: Log) -> bool:
        if part.link:
            return self.path_of(part.link) in log.paths
        return part is parts[0] and self.main is not None and log is self.main.log

    def _owners(self, log: Log, parts: list[Part]) -> set[str] | None:
        """None unless a `%chat open` line brought the log, with what others have put in it."""
        command = parts[0].link.command if parts and parts[0].link else None
        if command is None or command.name != "open":
            return None
        if command.owners is None:  # format 1 did not note them
            return {self.owner, *owners_of(log, parts[0].cells)}
        return {self.owner, *command.owners} if command.owners or not self.headless else None

    def _next_link(self, main: Log, run: Run) -> Entry | None:
        """The link of the running cell's next `%chat new` or `open` line, if it has one."""
        parts, here = self.parts()
        following = next(iter(parts[parts.index(here) + 1 :]), None)
        if following is None or run.id not in following.lines:
            return None
        if following.link is None and following.name:
            main.append(CellRun(following.name, run.id, LINK))
        return main.contents.entries.get(following.name)

    # `%chat model` lines

    def repeat_line(self, selector: Selector, selection: Selection, line: str) -> None:
        if self.mode == "notebook":
            self._repeated.lend(selection, line)
        else:
            super().repeat_line(selector, selection, line)

    def line_selection(self, line: str) -> Selection | None:
        for conversation in self.opened:
            entry = conversation.log.contents.entries.get(line)
            if isinstance(entry, Directive) and entry.command:
                was_shown = entry in self._ownership[conversation.log].shown_before
                if self.headless and was_shown and line not in self._lines_run:
                    break
                return entry.command.selection
        # Without cell ids an edited line looks new. Run in order, the last one is the one.
        edited = self.headless and self._lines_run.get(self.selector.line)
        return self.selector.selection if edited else None

    # The start and end of a cell

    def begin(self, run: Run) -> None:
        if self.runs.current:  # its end was not seen
            self.runs.end(self.runs.current, self.last_save())
        self.runs.begin(run, self.last_save())
        self._repeated.begin(run)
        self._first = False

    def end(self, run: Run) -> None:
        self.runs.end(run, self.last_save())
        for conversation in self.opened if self.mode == "notebook" else ():
            log = conversation.log
            removals = [log.append(event) for event in left_behind(log, run)]
            # A deleted cell that was never saved must not be taken for unsaved after a restart.
            if removals or not log.contents.cells.keys().isdisjoint(run.deleted):
                with suppress(ChatError):
                    self.follow(log)
                    conversation.save()

    def settle_selection(self, run: Run) -> bool:
        """At a cell's end. Tells whether its `%chat model` line gave way to a later choice."""
        if self.mode != "notebook" or not run.claimed:
            return False
        kinds = {log.contents.entries[name].run.kind for log, name in run.claimed}
        live, is_below = self.page().live, partial(self._is_below, run=run)
        if "model" in kinds:
            return self._repeated.end_line(run, first=self._first, live=live, is_below=is_below)
        if "turn" in kinds:
            self._repeated.end_turn(run, live=live)
        return False

    def _is_below(self, line: str, run: Run) -> bool:
        positions = self.page().positions
        entries = filter(
            None, (conversation.log.contents.entries.get(line) for conversation in self.opened)
        )
        return any(positions.get(entry.run.cell, -1) > positions[run.id] for entry in entries)
