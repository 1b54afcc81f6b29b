"""The logs in a folder: listing them, finding a notebook's or a named one, and deleting one."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.erasures import Ledger
from notebook_chat.conversation.events import LINK
from notebook_chat.conversation.files import LOG_FOLDER, rows_folder, spare_folder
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
    """Whose a log is and which cells it has, read without opening it."""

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
        info, data = LogInfo(path, path.stat().st_mtime), path.read_bytes()
    except OSError:
        return None
    for line in _IDENTIFYING.findall(data):
        with suppress(*DAMAGE):
            event = decode_event(line)
            if isinstance(event, ev.CellRun):
                info.runs[event.entry] = event
            elif isinstance(event, ev.SessionBind):
                info.bound = event
            elif isinstance(event, ev.SessionStart):
                info.id, info.origin = event.id, event.origin
    return info


def logs_in(folder: Path) -> list[Path]:
    """The logs in a log folder, and those that went elsewhere because it was read-only."""
    places = (folder, spare_folder(folder))
    return [path for place in places for path in place.glob("*.jsonl") if path.is_file()]


def log_infos(folder: Path) -> list[LogInfo]:
    """The info of each log in a log folder, newest first."""
    return sorted(filter(None, map(log_info, logs_in(folder))), key=lambda info: -info.modified)


def named_log(folder: Path, name: str) -> Path | None:
    return next((path for path in logs_in(folder) if name in (path.stem, path.name)), None)


def copies_of(path: Path) -> list[Path]:
    """The other logs and the exports that have some of a log's conversation."""
    info, ledger = log_info(path), Ledger(path)
    origin = info.origin if info else ""
    logs = (each.path for each in log_infos(ledger.folders[0]) if each.origin == origin)
    exports = (Path(each.path) for each in ledger.exports() if each.origin == origin)
    return [each for each in (*logs, *exports) if each != path and os.path.exists(each)]


def delete_log(path: Path) -> None:
    """Deletes a log with its images, cached rows and drafts, unless another kernel is using it."""
    try:
        lock = take_lock(path)
        try:
            Blobs(path).erase_all_but(())
            if rows_folder(path).exists():
                shutil.rmtree(rows_folder(path))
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
    """One row of `%chat sessions`."""

    path: Path
    modified: float
    notebook: str
    turns: int | None  # in its history; unknown if the log cannot be read
    opening: str  # the first prompt of those


def overviews(folder: Path, current: Log) -> list[Overview]:
    """An overview of each log, newest first, without those in which nothing was ever asked."""
    found = log_infos(folder)
    notebooks = {info.origin: Path(info.bound.notebook).name for info in found if info.bound}

    def overview(info: LogInfo) -> Overview:
        try:
            contents = (current if info.path.resolve() == current.path else Log(info.path)).contents
        except ChatError:
            return Overview(info.path, info.modified, "", None, "")
        history = history_of(contents)
        opening = history.passages[0][0].message.text if history.passages else ""
        bound = info.bound  # a log that `%chat new` made knows only its notebook's main log
        name = Path(bound.notebook).name if bound else notebooks.get(contents.opened.owner, "")
        return Overview(info.path, info.modified, name, len(history.versions), opening)

    return [
        overview(info)
        for info in found
        if info.turns or rows_folder(info.path).exists() or info.path.resolve() == current.path
    ]


class FoundLog(Struct, frozen=True):
    """The main log that a notebook goes on with, if any, and what to tell the user."""

    log: Path | None = None
    fork: bool = False  # the log is another notebook's, or in another folder
    note: str = ""


def find_log(path: Path | None, folder: Path, started_in: Path, page: Page) -> FoundLog:
    """Finds the main log of the notebook at `path`, in `folder`.

    The path is only a hint, as notebooks are renamed and copied. The cells are the evidence.
    """
    nearby = log_infos(folder / LOG_FOLDER)
    logs = [info for info in nearby if info.bound]
    name = path.name if path else ""
    namesakes = [info for info in logs if _notebook(info).name == name]
    for info in namesakes:
        known = page.positions.keys() & (info.bound.cells if info.bound else ())
        if known or _evidence(info, page) or (path and _same_prompts(info, path)):
            return FoundLog(info.path)

    # After a move, the kernel goes on starting in the old folder for a while.
    in_old_folder = log_infos(started_in / LOG_FOLDER) if started_in != folder else []
    matches = [
        (evidence, info)
        for info in logs + in_old_folder
        if info.bound and (evidence := _evidence(info, page))
    ]
    if matches:
        best = max(matches, key=lambda match: (match[0], match[1].modified))[1]
        original = read_saved(folder / _notebook(best).name if best in logs else _notebook(best))
        if original and _evidence(best, original):
            note = f"This notebook is a copy of {_notebook(best).name}, and so is its conversation."
            return FoundLog(best.path, fork=True, note=note)
        return FoundLog(best.path, fork=best not in logs)

    replies = page.replies
    lines = (line for cell in page.cells for line in cell.lines)
    if any(reply.answers for reply in replies) or any(line.kind == LINK for line in lines):
        return FoundLog()  # it has its conversation with it, or says where that is
    shown = {reply.origin for reply in replies}
    candidates = [*(info for info in nearby if info.origin in shown), *namesakes]
    if earlier := next((info for info in candidates if info.turns), None):
        hint = f"To go on with an earlier one instead: %chat open {earlier.path.stem}"
    elif shown:
        hint = f"If the earlier one is in another {LOG_FOLDER} folder: %chat open PATH_TO_ITS_LOG"
    else:
        return FoundLog()
    return FoundLog(note=f"This is a new conversation. {hint}")


def _notebook(info: LogInfo) -> Path:
    return Path(info.bound.notebook if info.bound else "")


def _evidence(info: LogInfo, page: Page) -> int:
    """How much of a notebook is in a log.

    A record counts only if no cell can, as a cell that is pasted into another notebook has one.
    """
    runs = info.runs.values()
    by_id = sum(is_lasting(run.cell) and run.cell in page.positions for run in runs)
    records = page.replies
    ours = [record for record in records if record.origin == info.origin]
    if by_id or len(ours) == len(records):
        return by_id + sum(1 + (record.log == info.id) for record in ours)
    return 0


def _same_prompts(info: LogInfo, path: Path) -> bool:
    """Whether the notebook at `path` has a chat cell that the log has.

    The same prompt in another notebook is no proof, so ask this only of a log of the same name.
    """
    saved = read_saved(path)
    digests = {cell.digest for cell in saved.cells} if saved else set()
    return any(
        run.kind == "turn" and run.source in digests
        for run in info.runs.values()
        if not (saved and saved.has_ids and is_lasting(run.cell))
    )
