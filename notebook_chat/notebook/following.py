"""A conversation as a function of the cells: their entries, in the order of the page."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from itertools import islice

from notebook_chat.agent.lines import settle, system_text
from notebook_chat.agent.workspace import new_line_id
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.history import History, as_runs, history_from
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.turns import Entry, Line, Turn
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell, Page, Run
from notebook_chat.notebook.parts import Part
from notebook_chat.notebook.replies import Replies, Surroundings
from notebook_chat.notebook.syntax import MagicLine, unquoted
from notebook_chat.text.plain import text_digest


class Conversation:
    """One log's share of a page. Making it logs whatever the cells show and the log lacks."""

    def __init__(
        self,
        log: Log,
        page: Page,
        notebook: Surroundings,
        inherited: Iterable[Entry],
        orphans: Callable[[], Sequence[Entry]],
    ) -> None:
        self.log, self.record, self.page, self._notebook = log, log.record, page, notebook
        self._entries = dict.fromkeys(inherited)
        self.inherited = frozenset(self._entries)
        self.replies = Replies(log, page, notebook, self._entries.__contains__)
        self._orphans = orphans
        self._by_source: dict[str, list[Entry]] | None = None
        self.above: list[Entry] = []
        self.own: list[Entry] = []  # what the running cell showed or made before this run
        self.below: list[Entry] = []
        self.opens = ""  # the link whose break the running cell's reply shows

    def read(
        self, parts: Sequence[Part], ours: Collection[Part], here: Part, run: Run | None
    ) -> None:
        start = stop = None
        chat_above = False
        for part in parts:
            # The first reply after a `%chat new` or `open` shows the break, if there is one to see.
            opens, is_ours = part.name * chat_above, part in ours
            for cell in part.cells:
                before = len(self._entries)
                is_running = run is not None and part is here and cell.id == run.id
                if is_ours:
                    self._add(
                        cell, [] if is_running else part.lines.get(cell.id, cell.lines), opens
                    )
                elif cell.id in self.record.cells:
                    # Python code can hold a session, and use it below a `%chat new`.
                    self._extend(each for each in self._made_by(cell) if not each.run.magic)
                if is_running:
                    start, stop = before, len(self._entries)
                    self.opens = opens if cell.prompt else ""
                chat_above = chat_above or bool(cell.prompt)
                if opens and ((is_running and cell.prompt) or self._has_turn_from(before)):
                    opens = ""
        entries = list(self._entries)
        start, stop = (len(entries),) * 2 if start is None or stop is None else (start, stop)
        self.above, self.own, self.below = entries[:start], entries[start:stop], entries[stop:]

    def show(self, claimed: Sequence[Entry], is_loose: Callable[[Entry], bool]) -> None:
        """Logs the order, with what the running cell has made so far in its place."""
        if claimed:
            made = set(claimed)
            rest = [entry for entry in (*self.own, *self.below) if entry not in made]
            order = [*(entry for entry in self.above if entry not in made), *claimed, *rest]
        else:
            order = [*self.above, *self.own, *self.below]
        shown = self.record.shown
        if order != shown and self.record.cells.get(""):
            order = _with_loose(order, shown, is_loose)
        if order != shown:
            self.log.append(_splice(shown, order))

    def history_above(self) -> History:
        return history_from(self.record, self.above, self.replies.readings)

    def _add(self, cell: Cell, lines: list[MagicLine], opens: str) -> None:
        if cell.type != "code":
            return
        if cell.id not in self.record.cells and not cell.reply:
            self._adopt(cell)
        if cell.prompt is not None:
            if turn := self.replies.turn_of(cell, opens):
                self._entries[turn] = None
        elif lines or cell.id in self.record.cells:
            made = self._made_by(cell)
            unmade = Counter(line.kind for line in lines) - Counter(e.run.kind for e in made)
            if unmade and "error" not in cell.shows:
                self._add_as_written(cell, lines)
            else:
                self._extend(made)

    def _has_turn_from(self, place: int) -> bool:
        return any(isinstance(entry, Turn) for entry in islice(self._entries, place, None))

    def _extend(self, entries: Iterable[Entry]) -> None:
        self._entries.update(dict.fromkeys(entries))

    def _made_by(self, cell: Cell) -> list[Entry]:
        """What its code made when it last ran, if it still reads as it did then."""
        entries = self.record.cells.get(cell.id, {}).values()
        made = (e for e in entries if not e.removed and e.run.source == cell.digest)
        return sorted((e for e in made if e.run.kind != ev.LINK), key=lambda e: e.run.index)

    def _adopt(self, cell: Cell) -> None:
        """Where ids do not last, a cell takes over the entries of one that had the same text."""
        if self._by_source is None:
            self._by_source = defaultdict(list)
            for entry in self._orphans():
                if entry not in self.inherited:
                    self._by_source[entry.run.source].append(entry)
        indices: set[int] = set()
        for entry in self._by_source.get(cell.digest, ()) if self._by_source else ():
            run = entry.run
            if run.index not in indices and run.cell not in self.page.positions:
                indices.add(run.index)
                about = run.kind, run.index, run.text, run.source, run.magic
                self.log.append(ev.CellRun(run.entry, cell.id, *about))

    def _add_as_written(self, cell: Cell, lines: list[MagicLine]) -> None:
        """Lines that were edited and not run, or that came with the notebook."""
        for index, line in enumerate(lines):
            entries = self.record.cells.get(cell.id, {}).values()
            known = (e for e in entries if e.run.kind == line.kind and e not in self._entries)
            entry = next((e for e in known if isinstance(e, Line) and not e.removed), None)
            name = str(entry.run.entry) if entry else new_line_id()
            with suppress(ChatError):
                if meant := self._meaning(cell, line, name, entry):
                    text, command = meant
                    run = ev.CellRun(name, cell.id, line.kind, index, text, cell.digest, True)
                    if entry is None or (entry.run.text, entry.run.source) != (text, run.source):
                        self.log.append(run)
                    made = self.record.entries[name]
                    assert isinstance(made, Line)
                    settle(self.log, made, command)
                    self._entries[made] = None

    def _meaning(
        self, cell: Cell, line: MagicLine, name: str, entry: Line | None
    ) -> tuple[str, ev.CellCommand] | None:
        """The digest that running the line would log, and what the line stands for."""
        earlier = entry.command if entry else None
        if line.kind == "system":
            text, _ = system_text(unquoted(line.rest), self._notebook.secrets())
            return text_digest(text), ev.CellCommand(name, "system", text)
        if line.kind == "compact":
            summary = earlier.summary if earlier else take_summary(self.log, cell, self._so_far())
            command = ev.CellCommand(name, "compact", summary=summary)
            return (text_digest(""), command) if summary else None
        words = line.rest.partition("#")[0].split()
        numbers = [word for word in words if word != "--purge"]
        if numbers[1:] or not all(word.isdecimal() and len(word) < 12 for word in numbers):
            return None
        number = int(numbers[0]) if numbers else None
        text = text_digest(f"{number} {'--purge' in words}")
        if number is None and entry and earlier and entry.run.text == text:
            number = earlier.turn
        elif number is None and (above := self._so_far().versions):
            number = above[-1].start.turn
        return (text, ev.CellCommand(name, "forget", turn=number)) if number else None

    def _so_far(self) -> History:
        return history_from(self.record, self._entries, self.replies.readings)


