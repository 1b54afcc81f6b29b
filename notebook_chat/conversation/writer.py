"""The one writer of a log file."""

import os
import weakref
from contextlib import suppress
from pathlib import Path

from notebook_chat.conversation.files import (
    DRAFT,
    drafts_of,
    first_line,
    make_folder,
    replace_file,
    sync_folder,
)
from notebook_chat.conversation.locks import InUse, take_lock
from notebook_chat.conversation.reader import log_id


def remove_drafts(log: Path) -> None:
    """Removes the copies of a log that kills have left. The caller has its lock."""
    own, name = drafts_of(log), log_id(first_line(log))
    for draft in log.parent.glob(f"{DRAFT}*"):
        # Format 1 did not name a draft after its file.
        if draft in own or (name and log_id(first_line(draft)) == name):
            draft.unlink(missing_ok=True)


class Writer:
    """Appends to a file that had `size` bytes when it was read, and cuts off its `torn` end."""

    def __init__(self, path: Path, size: int, torn: bytes) -> None:
        make_folder(path.parent)
        self._path = path
        self._lock = take_lock(path)
        try:
            self._open()
            self.size = size - len(torn)
            if os.fstat(self._descriptor).st_size != size or self._read_from(self.size) != torn:
                raise InUse
            if torn:
                os.ftruncate(self._descriptor, self.size)
            self._line_open = self.size > 0 and self._read_from(self.size - 1) != b"\n"
            if not size:
                sync_folder(path.parent)
        except BaseException:
            self._lock.release()
            raise

    def _open(self) -> None:
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        self._descriptor = os.open(self._path, flags, 0o600)
        self._close_file = weakref.finalize(self, os.close, self._descriptor)

    def _read_from(self, offset: int) -> bytes:
        with open(self._descriptor, "rb", buffering=0, closefd=False) as file:
            file.seek(offset)
            return file.readall()

    def check(self) -> None:
        """Raises InUse if the file was changed, and FileNotFoundError if it was deleted."""
        named = os.stat(self._path)
        if named.st_size != self.size or not os.path.samestat(named, os.fstat(self._descriptor)):
            raise InUse

    def append(self, data: bytes, *, sync: bool) -> None:
        """Writes all of `data` or none."""
        self.check()
        if self._line_open:
            data = b"\n" + data
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]
            if sync:
                os.fsync(self._descriptor)
        except OSError:
            with suppress(OSError):
                os.ftruncate(self._descriptor, self.size)
            raise
        self.size += len(data)
        self._line_open = False

    def rewrite(self, data: bytes) -> None:
        remove_drafts(self._path)
        self._close_file()  # Windows cannot replace an open file
        try:
            replace_file(self._path, data)
            self.size, self._line_open = len(data), False
        finally:
            self._open()

    def close(self) -> None:
        self._close_file()
        self._lock.release()
