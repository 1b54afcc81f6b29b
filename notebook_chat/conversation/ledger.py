"""What the logs of one folder share: which turns were erased, and where turns were exported.

Each entry is a small file of its own, so that no process needs a lock to add or read one.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from notebook_chat.conversation.erasures import erasure_name
from notebook_chat.conversation.events import Erasure
from notebook_chat.conversation.files import LOG_FOLDER, make_folder, replace_file, spare_folder

_UNREADABLE = (OSError, ValueError, RecursionError)


class Export(Struct, frozen=True):
    path: str
    origin: str
    versions: frozenset[str]


class Ledger:
    def __init__(self, log: Path) -> None:
        beside = log.parent
        own = beside if beside.name == LOG_FOLDER else beside / LOG_FOLDER
        self.folders = list(dict.fromkeys((own, spare_folder(own), spare_folder(beside))))
        self.erasures: dict[str, Erasure] = {}
        self._pending: set[str] = set()
        self._attempted: set[str] = set()

    def news(self) -> list[Erasure]:
        """The erasures that have been entered since the last call."""
        found = []
        self._pending.clear()
        for folder, file in self._erasure_files():
            name, _, state = file.partition(".")
            if name not in self.erasures:
                with suppress(*_UNREADABLE):
                    data = (folder / file).read_bytes()
                    self.erasures[name] = msgspec.json.decode(data, type=Erasure)
                    found.append(self.erasures[name])
            if state == "pending" and name in self.erasures:
                self._pending.add(name)
        return sorted(found, key=lambda each: each.time)

    def unfinished(self) -> list[Erasure]:
        """Those that may have left text in some file, and that were not attempted from here."""
        return [self.erasures[name] for name in self._pending - self._attempted]

    def begin(self, erasure: Erasure) -> None:
        self._write(f"erased/{erasure_name(erasure)}.pending", erasure)

    def attempt(self, erasure: Erasure) -> None:
        self._attempted.add(erasure_name(erasure))

    def finish(self, erasure: Erasure) -> None:
        for folder in self.folders:
            path = folder / "erased" / f"{erasure_name(erasure)}.pending"
            with suppress(OSError):
                path.replace(path.with_suffix(".json"))

    def exports(self) -> list[Export]:
        found = []
        for path in (path for folder in self.folders for path in folder.glob("*.export")):
            with suppress(*_UNREADABLE):
                found.append(msgspec.json.decode(path.read_bytes(), type=Export))
        return found

    def note_export(self, export: Export) -> None:
        """Replaces what was noted of that file. A failure must not stop the export."""
        with suppress(OSError, UnicodeError):
            name = hashlib.sha256(export.path.encode()).hexdigest()[:24]
            self._write(f"{name}.export", export)

    def _erasure_files(self) -> Iterator[tuple[Path, str]]:
        for folder in self.folders:
            with suppress(OSError):
                files = os.listdir(place := folder / "erased")
                yield from ((place, file) for file in files if not file.startswith("."))

    def _write(self, name: str, entry: Struct) -> None:
        for folder in self.folders:
            try:
                make_folder(folder)
                (folder / name).parent.mkdir(mode=0o700, exist_ok=True)
                replace_file(folder / name, msgspec.json.encode(entry))
                return
            except OSError:
                if folder is self.folders[-1]:
                    raise