def take_summary(log: Log, cell: Cell, history: History) -> int:
    """Logs the summary that a `%chat compact` cell shows, if it is of the turns above it."""
    for line in (line for record in cell.records for line in record.lines):
        if line.kind == "compact" and line.text and line.context in history.contexts[1:]:
            covers = as_runs(history.versions[: history.contexts.index(line.context, 1)])
            return log.append(ev.HistorySummary(line.text, covers, line.route, line.context)).seq
    return 0


def inherited_from(log: Log, below: Sequence[Cell], owners: Iterable[str]) -> list[Entry] | None:
    """What `%chat open` brings: the log's conversation, less what this notebook put there.

    None if nothing shows that this notebook put anything there.
    """
    ids, texts = {cell.id for cell in below}, {cell.digest for cell in below if cell.prompt}
    replies = [cell.reply for cell in below if cell.reply]
    numbers = {reply.turn for reply in replies if reply.origin == log.start.origin}
    ours = {
        entry.owner
        for entry in log.record.shown
        if entry.run.cell in ids
        or (isinstance(entry, Turn) and (entry.number in numbers or entry.run.source in texts))
    }
    ours.update(owners)
    return [entry for entry in log.record.shown if entry.owner not in ours] if ours else None


def _with_loose(
    order: list[Entry], shown: list[Entry], is_loose: Callable[[Entry], bool]
) -> list[Entry]:
    """What a script, thread or callback asked is no cell's, and stays after what it followed."""
    placed = set(order)
    after: defaultdict[Entry | None, list[Entry]] = defaultdict(list)
    last = None
    for entry in shown:
        if entry in placed:
            last = entry
        elif is_loose(entry):
            after[last].append(entry)
    return [*after[None], *(each for entry in order for each in (entry, *after.get(entry, ())))]


def _splice(old: list[Entry], new: list[Entry]) -> ev.CellShown:
    start, most = 0, min(len(old), len(new))
    while start < most and old[start] is new[start]:
        start += 1
    end = 0
    while end < most - start and old[-1 - end] is new[-1 - end]:
        end += 1
    names = [entry.run.entry for entry in new[start : len(new) - end]]
    return ev.CellShown(start, len(old) - end, names)
