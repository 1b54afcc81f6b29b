"""A conversation's log: its events in memory, and on disk once they are flushed."""

import errno
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.blanking import blanked, erased_by
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.erasures import Ledger
from notebook_chat.conversation.files import spare_folder
from notebook_chat.conversation.images import Blobs, images_in
from notebook_chat.conversation.interrupts import uninterrupted
from notebook_chat.conversation.messages import Image
from notebook_chat.conversation.reader import read_contents, upgrade
from notebook_chat.conversation.writer import InUse, Writer
from notebook_chat.errors import ChatError

E = TypeVar("E", bound=ev.Event)
_encode_lines = msgspec.json.Encoder().encode_lines
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)
_FORKED = (
    "This session belongs to the process that made it, so nothing was sent from this fork.\n"
    "In each worker, make a notebook_chat.Session(path) with a path of its own."
)


class Forked(ChatError):
    """Raised when a forked process uses its parent's log.

    Only one process can write a log, and a child's turns would never reach its parent.
    """

    def __init__(self, *told: str) -> None:
        super().__init__(*told or [_FORKED])


def new_log_path(folder: Path, name: str) -> Path:
    """A path in the folder, made of `name` and a new random suffix."""
    stem = re.sub(r"-[0-9a-f]{6}$", "", name)[:60]
    return folder.resolve() / f"{stem}-{os.urandom(3).hex()}.jsonl"


