"""Bringing a log in step with the notebook: which entries are in it, and in what order."""

from collections import defaultdict
from collections.abc import Iterable

from notebook_chat.conversation.events import (
    CellOrder,
    CellRemove,
    CellRun,
    CellSaved,
    EntryId,
    Removal,
)
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.turns import Entry, Turn
from notebook_chat.notebook.cell import FLEETING, LINK, Cell, has_magic, is_lasting
from notebook_chat.notebook.saved import SavedNotebook


def remove(log: Log, entries: Iterable[Entry], reason: Removal, save: int) -> None:
    for entry in list(entries):
        if entry.run.kind != LINK:
            if not entry.removed:
                log.append(CellRemove(entry.run.entry, reason, save))
        elif reason == "replaced":
            log.append(CellRun(entry.run.entry, kind=LINK))  # it stays, but is no cell's


def entries_of(log: Log, cell_id: str) -> list[Entry]:
    if not cell_id or cell_id not in log.record.cells:
        return []
    return [entry for entry in log.record.entries.values() if entry.run.cell == cell_id]


def follow(
    log: Log, saved: SavedNotebook | None, running: Cell | None, *, copied: bool = False
) -> None:
    """`copied`: the log came from another notebook, so only what this one has stays."""
    positions = locate(log, saved) if saved else {}
    if saved:
        _follow_presence(log, saved, positions, copied)
    _follow_order(log, positions, running)


def locate(log: Log, saved: SavedNotebook) -> dict[Entry, int]:
    """Where the entries' cells are: by id, else by a reply's stamp, else by their text."""
    record, listed = log.record, saved.positions
    positions: dict[Entry, int] = {}
    unlisted: list[Entry] = []
    for entry in record.entries.values():
        cell = entry.run.cell
        if cell in listed:
            positions[entry] = listed[cell]
        elif entry.run.source and not (
            listed and is_lasting(cell) and (entry.removed or entry.kernel == record.opened.seq)
        ):
            unlisted.append(entry)
    if not unlisted:
        return positions

    taken = set(positions.values())
    by_turn: dict[EntryId, int] = {}
    by_digest: defaultdict[str, list[int]] = defaultdict(list)
    for position, saved_cell in enumerate(saved.cells):
        if position not in taken:
            by_digest[saved.digests[position]].append(position)
            for stamp in saved_cell.stamps:
                if stamp.origin == log.start.origin:
                    by_turn.setdefault(stamp.turn, position)
    positions |= {e: by_turn[e.run.entry] for e in unlisted if e.run.entry in by_turn}
    used = {(position, entry.run.index) for entry, position in positions.items()}
    for entry in sorted(unlisted, key=lambda each: bool(each.removed)):
        free = (at for at in by_digest[entry.run.source] if (at, entry.run.index) not in used)
        if entry not in positions and (at := next(free, None)) is not None:
            positions[entry] = at
            used.add((at, entry.run.index))
    return positions


def _holds(saved: SavedNotebook, position: int, entry: Entry) -> bool:
    """Whether the saved cell at that position is still what made the entry."""
    cell, run = saved.cells[position], entry.run
    replaced = entry.removed is not None and entry.removed.reason == "replaced"
    if cell.type != "code" or (replaced and not (run.magic and run.kind == "turn")):
        return False
    return not run.magic or has_magic(cell.source, run.kind)


def _follow_presence(
    log: Log, saved: SavedNotebook, positions: dict[Entry, int], copied: bool
) -> None:
    opened = log.record.opened
    # A log that came with the notebook was written under another main log, or under none.
    owners = {opened.owner} | {
        entry.owner
        for entry in positions
        if entry.run.kind == "turn" and (not entry.run.cell or entry.run.cell in saved.positions)
    }
    seen: list[EntryId] = []
    gone: list[Entry] = []
    for entry in log.record.entries.values():
        if entry in positions and _holds(saved, positions[entry], entry):
            if entry.removed.save != saved.modified if entry.removed else not entry.saved:
                seen.append(entry.run.entry)
        elif entry.owner in owners and entry.run.source:
            # A save after the cell ran is enough where nobody is left to report its deletion.
            unreported = entry.kernel != opened.seq or entry.run.cell.startswith(FLEETING)
            outlived = unreported and saved.modified > entry.run.time * 1e9
            if entry.saved or outlived or copied:
                gone.append(entry)
    if seen:
        log.append(CellSaved(seen))
    remove(log, gone, "deleted", saved.modified)


def _follow_order(log: Log, positions: dict[Entry, int], running: Cell | None) -> None:
    """Listed cells go in their saved order. Any other stays after all that ran before it."""
    origin = log.start.origin
    ranks: dict[EntryId, tuple[tuple[int, int], bool, int]] = {}
    unlisted: dict[str | int, tuple[int, int]] = {}
    furthest = -1
    for place, (name, entry) in enumerate(log.record.entries.items()):
        run = entry.run
        if (position := positions.get(entry)) is not None:
            furthest = max(furthest, position)
            cell = position, -1
        else:
            together = run.cell if run.cell and not entry.removed else place
            cell = unlisted.setdefault(together, (furthest, place))
        # What an earlier run of this cell left must not stand above what it runs now.
        stale = running and run.cell == running.id and (origin, name) not in running.claimed
        ranks[name] = cell, bool(stale and run.cell), run.index
    order = sorted(ranks, key=ranks.__getitem__)
    if order != list(ranks):
        log.append(CellOrder(order))


def lift_above_failed_turns(log: Log, line: Entry) -> None:
    """A new line that is run to get past a failure counts as above the cell that failed."""
    *others, last = log.record.entries.values()
    place = len(others)
    while place and isinstance(turn := others[place - 1], Turn) and not turn.chosen:
        place -= 1
    if last is line and place < len(others):
        log.append(CellOrder([entry.run.entry for entry in (*others[:place], line)]))
