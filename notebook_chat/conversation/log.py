"""A session's log: its events in memory, folded as they come, and on disk when flushed."""

import errno
import os
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from notebook_chat.conversation import format1
from notebook_chat.conversation.blobs import Blobs, images_in
from notebook_chat.conversation.events import FORMAT, Event, MessageEvent, SessionStart
from notebook_chat.conversation.files import spare_folder
from notebook_chat.conversation.interrupts import uninterrupted
from notebook_chat.conversation.locks import InUse
from notebook_chat.conversation.messages import Image
from notebook_chat.conversation.reader import read_record
from notebook_chat.conversation.record import Record
from notebook_chat.conversation.writer import Writer
from notebook_chat.errors import ChatError

E = TypeVar("E", bound=Event)
_encode_lines = msgspec.json.Encoder().encode_lines
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)
_FORKED = (
    "This session belongs to the process that made it, so nothing was sent from this fork.\n"
    "In each worker, make a notebook_chat.Session(path) with a path of its own."
)


class Forked(ChatError):
    """Only one process can write a log, and a child's turns would never reach its parent."""

    def __init__(self, *told: str) -> None:
        super().__init__(*told or [_FORKED])


def new_log_path(folder: Path, name: str) -> Path:
    stem = re.sub(r"-[0-9a-f]{6}$", "", name)[:60]
    return folder.resolve() / f"{stem}-{os.urandom(3).hex()}.jsonl"


class Log:
    """Opening reads and nothing more. The file is made and locked by the first `flush`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.paths = {path}  # with those that it had to leave
        self.blobs = Blobs(path)
        self.notes: list[str] = []  # for the user, when the log has had to move
        self._writer: Writer | None = None
        self._lock, self._process = threading.RLock(), os.getpid()
        try:
            if path.exists() and not path.is_file():
                raise ChatError(f"{path} is not a file, so it cannot be a log.")
            data = path.read_bytes() if path.exists() else b""
        except OSError as error:
            raise ChatError(f"Cannot read {path}: {error.strerror}.") from None
        self.record, self._torn = read_record(data, path)
        self._size, self._written = len(data), len(self.record.events)
        if not self.record.events:
            name = os.urandom(16).hex()
            self.append(SessionStart(FORMAT, name, name))
        elif self.record.format == 1:
            self.append(format1.upgrade(self.record.events))

    @property
    def start(self) -> SessionStart:
        return self.record.event(0, SessionStart)

    def refuse_if_forked(self) -> None:
        """Call it before taking any lock, which a thread of the parent may have held."""
        if os.getpid() != self._process:
            raise Forked

    def append(self, event: E) -> E:
        self.refuse_if_forked()
        with self._lock, uninterrupted():
            event.seq, event.time = len(self.record.events), round(time.time(), 3)
            self.record.apply(event)
            if isinstance(event, MessageEvent):
                self.blobs.keep(images_in(event.message))
        return event

    def flush(self, *, sync: bool = False) -> None:
        """Writes what is new. After a failure it is all still here, for the next flush."""
        self.refuse_if_forked()
        with self._lock, uninterrupted():
            try:
                self._write_or_move(sync)
            except OSError as error:
                raise self._unwritable(error) from None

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
            self._step_aside(self.path.parent)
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
            self._step_aside(spare_folder(folder))
            self.notes.append(f"Cannot write in {folder}, so the log is {self.path}.")
        self._write(sync)

    def _reopen(self) -> None:
        """Takes up a file that was written anew with the same events, as git does."""
        data = self.path.read_bytes()
        record, torn = read_record(data, self.path)
        if record.events != self.record.events[: self._written]:
            raise InUse
        self.close()
        self._size, self._torn = len(data), torn

    def _write(self, sync: bool) -> None:
        if self._writer is None:
            if self._size and not self.path.exists():
                raise FileNotFoundError
            self._writer = Writer(self.path, self._size, self._torn)
        self.blobs.write()
        self._writer.append(_encode_lines(self.record.events[self._written :]), sync=sync)
        self._written = len(self.record.events)

    def _unwritable(self, error: OSError) -> ChatError:
        return ChatError(
            f"Cannot write the log {self.path}: {error.strerror}.\n"
            "Nothing is sent until it can be written. Put that right and run the cell again."
        )

    def _step_aside(self, folder: Path) -> None:
        """Forks, and still answers to the old name."""
        known = self.paths
        self.fork(new_log_path(folder, self.path.stem))
        self.paths |= known

    def fork(self, path: Path) -> None:
        """Goes on in a new file, and leaves the old one as it is."""
        self.start.id = os.urandom(16).hex()
        self.paths = {path}
        self._start_over(path)

    def _start_over(self, path: Path) -> None:
        self.close()
        self.blobs.move(path, self._images())
        self.path, self._size, self._torn, self._written = path, 0, b"", 0

    def rewrite(self, events: Sequence[Event]) -> None:
        """Replaces the events, and erases the images that they no longer refer to."""
        record = Record()
        for event in events:
            record.apply(event)
        with self._lock, uninterrupted():
            self.flush()
            assert self._writer
            try:
                self._writer.rewrite(_encode_lines(events))
                self.record = record
                self.blobs.erase_all_but(self._images())
            except OSError as error:
                raise self._unwritable(error) from None

    def _images(self) -> Iterator[Image]:
        for event in self.record.events:
            if isinstance(event, MessageEvent):
                yield from images_in(event.message)

    def close(self) -> None:
        if self._writer:
            self._size, self._torn = self._writer.size, b""
            self._writer.close()
            self._writer = None
