"""What the sessions of one kernel or script have in common."""

import os
import threading
from collections.abc import Mapping

from notebook_chat.agent.audience import Audience
from notebook_chat.agent.hooks import Hook
from notebook_chat.agent.selector import Selector
from notebook_chat.agent.settings import Settings
from notebook_chat.agent.tools import Tool, registered_tools
from notebook_chat.conversation.events import CellRun
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.routes import Selection
from notebook_chat.conversation.turns import Entry
from notebook_chat.providers.registry import Providers
from notebook_chat.text.secrets import find_secrets, is_distinctive


class Workspace:
    """A script's surroundings. A notebook overrides the parts that differ there."""

    owner = ""  # the origin of the notebook's main log
    headless = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.providers = Providers(settings)
        self.selector = Selector()
        self.hooks: list[Hook] = []
        self.one_at_a_time = threading.RLock()  # turns asked from several threads queue here
        self.busy = False
        self.stopping = False

    def place(self, log: Log, kind: str, text: str) -> tuple[Entry, bool]:
        """The entry for a turn or a line, and whether it ran before with the same text."""
        run = log.append(CellRun(new_entry_id(log, kind), kind=kind, text=text))
        return log.record.entries[run.entry], False

    def in_cell(self) -> bool:
        """Whether the caller is the code of a cell that may be run again."""
        return False

    def line_selection(self, line: str) -> Selection | None:
        """What a `%chat model` line selects now, if that is known."""
        return None

    def audience(self) -> Audience:
        return Audience()

    def tell(self, note: str) -> None:
        """Something that the user should know, outside any reply."""
        import warnings

        warnings.warn(note, stacklevel=2)

    def tools(self) -> list[Tool]:
        return registered_tools()

    def variables(self) -> Mapping[str, object]:
        return {}

    def secrets(self) -> dict[str, str]:
        found = find_secrets(os.environ)
        for label, value in find_secrets(self.variables()).items():
            found[label if found.get(label, value) == value else f"{label} (Python)"] = value
        known = set(found.values())
        keys = (key for key in filter(is_distinctive, self.providers.keys()) if key not in known)
        return found | {f"provider key {number}": key for number, key in enumerate(keys, 1)}


def new_entry_id(log: Log, kind: str) -> int | str:
    return len(log.record.turns) + 1 if kind == "turn" else os.urandom(4).hex()