class Log:
    """One log file and its contents. Opening only reads; the first `flush` makes and locks it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.paths = {path}  # with those that it had to leave
        self.blobs = Blobs(path)
        self.notes: list[str] = []  # for the user, when the log has had to move
        self.ledger = Ledger(path)
        self.outdated = False  # the file has text that is erased here
        self._unapplied: list[ev.Erasure] = []  # from the ledger, and not yet applied
        self._writer: Writer | None = None
        self._lock, self._process = threading.RLock(), os.getpid()
        try:
            if path.exists() and not path.is_file():
                raise ChatError(f"{path} is not a file, so it cannot be a log.")
            data = path.read_bytes() if path.exists() else b""
        except OSError as error:
            raise ChatError(f"Cannot read {path}: {error.strerror}.") from None
        self.contents, self._torn = read_contents(data, path)
        self._size, self._written = len(data), len(self.contents.events)
        if not self.contents.events:
            name = os.urandom(16).hex()
            self.append(ev.SessionStart(ev.FORMAT, name, name))
        elif self.contents.format == 1:
            self.append(upgrade(self.contents.events))
        self.catch_up()

    @property
    def start(self) -> ev.SessionStart:
        return self.contents.event(0, ev.SessionStart)

    def refuse_if_forked(self) -> None:
        """Raises `Forked` in a child. Call it before any lock, which the parent may have held."""
        if os.getpid() != self._process:
            raise Forked

    def append(self, event: E) -> E:
        """Numbers an event and applies it, in memory only."""
        self.refuse_if_forked()
        with self._lock, uninterrupted():
            event.seq, event.time = len(self.contents.events), round(time.time(), 3)
            self.contents.apply(event)
            if isinstance(event, ev.MessageEvent):
                self.blobs.keep(images_in(event.message))
        return event

    def flush(self, *, sync: bool = False) -> None:
        """Writes what is new. After a failure it is all still here, for the next flush."""
        self.refuse_if_forked()
        with self._lock, uninterrupted():
            self._unapplied += self.ledger.read_new()
            if any(erased_by(self.contents, erasure) for erasure in self._unapplied):
                raise ChatError(
                    "Another kernel or program has just erased a turn of this conversation, "
                    "so nothing more was sent.\nRun the cell again."
                )
            try:
                self._write_or_move(sync)
            except OSError as error:
                raise self._unwritable(error) from None

    def write_in_place(self) -> None:
        """Like `flush`, but raises InUse or OSError where that would go on in a copy."""
        with self._lock, uninterrupted():
            self._write(sync=True)

    def _write_or_move(self, sync: bool) -> None:
        try:
            self._write(sync)
            return
        except InUse:
            with suppress(InUse, ChatError):
                self._reopen()
                self._write(sync)
                return
            before = self.path.name
            self._fork_into(self.path.parent)
            self.notes.append(
                f"Another kernel or program is using {before}, "
                f"so this conversation goes on in a copy, {self.path.name}."
            )
        except FileNotFoundError:
            self._start_over(self.path)
        except OSError as error:
            if self._writer or error.errno not in _READ_ONLY:
                raise
            folder = self.path.parent
            self._fork_into(spare_folder(folder))
            self.notes.append(f"Cannot write in {folder}, so the log is {self.path}.")
        self._write(sync)

    def _reopen(self) -> None:
        """Takes up a file that was written anew with the same events, as git does."""
        data = self.path.read_bytes()
        contents, torn = read_contents(data, self.path)
        if contents.events != self.contents.events[: self._written]:
            raise InUse
        self.close()
        self._size, self._torn = len(data), torn

    def _write(self, sync: bool) -> None:
        if self._writer is None:
            if self._size and not self.path.exists():
                raise FileNotFoundError
            self._writer = Writer(self.path, self._size, self._torn)
        self.blobs.write()
        if self.outdated and self._written:
            self._writer.check()
            # Images first, so that a log which has lost the text has nothing left to clear up.
            self.blobs.erase_all_but(self._images())
            self._writer.rewrite(_encode_lines(self.contents.events))
        else:
            self._writer.append(_encode_lines(self.contents.events[self._written :]), sync=sync)
        self.outdated = False
        self._written = len(self.contents.events)

    def _unwritable(self, error: OSError) -> ChatError:
        return ChatError(
            f"Cannot write the log {self.path}: {error.strerror}.\n"
            "Nothing is sent until it can be written. Put that right and run the cell again."
        )

    def _fork_into(self, folder: Path) -> None:
        """Forks, and still answers to the old name."""
        known = self.paths
        self.fork(new_log_path(folder, self.path.stem))
        self.paths |= known

    def fork(self, path: Path) -> None:
        """Goes on in a new file, and leaves the old one as it is."""
        self.start.id = os.urandom(16).hex()
        if path.parent != self.path.parent:
            self.append(ev.SessionFork(str(self.path)))
            self.ledger.folders[:0] = Ledger(path).folders
        self.paths = {path}
        self._start_over(path)

    def _start_over(self, path: Path) -> None:
        self.close()
        self.blobs.move(path, self._images())
        self.path, self._size, self._torn, self._written = path, 0, b"", 0

    def erase(self, erasure: ev.Erasure) -> None:
        """Blanks an erasure's turn here at once, and in the file at the next flush.

        If any event changes, `contents` is a new object, and so is all that it holds.
        """
        with self._lock, uninterrupted():
            gone, is_new = erased_by(self.contents, erasure), erasure not in self.contents.erasures
            if gone or (is_new and erasure.origin == self.start.origin):
                events = blanked(self.contents, gone, dict(erasure.contexts))
                if events != self.contents.events:
                    contents = LogContents()
                    for event in events:
                        contents.apply(event)
                    self.contents, self.outdated = contents, True
                    self.blobs.forget_all_but(self._images())
            if is_new:
                self.append(ev.SessionErase(erasure))

    def catch_up(self) -> None:
        """Applies the purges of other processes. Not while a turn is under way: see `erase`."""
        self.refuse_if_forked()
        with self._lock, uninterrupted():
            unapplied, self._unapplied = [*self._unapplied, *self.ledger.read_new()], []
            for erasure in unapplied:
                if erasure.origin == self.start.origin or erased_by(self.contents, erasure):
                    self.erase(erasure)

    def _images(self) -> Iterator[Image]:
        for event in self.contents.events:
            if isinstance(event, ev.MessageEvent):
                yield from images_in(event.message)

    def close(self) -> None:
        if self._writer:
            self._size, self._torn = self._writer.size, b""
            self._writer.close()
            self._writer = None
