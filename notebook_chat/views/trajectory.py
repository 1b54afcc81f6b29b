"""The Trajectory view: every event of the log, described in a line and grouped by turn."""

from collections.abc import Sequence

from msgspec.structs import replace

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.turns import Version
from notebook_chat.views.events import content_of, facts_of, is_error, route_of, version_of
from notebook_chat.views.formatting import Spend, dotted, duration
from notebook_chat.views.safe import escape, excerpt, label, printable
from notebook_chat.views.style import (
    GREY,
    RED,
    RULE,
    SMALL,
    author,
    byline,
    muted,
    snapshot_bundle,
    verbatim,
    view,
)

_LONGEST_CONTENT = 2000
_EXCERPT = 120
_SNAPSHOT_EVENTS = 100


def _groups(
    contents: LogContents, events: Sequence[ev.Event]
) -> list[tuple[Version | None, list[ev.Event]]]:
    """Groups events by version, which also separates the interleaved ones of a comparison."""
    groups: list[tuple[Version | None, list[ev.Event]]] = []
    running: dict[Version, list[ev.Event]] = {}
    for event in events:
        version = version_of(contents, event)
        running = {v: g for v, g in running.items() if v.end is None or event.seq <= v.end.seq}
        if version in running:
            running[version].append(event)
        elif version is None and running:
            next(reversed(running.values())).append(event)  # such as the summary that it needed
        elif groups and groups[-1][0] is version:
            groups[-1][1].append(event)
        else:
            groups.append((version, [event]))
            if version:
                running[version] = groups[-1][1]
    return groups


def _heading(contents: LogContents, version: Version) -> tuple[str, str]:
    turn = contents.turns[version.start.turn]
    again = f", run {turn.versions.index(version) + 1}" if turn.versions[1:] else ""
    stats = dotted(version.status, str(Spend.of(version.events)), duration(_length(version)))
    return f"Turn {turn.number}{again}", stats


def _length(version: Version) -> float:
    return (version.end or version.events[-1]).time - version.start.time


def _step(event: ev.Event) -> str:
    return f"step {event.step}" if isinstance(event, ev.StepEvent) and event.step else ""


def trajectory_html(contents: LogContents, events: Sequence[ev.Event]) -> str:
    pieces = []
    for version, group in _groups(contents, events):
        heading = ""
        if version:
            title, stats = _heading(contents, version)
            by = author(version.route, contents.routes)
            heading = f"<div><b>{title}</b> · {byline(by, stats)}</div>"
        firsts = {_step(event): event for event in reversed(group)}
        rows = "".join(
            _row(contents, version, event, _step(event) if firsts[_step(event)] is event else "")
            for event in group
        )
        pieces.append(f'<div style="{SMALL};border-top:{RULE};padding:4px 0">{heading}{rows}</div>')
    return view("".join(pieces) or muted("No events match."))


def _row(contents: LogContents, version: Version | None, event: ev.Event, step: str) -> str:
    content = content_of(event)
    words = dotted(escape(facts_of(event)), "" if _is_quoted(event) else label(content, _EXCERPT))
    tone = f"color:{RED}" if is_error(event) else "" if content else "opacity:.7"
    timeline = _timeline(version, event, route_of(contents, event)) if version else ""
    cells = (
        f'<span style="flex:0 0 44px;opacity:.7">{step}</span>'
        f'<span style="flex:0 0 132px;{tone}">{event.type}</span>'
        '<span style="flex:1;width:0;overflow:hidden;text-overflow:ellipsis;'
        f'white-space:nowrap;{tone}">{words}</span>'
        f'<span style="flex:0 0 16%;display:flex;height:6px">{timeline}</span>'
    )
    style = "display:flex;align-items:center;gap:8px"
    if not content:
        return f'<div class=nbc-event style="{style}">{cells}</div>'
    return (
        f'<details><summary class=nbc-event style="{style};cursor:pointer">{cells}</summary>'
        f'<div style="margin:2px 0 0 52px">{muted(escape(facts_of(event)))}'
        f"{verbatim(content, _LONGEST_CONTENT)}</div></details>"
    )


def _is_quoted(event: ev.Event) -> bool:
    """Whether an event's facts already give the opening of its text."""
    return isinstance(event, ev.RequestError) or (
        isinstance(event, ev.TurnEnd) and bool(event.error)
    )


def _timeline(version: Version, event: ev.Event, route: str) -> str:
    """Draws where the event falls in its turn. The wait for a first token is pale."""
    length, end = _length(version), event.time - version.start.time
    if not 0 <= end <= length or not length:
        return ""
    by_model = isinstance(event, ev.AssistantMessage | ev.SummaryReply)
    taken = min(getattr(event, "seconds", 0.0), end)
    waited = min(event.first_token or 0.0, taken) if isinstance(event, ev.AssistantMessage) else 0
    colour = author(route, version.routes).colour if by_model else GREY
    spans = (
        (end - taken, ""),
        (waited, f";background:{colour}55"),
        (taken - waited, f";background:{colour};min-width:2px"),
    )
    return "".join(
        f'<span style="width:{100 * seconds / length:.0f}%{paint}"></span>'
        for seconds, paint in spans
        if seconds > 0 or "min-width" in paint
    )


def trajectory_text(contents: LogContents, events: Sequence[ev.Event]) -> str:
    lines = []
    for version, group in _groups(contents, events):
        if version:
            title, stats = _heading(contents, version)
            lines.append(dotted(title, excerpt(version.route), stats))
        for event in group:
            content = "" if _is_quoted(event) else excerpt(content_of(event), 2 * _EXCERPT)
            words = dotted(facts_of(event), content)
            lines.append(f"{event.seq:>5}  {_step(event):<7}  {event.type:<20}  {words}".rstrip())
    return printable("\n".join(lines) or "No events match.")


def trajectory_snapshot(contents: LogContents, *, whole: bool) -> dict[str, str]:
    """Returns Trajectory as static output: the newest events, or with `whole` all of them."""
    start = 0 if whole else max(len(contents.events) - _SNAPSHOT_EVENTS, 0)
    events = list(map(_without_attached_text, contents.events[start:]))
    return snapshot_bundle(
        trajectory_html(contents, events), trajectory_text(contents, events), start, "events"
    )


def _without_attached_text(event: ev.Event) -> ev.Event:
    if not isinstance(event, ev.UserMessage):
        return event
    named = tuple(replace(each, text="") for each in event.message.attachments)
    return replace(event, message=replace(event.message, attachments=named))
