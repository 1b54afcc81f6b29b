"""The logs in a folder: a quick look at each, finding one by name, and deleting one."""

import re
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.blobs import Blobs, blob_folder
from notebook_chat.conversation.files import spare_folder
from notebook_chat.conversation.locks import InUse, lock_path, take_lock
from notebook_chat.conversation.reader import DAMAGE, decode_event
from notebook_chat.errors import ChatError

_IDENTIFYING = re.compile(rb'\{"type":"(?:session/start|session/bind|cell/run)"[^\r\n]*')


class Glance(Struct):
    path: Path
    modified: float
    id: str = ""
    origin: str = ""
    bound: ev.SessionBind | None = None
    runs: dict[ev.EntryId, ev.CellRun] = {}

    @property
    def turns(self) -> int:
        return sum(run.kind == "turn" for run in self.runs.values())


def glance(path: Path) -> Glance | None:
    """Reads only the lines that say whose log it is. Damage is left for opening to report."""
    try:
        seen, data = Glance(path, path.stat().st_mtime), path.read_bytes()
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


def glances(folder: Path) -> list[Glance]:
    """Newest first."""
    return sorted(filter(None, map(glance, logs_in(folder))), key=lambda seen: -seen.modified)


def named_log(folder: Path, name: str) -> Path | None:
    return next((path for path in logs_in(folder) if name in (path.stem, path.name)), None)


def delete_log(path: Path) -> None:
    try:
        lock = take_lock(path)
        try:
            Blobs(path).erase_all_but(())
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
