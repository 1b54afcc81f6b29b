"""Which entry of a log a running cell's prompt or line stands for."""

from collections.abc import Container

from msgspec.structs import replace

from notebook_chat.agent.host import new_directive_id
from notebook_chat.conversation.events import CellCommand, CellRemove, CellRun, EntryId
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.turns import Entry
from notebook_chat.notebook.cell import Cell, Run
from notebook_chat.notebook.entries import PageEntries, take_summary
from notebook_chat.notebook.syntax import has_magic
from notebook_chat.text.plain import text_digest


def recover_entry(on_page: PageEntries, run: Run, kind: str, text: str) -> Entry | None:
    """Finds what the prompt or line stood for before: by the log, a record, or its text.

    What only a record has is copied into the log.
    """
    log, page, digest = on_page.log, on_page.page, text_digest(text)
    cell = page.cell(run.id)
    assert cell
    is_erased = kind == "turn" and log.contents.erasures.of_prompt(text) is not None
    if entry := _own_entry(log, run, kind, digest, on_page.own, is_erased):
        return entry
    if kind == "turn":
        entry = _take_recorded_turn(on_page, cell, run, text)
    elif kind == "compact":
        entry = _take_recorded_summary(on_page, cell, digest)
    elif kind == "system":
        entry = _take_recorded_system(log, cell, digest)
    else:
        entry = _take_recorded_line(on_page, cell, run, kind, digest)
    orphans = () if entry else on_page.ownership.orphans(page)
    same = (each for each in orphans if (each.run.kind, each.run.text) == (kind, digest))
    return entry or next((each for each in same if on_page.ownership.is_lost(each.run.cell)), None)


def _own_entry(
    log: Log, run: Run, kind: str, text: str, shown: Container[Entry], is_erased: bool
) -> Entry | None:
    """The entry that an earlier run of the cell made."""
    own = (
        entry
        for name, entry in log.contents.cells.get(run.id, {}).items()
        if entry.run.kind == kind
        and (log, name) not in run.claimed
        # A removed line is not reused: typed again in a scratch cell, it is a new line.
        and (kind == "turn" or not entry.removed)
        # A reworded prompt is a new turn, or the line that purged the old one would purge it too.
        and (is_erased or not log.contents.erasures.has_emptied(entry))
    )

    def rank(entry: Entry) -> tuple[bool, bool, bool, int]:
        is_shown = kind == "turn" and entry.run.magic and entry in shown
        return not is_shown, entry.run.text != text, entry.removed, entry.run.index

    return min(own, key=rank, default=None)


def _take_recorded_turn(on_page: PageEntries, cell: Cell, run: Run, prompt: str) -> Entry | None:
    """Takes in a turn that Python code asked, whose record has only the prompt's digest."""
    log, digest = on_page.log, text_digest(prompt)
    for record in cell.records:
        if record.called and record.answers and record.prompt == digest:
            version = on_page.replies.take_version(cell, record, prompt)
            if version and (log, version.start.turn) not in run.claimed:
                return log.contents.turns[version.start.turn]
    return None


def _take_recorded_summary(on_page: PageEntries, cell: Cell, digest: str) -> Entry | None:
    log, name = on_page.log, new_directive_id()
    if summary := take_summary(log, cell, on_page.history_above()):
        log.append(CellRun(name, cell.id, "compact", text=digest))
        log.append(CellCommand(name, "compact", summary=summary))
    return log.contents.entries.get(name)


def _take_recorded_system(log: Log, cell: Cell, digest: str) -> Entry | None:
    """Takes in what a system prompt attached, so that turns replay where the file is missing."""
    name = new_directive_id()
    if attachments := cell.recorded_attachments:
        log.append(CellRun(name, cell.id, "system", text=digest))
        log.append(CellCommand(name, "system", attachments=attachments))
    return log.contents.entries.get(name)


def _take_recorded_line(
    on_page: PageEntries, cell: Cell, run: Run, kind: str, digest: str
) -> Entry | None:
    """Takes in the `%chat model` or `forget` line that the cell's output says it had."""
    log, cells = on_page.log, on_page.page.positions
    lines = [line for line in cell.recorded_lines if line.kind == kind]
    for line in sorted(lines, key=lambda line: line.digest != digest):
        entry = log.contents.entries.get(line.id)
        if entry is None and line.id and (line.selection if kind == "model" else line.turn):
            log.append(CellRun(line.id, cell.id, kind, text=line.digest))
            about = line.text, line.context, line.selection, line.line, line.turn
            log.append(CellCommand(line.id, "model" if kind == "model" else "forget", *about))
            return log.contents.entries[line.id]
        # In a duplicate of a cell, the line is a new one.
        free = entry and entry.run.cell not in cells and (log, line.id) not in run.claimed
        if entry and free and entry.run.kind == kind:
            return entry
    return None


def claim(log: Log, run: Run, kind: str, text: str, name: EntryId) -> Entry:
    """Logs that the running cell stands for the entry of that name, which may be new."""
    magic = has_magic(run.source, kind)
    event = CellRun(name, run.id, kind, len(run.claimed), text, run.cell.digest, magic)
    entry = log.contents.entries.get(name)
    if entry is None or entry.removed or replace(entry.run, seq=0, time=0.0) != event:
        log.append(event)
    run.claimed[log, name] = None
    return log.contents.entries[name]


def remove_stale_entries(log: Log, run: Run) -> bool:
    """Removes what the cell made before and did not make in this run. Tells whether any went."""
    removed = False
    for name, entry in list(log.contents.cells.get(run.id, {}).items()):
        made = entry.run
        if entry.removed or (log, name) in run.claimed or (made.magic and made.kind == "turn"):
            continue
        # After a failure an entry stays, unless its magic is gone: the cell may not have got to it.
        if not run.failed or (made.magic and not has_magic(run.source, made.kind)):
            log.append(CellRemove(name, "replaced"))
            removed = True
    return removed
