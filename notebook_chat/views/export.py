"""The conversation as a file: Markdown, one HTML page, or OpenAI-style messages."""

import html
import os
import re
import sys
from collections.abc import Iterator
from functools import partial
from itertools import chain, groupby
from pathlib import Path

import msgspec

from notebook_chat.agent.conversation import Conversation
from notebook_chat.client.protocols import encode
from notebook_chat.client.request import Request
from notebook_chat.conversation.erasures import Export, name_of
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.files import replace_file
from notebook_chat.conversation.messages import Message
from notebook_chat.errors import ChatError
from notebook_chat.prompt.rebind import Clipping, rebind
from notebook_chat.text.wording import count
from notebook_chat.views import parts
from notebook_chat.views.chat import turns_html
from notebook_chat.views.formatting import Spend, dotted
from notebook_chat.views.inert import fenced, inert_markdown, inert_text
from notebook_chat.views.safe import escape, literal, printable
from notebook_chat.views.style import STYLESHEET, muted
from notebook_chat.views.tex import mathml

_MATH = re.compile(r"<span class=nbc-math>\\([([])([^<]*)\\[])]</span>")
_HEAD = """<!doctype html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
:root{color-scheme:light dark;--jp-content-font-size1:15px}
body{max-width:820px;margin:0 auto;padding:24px 16px}
h1{font-size:20px;margin:0}
math{font-size:1.1em}
math[display=block]{margin:.4em 0 1em}
mtable[columnspacing] mtd{padding:.5ex 0}
mtd[columnalign=right]{text-align:right;text-align:-webkit-right}
mtd[columnalign=left]{text-align:left;text-align:-webkit-left}
menclose[notation=box]{border:1px solid;padding:.3em}
menclose[notation$=strike]{background:linear-gradient(to top left,#0000 44%,#d54 50%,#0000 56%)}
</style>"""


def export(conversation: Conversation, path: Path) -> None:
    """Writes the conversation to `path`, in the format that its suffix names."""
    write = {".md": _markdown, ".html": _page, ".json": _messages}.get(path.suffix.lower())
    if write is None:
        raise ChatError(f"Cannot export to {path}: the name must end in .md, .html or .json.")
    try:
        target = Path(os.path.realpath(path))
        if target in conversation.log.paths:
            raise ChatError(f"{path} is this conversation's log. Export under another name.")
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise ChatError(f"{path} is not a file that can be written. Export under another name.")
        data = write(conversation).encode()
        _record_export(conversation, target, earlier=True)  # first, as a kill may leave either file
        replace_file(target, data)
        _record_export(conversation, target, earlier=False)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise ChatError(f"Cannot write {path}: {reason}.\nExport to another place.") from None


def _record_export(conversation: Conversation, path: Path, *, earlier: bool) -> None:
    """Records the file's turns for a purge to name it; with `earlier`, its old ones too."""
    if os.access(path.parent, os.W_OK) and not conversation.workspace.settings.offline:
        log = conversation.log
        before = (e.versions for e in log.ledger.exports() if earlier and e.path == str(path))
        versions = frozenset(map(name_of, conversation.sync_history().versions)).union(*before)
        log.ledger.note_export(Export(str(path), log.start.origin, versions))


def _page(conversation: Conversation) -> str:
    log, history = conversation.log, conversation.sync_history()
    whole = parts.RenderOptions(partial(parts.picture_html, log.blobs), sys.maxsize, sys.maxsize)
    turns = turns_html(log, history, slice(None), frozenset(), None, whole)
    turns = _MATH.sub(lambda math: mathml(html.unescape(math[2]), display=math[1] == "["), turns)
    spend = Spend.of(chain.from_iterable(version.events for version in history.versions))
    about = muted(escape(dotted(count(len(history.versions), "turn"), str(spend))))
    title = literal(log.path.stem)
    return (
        f"{_HEAD}\n{STYLESHEET}\n<title>{title}</title>\n"
        f"<main class=nbc><h1>{title}</h1>{about}\n{turns}</main>\n"
    )


def _markdown(conversation: Conversation) -> str:
    history = conversation.sync_history()
    blocks = [f"# {inert_text(conversation.path.stem)}"]
    if history.system:
        blocks += ["## System prompt", inert_markdown(history.system)]
    for version, passage in zip(history.versions, history.passages, strict=True):
        blocks.append(f"## Turn {version.start.turn}")
        for event in passage:
            blocks += _message_blocks(event.message)
        masked = parts.masked_notes(event.message for event in passage)
        blocks += map(_note_markdown, parts.status_notes(version) + masked)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _note_markdown(note: str) -> str:
    return f"*{inert_text(note)}*"


def _message_blocks(message: Message) -> Iterator[str]:
    if message.source == "notice":
        # Its brackets can stay as they are, since no address follows them.
        yield f"> [{inert_text(message.text.strip('[]'))}]"
    elif message.role == "tool":
        yield f"**{'Error from' if message.is_error else 'Result of'} {inert_text(message.tool)}**"
        yield fenced(message.text)
    else:
        author = message.route or ("Hook" if message.source == "hook" else "User")
        yield f"**{inert_text(author)}**"
        if message.reasoning.strip():
            reasoning = inert_markdown(message.reasoning)
            yield f"<details><summary>Reasoning</summary>\n\n{reasoning}\n\n</details>"
        yield inert_markdown(message.text)
    for call in message.calls:
        yield f"**Call to {inert_text(call.name)}**"
        yield fenced(*parts.call_source(call))
    images = [f"Image: {parts.image_caption(image)}" for image in message.images]
    notes = parts.attachment_notes(message) + images + parts.ending_notes(message)
    yield from map(_note_markdown, notes)


def _messages(conversation: Conversation) -> str:
    """Returns as JSON what a new model would be sent, but with each notice as its own message."""
    history, facts = conversation.sync_history(), ModelFacts(max_image_bytes=sys.maxsize)
    messages: list[Message] = []
    events = chain.from_iterable(history.passages)
    for _, group in groupby(events, lambda event: event.message.source == "notice"):
        run = list(group)
        bound = rebind(
            run, "", facts, Clipping(0, {event.version for event in run}), lambda position: False
        )
        # The prompt that rebinding adds after a last reply is dropped, as nobody wrote it.
        messages += bound[:-1] if run[-1].message.role == "assistant" else bound
    request = Request(
        protocol="openai-chat",
        dialect="",
        model="",
        facts=facts,
        system=history.system,
        messages=messages,
        max_output=1,
        read_image=conversation.log.blobs.read,
    )
    listed = msgspec.json.decode(encode(request)).get("messages", [])
    return printable(msgspec.json.format(msgspec.json.encode(listed)).decode()) + "\n"
