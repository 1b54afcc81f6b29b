"""Finding a notebook's main log. Its path is only a hint: its cells are the evidence."""

from pathlib import Path

from msgspec import Struct

from notebook_chat.conversation.events import LINK
from notebook_chat.conversation.files import LOG_FOLDER
from notebook_chat.notebook.cell import Page
from notebook_chat.notebook.log_index import LogInfo, log_infos
from notebook_chat.notebook.saved import read_saved
from notebook_chat.notebook.syntax import is_lasting


class Finding(Struct, frozen=True):
    log: Path | None = None
    fork: bool = False  # the log is another notebook's, or in another folder
    note: str = ""


def find_log(path: Path | None, folder: Path, started_in: Path, page: Page) -> Finding:
    """`folder` is the notebook's."""
    nearby = log_infos(folder / LOG_FOLDER)
    logs = [seen for seen in nearby if seen.bound]
    name = path.name if path else ""
    namesakes = [seen for seen in logs if _notebook(seen).name == name]
    for seen in namesakes:
        known = page.positions.keys() & (seen.bound.cells if seen.bound else ())
        if known or _evidence(seen, page) or (path and _same_prompts(seen, path)):
            return Finding(seen.path)

    # After a move, the kernel goes on starting in the old folder for a while.
    left_behind = log_infos(started_in / LOG_FOLDER) if started_in != folder else []
    matches = [
        (evidence, seen)
        for seen in logs + left_behind
        if seen.bound and (evidence := _evidence(seen, page))
    ]
    if matches:
        best = max(matches, key=lambda match: (match[0], match[1].modified))[1]
        original = read_saved(folder / _notebook(best).name if best in logs else _notebook(best))
        if original and _evidence(best, original):
            note = f"This notebook is a copy of {_notebook(best).name}, and so is its conversation."
            return Finding(best.path, fork=True, note=note)
        return Finding(best.path, fork=best not in logs)

    replies = [cell.reply for cell in page.cells if cell.reply]
    lines = (line for cell in page.cells for line in cell.lines)
    if any(reply.answers for reply in replies) or any(line.kind == LINK for line in lines):
        return Finding()  # it has its conversation with it, or says where that is
    shown = {reply.origin for reply in replies}
    candidates = [*(seen for seen in nearby if seen.origin in shown), *namesakes]
    if earlier := next((seen for seen in candidates if seen.turns), None):
        hint = f"To go on with an earlier one instead: %chat open {earlier.path.stem}"
    elif shown:
        hint = f"If the earlier one is in another {LOG_FOLDER} folder: %chat open PATH_TO_ITS_LOG"
    else:
        return Finding()
    return Finding(note=f"This is a new conversation. {hint}")


def _notebook(seen: LogInfo) -> Path:
    return Path(seen.bound.notebook if seen.bound else "")


def _evidence(seen: LogInfo, page: Page) -> int:
    """How much of a notebook is in a log.

    A record counts only if no cell can, as a cell that is pasted into another notebook has one.
    """
    runs = seen.runs.values()
    by_id = sum(is_lasting(run.cell) and run.cell in page.positions for run in runs)
    records = [cell.reply for cell in page.cells if cell.reply]
    ours = [record for record in records if record.origin == seen.origin]
    if by_id or len(ours) == len(records):
        return by_id + sum(1 + (record.log == seen.id) for record in ours)
    return 0


def _same_prompts(seen: LogInfo, path: Path) -> bool:
    """The same prompt in another notebook is no proof, so text counts only under one name."""
    saved = read_saved(path)
    digests = {cell.digest for cell in saved.cells} if saved else set()
    return any(
        run.kind == "turn" and run.source in digests
        for run in seen.runs.values()
        if not (saved and saved.has_ids and is_lasting(run.cell))
    )
