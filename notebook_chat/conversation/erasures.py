"""What is kept of erased turns: enough to know them again, and none of their text."""

from collections.abc import Iterable, Iterator

from notebook_chat.conversation.digests import stable_digest
from notebook_chat.conversation.events import Erasure
from notebook_chat.conversation.portable import began
from notebook_chat.conversation.turns import Entry, Turn, Version
from notebook_chat.text.plain import text_digest


def version_name(time: float, prompt: str) -> str:
    """Names a version in every log and record. Unlike its id, it needs no finished reply."""
    return text_digest(f"{time:.3f} {prompt}")


def name_of(version: Version) -> str:
    return version_name(began(version), version.prompt)


def erasure_name(erasure: Erasure) -> str:
    return stable_digest(erasure.time, erasure.versions, erasure.prompts)[:24]


def prompt_digests(prompt: str) -> tuple[str, str]:
    """As typed, and without case and spacing, since changing those is no rewording."""
    return text_digest(prompt), text_digest(" ".join(prompt.casefold().split()))


def is_erased(version: Version) -> bool:
    return not (version.start.key or version.replies)


class Erasures:
    """Those that one log knows of."""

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
