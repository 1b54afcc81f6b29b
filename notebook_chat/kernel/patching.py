"""Replacing an attribute for a while."""

from collections.abc import Callable


def patch(owner: object, name: str, replacement: object) -> Callable[[], None]:
    """Returns the undo, which does nothing if somebody else has replaced the attribute since."""
    attributes = vars(owner)
    was_own, previous = name in attributes, attributes.get(name)
    setattr(owner, name, replacement)

    def undo() -> None:
        if attributes.get(name) is not replacement:
            return
        if was_own:
            setattr(owner, name, previous)
        else:
            delattr(owner, name)

    return undo
