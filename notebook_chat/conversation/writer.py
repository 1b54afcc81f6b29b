"""The one writer of a log file, and its lock, which stays with the process that took it."""

import os
import sys
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from notebook_chat.conversation.files import (
    DRAFT,
    drafts_of,
    first_line,
    make_folder,
    replace_file,
    sync_folder,
)
from notebook_chat.conversation.reader import log_id


class InUse(Exception):
    """Somebody else holds the file, or has changed it."""


class Lock(Protocol):
    """A held lock on a log."""

    def release(self) -> None: ...


def lock_path(log: Path) -> Path:
    return log.with_name(log.name + ".lock")


def take_lock(log: Path) -> Lock:
    """Locks a log for writing. Raises InUse, and does not wait."""
    if lock := _flock(lock_path(log)):
        return lock
    from filelock import FileLock, Timeout

    portable = FileLock(lock_path(log), timeout=0, mode=0o600, thread_local=False)
    try:
        portable.acquire()
    except Timeout:
        raise InUse from None
    return portable


if sys.platform == "win32":

    def _flock(path: Path) -> Lock | None:
        return None

else:
    import fcntl

    class _Flock:
        """A lock by `flock`. A forked child shares it, so it closes without unlocking."""

        def __init__(self, descriptor: int) -> None:
            self._close = weakref.finalize(self, _unlock_and_close, descriptor, os.getpid())
            _held.add(self)

        def release(self) -> None:
            self._close()

    def _unlock_and_close(descriptor: int, process: int) -> None:
        try:
            if os.getpid() == process:
                fcntl.flock(descriptor, fcntl.LOCK_UN)
        finally:
            os.close(descriptor)

    def _flock(path: Path) -> Lock | None:
        """Takes a lock by `flock`. None where the file system has no such lock."""
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_named = os.path.samestat(os.fstat(descriptor), os.stat(path))
        except (BlockingIOError, FileNotFoundError):
            is_named = False
        except OSError:
            os.close(descriptor)
            return None
        lock = _Flock(descriptor)
        if not is_named:
            lock.release()
            raise InUse
        return lock

    def _leave_to_parent() -> None:
        """Drops a child's locks, or one that outlives a killed kernel keeps its log locked."""
        for lock in list(_held):
            lock.release()

    _held: weakref.WeakSet[_Flock] = weakref.WeakSet()
    os.register_at_fork(after_in_child=_leave_to_parent)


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
        """Replaces the whole file, and removes its drafts."""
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
