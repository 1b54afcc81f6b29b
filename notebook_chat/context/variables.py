"""Finding a value by its dotted name."""

from collections.abc import Mapping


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
