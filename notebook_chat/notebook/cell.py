"""One run of one cell."""

import re

from msgspec import Struct

from notebook_chat.conversation.events import EntryId
from notebook_chat.text.plain import text_digest

# Marks an id that holds for one kernel only, and that no saved notebook lists.
FLEETING = "~"

# The kind of entry that `%chat new` and `%chat open` make. It outlives its cell.
LINK = "session"

_CHAT_CELL = re.compile(r"(?:[ \t]*(?:#.*|\r)?\n)*[^\S\n]*%%chat(?!\S)(.*)\n?")


class Cell(Struct, eq=False):
    id: str  # empty if the front end sends none
    source: str
    deleted: tuple[str, ...] = ()  # cells that the front end reports as deleted
    claimed: set[tuple[str, EntryId]] = set()  # (log origin, entry)


def is_lasting(cell_id: str) -> bool:
    return bool(cell_id) and not cell_id.startswith(FLEETING)


def source_digest(source: str) -> str:
    return text_digest(source.replace("\r\n", "\n").strip())


def split_chat_cell(source: str) -> tuple[str, str] | None:
    """The options and the body of a `%%chat` cell, which may begin with comments."""
    found = _CHAT_CELL.match(source)
    return (found[1].strip(), source[found.end() :]) if found else None


def has_magic(source: str, kind: str) -> bool:
    """Whether a cell has a magic that makes this kind of entry, also under `%%time` or the like."""
    magics = {"turn": "%%chat", LINK: r"%chat\s+(new|open)"}
    magic = magics.get(kind, rf"%chat\s+{re.escape(kind)}")
    return re.search(rf"(?m)^[^\S\n]*{magic}(?!\S)", source) is not None
