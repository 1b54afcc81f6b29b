"""What a cell's text and id say: a `%%chat` prompt, `%chat` lines, and whether the id lasts."""

import keyword
import re
from itertools import pairwise
from typing import NamedTuple

from notebook_chat.conversation.events import LINK, Role
from notebook_chat.notebook.grammar import flags_in, is_placeholder, move_prompt
from notebook_chat.text.plain import text_digest

# A chat cell is defined here, and for the plugin in frontend/static/chat-cell.js: a `%%chat` line
# with nothing above it but blank lines, comments, and wrappers (cell magics that run their body).
_INDENT = r"[^\S\n]*"
_WRAPPER = r"%%(?:time|timeit|capture|prun)(?!\S)"
_CHAT_MAGIC = r"%%chat(?!\S)"
_CHAT_CELL = re.compile(
    rf"(?:{_INDENT}(?:#.*|(?P<wrapper>{_WRAPPER}).*)?\n)*{_INDENT}{_CHAT_MAGIC}(?P<options>.*)\n?"
)
_LINE = re.compile(r"(?m)^%chat[ \t]+(new|open|system|forget|compact)(?!\S)(.*)")

LONGEST_CODE = 110_000  # the plugin sends no more of a cell that is not a chat cell


class ChatCell(NamedTuple):
    """The parts of a chat cell's text."""

    options: str
    body: str
    wrapped: bool  # it stands under `%%time` or the like

    @property
    def is_system(self) -> bool:
        """Whether its body is a system prompt, and no question."""
        return "--system" in flags_in(self.options)

    @property
    def is_turn(self) -> bool:
        return {"--system", "--each"}.isdisjoint(flags_in(self.options))

    @property
    def role(self) -> Role:
        flags = flags_in(self.options)
        return "aside" if "--aside" in flags else "pin" if "--pin" in flags else ""


class MagicLine(NamedTuple):
    """A `%chat` line that shapes the conversation."""

    kind: str  # of the entry that it makes
    name: str
    rest: str  # for `system`, its text


def source_digest(source: str) -> str:
    """A digest of a cell's text, the same from the plugin as from the file."""
    return text_digest(source.replace("\r\n", "\n").strip()[: LONGEST_CODE // 4])


def parse_chat_cell(source: str) -> ChatCell | None:
    """The parts of a chat cell, or None for any other. Every test for a chat cell uses this."""
    found = _CHAT_CELL.match(source) if "%%chat" in source else None
    if found is None:
        return None
    options, body = move_prompt(found["options"].strip(), source[found.end() :])
    return ChatCell(options, body, bool(found["wrapper"]))


def split_chat_cell(source: str) -> tuple[str, str] | None:
    """The options and body of a chat cell with no wrapper. IPython runs a wrapper's body itself."""
    cell = parse_chat_cell(source)
    return (cell.options, cell.body) if cell and not cell.wrapped else None


def prompt_in(body: str) -> str:
    """The prompt in a chat cell's body, without the blank lines around it."""
    return re.sub(r"\A(?:[ \t]*\n)+", "", body.replace("\r\n", "\n")).rstrip("\n")


def is_chat_only(source: str) -> bool:
    """Whether it is a chat cell, or has nothing but `%chat` lines and comments."""
    if "%chat" not in source:
        return False
    lines = (line for line in map(str.strip, source.splitlines()) if line and line[0] != "#")
    return bool(parse_chat_cell(source)) or all(re.match(r"%chat\b", n) for n in lines)


def shows_conversation(source: str) -> bool:
    """Whether it has a `%chat` line whose output quotes turns."""
    line = r"(?m)^[^\S\n]*%chat(?:[ \t]+(?:trajectory|request|preview|sessions)\b|[ \t\r]*(?:#|$))"
    return re.search(line, source) is not None


def may_hold_text(source: str) -> bool:
    """Whether a line that looks like a magic may be in a string, or another magic's body."""
    return source.lstrip().startswith("%%") or '"""' in source or "'''" in source


def misplaced_prompt(source: str) -> str:
    """What to tell of a cell that is meant to ask a model and cannot. Nothing for any other."""
    if re.search(rf"(?m)^{_CHAT_MAGIC}", source):
        return "%%chat must be the first line of its cell.\nGive the lines above it a cell."
    joined = re.sub(r"\\\r?\n", " ", source)
    lines = [line for line in map(str.strip, joined.splitlines()) if line and line[0] != "#"]
    below = next((line for line in lines if not re.match(r"%chat(?!\S)", line)), "")
    if (
        below
        and below != lines[0]
        and (_is_prose(below) or (lines[0], below[-1]) == ("%chat", "?"))
    ):
        return (
            "%chat runs a command, and asks no model.\n"
            "To ask, start a cell with %%chat, with two % signs, and write the prompt below it."
        )
    return ""


def _is_prose(line: str) -> bool:
    """Whether it is a question, or starts with words that no Python could."""
    if line[0] in "%!":
        return False
    if "#" not in line and line.endswith(("?", "？")):
        return " " in line or not line.isascii()
    words = re.split(r"[^\w ]", line)[0].split()
    names = [not keyword.iskeyword(word) and word not in ("match", "type") for word in words]
    return any(map(all, pairwise(names)))


def magic_lines(source: str) -> list[MagicLine]:
    """The lines that shape the conversation, and that are sure to do so when the cell runs."""
    if "--system" in source and (cell := parse_chat_cell(source)) and cell.is_system:
        return [MagicLine("system", "system", prompt_in(cell.body))]
    if "%chat" not in source or may_hold_text(source):
        return []
    lines = (
        MagicLine(LINK if name in ("new", "open") else name, name, rest.strip())
        for name, rest in _LINE.findall(re.sub(r"\\\r?\n", " ", source))
    )
    return [
        line._replace(rest=unquoted(line.rest)) if line.name == "system" else line
        for line in lines
        if line.rest or line.name not in ("system", "open")
        if not (line.name == "system" and is_placeholder(line.rest))
    ]


def unquoted(text: str) -> str:
    """The text of a `%chat system` line."""
    quoted = text[0] in "\"'" and text.find(text[0], 1) == len(text) - 1
    return text[1:-1] if quoted else text


def has_magic(source: str, kind: str) -> bool:
    """Whether any line of a cell is a magic that makes this kind of entry.

    For a turn this is wider than `parse_chat_cell`, as any other magic may run a `%%chat` in its
    body.
    """
    if "--" in source and (cell := parse_chat_cell(source)) and not cell.is_turn:
        return kind == "system" and cell.is_system
    magics = {"turn": _CHAT_MAGIC, LINK: r"%chat\s+(new|open)"}
    magic = magics.get(kind, rf"%chat\s+{re.escape(kind)}")
    return re.search(rf"(?m)^{_INDENT}{magic}(?!\S)", source) is not None


TEMPORARY_ID = "~"  # marks an id that no notebook file lists


def is_lasting(cell_id: str) -> bool:
    """Whether a cell id is one that the notebook's file keeps."""
    return bool(cell_id) and not cell_id.startswith(TEMPORARY_ID)
