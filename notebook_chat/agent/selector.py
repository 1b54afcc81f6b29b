"""The selection, which any thread may change at any moment."""

from collections.abc import Callable

from notebook_chat.conversation.routes import Selection

# In place of a line, for a selection that came from the `model` setting.
DEFAULT = "setting"


class Selector:
    def __init__(self) -> None:
        self.selection: Selection | None = None
        self.line = ""  # the `%chat model` line that it came from
        self.picked = False  # whether the next chat cell takes it even if it has a route
        self.recent = False  # whether it was set since the last chat cell
        self.replayed = False  # whether the last turn was a replay
        self.listeners: list[Callable[[], None]] = []

    def set(self, selection: Selection, *, line: str = "", pick: bool = False) -> None:
        changed = selection != self.selection
        self.selection, self.line, self.picked, self.recent = selection, line, pick, True
        for listener in list(self.listeners) if changed else ():
            listener()

    def resume(self, selection: Selection, line: str = "") -> None:
        """Takes a selection that nobody made just now."""
        self.set(selection, line=line)
        self.recent = False

    def use(self, *, replayed: bool = False) -> None:
        self.picked, self.recent, self.replayed = False, False, replayed
