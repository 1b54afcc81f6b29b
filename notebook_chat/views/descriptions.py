"""What each event says: its facts in a line, and the text that it holds."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

import msgspec

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.routes import Selection
from notebook_chat.conversation.transcript import FOR_TRAJECTORY, message_text
from notebook_chat.text.wording import count
from notebook_chat.views.formatting import Spend, dotted, duration, number, size
from notebook_chat.views.safe import excerpt


def _selected(selection: Selection) -> str:
    return dotted(selection.route, f"effort {selection.effort}" if selection.effort else "")


def _user(event: ev.UserMessage) -> str:
    message = event.message
    attached = len(message.attachments) + len(message.images)
    return dotted(message.source, event.later, count(attached, "attachment") if attached else "")


def _reply(event: ev.AssistantMessage) -> str:
    message, first = event.message, event.first_token
    return dotted(
        "" if first is None else f"first token {duration(first)}",
        duration(event.seconds),
        str(Spend.of([event])),
        count(len(message.calls), "call") if message.calls else "",
        "" if message.ending == "end" else f"ended: {message.ending}",
    )


def _header(event: ev.RequestHeader) -> str:
    room = f" of {number(event.budget)}" if event.budget else ""
    left_out = "summarised" if event.summary else "dropped"
    skipped = f"{number(event.skip)} messages {left_out}" if event.skip else ""
    return dotted(
        f"#{event.request} to {event.route}",
        f"about {number(event.estimate)}{room} tokens",
        "for a summary" if event.until else skipped,
    )


def _result(event: ev.ToolResult) -> str:
    message = event.message
    outcome = "error" if message.is_error else size(len(message.text.encode()))
    return dotted(message.tool, outcome, duration(event.seconds))


def _entry(entry: ev.EntryId) -> str:
    return f"turn {entry}" if isinstance(entry, int) else "a %chat line"


def _command(event: ev.CellCommand) -> str:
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
    ev.CellCommand: _command,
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
    ev.UserMessage: _user,
    ev.AssistantMessage: _reply,
    ev.ToolResult: _result,
    ev.ToolStart: attrgetter("tool"),
    ev.AssistantCheckpoint: lambda e: count(len(e.text) + len(e.reasoning), "character"),
    ev.RequestHeader: _header,
    ev.RequestError: lambda e: dotted("retried" if e.retry else "", _first_line(e.text)),
    ev.SummaryReply: lambda e: dotted(e.route, duration(e.seconds), str(Spend.of([e]))),
}


def facts_of(event: ev.Event) -> str:
    """One short line, which quotes no message or attachment."""
    return excerpt(_FACTS[type(event)](event), 240)


CONTENTS: dict[type, Callable[[Any], str]] = {
    **dict.fromkeys(
        (ev.UserMessage, ev.AssistantMessage, ev.ToolResult),
        lambda e: message_text(e.message, FOR_TRAJECTORY),
    ),
    **dict.fromkeys(
        (ev.CellCommand, ev.RequestSystem, ev.HistorySummary, ev.RequestError, ev.SummaryReply),
        attrgetter("text"),
    ),
    ev.ModelLearn: lambda e: msgspec.json.encode(e.facts).decode(),
    ev.RequestTools: lambda e: "\n".join(f"{tool.name}: {tool.description}" for tool in e.tools),
    ev.TurnEnd: lambda e: "\n".join((e.error, *e.notes)).strip(),
    ev.AssistantCheckpoint: lambda e: e.reasoning + e.text,
}


def content_of(event: ev.Event) -> str:
    content = CONTENTS.get(type(event))
    return content(event) if content else ""
