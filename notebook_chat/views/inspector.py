"""Views of one request: as it was sent, with what was left out of it, or as it would be sent."""

import re
from collections.abc import Iterator, Sequence

import msgspec

from notebook_chat.agent.preview import RequestPreview
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.history import listed_by
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import LONGEST_RESULT
from notebook_chat.conversation.transcript import FOR_PREVIEW, message_text
from notebook_chat.errors import ChatError
from notebook_chat.prompt.build import Selected, rebuild
from notebook_chat.prompt.fit import selection_notes, turn_list
from notebook_chat.prompt.rebind import clipped_in, images_left_out
from notebook_chat.text.plain import shortened
from notebook_chat.text.wording import count, some
from notebook_chat.views.formatting import dotted, estimate, number, size
from notebook_chat.views.highlight import highlighted
from notebook_chat.views.safe import escape, excerpt
from notebook_chat.views.style import (
    AMBER,
    SMALL,
    Author,
    author,
    bundle,
    byline,
    fold,
    muted,
    notes_html,
    pre,
    verbatim,
    view,
)

_BASE64 = re.compile(r'(?<=[",])([A-Za-z0-9+/_-]{24})[A-Za-z0-9+/_=-]{200,}')
_ESCAPE = re.compile(r"\\.")
_MOST_PREVIEWED = 40
_HALF = 20_000  # characters shown from each end of a long body


def inspector_html(log: Log, request_number: int) -> str:
    headers = log.contents.headers
    known = 1 <= request_number <= len(headers)
    heading = _request_heading(log.contents, headers[request_number - 1]) if known else ""
    try:
        body = rebuild(log, request_number)
        omissions = list(_omissions(log.contents, headers[request_number - 1], body))
    except ChatError as error:
        return view(heading + notes_html([str(error)], AMBER))
    notes = notes_html(omissions, AMBER) or notes_html(["Nothing was left out."])
    return view(heading + notes + _body_html(msgspec.json.format(body).decode()))


def _request_heading(contents: LogContents, header: ev.RequestHeader) -> str:
    facts = dotted(
        excerpt(header.protocol),
        "for a summary" if header.until else "",
        estimate(header.estimate, header.budget),
        f"output limit {number(header.max_output)}" if header.max_output else "",
        f"effort {excerpt(header.effort)}" if header.effort else "",
    )
    return _heading(f"Request {header.request}", author(header.route, contents.routes), facts)


def _heading(title: str, by: Author, facts: str) -> str:
    return f'<div style="{SMALL};margin:0 0 4px"><b>{title}</b> · {byline(by, facts)}</div>'


def _body_html(text: str) -> str:
    text = _BASE64.sub(lambda run: f"{run[1]}… ({size(len(run[0]))} of base64)", text)
    if len(text) > 2 * _HALF:
        gap = f"… {len(text) - 2 * _HALF:,} characters are not shown here …"
        text = f"{text[:_HALF]}\n\n{gap}\n\n{text[-_HALF:]}"
    # A real line break follows each escaped one, or a prompt would be one long line.
    lines = _ESCAPE.sub(lambda sign: sign[0] + "\n" * (sign[0] == r"\n"), highlighted(text, "json"))
    return f'<div style="max-height:420px;overflow:auto">{pre(lines)}</div>'


def _omissions(contents: LogContents, header: ev.RequestHeader, body: bytes) -> Iterator[str]:
    """Yields a note for each thing in history that the request did not hold whole."""
    listed = listed_by(contents, header)
    if header.until:
        piece = _turns(contents, listed[header.skip : header.until])
        yield f"This asks for a summary of {piece}, and holds no other turn."
        return
    selected = Selected.by(contents, header, listed)
    sent = selected.sent()
    if header.skip:
        treatment = "Summarised" if header.summary else "Dropped"
        yield f"{treatment}: {_turns(contents, listed[: header.skip])}."
    yield from filter(None, selection_notes(contents, selected).values())
    if images := images_left_out(sent, header.facts):
        yield f"Images left out: {some((excerpt(image.name) for image in images), 8)}."
    if clipped := clipped_in(sent, selected.clipping, header.facts):
        size_to = f" to at most {number(header.clip)} tokens" if header.clip else ""
        yield f"Clipped{size_to}: {some(map(excerpt, clipped), 8)}."
    if header.calls_as_text:
        yield "Earlier tool calls and their results went as text."
    reasoned = [e for e in sent if e.message.reasoning or e.message.state]
    if foreign := [e for e in reasoned if e.message.route != header.route]:
        yield f"Reasoning by other routes is left out: {_turns(contents, foreign)}."
    own = (e for e in reasoned if e.message.route == header.route)
    if withheld := [event for event in own if not _sent_back(event, body)]:
        yield f"This route's own reasoning is not sent back: {_turns(contents, withheld)}."


def _sent_back(event: ev.MessageEvent, body: bytes) -> bool:
    """Whether a reply's reasoning is in the body.

    It looks there, as each protocol has its rules.
    """
    state = msgspec.json.encode(event.message.state)
    signatures = re.findall(rb'"[\w+/=-]{32,}"', state)
    traces = signatures or [msgspec.json.encode(event.message.reasoning)]
    return any(trace in body for trace in traces)


def _turns(contents: LogContents, events: Sequence[ev.MessageEvent]) -> str:
    return turn_list(contents, (event.version for event in events))


def request_bundle(contents: LogContents, header: ev.RequestHeader, body: bytes) -> dict[str, str]:
    text = msgspec.json.format(body).decode()
    return bundle(_request_heading(contents, header) + _body_html(text), text)


def preview_bundle(preview: RequestPreview) -> dict[str, str]:
    draft, (system, messages) = preview.draft, preview.request()
    facts = dotted(
        count(len(messages), "message"),
        estimate(preview.fit.estimate, draft.room),
        "nothing was sent",
    )
    notes = preview.notes()
    shown = [("system", system)] if system else []
    if hidden := len(messages[:-_MOST_PREVIEWED]):
        notes.append(f"The request also holds {count(hidden, 'earlier message')}, not shown here.")
    shown += [(each.role, message_text(each, FOR_PREVIEW)) for each in messages[-_MOST_PREVIEWED:]]

    folded = (
        fold(f"<b>{role}</b> · {escape(excerpt(text, 80))}", verbatim(text, LONGEST_RESULT))
        for role, text in shown[:-1]
    )
    role, text = shown[-1]
    heading = _heading("Next request", author(draft.route, preview.contents.routes), facts)
    return bundle(
        f"{heading}{notes_html(notes)}{''.join(folded)}"
        f"{muted(f'<b>{role}</b>')}{verbatim(text, LONGEST_RESULT)}",
        dotted(f"Next request to {draft.route}", facts),
        *notes,
        *(f"\n{role}:\n{shortened(text, LONGEST_RESULT)}" for role, text in shown),
    )
