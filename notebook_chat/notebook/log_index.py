"""The logs in a folder: listing them, finding one by name, and deleting one."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.blobs import Blobs, blob_folder
from notebook_chat.conversation.erasures import Erasures, prompt_digests
from notebook_chat.conversation.files import spare_folder
from notebook_chat.conversation.history import history_of
from notebook_chat.conversation.ledger import Ledger
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.reader import DAMAGE, decode_event
from notebook_chat.conversation.writer import InUse, lock_path, remove_drafts, take_lock
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Page
from notebook_chat.notebook.records import erasure_for, erasures_in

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


def erasures_shown(pages: Iterable[Page], ledger: Ledger) -> list[ev.Erasure]:
    """Those that the cells' records tell of, and those of the folder whose turn a cell shows."""
    cells = [cell for page in pages for cell in page.cells]
    records = [record for cell in cells if cell.stamps for record in cell.records]
    found: list[ev.Erasure | None] = [each for record in records for each in erasures_in(record)]
    if ledger.erasures:
        nearby = Erasures(ledger.erasures.values())
        found += (erasure_for(record, nearby) for record in records if record.answers)
        for cell in cells:
            erasure = nearby.of_prompt(cell.prompt) if cell.prompt else None
            found.append(erasure if erasure and cell.id in erasure.cells else None)
    return list(filter(None, found))


def erasures_near(log: Log, prompt: str) -> list[ev.Erasure]:
    """Those of the folder's logs that have been asked this prompt.

    A headless run may not be told which notebook it is, so its prompts are the evidence.
    """
    unknown = [each for each in log.ledger.erasures.values() if each not in log.contents.erasures]
    digests = prompt_digests(prompt)
    origins = {
        seen.origin
        for seen in (log_infos(log.ledger.folders[0]) if unknown else ())
        if any(run.kind == "turn" and run.text == digests[0] for run in seen.runs.values())
    }
    return [each for each in unknown if each.origin in origins or set(digests) & set(each.prompts)]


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
