"""The effort that a request's body asks for, whichever protocol wrote it."""

import re
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from notebook_chat.client.request import Json, Request
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.routes import EFFORTS

_CONTENT = ("messages", "input", "contents", "tools", "toolConfig")
_LEVEL = rf'(?i)"(?:\w*effort|thinkingLevel|think)":"({"|".join(EFFORTS)})"'
_OFF = r'"type":"disabled"|"thinkingBudget":0|"think":false'


def options_in(body: bytes) -> str:
    """A body's JSON without its messages and tools, which may hold any field's name."""
    fields = msgspec.json.decode(body or b"{}", type=Json)
    return msgspec.json.encode({k: v for k, v in fields.items() if k not in _CONTENT}).decode()


def level_in(options: str) -> str:
    """The level that the options name. Empty for a budget of tokens, or no effort."""
    if level := re.search(_LEVEL, options):
        return level[1].lower()
    return "none" if re.search(_OFF, options) else ""


def effort_note(route: str, request: Request, encode: Callable[[Request], bytes]) -> str:
    """A line for the user if the request goes with another effort than was asked for."""
    wanted, facts = request.effort, request.facts
    if not wanted or (wanted == "none" and facts.reasoning is False):
        return ""
    if facts.reasoning is False:
        return f"{route} takes no effort, so none was sent."
    if facts.thinking == "switch" and wanted != "none":
        return f"{route} has no levels of effort, so it thought as it does by default."
    short = replace(request, system="", messages=[Message("user", ".")], tools=())
    sent = level_in(options_in(encode(short)))
    if sent in ("", wanted):
        return ""
    return f"{route} does not take the effort {wanted}, so it was sent the nearest: {sent}."
