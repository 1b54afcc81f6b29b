"""Untrusted text, made inert for a page or a terminal."""

import html
import re

from notebook_chat.text.plain import clean

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spells out control characters as JSON does, so that no terminal obeys one."""
    lines = clean(text).replace("\r\n", "\n")
    while found := _CONTROL.search(lines):
        lines = lines.replace(found[0], f"\\u{ord(found[0]):04x}")
    return lines


def literal(text: str) -> str:
    """Escapes text for the inside of <pre> and <code>, where MathJax does not look."""
    return html.escape(printable(text), quote=False)


def escape(text: str) -> str:
    """Escapes text for any other element, with tags around `$` and backslash to stop MathJax."""
    return literal(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")


def attribute(text: str) -> str:
    return html.escape(printable(text))


def excerpt(text: str, most: int = 200) -> str:
    """The opening of a text, on one line."""
    return " ".join(text[:most].split()) + "…" * (len(text) > most)


def label(text: str, most: int = 200) -> str:
    return escape(excerpt(text, most))
