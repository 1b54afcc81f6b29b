"""Any value, described for a model: bounded, the same in every run, and never copied whole."""

import re
import warnings
from collections.abc import Sized
from contextlib import suppress
from types import ModuleType
from typing import Any

from notebook_chat.conversation.messages import MAX_ATTACHED_BYTES, MAX_KEPT_BYTES
from notebook_chat.errors import ChatError
from notebook_chat.text.secrets import Secrets, mask_head
from notebook_chat.values.content import Content
from notebook_chat.values.pictures import describe_picture
from notebook_chat.values.reprs import hide_if_secret, short_repr
from notebook_chat.values.secret_search import search_value
from notebook_chat.values.sources import describe_code
from notebook_chat.values.tables import describe_table

_LONGEST_REPR = 10_000


def describe_variable(name: str, value: object, secrets: Secrets) -> Content:
    """A variable's type, size and content, with its secrets found and masked."""
    *holders, last = name.split(".")
    search_value(last, value, secrets, holders=tuple(holders))
    shown = hide_if_secret(last, value, secrets)
    if shown is not value:
        return Content(f"{type(value).__name__}\n{shown}")
    if type(value) is str:
        # A string goes as it is, since a document reads better so than as a repr.
        room = MAX_KEPT_BYTES - 100
        head, clipped = mask_head(value, room, secrets), len(value) > room
        return Content(f"{summary(value)}\n{head}{'...' * clipped}", clipped=clipped, heading=1)
    if special := _describe_special(name, value, secrets):
        return special
    text, clipped = short_repr(value, _LONGEST_REPR, secrets)
    return Content(f"{summary(value)}\n{text}{_attribute_names(value, text)}", clipped=clipped)


def describe_result(value: object, secrets: Secrets) -> Content:
    """What a tool returned, with tables described and figures as images."""
    search_value("", value, secrets)
    special = _describe_special("that the tool returned", value, secrets)
    return special or Content(short_repr(value, MAX_ATTACHED_BYTES // 2, secrets)[0])


def summary(value: Any) -> str:
    """The type and the size, and none of the data."""
    kind = type(value)
    with suppress(Exception):
        if kind is ModuleType:
            return f"module {value.__name__}"
        if hasattr(kind, "shape") and isinstance(shape := value.shape, tuple) and shape:
            return f"{kind.__name__} of shape {tuple(shape)}"
        # Only built-in types are measured, since another class's len() may run a query.
        if kind.__module__ in ("builtins", "collections") and isinstance(value, Sized):
            return f"{kind.__name__} of length {len(value):,}"
    return kind.__name__


def _describe_special(name: str, value: object, secrets: Secrets) -> Content | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return (
                describe_table(value, name, secrets)
                or describe_picture(value, name)
                or describe_code(value, secrets)
            )
    except ChatError:
        raise
    except Exception:  # a subclass or a proxy may break any rule; its repr is still of use
        return None


def _attribute_names(value: object, its_repr: str) -> str:
    """A line of the attributes that could be mentioned, if the object's repr says nothing."""
    if not re.fullmatch(r"<[\w.<>]+ object>", its_repr):
        return ""
    with suppress(Exception):
        if names := [name for name in dir(value) if not name.startswith("_")]:
            return "\nAttributes: " + ", ".join(names[:100])
    return ""
