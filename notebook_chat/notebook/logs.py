"""The logs that one notebook has open, and the links that lead from its main log to the rest."""

import os
from collections.abc import Callable, Iterator, Set
from contextlib import suppress
from pathlib import Path

from notebook_chat.agent.conversation import Conversation
from notebook_chat.conversation.files import LOG_FOLDER, spare_folder
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.turns import Directive
from notebook_chat.errors import ChatError
from notebook_chat.notebook.parts import links_in


class OpenLogs:
    """Opens each log once, with `make`. Iterating gives those that are open, and opens none."""

    def __init__(self, folder: Path, make: Callable[[Path], Conversation]) -> None:
        self.folder = folder  # the notebook's, to which the paths in links are relative
        self.main: Conversation | None = None  # that of the first cells, whose log has the links
        self.opened: list[Conversation] = []
        self._make = make

    def __iter__(self) -> Iterator[Log]:
        return (conversation.log for conversation in self.opened)

    def open(self, path: Path) -> Conversation:
        path = Path(os.path.realpath(path))
        conversation = next((each for each in self.opened if path in each.log.paths), None)
        if conversation is None:
            conversation = self._make(path)
            self.opened.append(conversation)
        return conversation

    def open_link(self, link: Directive) -> Conversation:
        """Opens the conversation that a link leads to, unless that is in a foreign folder."""
        path = self.path_of(link)
        own_folders = (self.folder.resolve(), spare_folder(self.folder / LOG_FOLDER))
        is_open = any(path in log.paths for log in self)
        if not (is_open or any(map(path.is_relative_to, own_folders))):
            raise ChatError(
                f"This notebook's conversation is in {path}, outside its folder.\n"
                "Run its %chat open line again to go on with it, or use %chat new."
            )
        return self.open(path)

    def open_all(self) -> list[Log]:
        """Opens every log of this notebook that can be read."""
        for link in links_in(self.main.log) if self.main else ():
            with suppress(ChatError):
                self.open_link(link)
        return list(self)

    def read_cell_ids(self, link: Directive) -> Set[str]:
        """Opens a link's log, and gives the ids of its cells: none if it cannot be opened."""
        with suppress(ChatError):
            return self.open_link(link).log.contents.cells.keys()
        return frozenset()

    def relative(self, path: Path) -> str:
        """A log's path as a link has it."""
        folder = self.folder.resolve()
        return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else str(path)

    def path_of(self, link: Directive) -> Path:
        assert link.command
        return (self.folder / link.command.text).resolve()
