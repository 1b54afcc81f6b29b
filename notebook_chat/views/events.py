"""Events in words: the facts and the content of each, and a search of those."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import msgspec

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.routes import Selection
from notebook_chat.conversation.transcript import FOR_TRAJECTORY, message_text
from notebook_chat.conversation.turns import Version
from notebook_chat.text.wording import count
from notebook_chat.views.formatting import Spend, dotted, duration, estimate, number, size
from notebook_chat.views.safe import excerpt


def _selected(selection: Selection) -> str:
    return dotted(selection.route, f"effort {selection.effort}" if selection.effort else "")


def _user_facts(event: ev.UserMessage) -> str:
    message = event.message
    attached = len(message.attachments) + len(message.images)
    return dotted(message.source, event.later, count(attached, "attachment") if attached else "")


def _reply_facts(event: ev.AssistantMessage) -> str:
    message, first = event.message, event.first_token
    return dotted(
        "" if first is None else f"first token {duration(first)}",
        duration(event.seconds),
        str(Spend.of([event])),
        count(len(message.calls), "call") if message.calls else "",
        "" if message.ending == "end" else f"ended: {message.ending}",
    )


def _header_facts(event: ev.RequestHeader) -> str:
    left_out = "summarised" if event.summary else "dropped"
    skipped = f"{number(event.skip)} messages {left_out}" if event.skip else ""
    return dotted(
        f"#{event.request} to {event.route}",
        estimate(event.estimate, event.budget),
        "for a summary" if event.until else skipped,
        f"{count(len(event.recalled), 'passage')} recalled" if event.recalled else "",
    )


def _result_facts(event: ev.ToolResult) -> str:
    message = event.message
    outcome = "error" if message.is_error else size(len(message.text.encode()))
    return dotted(message.tool, outcome, duration(event.seconds))


def tally_facts(tally: ev.RowsTally) -> str:
    return dotted(
        tally.route,
        f"{number(tally.answered)} of {count(tally.rows, 'row')}",
        f"{number(tally.cached)} cached" if tally.cached else "",
        f"{number(tally.failed)} failed" if tally.failed else "",
        count(tally.requests, "request"),
        duration(tally.seconds),
        str(Spend().add_rows(tally)),
    )


def _entry(entry: ev.EntryId) -> str:
    return f"turn {entry}" if isinstance(entry, int) else "a %chat line"


def _command_facts(event: ev.CellCommand) -> str:
    selection = _selected(event.selection) if event.selection else ""
    return f"%chat {event.name} {event.turn or selection}"


def _first_line(text: str) -> str:
    return text.partition("\n")[0]


_FACTS: dict[type, Callable[[Any], str]] = {
    ev.SessionStart: lambda e: f"format {e.format}",
    ev.SessionUpgrade: lambda e: f"format {e.format}",
    ev.SessionOpen: lambda e: "headless" if e.headless else "",
    ev.SessionBind: attrgetter("notebook"),
    ev.SessionFork: attrgetter("parent"),
    ev.SessionErase: lambda e: f"turn {e.erasure.turn}",
    ev.ModelSelect: lambda e: _selected(e.selection),
    ev.ModelLearn: attrgetter("route"),
    ev.ProviderConsent: attrgetter("provider"),
    ev.CellRun: lambda e: _entry(e.entry),
    ev.CellCommand: _command_facts,
    ev.CellRole: lambda e: f"turn {e.turn} {e.role or 'as usual'}",
    ev.CellShown: lambda e: f"{len(e.entries):,} in place of {number(e.stop - e.start)}",
    ev.CellOrder: lambda e: count(len(e.entries), "cell"),
    ev.CellSaved: lambda e: count(len(e.entries), "cell"),
    ev.CellRemove: lambda e: f"{_entry(e.entry)} {e.reason}",
    ev.RequestSystem: lambda e: "",
    ev.RequestTools: lambda e: count(len(e.tools), "tool"),
    ev.HistorySummary: lambda e: f"{count(e.turns, 'turn')}, {e.credit}",
    ev.TurnStart: lambda e: dotted(_selected(e.selection), "from its cell" if e.copied else ""),
    ev.TurnEnd: lambda e: dotted(e.status, _first_line(e.error)),
    ev.TurnChoose: lambda e: "",
    ev.UserMessage: _user_facts,
    ev.AssistantMessage: _reply_facts,
    ev.ToolResult: _result_facts,
    ev.ToolStart: attrgetter("tool"),
    ev.AssistantCheckpoint: lambda e: count(len(e.text) + len(e.reasoning), "character"),
    ev.RequestHeader: _header_facts,
    ev.RequestError: lambda e: dotted("retried" if e.retry else "", _first_line(e.text)),
    ev.SummaryReply: lambda e: dotted(e.route, duration(e.seconds), str(Spend.of([e]))),
    ev.RowsRun: attrgetter("status"),
}


def facts_of(event: ev.Event) -> str:
    """Describes an event in one short line, which quotes no message or attachment."""
    return excerpt(_FACTS[type(event)](event), 240)


_CONTENTS: dict[type, Callable[[Any], str]] = {
    **dict.fromkeys(
        (ev.UserMessage, ev.AssistantMessage, ev.ToolResult),
        lambda e: message_text(e.message, FOR_TRAJECTORY),
    ),
    **dict.fromkeys(
        (ev.CellCommand, ev.RequestSystem, ev.HistorySummary, ev.RequestError, ev.SummaryReply),
        attrgetter("text"),
    ),
    ev.RowsRun: lambda e: "\n".join(map(tally_facts, e.tallies)),
    ev.ModelLearn: lambda e: msgspec.json.encode(e.facts).decode(),
    ev.RequestTools: lambda e: "\n".join(f"{tool.name}: {tool.description}" for tool in e.tools),
    ev.TurnEnd: lambda e: "\n".join((e.error, *e.notes)).strip(),
    ev.AssistantCheckpoint: lambda e: e.reasoning + e.text,
}


def content_of(event: ev.Event) -> str:
    content = _CONTENTS.get(type(event))
    return content(event) if content else ""


def _is_notice(event: ev.Event) -> bool:
    return isinstance(event, ev.UserMessage) and event.message.source == "notice"


def is_error(event: ev.Event) -> bool:
    if isinstance(event, ev.TurnEnd | ev.RowsRun):
        return event.status not in ("done", "stopped")
    if isinstance(event, ev.MessageEvent):
        return event.message.is_error or event.message.ending == "broken"
    return isinstance(event, ev.RequestError)


def _one_of(*kinds: type) -> Callable[[ev.Event], bool]:
    return lambda event: type(event) in kinds


_KINDS: dict[str, Callable[[ev.Event], bool]] = {
    "prompts": lambda event: isinstance(event, ev.UserMessage) and not _is_notice(event),
    "notices": _is_notice,
    "requests": _one_of(ev.RequestHeader, ev.RequestSystem, ev.RequestTools, ev.RowsRun),
    "replies": _one_of(ev.AssistantMessage, ev.AssistantCheckpoint),
    "tools": _one_of(ev.ToolStart, ev.ToolResult),
    "summaries": _one_of(ev.HistorySummary, ev.SummaryReply),
    "errors": is_error,
    "turns": _one_of(ev.TurnStart, ev.TurnEnd, ev.TurnChoose),
    "models": _one_of(ev.ModelSelect, ev.ModelLearn, ev.ProviderConsent),
    "notebook": lambda event: event.type.startswith(("cell/", "session/")),
}
KINDS = tuple(_KINDS)

# What a search reads in place of an event's facts, as formatting all their numbers is far slower.
_NAMES: dict[type, Callable[[Any], str]] = {
    ev.RequestHeader: attrgetter("route"),
    ev.AssistantMessage: attrgetter("message.route"),
    ev.ToolResult: attrgetter("message.tool"),
    ev.UserMessage: attrgetter("message.source"),
    ev.TurnStart: attrgetter("selection.route"),
    ev.TurnEnd: attrgetter("status"),
    **dict.fromkeys((ev.CellRun, ev.CellSaved, ev.AssistantCheckpoint), lambda event: ""),
}


def find_events(
    contents: LogContents, route: str = "", kind: str = "", search: str = ""
) -> list[ev.Event]:
    """The events, in the log's order, that pass every filter given."""
    found = contents.events
    if kind:
        found = list(filter(_KINDS[kind], found))
    if route:
        found = [event for event in found if _is_about(contents, event, route)]
    if words := search.strip().casefold():
        found = _search(found, words)
    return list(found)


