"""Which entry of a log a running cell's prompt or line stands for."""

from collections.abc import Container, Iterable

from msgspec.structs import replace

from notebook_chat.conversation.events import CellCommand, CellRemove, CellRun, EntryId
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.turns import Entry
from notebook_chat.notebook.cell import Cell, Page, Run
from notebook_chat.notebook.syntax import has_magic


def own_entry(log: Log, run: Run, kind: str, text: str, shown: Container[Entry]) -> Entry | None:
    """One that an earlier run of the cell made."""
    own = (
        entry
        for name, entry in log.record.cells.get(run.id, {}).items()
        if entry.run.kind == kind
        and (log, name) not in run.claimed
        # A line typed again in a scratch cell is a new line.
        and (kind == "turn" or not entry.removed)
    )

    def rank(entry: Entry) -> tuple[bool, bool, bool, int]:
        is_shown = kind == "turn" and entry.run.magic and entry in shown
        return not is_shown, entry.run.text != text, entry.removed, entry.run.index

    return min(own, key=rank, default=None)


def recorded_line(log: Log, page: Page, cell: Cell, run: Run, text: str) -> Entry | None:
    """The `%chat model` line that the cell's output says it had, taken into the log."""
    lines = [line for record in cell.records for line in record.lines if line.kind == "model"]
    for line in sorted(lines, key=lambda line: line.digest != text):
        entry = log.record.entries.get(line.id)
        if entry is None and line.id and line.selection:
            log.append(CellRun(line.id, cell.id, "model", text=line.digest))
            about = line.text, line.context, line.selection, line.line
            log.append(CellCommand(line.id, "model", *about))
            return log.record.entries[line.id]
        # In a duplicate of a cell, the line is a new one.
        free = entry and entry.run.cell not in page.positions and (log, line.id) not in run.claimed
        if entry and free and entry.run.kind == "model":
            return entry
    return None


def claim(log: Log, run: Run, kind: str, text: str, name: EntryId) -> Entry:
    """Logs that the running cell stands for the entry of that name, which may be new."""
    magic = has_magic(run.source, kind)
    event = CellRun(name, run.id, kind, len(run.claimed), text, run.cell.digest, magic)
    entry = log.record.entries.get(name)
    if entry is None or entry.removed or replace(entry.run, seq=0, time=0.0) != event:
        log.append(event)
    run.claimed[log, name] = None
    return log.record.entries[name]


def left_behind(log: Log, run: Run) -> Iterable[CellRemove]:
    """For what the cell's code made before, and did not make in the run that has just ended."""
    for name, entry in list(log.record.cells.get(run.id, {}).items()):
        made = entry.run
        if entry.removed or (log, name) in run.claimed or (made.magic and made.kind == "turn"):
            continue
        # A cell that failed may not have got that far.
        if not run.failed or (made.magic and not has_magic(run.source, made.kind)):
            yield CellRemove(name, "replaced")
