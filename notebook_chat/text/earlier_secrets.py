"""Secrets that were masked in a prompt once, and that this kernel has no variable for."""

import re

from notebook_chat.text.secrets import MARKER, is_distinctive

_CONTEXT = 12  # characters on each side of a marker
_MOST = 50


def masked_earlier(sent: str, typed: str, *, edited: bool) -> dict[str, str]:
    """What stands in `typed` where `sent` has a marker, with that marker's label."""
    found: dict[str, str] = {}
    pieces = re.split(MARKER, sent, maxsplit=_MOST)  # text, label, text and so on
    for before, label, after in zip(pieces[::2], pieces[1::2], pieces[2::2], strict=False):
        left = re.escape(before[-_CONTEXT:]) or r"\A"
        right = re.escape(after[:_CONTEXT]) or r"\Z"
        is_enclosed = not edited or (before and after)
        match = re.search(rf"{left}(.{{1,500}}?){right}", typed) if is_enclosed else None
        value = match[1] if match else _beside(left, right, before[-1:], after[:1], typed)
        if is_distinctive(value):
            found.setdefault(value, label)
    return found


def _beside(left: str, right: str, opening: str, closing: str, typed: str) -> str:
    """With only one side as it was, a plain word may as well be one of the edit's."""
    start, end = re.escape(opening) or r"\A", re.escape(closing) or r"\Z"
    patterns = rf"{left}(\S{{1,500}}?)(?:{end}|\s|\Z)", rf"{start}(\S{{1,500}}?){right}"
    values = (match[1] for each in patterns if (match := re.search(each, typed)))
    return next((value for value in values if not value.strip(".,:;!?").isalpha()), "")
