"""Finding a value by its dotted name."""

import builtins
import re
from collections.abc import Mapping
from types import GenericAlias

from notebook_chat.errors import ChatError


def type_named(name: str, namespace: Mapping[str, object]) -> object:
    """The type that --schema names: a variable, or a list of one. No code is run."""
    if inner := re.fullmatch(r"[Ll]ist\[(.*)\]", name):
        return GenericAlias(list, type_named(inner[1], namespace))
    try:
        found = look_up(name, {**vars(builtins), **namespace})
    except LookupError as error:
        raise ChatError(
            f"--schema takes the name of a type. {error}.\n"
            "Define one in a cell above, such as a dataclass or Mood = Literal['good', 'bad']."
        ) from None
    return type(None) if found is None else found


def look_up(name: str, namespace: Mapping[str, object]) -> object:
    """The value of a name such as `model.coef_`. Raises LookupError with the reason."""
    first, *attributes = parts = name.split(".")
    if not all(part.isidentifier() for part in parts):
        raise LookupError(f"{name} is not a name such as df or model.coef_")
    if first not in namespace:
        raise LookupError(f"There is no variable {first}")
    value = namespace[first]
    for attribute in attributes:
        try:
            value = getattr(value, attribute)
        except (Exception, SystemExit) as error:
            raise LookupError(f"Reading {name} raised {type(error).__name__}") from error
    return value
