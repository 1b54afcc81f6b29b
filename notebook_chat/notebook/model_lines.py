"""`%chat model` lines that run again unchanged, and must not undo a choice made after them."""

from notebook_chat.agent.selector import Selector
from notebook_chat.conversation.routes import Selection


class RepeatedLines:
    def __init__(self, selector: Selector) -> None:
        self._selector = selector
        self._lent: Selection | None = None  # what the last such line selected
        self._standing: tuple[Selection, str] | None = None  # what that replaced, with its line

    @property
    def standing_line(self) -> str | None:
        """The line of the selection that can be put back: empty for a pick, none if none can."""
        return self._standing[1] if self._standing and self._is_lent() else None

    def lend(self, selection: Selection, line: str) -> None:
        selector = self._selector
        if not (self._standing and self._is_lent()):
            self._standing = (selector.selection, selector.line) if selector.selection else None
        if self._standing and self._standing[1] == line:
            self._standing = None
        selector.set(selection, line=line)
        self._lent = selection

    def keep(self) -> None:
        self._standing = None

    def put_back(self) -> bool:
        """Tells whether that changed the selection."""
        standing, self._standing = self._standing, None
        if standing is None or not self._is_lent():
            return False
        self._selector.resume(*standing)
        return standing[0] != self._lent

    def _is_lent(self) -> bool:
        return self._selector.selection is self._lent
