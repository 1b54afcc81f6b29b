"""History: the turns of a log that a request is built from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, chain, takewhile

from msgspec import Struct

from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.events import (
    CellCommand,
    HistorySummary,
    MessageEvent,
    RequestHeader,
)
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.portable import stable_digest
from notebook_chat.conversation.transcript import attachment_text
from notebook_chat.conversation.turns import Directive, Entry, Turn, Version

_PRIME = 2**53 - 111  # fingerprints stay exact in any JSON reader


class Reading(Struct, frozen=True):
    """How a turn's cell differs from the version that the log has."""

    prompt: Message | None = None  # as it now reads
    edit: str = ""  # digest of that, unless it is what was answered
    hidden: bool = False  # the cell shows no reply
    typed: Message | None = None  # for a copied version that hooks had changed, the cell's prompt


Readings = Mapping[Version, Reading]


class History(Struct):
    """The chosen versions of a conversation's turns, in order, with their messages."""

    versions: list[Version]
    passages: list[list[MessageEvent]]  # one for each version
    system: str
    readings: Readings
    # For each version, and last for the next turn, a number that names those above it.
    contexts: list[int]
    compacted: HistorySummary | None = None  # a summary that `%chat compact` put in force
    pinned: frozenset[int] = frozenset()  # versions
    system_set_by: CellCommand | None = None

    @property
    def system_key(self) -> str:
        """The system prompt in a replay key. It is the same where its attachments are missing."""
        command = self.system_set_by
        if command is None or not command.attachments:
            return self.system
        return stable_digest(command.text, [each.identity for each in command.attachments])

    @property
    def route(self) -> str:
        """The route that answered last, if any has."""
        return self.versions[-1].route if self.versions else ""

    def messages(self) -> list[Message]:
        return [event.message for event in chain.from_iterable(self.passages)]

    def messages_in(self, turns: int) -> int:
        """How many messages the oldest `turns` turns have."""
        return sum(map(len, self.passages[:turns]))

    def covered_by(self, summary: HistorySummary) -> int:
        """How many turns a summary stands for: none, unless they open the history unedited."""
        covers = covered_versions(summary)
        opening = self.versions[: len(covers)]
        if not summary.text or covers != [version.id for version in opening]:
            return 0
        context = summary.context or fingerprints(version.mark for version in opening)[-1]
        return len(covers) if context == self.contexts[len(covers)] else 0


def history_of(
    contents: LogContents, above: Entry | None = None, readings: Readings | None = None
) -> History:
    """The conversation as the notebook shows it: all of it, or what stands above one entry."""
    shown = takewhile(lambda entry: entry is not above, contents.shown) if above else contents.shown
    return history_from(contents, shown, readings or {})


def history_from(contents: LogContents, entries: Iterable[Entry], readings: Readings) -> History:
    """The history that these entries make, after their `forget` and `compact` lines."""
    versions: list[Version] = []
    forgotten: set[int] = set()
    pinned: list[int] = []
    system, compactions = None, []
    for entry in entries:
        if isinstance(entry, Turn):
            if entry.chosen and entry.role != "aside":
                versions.append(entry.chosen)
                if entry.role:
                    pinned.append(entry.chosen.id)
        elif isinstance(entry, Directive) and (command := entry.command):
            if command.name == "system":
                system = command
            elif command.name == "forget":
                forgotten.add(command.turn)
            elif command.summary:
                compactions.append(contents.event(command.summary, HistorySummary))
    if forgotten:
        versions = [version for version in versions if version.start.turn not in forgotten]

    passages, marks, previous = [], [], ""
    for version in versions:
        if (reading := readings.get(version)) and reading.prompt:
            passages.append(version.passage_with([reading.prompt], previous))
        else:
            passages.append(version.passage(previous))
        marks.append(mark_in(version, readings))
        previous = version.route
    text = with_attachments(system) if system else ""
    history = History(versions, passages, text, readings, fingerprints(marks))
    history.system_set_by = system
    history.pinned = frozenset(
        v for v in pinned if contents.versions[v].start.turn not in forgotten
    )
    history.compacted = next(filter(history.covered_by, reversed(compactions)), None)
    return history


def last_turn(entries: Iterable[Entry]) -> int:
    """The turn that a `forget` with no number means: the last one left, even if it is an aside."""
    entries = list(entries)
    commands = (entry.command for entry in entries if isinstance(entry, Directive))
    forgotten = {command.turn for command in commands if command}
    answered = (e.number for e in reversed(entries) if isinstance(e, Turn) and e.chosen)
    return next((number for number in answered if number not in forgotten), 0)


def with_attachments(system: CellCommand | Message) -> str:
    """A system prompt's text, with what it attaches."""
    attached = (attachment_text(each, each.text) for each in system.attachments)
    return "\n\n".join(filter(None, (system.text, *attached)))


def mark_in(version: Version, readings: Readings) -> int:
    """The number that stands for a version in a fingerprint, with any edit of its prompt."""
    reading = readings.get(version)
    return version.mark + int(reading.edit, 16) if reading and reading.edit else version.mark


def fingerprints(numbers: Iterable[int], start: int = 0) -> list[int]:
    """A number for each opening run of `numbers`, from the empty one to the whole."""
    return list(accumulate(numbers, lambda run, n: (run * 1_000_003 + n) % _PRIME, initial=start))


def covered_versions(summary: HistorySummary) -> list[int]:
    return [version for first, last in summary.covers for version in range(first, last + 1)]


def as_runs(versions: Iterable[Version]) -> list[tuple[int, int]]:
    """The versions' numbers in the form of a summary's `covers`."""
    return as_ranges(version.id for version in versions)


def as_ranges(numbers: Iterable[int]) -> list[tuple[int, int]]:
    """Each stretch of consecutive numbers as (first, last)."""
    ranges: list[tuple[int, int]] = []
    for number in numbers:
        first = ranges.pop()[0] if ranges and ranges[-1][1] + 1 == number else number
        ranges.append((first, number))
    return ranges


def listings(headers: Sequence[RequestHeader]) -> Iterator[tuple[RequestHeader, list[int]]]:
    """Each header with the message events of its history. The list is reused between items."""
    listed: list[int] = []
    for header in headers:
        listed[header.keep :] = header.add
        yield header, listed


def listed_by(contents: LogContents, header: RequestHeader) -> list[MessageEvent]:
    """The whole history of a request, with what was summarised or dropped."""
    listed = next(seqs for each, seqs in listings(contents.headers) if each is header)
    return [contents.event(seq, MessageEvent) for seq in listed]
