"""Secrets that were masked in a prompt once, and that this kernel has no variable for."""

import re

from notebook_chat.text.secrets import MARKER, is_distinctive

_CONTEXT = 12  # characters on each side of a marker
_MOST = 50


def masked_earlier(sent: str, typed: str) -> dict[str, str]:
    """By label, what stands in `typed` where `sent` has a marker. `typed` may have been edited."""
    found: dict[str, str] = {}
    pieces = re.split(MARKER, sent, maxsplit=_MOST)  # text, label, text and so on
    for before, label, after in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        left = re.escape(before[-_CONTEXT:]) or r"\A"
        right = re.escape(after[:_CONTEXT]) or r"\Z"
        near_left, near_right = re.escape(before[-1:]) or r"\A", re.escape(after[:1]) or r"\Z"
        patterns = (
            rf"{left}(.{{1,500}}?){right}",
            rf"{left}(\S{{1,500}}?)(?:{near_right}|\s|\Z)",
            rf"{near_left}(\S{{1,500}}?){right}",
        )
        values = (match[1] for each in patterns if (match := re.search(each, typed)))
        if (value := next(values, "")) and is_distinctive(value):
            found[label] = value
    return found
