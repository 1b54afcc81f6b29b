"""The replies to rows, on disk beside the log.

A log's folder of rows has a file for each route with its settings, and a line for each reply. Only
the process that holds the log's lock appends there. All such folders beside the log are read, since
a fork or a headless run has a log of its own.
"""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from notebook_chat.conversation.files import rows_folder, sync_folder
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Usage
from notebook_chat.errors import ChatError

_SYNC_SECONDS = 1.0


class Cached(msgspec.Struct, array_like=True, gc=False):
    """One line."""

    key: str
    text: str
    usage: Usage | None
    cost: float | None


def key_of(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]


class RowCache:
    """The replies to one kind of request. `shared` is all of it but the row's prompt."""

    def __init__(self, log: Log, *shared: object) -> None:
        self._log = log
        self._name = key_of(msgspec.json.encode(shared, order="sorted").decode()) + ".cache"
        self._descriptor: int | None = None
        self._new: list[Cached] = []
        self._synced = time.monotonic()

    def read(self) -> dict[str, Cached]:
        """Of two replies to a row, it gives this log's own, or else the newer."""
        own, found = self._path(), {}
        decode = msgspec.json.Decoder(Cached).decode
        folders = {own.parent.parent, *self._log.ledger.folders}  # a read-only one has a spare
        pattern = f"{rows_folder(Path('*'))}/{self._name}"
        paths = [path for folder in folders for path in folder.glob(pattern)]
        for path in sorted(paths, key=lambda path: (path == own, _modified(path))):
            with suppress(OSError), path.open("rb") as lines:
                for line in lines:
                    try:
                        row = decode(line)
                    except (msgspec.DecodeError, ValueError):
                        continue  # torn by a kill, so its row is asked again
                    found[row.key] = row
        return found

    def add(self, row: Cached) -> None:
        self._new.append(row)

    def write(self, *, sync: bool = False) -> None:
        """Opens the file, and hands it what is new. That is then safe from a kill."""
        data, self._new = msgspec.json.Encoder().encode_lines(self._new), []
        try:
            if self._descriptor is None:
                self._descriptor, data = self._open(), b"\n" + data  # ends a torn line
            while data:
                data = data[os.write(self._descriptor, data) :]
            if sync or time.monotonic() > self._synced + _SYNC_SECONDS:
                os.fsync(self._descriptor)
                self._synced = time.monotonic()
        except OSError as error:
            raise ChatError(
                f"Cannot write {self._path()}: {error.strerror}.\n"
                "No row is asked until its reply can be kept. Put that right and run it again."
            ) from None

    def close(self) -> None:
        if self._descriptor is not None:
            try:
                self.write(sync=True)
            finally:
                os.close(self._descriptor)

    def _path(self) -> Path:
        return rows_folder(self._log.path) / self._name

    def _open(self) -> int:
        self._log.flush(sync=True)  # takes its lock, or else moves it
        path = self._path()
        path.parent.mkdir(mode=0o700, exist_ok=True)
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        descriptor = os.open(path, flags, 0o600)
        sync_folder(path.parent)
        return descriptor


def _modified(path: Path) -> float:
    with suppress(OSError):
        return path.stat().st_mtime
    return 0
