"""History: the part of a record that a request is built from."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain

from msgspec import Struct

from notebook_chat.conversation.events import HistorySummary, MessageEvent, RequestHeader
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.record import Record
from notebook_chat.conversation.turns import Entry, Line, Turn, Version

_PRIME = 2**53 - 111  # fingerprints stay exact in any JSON reader


class History(Struct):
    versions: list[Version]
    passages: list[list[MessageEvent]]  # one for each version
    system: str
    compacted: HistorySummary | None  # a summary that `%chat compact` put in force

    @property
    def route(self) -> str:
        """The route that answered last, if any has."""
        return self.versions[-1].route if self.versions else ""

    def messages(self) -> list[Message]:
        return [event.message for event in chain.from_iterable(self.passages)]

    def messages_in(self, turns: int) -> int:
        """How many messages the oldest `turns` turns have."""
        return sum(map(len, self.passages[:turns]))

    def fingerprints(self) -> list[int]:
        """For each version, and last for the next turn, a number that names those above it."""
        return fingerprints([version.start.version for version in self.versions])

    def covered_by(self, summary: HistorySummary) -> int:
        """How many turns a summary stands for: none, unless they still open the history."""
        covers = covered_versions(summary)
        opening = [version.id for version in self.versions[: len(covers)]]
        return len(covers) if summary.text and covers == opening else 0


def history_of(record: Record, above: Entry | None = None) -> History:
    """The conversation as the notebook shows it: all of it, or what stands above one entry."""
    versions: list[Version] = []
    forgotten: set[int] = set()
    system, compactions = "", []
    for entry in record.present():
        if entry is above:
            break
        if isinstance(entry, Turn):
            if entry.chosen:
                versions.append(entry.chosen)
        elif isinstance(entry, Line) and (command := entry.command):
            if command.name == "system":
                system = command.text
            elif command.name == "forget":
                forgotten.add(command.turn)
            elif command.summary:
                compactions.append(record.event(command.summary, HistorySummary))
    if forgotten:
        versions = [version for version in versions if version.start.turn not in forgotten]

    passages, previous = [], ""
    for version in versions:
        passages.append(version.passage(previous))
        previous = version.route
    history = History(versions, passages, system, None)
    history.compacted = next(filter(history.covered_by, reversed(compactions)), None)
    return history


def fingerprints(numbers: Iterable[int], start: int = 0) -> list[int]:
    """A number for each opening run of `numbers`, from the empty one to the whole."""
    return list(accumulate(numbers, lambda run, n: (run * 1_000_003 + n) % _PRIME, initial=start))


def covered_versions(summary: HistorySummary) -> list[int]:
    return [version for first, last in summary.covers for version in range(first, last + 1)]


def as_runs(versions: Iterable[Version]) -> list[tuple[int, int]]:
    runs: list[tuple[int, int]] = []
    for version in versions:
        if runs and runs[-1][1] + 1 == version.id:
            runs[-1] = runs[-1][0], version.id
        else:
            runs.append((version.id, version.id))
    return runs


def listings(headers: Sequence[RequestHeader]) -> Iterator[tuple[RequestHeader, list[int]]]:
    """Each header with the message events of its history. The list is reused between items."""
    listed: list[int] = []
    for header in headers:
        listed[header.keep :] = header.add
        yield header, listed


def listed_by(record: Record, header: RequestHeader) -> list[MessageEvent]:
    """The whole history of a request, with what was summarised or dropped."""
    listed = next(seqs for each, seqs in listings(record.headers) if each is header)
    return [record.event(seq, MessageEvent) for seq in listed]
