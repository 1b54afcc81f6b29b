"""What this kernel has run, laid over what a source says of the notebook."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import chain

from notebook_chat.notebook.cell import Cell, Page, Run
from notebook_chat.notebook.syntax import has_magic, is_lasting

_NO_CELLS = Page([])


class Runs:
    """The running cell, and the last run of every other."""

    def __init__(self, is_erased: Callable[[Cell], bool]) -> None:
        self._is_erased = is_erased
        self.current: Run | None = None
        self.ended: dict[str, Run] = {}  # the last run of each cell, in order of first run
        self.ids: dict[str, None] = {}  # the lasting ids among them
        self._changes = 0
        self._cached: tuple[Page | None, int, Page] | None = None  # its source, changes, the page
        self._last: Run | None = None
        self.serial = 0  # of the last run that ended
        self._deleted: dict[str, int | None] = {}  # with the save that came before, if one did
        self._last_save: int | None = None
        self._before: dict[str, str] = {}  # unsaved cells that do not go last, and where instead
        self._replies: dict[str, Cell] = {}  # each cell as it last was with a reply

    def begin(self, run: Run, save: int) -> None:
        self.current, self._changes = run, self._changes + 1
        if earlier := self.ended.get(run.sent_id):
            run.id = earlier.id
        run.after = earlier.after if earlier else self._last
        if is_lasting(run.sent_id):
            self.ids[run.sent_id] = None
        for cell_id in run.deleted:
            self.ended.pop(cell_id, None)
            # An undo is never reported, so a save that may have come later has the last word.
            self._deleted[cell_id] = save if save == self._last_save else None
        self._deleted.pop(run.sent_id, None)  # a cell that was cut and pasted back is reported too
        self._last_save = save

    def end(self, run: Run, save: int) -> None:
        run.serial = self.serial = self.serial + 1
        self.ended[run.sent_id], self.current = run, None
        self._last = run if run.is_cell else self._last
        self.revise(run, save)

    def revise(self, run: Run, save: int) -> None:
        """Notes that the run's outputs have changed."""
        run.save, self._changes = save, self._changes + 1
        run.forget_cell()

    def assume(self, cells: Iterable[tuple[str, str]], save: int) -> None:
        """Takes for unsaved the cells (id, digest) that an earlier kernel ran after `save`."""
        earlier = {}
        for cell_id, digest in cells:
            if cell_id not in self._deleted:
                earlier[cell_id] = Run(cell_id, "", save=save, assumed=digest)
        self.ended, self._changes = earlier | self.ended, self._changes + 1

    def behind(self, cell: Cell) -> Run | None:
        """The run of this kernel whose outputs the cell shows."""
        if cell.run:
            return cell.run
        runs = (run for run in self.ended.values() if run.id == cell.id)
        run = self.ended.get(cell.id) or (next(runs, None) if cell.shows else None)
        return run if run and cell.shows and run.count and run.count == cell.count else None

    def last_reply(self, cell: Cell) -> Cell | None:
        """The cell as it was before its outputs were cleared, as Run All does ahead of time."""
        return self._replies.get(cell.id)

    def is_running(self, cell_id: str) -> bool:
        return self.current is not None and self.current.id == cell_id

    def page(self, read: Callable[[], Page | None], *, in_order: bool) -> Page:
        """The page that `read` gives, with the runs laid over it. A running cell reads it once."""
        if self._cached and self._cached[1] == self._changes and self.current:
            return self._cached[2]
        source = read()
        if self._cached and self._cached[0] is source and self._cached[1] == self._changes:
            return self._cached[2]
        page = self._overlay(source, in_order)
        # An erased reply has no outputs, so that a mention cannot attach a figure from it.
        outputs = page.outputs
        page.outputs = lambda cell: () if self._is_erased(cell) else outputs(cell)
        self._cached = source, self._changes, page
        return page

    def _overlay(self, source: Page | None, in_order: bool) -> Page:
        """The notebook now. `in_order`: the runs alone, with what `source` had in their cells."""
        read = source or _NO_CELLS
        if not read.live:
            self._locate(read)
        ended = {run.id: run for run in self.ended.values() if in_order or run.is_cell}
        if in_order:
            cells = [run.cell for run in ended.values()]
        elif read.live and read.since is None:
            cells = [self._live(cell, ended.get(cell.id), read.seen) for cell in read.cells]
        else:
            cells = self._read_earlier(read, ended)
        page = Page(cells, read.outputs, read.live, read.save)
        if run := self.current:
            shown = page.cell(run.id) or (read.cell(run.id) if in_order else None) or Cell(run.id)
            running = Cell(run.id, "code", run.source, shown.records, shown.shows)
            if run.id in page.positions:
                cells[page.positions[run.id]] = running
            else:
                cells.insert(self._place(run, page), running)
                page = Page(cells, read.outputs, read.live, read.save)
        if not in_order:
            page.guessed = page.positions.keys() - read.positions.keys()
        self._replies.update((cell.id, cell) for cell in cells if cell.raw_records and cell.reply)
        return page

    def _live(self, cell: Cell, run: Run | None, seen: int) -> Cell:
        """A cell of the live page, with the run's outputs if the page does not have them yet."""
        if run is None or not (cell.pending or 0 < seen < run.revision):
            return cell
        if cell.pending and run is not self.current and self.is_running(run.id):
            return cell  # the page knows better what it showed before this run
        left = run.cell
        if cell.source == run.source:
            return left
        return Cell(
            cell.id, cell.type, cell.source, left.raw_records, left.shows, left.count, run=run
        )

    def _read_earlier(self, saved: Page, ended: dict[str, Run]) -> list[Cell]:
        """The cells of a page that was read earlier, with the runs and deletions since."""
        newer = {
            name: run.cell
            for name, run in ended.items()
            if (run.save == saved.save if saved.since is None else run.serial > saved.since)
        }
        cells = [
            newer.pop(cell.id, cell)
            for cell in saved.cells
            if self._deleted.get(cell.id) != saved.save
        ]
        for cell in newer.values():
            before = self._before.get(cell.id)
            places = (index for index, each in enumerate(cells) if each.id == before)
            cells.insert(next(places, len(cells)) if before else len(cells), cell)
        return cells

    def _place(self, run: Run, page: Page) -> int:
        """Where an unsaved cell goes: last, or above a failed chat cell if it is a remedy."""
        place = len(page.cells)
        if has_magic(run.source, "forget") or has_magic(run.source, "compact"):
            for index, cell in reversed(list(enumerate(page.cells))):
                if cell.reply:
                    break
                if cell.prompt is not None and "error" in cell.shows:
                    place, self._before[run.id] = index, cell.id
        return place

    def _locate(self, saved: Page) -> None:
        """Finds runs in a saved notebook whose ids are not theirs: by a reply, else by the text."""
        runs = [*self.ended.values(), *filter(None, [self.current])]
        lost = [
            run
            for run in runs
            if run.id not in saved.positions and not (saved.has_ids and is_lasting(run.id))
        ]
        if not lost:
            return
        taken = {run.id for run in runs if not run.assumed}
        by_clue: defaultdict[str, list[str]] = defaultdict(list)
        for cell in (cell for cell in saved.cells if cell.type == "code"):
            for clue in filter(None, (cell.reply.id if cell.reply else "", cell.digest)):
                by_clue[clue].append(cell.id)
        # VS Code names a cell the same for as long as the notebook is open.
        assumed = {(_handle(run), run.assumed): run.id for run in lost if run.assumed}
        found: dict[str, str] = {}
        for run in (run for run in lost if not run.assumed):
            by_reply = (name for record in run.records for name in by_clue[record.id])
            by_text = sorted(
                by_clue[run.cell.digest], key=lambda n: saved.positions[n] != run.index
            )
            earlier = filter(None, [assumed.get((_handle(run), run.cell.digest))])
            matches = (name for name in chain(by_reply, earlier, by_text) if name not in taken)
            if match := found.get(run.sent_id) or next(matches, None):
                run.id = found[run.sent_id] = match
                run.forget_cell()
                taken.add(match)


def _handle(run: Run) -> str:
    """A cell's id without the part that names the kernel."""
    return run.sent_id.partition("-")[2]
