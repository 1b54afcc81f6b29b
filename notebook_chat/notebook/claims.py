"""Which entry of a log a running cell stands for."""

from msgspec.structs import replace

from notebook_chat.agent.workspace import new_entry_id
from notebook_chat.conversation.events import CellRun
from notebook_chat.conversation.history import history_of
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.record import Record
from notebook_chat.conversation.turns import Entry, Turn
from notebook_chat.notebook.cell import LINK, Cell, has_magic, is_lasting, source_digest
from notebook_chat.notebook.following import locate
from notebook_chat.notebook.saved import SavedNotebook


def find_entry(
    log: Log, cell: Cell, kind: str, text: str, saved: SavedNotebook | None
) -> Entry | None:
    record, origin = log.record, log.start.origin
    if cell.id and cell.id in record.cells:
        own = [
            entry
            for entry in record.entries.values()
            if entry.run.cell == cell.id
            and entry.run.kind == kind
            and (origin, entry.run.entry) not in cell.claimed
            # A line typed again in a scratch cell is a new line.
            and (kind == "turn" or not entry.removed or entry.removed.reason == "deleted")
        ]
        if own:
            return min(own, key=lambda e: (e.run.text != text, bool(e.removed), e.run.index))
    entry = _by_text(record, kind, text, saved)
    if entry and kind == LINK:
        # Links outlive their cells, and `%chat new` in a new cell must not take up an old one.
        ids_lost = not is_lasting(cell.id) or bool(saved and saved.cells and not saved.positions)
        return entry if ids_lost and (not saved or entry in locate(log, saved)) else None
    return entry


def _by_text(record: Record, kind: str, text: str, saved: SavedNotebook | None) -> Entry | None:
    """An earlier kernel's entry with the same text, unless its own cell is still there."""
    listed, opened = saved.positions if saved else {}, record.opened
    matches = [
        entry
        for entry in record.entries.values()
        if entry.run.text == text
        and entry.run.kind == kind
        and entry.kernel != opened.seq
        and entry.run.cell not in listed
        and (opened.headless or not entry.removed)
    ]
    if opened.headless and len(matches) > 1:
        context = history_of(record).fingerprints()[-1]
        matches.sort(key=lambda entry: (not _answered_in(entry, context), bool(entry.removed)))
    return matches[0] if matches else None


def _answered_in(entry: Entry, context: int) -> bool:
    versions = entry.versions if isinstance(entry, Turn) else ()
    return any(version.start.context == context and version.replies for version in versions)


def claim(log: Log, cell: Cell, kind: str, text: str, entry: Entry | None) -> Entry:
    """Logs that the cell stands for that entry, or for a new one."""
    run = CellRun(
        entry.run.entry if entry else new_entry_id(log, kind),
        cell.id,
        kind,
        len(cell.claimed),
        text,
        source_digest(cell.source),
        has_magic(cell.source, kind),
    )
    current = entry and entry.kernel == log.record.opened.seq and not entry.removed
    if not (entry and current and replace(entry.run, seq=0, time=0.0) == run):
        log.append(run)
    cell.claimed.add((log.start.origin, run.entry))
    return log.record.entries[run.entry]
