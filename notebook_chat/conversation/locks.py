"""The lock on a log, which stays with the process that took it."""

import os
import sys
import weakref
from pathlib import Path
from typing import Protocol


class InUse(Exception):
    """Somebody else holds the file, or has changed it."""


class Lock(Protocol):
    def release(self) -> None: ...


def lock_path(log: Path) -> Path:
    return log.with_name(log.name + ".lock")


def take_lock(log: Path) -> Lock:
    """Raises InUse, and does not wait."""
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
        """A forked child shares the lock, so it closes its descriptor without unlocking."""

        def __init__(self, descriptor: int) -> None:
            self._close = weakref.finalize(self, _let_go, descriptor, os.getpid())
            _held.add(self)

        def release(self) -> None:
            self._close()

    def _let_go(descriptor: int, process: int) -> None:
        try:
            if os.getpid() == process:
                fcntl.flock(descriptor, fcntl.LOCK_UN)
        finally:
            os.close(descriptor)

    def _flock(path: Path) -> Lock | None:
        """None where the file system has no such lock."""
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
        """Otherwise a worker that outlives a killed kernel would keep its log locked."""
        for lock in list(_held):
            lock.release()

    _held: weakref.WeakSet[_Flock] = weakref.WeakSet()
    os.register_at_fork(after_in_child=_leave_to_parent)