def _is_about(contents: LogContents, event: ev.Event, route: str) -> bool:
    if isinstance(event, ev.RowsRun):
        return any(each.route == route for each in event.tallies)
    return route_of(contents, event) == route


def _search(events: Sequence[ev.Event], words: str) -> list[ev.Event]:
    samples = dict(zip(map(type, events), events, strict=True))
    named = {kind for kind, sample in samples.items() if words in sample.type}
    return [
        event
        for event in events
        if (kind := type(event)) in named
        or words in _NAMES.get(kind, facts_of)(event).casefold()
        or (kind in _CONTENTS and words in _CONTENTS[kind](event).casefold())
    ]


def route_of(contents: LogContents, event: ev.Event) -> str:
    """The route that an event names, or else the one that its step or turn asked."""
    if isinstance(event, ev.RequestHeader | ev.SummaryReply | ev.HistorySummary | ev.ModelLearn):
        return event.route
    if isinstance(event, ev.ModelSelect | ev.TurnStart | ev.CellCommand):
        return event.selection.route if event.selection else ""
    version = version_of(contents, event)
    if version is None:
        return ""
    step = version.steps.get(event.step) if isinstance(event, ev.StepEvent) else None
    return step.header.route if step and step.header else version.route


def version_of(contents: LogContents, event: ev.Event) -> Version | None:
    return contents.versions.get(event.version) if isinstance(event, ev.TurnEvent) else None
