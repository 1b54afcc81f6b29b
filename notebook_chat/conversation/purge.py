"""Erasing a turn's content while every event keeps its place."""

from collections.abc import Iterable

from msgspec.structs import replace

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.history import covered_versions, listings
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.record import Record
from notebook_chat.conversation.turns import Turn


def purge_everywhere(logs: Iterable[Log], turn: Turn) -> None:
    """Erases a turn, and its copies: a cell that is duplicated or moved leaves one."""
    contents = [version.end.id for version in turn.versions if version.end]
    for log in dict.fromkeys(logs):
        copies = (each for content in contents for each in log.record.by_content.get(content, ()))
        for number in {version.start.turn for version in copies if version.start.key}:
            log.rewrite(_without_turn(log.record, number))


def _without_turn(record: Record, number: int) -> list[ev.Event]:
    """The events with that turn's text and images gone, and every summary made from them."""
    versions = {version.id for version in record.turns[number].versions}
    messages = {
        event.seq
        for version in versions
        for event in record.versions[version].events
        if isinstance(event, ev.MessageEvent)
    }
    tainted = {
        header.seq for header, listed in listings(record.headers) if not messages.isdisjoint(listed)
    }

    events: list[ev.Event] = []
    asked: dict[int, bool] = {}  # by version: whether its last request held the turn
    for event in record.events:
        if isinstance(event, ev.RequestHeader):
            asked[event.version] = event.seq in tainted
            if event.seq in tainted:
                event = replace(event, hash="")
        elif isinstance(event, ev.SummaryReply | ev.RequestError):
            # A server's error can quote the request.
            if asked.get(event.version) or event.version in versions:
                event = replace(event, text="")
        elif isinstance(event, ev.HistorySummary):
            if versions.intersection(covered_versions(event)):
                event = replace(event, text="")
        elif isinstance(event, ev.CellRun) and event.entry == number:
            event = replace(event, text="", source="")
        elif isinstance(event, ev.TurnEvent) and event.version in versions:
            event = _erased(event)
        elif isinstance(event, ev.TurnEnd) and asked.get(event.version):
            event = replace(event, error="")
        events.append(event)
    return events


def _erased(event: ev.TurnEvent) -> ev.TurnEvent:
    if isinstance(event, ev.MessageEvent) and event.message.source != "notice":
        message = event.message
        blank = Message(message.role, source=message.source, route=message.route)
        return replace(event, message=blank)
    if isinstance(event, ev.AssistantCheckpoint):
        return replace(event, text="", reasoning="")
    if isinstance(event, ev.TurnStart):
        return replace(event, key="", prompt="", copied=None)
    if isinstance(event, ev.TurnEnd):
        return replace(event, error="", notes=(), touched=None)
    return event
