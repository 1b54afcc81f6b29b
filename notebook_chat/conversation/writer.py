"""The one writer of a log file."""

import os
import weakref
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from notebook_chat.conversation.files import make_folder, replace_file, sync_folder

if TYPE_CHECKING:
    from filelock import BaseFileLock


class InUse(Exception):
    """Somebody else holds the file, or has changed it."""


def lock_path(log: Path) -> Path:
    return log.with_name(log.name + ".lock")


def take_lock(log: Path) -> "BaseFileLock":
    from filelock import FileLock, Timeout

    lock = FileLock(lock_path(log), timeout=0, mode=0o600, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise InUse from None
    return lock


class Writer:
    """Appends to a file that had `size` bytes when it was read, `whole` of them in whole lines."""

    def __init__(self, path: Path, size: int, whole: int) -> None:
        make_folder(path.parent)
        self._path = path
        self._lock = take_lock(path)
        try:
            self._open()
            if os.fstat(self._descriptor).st_size != size:
                raise InUse
            self.size = whole
            self._line_open = whole > 0 and self._last_byte() != b"\n"
            if whole != size:
                os.ftruncate(self._descriptor, whole)
            if not size:
                sync_folder(path.parent)
        except BaseException:
            self._lock.release()
            raise

    def _open(self) -> None:
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        self._descriptor = os.open(self._path, flags, 0o600)
        self._close_file = weakref.finalize(self, os.close, self._descriptor)

    def _last_byte(self) -> bytes:
        os.lseek(self._descriptor, self.size - 1, os.SEEK_SET)
        return os.read(self._descriptor, 1)

    def append(self, data: bytes, *, sync: bool) -> None:
        """Writes all of `data` or none. Raises FileNotFoundError if the file was deleted."""
        named = os.stat(self._path)
        if named.st_size != self.size or not os.path.samestat(named, os.fstat(self._descriptor)):
            raise InUse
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
        self._close_file()  # Windows cannot replace an open file
        try:
            replace_file(self._path, data)
            self.size, self._line_open = len(data), False
        finally:
            self._open()

    def close(self) -> None:
        self._close_file()
        self._lock.release()
