"""Which entries of a log are this notebook's, where no cell on the page has their id."""

from collections.abc import Sequence, Set

from notebook_chat.conversation.events import LINK
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.turns import Entry, Turn
from notebook_chat.notebook.cell import Cell, Page
from notebook_chat.notebook.syntax import is_lasting


class Ownership:
    def __init__(self, log: Log, *, headless: bool) -> None:
        self._log, self._headless = log, headless
        self.shown_before = list(log.contents.shown)  # when this kernel opened the log
        # For a log that `%chat open` named, the owners whose entries are this notebook's.
        self.owners: Set[str] | None = None
        self._lost: set[str] = set()  # cells that may be on the page under another id
        self._met = False

    def meet(self, page: Page, ran_before: Set[str]) -> None:
        """Ids are lost if the page has none of the log's, as with a notebook format before 4.5."""
        cells, on_page = self._log.contents.cells.keys(), page.positions.keys()
        unknown = on_page.isdisjoint(cells) and not (self._met and on_page & ran_before)
        if unknown or (self._headless and not self._met):
            self._lost.update(cells)
        self._met = True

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
