"""Dividing a notebook at its `%chat new` and `%chat open` lines.

The main log has a link for each such line, which names the log of the cells below it. A link
outlives its cell, since people type these lines in a scratch cell.
"""

from collections import defaultdict
from collections.abc import Callable, Set

from msgspec import Struct

from notebook_chat.conversation.events import LINK
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.turns import Directive
from notebook_chat.notebook.cell import Cell, Page, Run
from notebook_chat.notebook.syntax import MagicLine, is_lasting
from notebook_chat.text.plain import text_digest


class Part(Struct, eq=False):
    """A stretch of cells. A cell with one of those lines is in the parts on both sides of it."""

    link: Directive | None = None  # none for the first part, and for a line that has not run here
    name: str = ""  # the link's entry, if the log or a record tells it
    starts_in: Cell | None = None  # the cell of a line that has not run here
    index: int = 0  # of that line, among those of its cell
    back_to: str = ""  # for such a `%chat open` line, the earlier link that it went back to
    cells: list[Cell] = []
    lines: dict[str, list[MagicLine]] = {}  # for a divided cell, its lines that are in this part


def links_in(main: Log) -> list[Directive]:
    """The links of a main log that lead to a log."""
    lines = main.contents.links.values()
    return [line for line in lines if line.command and line.command.text]


def divide(
    page: Page, main: Log, running: Run | None, cells_of: Callable[[Directive], Set[str]]
) -> tuple[list[Part], Part]:
    """The parts, and the one that the running code is in. `cells_of` looks in a link's log."""
    links = links_in(main)
    own = _lines_by_cell(page, main, links, running)
    placed = {part.name for parts in own.values() for part in parts}
    breaks = _breaks(page, main, placed, cells_of)

    parts = [Part()]
    here = None
    for position, cell in enumerate(page.cells):
        if position in breaks:
            parts += breaks[position]
        parts[-1].cells.append(cell)
        if running and cell.id == running.id:
            here = parts[-1]
        if cell.id in own:
            stretches = _stretches(cell)
            parts[-1].lines[cell.id] = stretches.pop(0)
            for part in own[cell.id]:
                part.cells, part.lines = [cell], {cell.id: stretches.pop(0) if stretches else []}
                parts.append(part)
                if running and (main, part.name) in running.claimed:
                    here = part
    parts += breaks.get(len(page.cells), ())
    return parts, here or parts[-1]


def _stretches(cell: Cell) -> list[list[MagicLine]]:
    stretches: list[list[MagicLine]] = [[]]
    for line in cell.lines:
        if line.kind == LINK:
            stretches.append([])
        else:
            stretches[-1].append(line)
    return stretches


def _lines_by_cell(
    page: Page, main: Log, links: list[Directive], running: Run | None
) -> dict[str, list[Part]]:
    """The parts that start at a line which is on the page."""
    claimed = running.claimed if running else {}
    ran: defaultdict[str, list[Directive]] = defaultdict(list)
    for link in sorted(links, key=lambda e: ((main, e.run.entry) not in claimed, e.run.index)):
        if not link.removed:
            ran[link.run.cell].append(link)
    free = {link.run.entry: link for link in links if link.run.cell not in page.positions}

    found: dict[str, list[Part]] = {}
    for cell in page.cells:
        if not (cell.lines or cell.id in ran):
            continue
        written = [line.name for line in cell.lines if line.kind == LINK]
        if "error" in cell.shows and not (running and running.id == cell.id):
            written = []  # only those count that its run got past
        own = [
            link
            for index, link in enumerate(ran.get(cell.id, []))
            if link.run.source == cell.digest
            or (link.command and link.command.name in written[index : index + 1])
        ]
        parts = [Part(link, str(link.run.entry)) for link in own]
        lines = [line for line in cell.recorded_lines if line.kind == LINK]
        for index in range(len(own), len(written)):
            recorded = lines[index] if index < len(lines) else None
            name = recorded.id if recorded else _by_text(page, cell, free)
            # Every copy of the notebook gives a line that has no record the same name.
            place = cell.id if is_lasting(cell.id) else f"{cell.digest} {len(found)}"
            name = name or text_digest(f"{place} {index}")[:8]
            if name in free:
                parts.append(Part(free.pop(name), name))
            else:
                name = "" if name in main.contents.entries else name
                back_to = recorded.line if recorded and written[index] == "open" else ""
                parts.append(Part(None, name, cell, index, back_to))
        if parts:
            found[cell.id] = parts
    return found


def _by_text(page: Page, cell: Cell, free: dict[int | str, Directive]) -> str:
    """Where cells have no ids that last, the link that a cell with the same text made."""
    for name, link in free.items():
        unnamed = not (is_lasting(link.run.cell) and page.has_ids)
        if unnamed and not link.removed and link.run.source == cell.digest:
            return str(name)
    return ""


def _breaks(
    page: Page, main: Log, placed: Set[str], cells_of: Callable[[Directive], Set[str]]
) -> dict[int, list[Part]]:
    """By the position of their first cell, the parts whose line is gone."""
    known = {str(link.run.entry): link for link in links_in(main) if link.run.entry not in placed}
    shown: dict[str, int] = {}
    for position, cell in enumerate(page.cells):
        name = cell.reply.opens if cell.raw_records and cell.reply else ""
        if name and name not in placed and not _is_displaced(page, position, known.get(name), main):
            shown.setdefault(name, position)
    breaks: defaultdict[int, list[Part]] = defaultdict(list)
    for name, link in known.items():
        if name not in shown and not (link.command and link.command.assumed):
            breaks[_unmarked_position(page, link, cells_of)].append(Part(link, name))
    for name, position in shown.items():
        breaks[position].append(Part(known.get(name), name))
    return breaks


def _is_displaced(page: Page, position: int, link: Directive | None, main: Log) -> bool:
    """Whether a reply has been taken away from the break that it shows, which stays behind."""
    cell = page.cells[position]
    if link and link.command:
        above = [
            page.positions[name] for name in link.command.after or () if name in page.positions
        ]
        return 2 * sum(each > position for each in above) > len(above)
    pasted = cell.reply is not None and cell.reply.cell not in ("", cell.id)
    return pasted and any(not each.start.copied for each in main.contents.versions.values())


def _unmarked_position(
    page: Page, link: Directive, cells_of: Callable[[Directive], Set[str]]
) -> int:
    """Where the part of a link starts whose line is gone, and whose break no reply shows."""
    assert link.command
    after = link.command.after
    if after == ():
        return 0
    if above := [page.positions[name] for name in after or () if name in page.positions]:
        return above[-1] + 1
    if asked := [page.positions[name] for name in cells_of(link) if name in page.positions]:
        return min(asked)
    return max((index + 1 for index, cell in enumerate(page.cells) if cell.reply), default=0)
