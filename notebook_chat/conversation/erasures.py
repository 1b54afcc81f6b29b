"""What is kept of erased turns, in one log and in a folder's ledger.

It is enough to recognise them, and has none of their text.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from notebook_chat.conversation.events import Erasure
from notebook_chat.conversation.files import LOG_FOLDER, make_folder, replace_file, spare_folder
from notebook_chat.conversation.portable import began, stable_digest
from notebook_chat.conversation.turns import Entry, Turn, Version
from notebook_chat.text.plain import text_digest

_UNREADABLE = (OSError, ValueError, RecursionError)


def version_name(time: float, prompt: str) -> str:
    """A digest that names a version in every log and record, even with no finished reply."""
    return text_digest(f"{time:.3f} {prompt}")


def name_of(version: Version) -> str:
    return version_name(began(version), version.prompt)


def erasure_name(erasure: Erasure) -> str:
    """The name of its file in the ledger."""
    return stable_digest(erasure.time, erasure.versions, erasure.prompts)[:24]


def prompt_digests(prompt: str) -> tuple[str, str]:
    """Digests of a prompt as typed and without case and spacing, which are no rewording."""
    return text_digest(prompt), text_digest(" ".join(prompt.casefold().split()))


def is_erased(version: Version) -> bool:
    return not (version.start.key or version.replies)


class Erasures:
    """A set of erasures, searchable by version, prompt, turn number and history."""

    def __init__(self, erasures: Iterable[Erasure] = ()) -> None:
        self._all: dict[Erasure, dict[int, int]] = {}  # each with its contexts
        self._by_version: dict[str, Erasure] = {}
        self._by_prompt: dict[str, Erasure] = {}
        self.by_turn: dict[int, Erasure] = {}  # these numbers are never used again
        for erasure in erasures:
            self.add(erasure)

    def __iter__(self) -> Iterator[Erasure]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    def __contains__(self, erasure: Erasure) -> bool:
        return erasure in self._all

    def add(self, erasure: Erasure) -> None:
        self._all[erasure] = dict(erasure.contexts)
        self._by_version |= dict.fromkeys(erasure.versions, erasure)
        self._by_prompt |= dict.fromkeys(erasure.prompts, erasure)
        self.by_turn[erasure.turn] = erasure

    def of_version(self, time: float, prompt: str) -> Erasure | None:
        return self._by_version.get(version_name(time, prompt)) if self._all else None

    def of_prompt(self, prompt: str, *digests: str) -> Erasure | None:
        found = map(self._by_prompt.get, (*digests, *prompt_digests(prompt))) if self._all else ()
        return next(filter(None, found), None)

    def of_context(self, context: int) -> Erasure | None:
        """One whose turn was in the history of that fingerprint."""
        return next((each for each, contexts in self._all.items() if context in contexts), None)

    def of_turn(self, turn: Turn) -> Erasure | None:
        """The erasure that emptied the turn, if one did."""
        if not self.has_emptied(turn):
            return None
        return self._by_prompt.get(turn.run.text) or self.by_turn.get(turn.number)

    def has_emptied(self, entry: Entry) -> bool:
        """Whether it is a turn that was erased, here or in the log that the notebook came from."""
        if not isinstance(entry, Turn):
            return False
        versions = entry.versions
        return all(map(is_erased, versions)) if versions else entry.number in self.by_turn

    def context_now(self, context: int) -> int:
        """The fingerprint that a history has without its erased turns."""
        for erasure in sorted(self._all, key=lambda each: each.time):
            context = self._all[erasure].get(context, context)
        return context


class Export(Struct, frozen=True):
    """An exported file, with the names of the versions in it."""

    path: str
    origin: str
    versions: frozenset[str]


class Ledger:
    """What the logs of one folder share: which turns were erased, and where turns were exported.

    Each entry is a small file of its own, so that no process needs a lock to add or read one.
    """

    def __init__(self, log: Path) -> None:
        beside = log.parent
        own = beside if beside.name == LOG_FOLDER else beside / LOG_FOLDER
        self.folders = list(dict.fromkeys((own, spare_folder(own), spare_folder(beside))))
        self.erasures: dict[str, Erasure] = {}
        self._pending: set[str] = set()
        self._attempted: set[str] = set()

    def read_new(self) -> list[Erasure]:
        """Reads the folder, and gives the erasures that were entered since the last call."""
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
        """The erasures that may have left text in some file, and were not attempted here."""
        return [self.erasures[name] for name in self._pending - self._attempted]

    def begin(self, erasure: Erasure) -> None:
        """Enters an erasure as pending."""
        self._write(f"erased/{erasure_name(erasure)}.pending", erasure)

    def attempt(self, erasure: Erasure) -> None:
        """Notes that this process has tried the erasure, so that it is not tried again."""
        self._attempted.add(erasure_name(erasure))

    def finish(self, erasure: Erasure) -> None:
        """Marks an erasure as done in every file."""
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
