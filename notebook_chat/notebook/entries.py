"""A conversation as a function of the cells: their entries, in the order of the page."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence, Set
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from notebook_chat.agent.directives import forget_text, settle
from notebook_chat.agent.host import new_directive_id
from notebook_chat.agent.question import system_text
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.events import LINK
from notebook_chat.conversation.history import History, as_runs, history_from, last_turn
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.turns import Directive, Entry, Turn
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell, Page, Run
from notebook_chat.notebook.grammar import COMMANDS, parse, read_number
from notebook_chat.notebook.parts import Part
from notebook_chat.notebook.replies import NotebookServices, Replies, still_mentioned
from notebook_chat.notebook.syntax import MagicLine, has_magic, is_lasting
from notebook_chat.text.plain import text_digest


class Ownership:
    """Which entries of a log are this notebook's, where no cell on the page has their id."""

    def __init__(self, log: Log, *, headless: bool) -> None:
        self._log, self._headless = log, headless
        self.shown_before = list(log.contents.shown)  # when this kernel opened the log
        # For a log that `%chat open` named, the owners whose entries are this notebook's.
        self.owners: Set[str] | None = None
        self._lost: set[str] = set()  # cells that may be on the page under another id
        self._has_seen_page = False

    def note_lost_ids(self, page: Page, ran_before: Set[str]) -> None:
        """Marks the log's cell ids as lost if the page has none, as before nbformat 4.5."""
        cells, on_page = self._log.contents.cells.keys(), page.positions.keys()
        unknown = on_page.isdisjoint(cells) and not (self._has_seen_page and on_page & ran_before)
        if unknown or (self._headless and not self._has_seen_page):
            self._lost.update(cells)
        self._has_seen_page = True

    def is_lost(self, cell_id: str) -> bool:
        return cell_id in self._lost or not is_lasting(cell_id)

    def is_foreign(self, entry: Entry) -> bool:
        """Whether it is no cell's here: a script, a thread or another notebook made it."""
        if not (entry.run.cell or entry.run.source):
            # A headless run has only the turns that it made.
            return not self._headless or entry.run.seq > self._log.contents.opened.seq
        return self.owners is not None and entry.owner not in self.owners

    def orphans(self, page: Page) -> list[Entry]:
        """The entries that a cell with their text may take over, in the order last shown."""
        contents = self._log.contents
        found: list[Entry] = []
        for cell_id in contents.cells.keys() - page.positions.keys():
            entries = [
                e for e in contents.cells[cell_id].values() if e.run.source and not e.removed
            ]
            # No output says which turns Python code asked, so a pasted cell is known by its text.
            asks = any(isinstance(entry, Turn) and not entry.run.magic for entry in entries)
            if asks or self.is_lost(cell_id):
                found += (e for e in entries if e.run.kind != LINK and not self.is_foreign(e))
        places = {entry.run.entry: n for n, entry in enumerate(self.shown_before if found else ())}
        return sorted(found, key=lambda e: (places.get(e.run.entry, len(places)), e.run.seq))


def owners_of(log: Log, cells: Sequence[Cell]) -> set[str]:
    """Under which owners these cells are in a log: a clone of a notebook has a new one."""
    ids, texts = {cell.id for cell in cells}, {cell.digest for cell in cells if cell.prompt}
    replies = [cell.reply for cell in cells if cell.reply]
    numbers = {reply.turn for reply in replies if reply.origin == log.start.origin}
    owners = set()
    matches: dict[str, list[bool]] = {}
    for entry in log.contents.shown:
        if entry.run.cell in ids or entry.run.entry in numbers:
            owners.add(entry.owner)
        elif isinstance(entry, Turn):
            matches.setdefault(entry.owner, []).append(entry.run.source in texts)
    # One prompt in common, such as "continue", is no proof unless it is the first.
    return owners | {name for name, same in matches.items() if same[0] or 2 * sum(same) > len(same)}


