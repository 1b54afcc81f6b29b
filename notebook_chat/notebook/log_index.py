"""The logs in a folder: listing them, finding one by name, and deleting one."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.erasures import Ledger
from notebook_chat.conversation.events import LINK
from notebook_chat.conversation.files import LOG_FOLDER, spare_folder
from notebook_chat.conversation.history import history_of
from notebook_chat.conversation.images import Blobs, blob_folder
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.reader import DAMAGE, decode_event
from notebook_chat.conversation.writer import InUse, lock_path, remove_drafts, take_lock
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Page
from notebook_chat.notebook.saved import read_saved
from notebook_chat.notebook.syntax import is_lasting

_IDENTIFYING = re.compile(rb'\{"type":"(?:session/start|session/bind|cell/run)"[^\r\n]*')


class LogInfo(Struct):
    path: Path
    modified: float
    id: str = ""
    origin: str = ""
    bound: ev.SessionBind | None = None
    runs: dict[ev.EntryId, ev.CellRun] = {}

    @property
    def turns(self) -> int:
        return sum(run.kind == "turn" for run in self.runs.values())


def log_info(path: Path) -> LogInfo | None:
    """Reads only the lines that say whose log it is. Damage is left for opening to report."""
    try:
        seen, data = LogInfo(path, path.stat().st_mtime), path.read_bytes()
    except OSError:
        return None
    for line in _IDENTIFYING.findall(data):
        with suppress(*DAMAGE):
            event = decode_event(line)
            if isinstance(event, ev.CellRun):
                seen.runs[event.entry] = event
            elif isinstance(event, ev.SessionBind):
                seen.bound = event
            elif isinstance(event, ev.SessionStart):
                seen.id, seen.origin = event.id, event.origin
    return seen


def logs_in(folder: Path) -> list[Path]:
    """Those in a log folder, and those that went elsewhere because it was read-only."""
    places = (folder, spare_folder(folder))
    return [path for place in places for path in place.glob("*.jsonl") if path.is_file()]


def log_infos(folder: Path) -> list[LogInfo]:
    """Newest first."""
    return sorted(filter(None, map(log_info, logs_in(folder))), key=lambda seen: -seen.modified)


def named_log(folder: Path, name: str) -> Path | None:
    return next((path for path in logs_in(folder) if name in (path.stem, path.name)), None)


def copies_of(path: Path) -> list[Path]:
    """The other logs and the exports that have some of a log's conversation."""
    seen, ledger = log_info(path), Ledger(path)
    origin = seen.origin if seen else ""
    logs = (each.path for each in log_infos(ledger.folders[0]) if each.origin == origin)
    exports = (Path(each.path) for each in ledger.exports() if each.origin == origin)
    return [each for each in (*logs, *exports) if each != path and os.path.exists(each)]


def delete_log(path: Path) -> None:
    try:
        lock = take_lock(path)
        try:
            Blobs(path).erase_all_but(())
            remove_drafts(path)
            path.unlink()
        finally:
            lock.release()
    except InUse:
        raise ChatError(f"Another kernel is using {path.stem}. Shut that down first.") from None
    except OSError as error:
        raise ChatError(f"Cannot delete {path}: {error.strerror}.") from None
    with suppress(OSError):
        lock_path(path).unlink(missing_ok=True)
        blob_folder(path).rmdir()


class Overview(NamedTuple):
    path: Path
    modified: float
    notebook: str
    turns: int | None  # in its history; unknown if the log cannot be read
    opening: str  # the first prompt of those


def overviews(folder: Path, current: Log) -> list[Overview]:
    """Newest first, without the logs in which nothing was ever asked."""
    found = log_infos(folder)
    notebooks = {seen.origin: Path(seen.bound.notebook).name for seen in found if seen.bound}

    def overview(seen: LogInfo) -> Overview:
        try:
            contents = (current if seen.path.resolve() == current.path else Log(seen.path)).contents
        except ChatError:
            return Overview(seen.path, seen.modified, "", None, "")
        history = history_of(contents)
        opening = history.passages[0][0].message.text if history.passages else ""
        bound = seen.bound  # a log that `%chat new` made knows only its notebook's main log
        name = Path(bound.notebook).name if bound else notebooks.get(contents.opened.owner, "")
        return Overview(seen.path, seen.modified, name, len(history.versions), opening)

    return [overview(seen) for seen in found if seen.turns or seen.path.resolve() == current.path]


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
