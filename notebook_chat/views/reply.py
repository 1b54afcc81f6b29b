"""A chat cell's lasting output: a pure function of the recorded turn."""

from collections.abc import Iterator, Sequence
from functools import partial

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.images import Blobs
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.turns import Turn, Version
from notebook_chat.views import parts
from notebook_chat.views.events import facts_of
from notebook_chat.views.formatting import Spend, dotted, duration
from notebook_chat.views.safe import excerpt, literal
from notebook_chat.views.style import (
    AMBER,
    GREY,
    RED,
    SMALL,
    author,
    bundle,
    byline,
    chip,
    notes_html,
    pre,
    route_html,
    view,
)

_BREAK = "this cell starts another conversation"
_ROLES = {"pin": "Pinned.", "aside": "An aside: it is not in the conversation."}
_UNANSWERED = "No model answered, so this prompt is not in the conversation."


def reply_bundle(
    blobs: Blobs, turn: Turn, version: Version, *, first: bool = False
) -> dict[str, str]:
    """Returns a finished cell's HTML and text.

    `first` says that the turn opens a conversation other than the notebook's first.
    """
    compared = turn.compared_with(version)
    if len(compared) > 1:
        columns = "".join(_column(blobs, each, each is version) for each in compared)
        html = f'<div style="display:flex;flex-wrap:wrap;gap:16px">{columns}</div>'
        text = "\n\n".join(_column_text(each, each is version) for each in compared)
        if version.status == "stopped" and not version.replies:
            html, text = html + notes_html([_UNANSWERED], AMBER), f"{text}\n\n{_UNANSWERED}"
    elif version.replies:
        html, text = _version_html(blobs, version), _version_text(version)
    elif version.end and not version.end.error:
        html, text = notes_html(version.end.notes, AMBER), "\n".join(version.end.notes)
    else:
        return {}
    if turn.role and version.replies:
        note = _ROLES[turn.role]
        html, text = html + notes_html([note]), f"{text}\n{parts.notes_text([note])}"
    # A reply of format 1 gets no rule: it was saved without one, and strict nbval compares them.
    if first and version.replies and version.format > 1:
        html, text = parts.rule(_BREAK, GREY, "nbc-break") + html, f"[{_BREAK}]\n\n{text}"
    return bundle(html, text)


def erased_bundle(note: str) -> dict[str, str]:
    return bundle(notes_html([note], AMBER), note)


def progress_html(blobs: Blobs, version: Version) -> str:
    """Renders a running version's dividers and finished steps.

    It shows only a few tool calls, because it is drawn again for each one.
    """
    options = parts.RenderOptions(
        partial(parts.picture_html, blobs), max_calls=parts.CALLS_WHILE_RUNNING
    )
    html = "".join(parts.step_html(version, *step, options) for step in _steps(version))
    if version.end is None and version.steps:
        step = next(reversed(version.steps.values()))
        if step.reply is None and step.header:
            by = author(step.header.route, version.routes)
            html += "".join(parts.divider(each.message, by) for each in step.notices.values())
    return view(html) if html else ""


def _steps(version: Version) -> Iterator[tuple[ev.AssistantMessage, Message | None]]:
    """Yields each reply, with the notice that its request held."""
    for reply in version.replies:
        notices = version.steps[reply.step].notices.values()
        # Only a notice from before the reply counts, as later turns log theirs here too.
        yield reply, next((each.message for each in notices if each.seq < reply.seq), None)


def _attached(version: Version) -> list[str]:
    steps = (version.steps[reply.step] for reply in version.replies)
    return [
        caption
        for step in steps
        for event in step.offered
        for caption in (
            *map(parts.attachment_caption, event.message.attachments),
            *map(parts.image_caption, event.message.images),
        )
    ]


def _notes(version: Version) -> list[str]:
    messages = (e.message for e in version.events_to_end() if isinstance(e, ev.MessageEvent))
    return [*parts.masked_notes(messages), *(version.end.notes if version.end else ())]


def _version_html(blobs: Blobs, version: Version, error: str = "") -> str:
    attached = " ".join(map(chip, _attached(version)))
    options = parts.RenderOptions(partial(parts.picture_html, blobs))
    return "".join(
        (
            *(parts.step_html(version, *step, options) for step in _steps(version)),
            notes_html([error], RED) if error else notes_html(parts.status_notes(version), AMBER),
            f'<div style="margin:4px 0">{attached}</div>' if attached else "",
            notes_html(_notes(version)),
            _footer(version),
        )
    )


def footer_of(version: Version) -> ev.Footer:
    if version.start.copied:
        return version.start.copied.footer
    events = version.events_to_end()
    stats = dotted(str(Spend.of(events)), duration(events[-1].time - version.start.time))
    routes = (version.route, *(reply.message.route for reply in version.replies))
    colours = {route: version.routes[route] for route in routes}
    return ev.Footer(stats, _trajectory(events), colours)


def _footer(version: Version) -> str:
    footer = footer_of(version)
    stats = dotted(f"turn {version.start.turn}", footer.figures, "Trajectory")
    return (
        f'<details style="{SMALL};margin:4px 0"><summary style="cursor:pointer">'
        f"{byline(author(version.route, version.routes), stats)}</summary>"
        f"{pre(literal(footer.trajectory), wrap=False)}</details>"
    )


def _trajectory(events: Sequence[ev.TurnEvent]) -> str:
    return "\n".join(
        f"{event.time - events[0].time:6.2f} s  {event.type:<17}  {facts_of(event)}"
        for event in events
        if not isinstance(event, ev.AssistantCheckpoint)
    )


def _version_text(version: Version, error: str = "") -> str:
    blocks = []
    for reply, notice in _steps(version):
        message = reply.message
        blocks += [notice.text if notice else "", message.text]
        blocks.append(parts.notes_text(parts.call_notes(message)))
        blocks.append(parts.notes_text(parts.ending_notes(message)))
    attached = [f"Attached: {caption}" for caption in _attached(version)]
    status = [error] if error else parts.status_notes(version)
    blocks.append(parts.notes_text([*status, *attached, *_notes(version)]))
    return "\n\n".join(filter(None, blocks))


def _error(version: Version) -> str:
    return version.end.error if version.end else ""


def _column(blobs: Blobs, version: Version, chosen: bool) -> str:
    name = route_html(author(version.route, version.routes))
    note = chip("✓ kept") if chosen and version.replies else ""
    return (
        '<div class=nbc-answer style="flex:1 1 220px;min-width:0">'
        f'<div style="margin:0 0 6px;min-height:24px">{name} {note}</div>'
        f"{_version_html(blobs, version, _error(version))}</div>"
    )


def _column_text(version: Version, chosen: bool) -> str:
    note = " (in the conversation)" if chosen and version.replies else ""
    return f"## {excerpt(version.route)}{note}\n\n{_version_text(version, _error(version))}"