class PageEntries:
    """One log's entries on a page: those above the running cell, its own, and those below."""

    def __init__(
        self, log: Log, page: Page, notebook: NotebookServices, ownership: Ownership
    ) -> None:
        self.log, self.contents, self.page = log, log.contents, page
        self._notebook, self.ownership = notebook, ownership
        self._entries: dict[Entry, None] = {}
        self.replies = Replies(log, page, notebook, self._entries.__contains__)
        self._orphans: dict[str, list[Entry]] | None = None  # by the digest of their cell
        self.above: list[Entry] = []
        self.own: list[Entry] = []  # what the running cell showed or made before this run
        self.below: list[Entry] = []
        self.opens = ""  # the link whose break the running cell's reply shows

    def read(self, parts: Sequence[Part], ours: Set[Part], here: Part, run: Run | None) -> None:
        """Goes down the cells, and logs whatever they show and the log lacks.

        `ours` are the parts that lead to this log, and `here` the one that is running.
        """
        start = stop = None
        chat_above, running = False, self.page.cell(run.id) if run else None
        for part in parts:
            # The first reply after a `%chat new` or `open` shows the break, if there is one to see.
            opens, is_ours = part.name if chat_above else "", part in ours
            for cell in part.cells:
                before, is_running = len(self._entries), cell is running and part is here
                if is_ours and cell.prompt is not None:
                    self._add_chat_cell(cell, opens)
                elif is_ours and cell.type == "code":
                    self._add_code(cell, [] if is_running else part.lines.get(cell.id, cell.lines))
                elif cell.type == "code" and cell.prompt is None and cell.id in self.contents.cells:
                    # Its calls count here too: code can keep a `Session` past a `%chat new`.
                    self._extend(each for each in self._made_by(cell) if not each.run.magic)
                if is_running:
                    start, stop = before, len(self._entries)
                    self.opens = opens if cell.prompt else ""
                if cell.prompt:
                    chat_above = True
                if opens and ((is_running and cell.prompt) or self._has_turn_from(before)):
                    opens = ""
        entries = list(self._entries)
        start, stop = (len(entries),) * 2 if start is None or stop is None else (start, stop)
        self.above, self.own, self.below = entries[:start], entries[start:stop], entries[stop:]

    def show(self, claimed: Sequence[Entry]) -> None:
        """Logs the order, with what the running cell has made so far in its place."""
        if claimed:
            made = set(claimed)
            rest = [entry for entry in (*self.own, *self.below) if entry not in made]
            order = [*(entry for entry in self.above if entry not in made), *claimed, *rest]
        else:
            order = [*self.above, *self.own, *self.below]
        shown = self.contents.shown
        if order != shown:
            order = _with_foreign(order, shown, self.ownership.is_foreign)
        if order != shown:
            self.log.append(_splice(shown, order))

    def history_above(self) -> History:
        return history_from(self.contents, self.above, self.replies.readings)

    def _add_chat_cell(self, cell: Cell, opens: str) -> None:
        if not (cell.reply or cell.id in self.contents.cells):
            self._adopt(cell)
        if turn := self.replies.sync_turn(cell, opens):
            self._entries[turn] = None

    def _add_code(self, cell: Cell, lines: list[MagicLine]) -> None:
        """Adds what its code made when it last ran, and its `%chat` lines as they read now."""
        if cell.id not in self.contents.cells:
            self._adopt(cell)
        made = self._made_by(cell) if cell.id in self.contents.cells else []
        asked = cell.raw_records and any(record.called for record in cell.records)
        if asked and not any(isinstance(entry, Turn) for entry in made):
            self._notebook.report_left_out(cell, "only running its code can tell the prompt")
        if lines and "error" not in cell.shows:
            ran = Counter(e.run.kind for e in made if e.run.source == cell.digest)
            written = Counter(line.kind for line in lines)
            if written - ran:
                self._extend(e for e in made if not (e.run.magic and e.run.kind in written))
                self._add_as_written(cell, lines)
                return
        self._extend(made)

    def _has_turn_from(self, place: int) -> bool:
        return any(isinstance(entry, Turn) for entry in islice(self._entries, place, None))

    def _extend(self, entries: Iterable[Entry]) -> None:
        self._entries.update(dict.fromkeys(entries))

    def _made_by(self, cell: Cell) -> list[Entry]:
        """What its last run made, less what came of a magic that has been cut from it since."""
        made = (
            entry
            for entry in self.contents.cells[cell.id].values()
            if not entry.removed and entry.run.kind != ev.LINK
            if entry.run.source == cell.digest
            or not entry.run.magic
            or (entry.run.kind != "turn" and has_magic(cell.source, entry.run.kind))
        )
        return sorted(made, key=lambda entry: entry.run.index)

    def _adopt(self, cell: Cell) -> None:
        """Gives a cell the entries of one that had the same text, where ids do not last."""
        if self._orphans is None:
            self._orphans = defaultdict(list)
            for entry in self.ownership.orphans(self.page):
                self._orphans[entry.run.source].append(entry)
        indices: set[int] = set()
        for entry in self._orphans.get(cell.digest, ()) if self._orphans else ():
            run = entry.run
            if run.index not in indices and run.cell not in self.page.positions:
                indices.add(run.index)
                self.log.append(replace(run, cell=cell.id))

    def _add_as_written(self, cell: Cell, lines: list[MagicLine]) -> None:
        """Adds lines that were edited and not run, or that came with the notebook."""
        for index, line in enumerate(lines):
            entries = self.contents.cells.get(cell.id, {}).values()
            known = (e for e in entries if e.run.kind == line.kind and e not in self._entries)
            entry = next((e for e in known if isinstance(e, Directive) and not e.removed), None)
            name = str(entry.run.entry) if entry else new_directive_id()
            with suppress(ChatError):
                if meant := self._interpret(cell, line, name, entry):
                    text, command = meant
                    run = ev.CellRun(name, cell.id, line.kind, index, text, cell.digest, True)
                    if entry is None or (entry.run.text, entry.run.source) != (text, run.source):
                        self.log.append(run)
                    made = self.contents.entries[name]
                    assert isinstance(made, Directive)
                    settle(self.log, made, command)
                    self._entries[made] = None

    def _interpret(
        self, cell: Cell, line: MagicLine, name: str, entry: Directive | None
    ) -> tuple[str, ev.CellCommand] | None:
        """Works out a line's digest and command. For `compact`, it logs the summary."""
        earlier = entry.command if entry else None
        if line.kind == "system":
            # A cell that has not run reads no file.
            text, _ = system_text(line.rest, self._notebook.workspace.secrets.search())
            held = earlier.attachments if earlier else cell.recorded_attachments
            kept = still_mentioned(held, text)
            return text_digest(text), ev.CellCommand(name, "system", text, attachments=kept)
        if line.kind == "compact":
            summary = earlier.summary if earlier else take_summary(self.log, cell, self._so_far())
            command = ev.CellCommand(name, "compact", summary=summary)
            return (text_digest(""), command) if summary else None
        arguments, given = parse(line.rest, COMMANDS["forget"].options, "%chat forget")
        if arguments[1:]:
            return None
        number = read_number(arguments[0], "turn") if arguments else None
        text = text_digest(forget_text(number, "purge" in given))
        recorded = cell.recorded_lines
        if entry and earlier and entry.run.text == text:
            number = earlier.turn
        elif meant := next((each.turn for each in recorded if each.digest == text), 0):
            number = meant
        elif number is None:
            number = last_turn(self._entries)
        elif number not in self.contents.turns:
            return None
        return (text, ev.CellCommand(name, "forget", turn=number)) if number else None

    def _so_far(self) -> History:
        return history_from(self.contents, self._entries, self.replies.readings)


