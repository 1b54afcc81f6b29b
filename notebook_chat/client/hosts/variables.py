"""Environment variables as people set them."""

import os
import re

from notebook_chat.errors import ChatError


def unquoted(value: str) -> str:
    """Without the quotes that `%env NAME="value"` keeps."""
    value = value.strip()
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
    return value[1:-1].strip() if is_quoted else value


def variable(*names: str) -> str:
    """The value of the first that is set."""
    return next(filter(None, (unquoted(os.environ.get(name, "")) for name in names)), "")


def refuse_quotes(pattern: str) -> None:
    """For variables that another library reads, and would take with their quotes."""
    for name, value in os.environ.copy().items():
        if re.fullmatch(pattern, name) and unquoted(value) != value.strip():
            raise ChatError(f"The value of {name} has quotes around it.\nSet it without them.")
