"""What differs between a script and a notebook. These classes are a script's."""

import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

from notebook_chat.agent.observer import TurnObserver
from notebook_chat.agent.settings import Selector
from notebook_chat.conversation.events import CellRun, Touched
from notebook_chat.conversation.history import History, history_of
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import ToolCall
from notebook_chat.conversation.routes import Selection
from notebook_chat.conversation.turns import Entry, Version, answered_in
from notebook_chat.text.plain import text_digest
from notebook_chat.tools.functions import registered_tools
from notebook_chat.tools.tool import Tool


class Placement:
    """Where turns and directives stand in a conversation. In a script, each goes last."""

    owner = ""  # the origin of the notebook's main log
    headless = False

    def place(self, log: Log, kind: str, text: str) -> tuple[Entry, bool]:
        """Logs the entry of a turn or directive, and tells whether it ran before with that text."""
        name = self.next_turn(log) if kind == "turn" else new_directive_id()
        log.append(CellRun(name, kind=kind, text=text_digest(text)))
        return log.contents.entries[name], False

    def next_turn(self, log: Log) -> int:
        return max(log.contents.turns, default=0) + 1

    def sync_history(self, log: Log, above: Entry | None = None) -> History:
        """Brings the log in step with the cells, and gives its history, or that above one entry."""
        return history_of(log.contents, above)

    def first_below(self, log: Log) -> Entry | None:
        """The first entry below the code that is calling, for work that makes no entry itself."""
        return None

    def is_followed(self, log: Log, context: int) -> bool:
        """Whether a turn that is still there was answered under that history."""
        return answered_in(log.contents.shown, context)

    def open_logs(self) -> list[Log]:
        """Opens those that may hold copies of each other's turns."""
        return []

    def repeat_line(self, selector: Selector, selection: Selection, line: str) -> None:
        """Applies a `%chat model` line that has run again, unchanged."""
        selector.set(selection, line=line)

    def line_selection(self, line: str) -> Selection | None:
        """What a `%chat model` line selects now, if that is known."""
        return None

    def is_committed(self, log: Log) -> bool:
        """Whether the log is a file of the user's, which a mere replay must leave as it is."""
        return False

    def cell_run(self) -> object:
        """The run of a cell that is under way, on whichever thread this is called, or None."""
        return None

    def in_cell(self) -> bool:
        """Whether the caller is the code of a cell that may be run again."""
        return False


class Toolbox:
    """The tools of one turn. A notebook adds its own, and notes what they read and change."""

    def tools(self) -> list[Tool]:
        return registered_tools()

    def check(self, tool: Tool, call: ToolCall) -> None:
        """Raises `ChatError` if the call must not run now."""

    def watching(self, tool: Tool) -> AbstractContextManager[None]:
        return nullcontext()

    def touched(self) -> Touched | None:
        return None


class Host:
    """The program that asks: its user, its variables and its tools."""

    def observer(self) -> TurnObserver:
        return TurnObserver()

    def tell(self, note: str) -> None:
        """Tells the user something, outside any reply."""
        import warnings

        warnings.warn(note, stacklevel=2)

    def tell_once(self, note: str) -> None:
        """Tells a note that a loop would repeat. Python shows each warning once by itself."""
        self.tell(note)

    def variables(self) -> Mapping[str, object]:
        return {}

    def take_new_code(self) -> str:
        """The code that has run since the last call, and that is running."""
        return ""

    def toolbox(self, log: Log, version: Version) -> Toolbox:
        return Toolbox()

    def may_replay(self, log: Log, version: Version) -> bool:
        """Whether the variables are as the version's tools found them."""
        return True


def new_directive_id() -> str:
    return os.urandom(4).hex()