def take_summary(log: Log, cell: Cell, history: History) -> int:
    """Logs the summary that a `%chat compact` cell shows, if it is of the turns above it."""
    for line in cell.recorded_lines:
        if line.kind == "compact" and line.text and line.context in history.contexts[1:]:
            turns = history.contexts.index(line.context, 1)
            covers = as_runs(history.versions[:turns])
            return log.append(ev.HistorySummary(line.text, covers, line.route, line.context)).seq
    return 0


def _with_foreign(
    order: list[Entry], shown: list[Entry], is_foreign: Callable[[Entry], bool]
) -> list[Entry]:
    """The order with the entries that are no cell's, each after the one that it followed."""
    placed = set(order)
    after: defaultdict[Entry | None, list[Entry]] = defaultdict(list)
    last = None
    for entry in shown:
        if entry in placed:
            last = entry
        elif is_foreign(entry):
            after[last].append(entry)
    return [*after[None], *(each for entry in order for each in (entry, *after.get(entry, ())))]


def _splice(old: list[Entry], new: list[Entry]) -> ev.CellShown:
    """The smallest `cell/shown` event that turns one order into the other."""
    start, most = 0, min(len(old), len(new))
    while start < most and old[start] is new[start]:
        start += 1
    end = 0
    while end < most - start and old[-1 - end] is new[-1 - end]:
        end += 1
    names = [entry.run.entry for entry in new[start : len(new) - end]]
    return ev.CellShown(start, len(old) - end, names)
