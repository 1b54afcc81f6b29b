"""One request as it was sent, and what was left out of it."""

import re
from collections.abc import Iterator, Sequence

import msgspec

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.history import listed_by
from notebook_chat.conversation.log import Log
from notebook_chat.errors import ChatError
from notebook_chat.prompt.build import rebuild
from notebook_chat.prompt.rebind import clipped_in, images_left_out
from notebook_chat.text.wording import count, some
from notebook_chat.views.formatting import dotted, number, size
from notebook_chat.views.highlight import highlighted
from notebook_chat.views.safe import excerpt
from notebook_chat.views.style import AMBER, SMALL, author, byline, notes_html, pre, view

_BASE64 = re.compile(r'(?<=[",])([A-Za-z0-9+/_-]{24})[A-Za-z0-9+/_=-]{200,}')
_ESCAPE = re.compile(r"\\.")
_HALF = 20_000  # characters shown from each end of a long body


def inspector_html(log: Log, request_number: int) -> str:
    headers = log.contents.headers
    known = 1 <= request_number <= len(headers)
    heading = heading_html(log.contents, headers[request_number - 1]) if known else ""
    try:
        body = rebuild(log, request_number)
        omissions = list(_omissions(log.contents, headers[request_number - 1], body))
    except ChatError as error:
        return view(heading + notes_html([str(error)], AMBER))
    notes = notes_html(omissions, AMBER) or notes_html(["Nothing was left out."])
    return view(heading + notes + body_html(indented(body)))


def heading_html(contents: LogContents, header: ev.RequestHeader) -> str:
    room = f" of {number(header.budget)}" if header.budget else ""
    facts = dotted(
        excerpt(header.protocol),
        "for a summary" if header.until else "",
        f"about {number(header.estimate)}{room} tokens",
        f"output limit {number(header.max_output)}",
        f"effort {excerpt(header.effort)}" if header.effort else "",
    )
    return (
        f'<div style="{SMALL};margin:0 0 4px"><b>Request {header.request}</b> · '
        f"{byline(author(header.route, contents.routes), facts)}</div>"
    )


def indented(body: bytes) -> str:
    return msgspec.json.format(body).decode()


def body_html(text: str) -> str:
    text = _BASE64.sub(lambda run: f"{run[1]}… ({size(len(run[0]))} of base64)", text)
    if len(text) > 2 * _HALF:
        gap = f"… {len(text) - 2 * _HALF:,} characters are not shown here …"
        text = f"{text[:_HALF]}\n\n{gap}\n\n{text[-_HALF:]}"
    # A prompt is one long string. It reads better with a real line break after each escaped one.
    lines = _ESCAPE.sub(lambda sign: sign[0] + "\n" * (sign[0] == r"\n"), highlighted(text, "json"))
    return f'<div style="max-height:420px;overflow:auto">{pre(lines)}</div>'


def _omissions(contents: LogContents, header: ev.RequestHeader, body: bytes) -> Iterator[str]:
    listed = listed_by(contents, header)
    if header.until:
        piece = _turns(contents, listed[header.skip : header.until])
        yield f"This asks for a summary of {piece}, and holds no other turn."
        return
    sent = listed[header.skip :]
    if header.skip:
        fate = "Summarised" if header.summary else "Dropped"
        yield f"{fate}: {_turns(contents, listed[: header.skip])}."
    if images := images_left_out(sent, header.facts):
        yield f"Images left out: {some((excerpt(image.name) for image in images), 8)}."
    if clipped := clipped_in(sent, header.clip, header.facts):
        yield f"Clipped to about {number(header.clip)} tokens: {some(map(excerpt, clipped), 8)}."
    thoughts = [e for e in sent if e.message.reasoning or e.message.state]
    if foreign := [e for e in thoughts if e.message.route != header.route]:
        yield f"Reasoning by other routes is left out: {_turns(contents, foreign)}."
    own = (e for e in thoughts if e.message.route == header.route)
    if withheld := [event for event in own if not _sent_back(event, body)]:
        yield f"This route's own reasoning is not sent back: {_turns(contents, withheld)}."


def _sent_back(event: ev.MessageEvent, body: bytes) -> bool:
    """Each protocol has its own rules for this, so the body is the judge."""
    state = msgspec.json.encode(event.message.state)
    signatures = re.findall(rb'"[\w+/=-]{32,}"', state)
    marks = signatures or [msgspec.json.encode(event.message.reasoning)]
    return any(mark in body for mark in marks)


def _turns(contents: LogContents, events: Sequence[ev.MessageEvent]) -> str:
    numbers = list(dict.fromkeys(str(contents.versions[e.version].start.turn) for e in events))
    if len(numbers) > 8:
        return f"{count(len(numbers), 'turn')}, from turn {numbers[0]} to turn {numbers[-1]}"
    return f"turn{'s' * (len(numbers) != 1)} {', '.join(numbers)}"
