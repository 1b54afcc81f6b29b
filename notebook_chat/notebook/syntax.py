"""What a cell's text and id say: a `%%chat` prompt, `%chat` lines, and whether the id lasts."""

import re
from typing import NamedTuple

from notebook_chat.conversation.events import LINK
from notebook_chat.text.plain import text_digest

_COMMENTS = r"(?:[ \t]*(?:#.*|\r)?\n)*"
_CHAT_CELL = re.compile(rf"{_COMMENTS}[^\S\n]*%%chat(?!\S)(.*)\n?")
_WRAPPERS = re.compile(rf"(?:{_COMMENTS}[ \t]*%%(?:time|timeit|capture|prun)(?!\S).*\n)*")
_LINE = re.compile(r"(?m)^%chat[ \t]+(new|open|system|forget|compact)(?!\S)(.*)")

LONGEST_CODE = 110_000  # the plugin sends no more of a cell that is not a chat cell


class MagicLine(NamedTuple):
    kind: str  # of the entry that it makes
    name: str
    rest: str


def source_digest(source: str) -> str:
    return text_digest(source.replace("\r\n", "\n").strip()[: LONGEST_CODE // 4])


def split_chat_cell(source: str) -> tuple[str, str] | None:
    """The options and the body of a `%%chat` cell, which may begin with comments."""
    found = _CHAT_CELL.match(source)
    return (found[1].strip(), source[found.end() :]) if found else None


def split_wrapped_chat_cell(source: str) -> tuple[str, str] | None:
    """The same, also under `%%time` or the like."""
    return split_chat_cell(_WRAPPERS.sub("", source, count=1)) if "%%chat" in source else None


def prompt_in(body: str) -> str:
    return re.sub(r"\A(?:[ \t]*\n)+", "", body.replace("\r\n", "\n")).rstrip("\n")


def is_chat_only(source: str) -> bool:
    """Whether it is a chat cell, or has nothing but `%chat` lines and comments."""
    if "%chat" not in source:
        return False
    lines = (line for line in map(str.strip, source.splitlines()) if line and line[0] != "#")
    return bool(split_wrapped_chat_cell(source)) or all(re.match(r"%chat\b", n) for n in lines)


def shows_conversation(source: str) -> bool:
    """Whether it has a `%chat` line whose output quotes turns."""
    line = r"(?m)^[^\S\n]*%chat(?:[ \t]+(?:trajectory|request|preview|sessions)\b|[ \t\r]*(?:#|$))"
    return re.search(line, source) is not None


def may_hold_text(source: str) -> bool:
    """Whether a line that looks like a magic may be in a string, or another magic's body."""
    return source.lstrip().startswith("%%") or '"""' in source or "'''" in source


def magic_lines(source: str) -> list[MagicLine]:
    """The lines that shape the conversation, and that are sure to do so when the cell runs."""
    if "%chat" not in source or may_hold_text(source):
        return []
    lines = (
        MagicLine(LINK if name in ("new", "open") else name, name, rest.strip())
        for name, rest in _LINE.findall(re.sub(r"\\\r?\n", " ", source))
    )
    return [line for line in lines if line.rest or line.name not in ("system", "open")]


def unquoted(text: str) -> str:
    """The text of a `%chat system` line."""
    quoted = text[0] in "\"'" and text.find(text[0], 1) == len(text) - 1
    return text[1:-1] if quoted else text


def has_magic(source: str, kind: str) -> bool:
    """Whether a cell has a magic that makes this kind of entry, at any depth."""
    magics = {"turn": "%%chat", LINK: r"%chat\s+(new|open)"}
    magic = magics.get(kind, rf"%chat\s+{re.escape(kind)}")
    return re.search(rf"(?m)^[^\S\n]*{magic}(?!\S)", source) is not None


FLEETING = "~"  # marks an id that no notebook file lists


def is_lasting(cell_id: str) -> bool:
    return bool(cell_id) and not cell_id.startswith(FLEETING)
