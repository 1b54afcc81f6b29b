"""What the sessions of one kernel or script have in common."""

import os
from collections.abc import Mapping

from notebook_chat.agent.audience import Audience
from notebook_chat.agent.hooks import Hook
from notebook_chat.agent.masking import SecretFinder
from notebook_chat.agent.remasking import Remasker
from notebook_chat.agent.selector import Selector
from notebook_chat.agent.settings import Settings
from notebook_chat.agent.tools import Toolbox
from notebook_chat.agent.turn_lock import TurnLock
from notebook_chat.conversation.events import CellRun
from notebook_chat.conversation.history import History, history_of
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.routes import Selection
from notebook_chat.conversation.turns import Entry, Version, answered_in
from notebook_chat.providers.registry import Providers
from notebook_chat.text.plain import text_digest
from notebook_chat.text.secrets import Secrets


class Workspace:
    """A script's surroundings. A notebook overrides the parts that differ there."""

    owner = ""  # the origin of the notebook's main log
    headless = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.providers = Providers(settings)
        self.selector = Selector()
        self._secrets = SecretFinder(settings, self.providers)
        self._remasker = Remasker()
        self.hooks: list[Hook] = []
        # What hooks made of earlier turns and system prompts, and which hooks those were.
        self.hooked: dict[object, tuple[list[Message], tuple[Hook, ...]]] = {}
        self.one_at_a_time = TurnLock()
        self.busy = False
        self.stopping = False
        self.stop_pressed = False  # and not asked for by the program

    def place(self, log: Log, kind: str, text: str) -> tuple[Entry, bool]:
        """The entry for a turn or a line, and whether it ran before with the same text."""
        name = self.next_turn(log) if kind == "turn" else new_line_id()
        log.append(CellRun(name, kind=kind, text=text_digest(text)))
        return log.record.entries[name], False

    def next_turn(self, log: Log) -> int:
        return max(log.record.turns, default=0) + 1

    def history(self, log: Log, above: Entry | None = None) -> History:
        """The whole conversation, or what stands above one entry."""
        return history_of(log.record, above)

    def is_followed(self, log: Log, context: int) -> bool:
        """Whether a turn that is still there was answered under that history."""
        return answered_in(log.record.shown, context)

    def logs(self) -> list[Log]:
        """Those that may hold copies of each other's turns."""
        return []

    def repeat_line(self, selection: Selection, line: str) -> None:
        """A `%chat model` line has run again, unchanged."""
        self.selector.set(selection, line=line)

    def is_committed(self, log: Log) -> bool:
        """Whether the log is a file of the user's, which a mere replay must leave as it is."""
        return False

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

    def tell_once(self, note: str) -> None:
        """For a note that a loop would repeat. Python shows each warning once by itself."""
        self.tell(note)

    def toolbox(self, log: Log, version: Version) -> Toolbox:
        return Toolbox()

    def may_replay(self, log: Log, version: Version) -> bool:
        """Whether the variables are as the version's tools found them."""
        return True

    def variables(self) -> Mapping[str, object]:
        return {}

    def remasked(self, log: Log, history: History) -> History:
        return self._remasker.history(log, history, self.known_secrets)

    @property
    def known_secrets(self) -> Secrets:
        """Those found so far, with no new search."""
        return self._secrets.found

    def secrets(self) -> Secrets:
        return self._secrets.search(self.variables())


def new_line_id() -> str:
    return os.urandom(4).hex()
