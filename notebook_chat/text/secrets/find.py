"""All the secrets that a text's own structure shows."""

import re
from collections.abc import Iterator
from functools import lru_cache

from notebook_chat.text.secrets.escapes import BACKSLASH, Decoded, string_spans
from notebook_chat.text.secrets.names import CERTAIN, HINTS, Finding, is_secret, name_rank
from notebook_chat.text.secrets.patterns import LOGIN_RULES, NAME_RULES, by_rules, well_known

_DEEPEST = 2  # JSON in a string in a repr
_MAY_HOLD_ONE = re.compile(r"(?i)key|token|secret|pass|pw|auth|credential|:\d{4}|:\*")


def find_in_text(text: str, file: str = "") -> Iterator[Finding]:
    """The secrets in a text, which may overlap. `file` is the name of its file, if it has one."""
    file = file.lower()
    yield from _whole_file(text, file)
    yield from _by_structure(text, file, 0)
    yield from well_known(text)


@lru_cache(maxsize=4)
def find_in_long_text(text: str, file: str) -> list[Finding]:
    """The same, kept: an attachment is masked more than once, and again when its cell replays."""
    return list(find_in_text(text, file))


def _whole_file(text: str, file: str) -> Iterator[Finding]:
    """A file of one line that is named for its secret, as Docker and Kubernetes mount them."""
    name, value = file.removesuffix(".txt").lstrip("."), text.strip()
    is_named = "." not in name and (
        name_rank(name) == CERTAIN or (name_rank(name) and " " not in value)
    )
    is_bare = "\n" not in value and not re.search(r"[=:]\s|^[\w.-]+=[^=]|^[<{]", value)
    if is_named and is_bare and name != "pgpass" and is_secret(name, value):
        start = len(text) - len(text.lstrip())
        yield Finding(start, start + len(value), name)


def _by_structure(text: str, file: str, depth: int) -> Iterator[Finding]:
    """The secrets in settings, tables and logins. `depth` counts the strings around the text."""
    text = text.replace("\ufeff", "\n")  # a line starts after a byte order mark
    lowered = text.encode("ascii", "replace").lower().decode()  # keeps every position
    if any(hint in lowered for hint in HINTS):
        from notebook_chat.text.secrets.settings import SettingsReader
        from notebook_chat.text.secrets.tables import in_tables

        yield from SettingsReader(text, file).read(lowered, in_strings=depth == _DEEPEST)
        yield from by_rules(NAME_RULES, text, lowered, file)
        yield from in_tables(text, lowered, file)
    yield from by_rules(LOGIN_RULES, text, lowered, file)
    if depth < _DEEPEST and _MAY_HOLD_ONE.search(lowered):
        yield from _in_strings(text, depth)


def _in_strings(text: str, depth: int) -> Iterator[Finding]:
    """The secrets inside strings, since a string in a repr, JSON or code may hold a whole file."""
    for start, end in string_spans(text):
        if end - start > 8 and _MAY_HOLD_ONE.search(text, start, end):
            inner = Decoded(text[start:end]).without(BACKSLASH)
            for found in _by_structure(inner.text, "", depth + 1):
                first, last = (start + inner.written_at(at) for at in (found.start, found.end))
                values = (inner.text[found.start : found.end], *found.values)
                yield Finding(first, last, found.name, values)
