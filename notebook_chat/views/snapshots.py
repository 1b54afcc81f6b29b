"""Chat and Trajectory as static output, for wherever their widget is not alive."""

from msgspec.structs import replace

from notebook_chat.agent.conversation import Conversation
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.events import Event, UserMessage
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.transcript import FOR_CHAT, message_text
from notebook_chat.views.chat import turns_html
from notebook_chat.views.parts import Medium, image_caption
from notebook_chat.views.safe import printable
from notebook_chat.views.style import chip, notes_html, view
from notebook_chat.views.trajectory import trajectory_html, trajectory_text

Bundle = dict[str, str]
_MOST_TURNS = 10
_MOST_EVENTS = 100


def chat_snapshot(conversation: Conversation, *, whole: bool) -> Bundle:
    history = conversation.sync_history()
    start = 0 if whole else max(len(history.versions) - _MOST_TURNS, 0)
    medium = Medium(lambda image: chip(image_caption(image)), names_attachments=True)
    html = turns_html(conversation.log, history, slice(start, None), set(), None, medium)
    said = (event.message for passage in history.passages[start:] for event in passage)
    text = "\n\n".join(map(_spoken, said)) or "No turns yet. Start a cell with %%chat."
    return _snapshot(view(html), printable(text), start, "turns")


def trajectory_snapshot(contents: LogContents, *, whole: bool) -> Bundle:
    start = 0 if whole else max(len(contents.events) - _MOST_EVENTS, 0)
    events = list(map(_without_attached_text, contents.events[start:]))
    return _snapshot(
        trajectory_html(contents, events), trajectory_text(contents, events), start, "events"
    )


def _without_attached_text(event: Event) -> Event:
    if not isinstance(event, UserMessage):
        return event
    named = tuple(replace(each, text="") for each in event.message.attachments)
    return replace(event, message=replace(event.message, attachments=named))


def _spoken(message: Message) -> str:
    if message.source == "notice":
        return message.text
    speaker, text = message.route or message.tool or message.role, message_text(message, FOR_CHAT)
    return f"{speaker}: {text}" if text else f"{speaker}:"


def _snapshot(html: str, text: str, left_out: int, noun: str) -> Bundle:
    notes = [f"Run this cell to see the earlier {noun} too."] if left_out else []
    return {
        "text/html": f"<div class=nbc-still>{notes_html(notes)}{html}</div>",
        "text/plain": "\n".join([*notes, text]),
    }
