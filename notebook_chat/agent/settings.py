"""The settings and the selection. Both are read when needed, so they can change at any time."""

from collections.abc import Callable
from typing import Annotated, Any, Protocol

import msgspec

from notebook_chat.conversation.routes import Selection
from notebook_chat.errors import ChatError

HISTORY_STRATEGIES = ("summary", "truncate", "full")
RECALL_TOKENS = 8000
MAX_COST = 10.0  # US dollars


class Settings(Protocol):
    """What is read of `ChatMagics`, or of a script's settings."""

    model: str | None
    providers: dict[str, dict[str, Any]]
    models: dict[str, dict[str, Any]]
    history: str
    keep_recent: int
    recall: int
    max_cost: float | None
    system: str
    summary_model: str | None
    offline: bool
    unmasked: list[str]
    mcp: dict[str, Any]
    tools: list[str] | None


class PlainSettings(msgspec.Struct, forbid_unknown_fields=True):
    """A script's settings."""

    model: str | None = None
    providers: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)
    models: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)
    history: str = "summary"
    keep_recent: int = 6
    recall: Annotated[int, msgspec.Meta(ge=0)] = RECALL_TOKENS
    max_cost: Annotated[float, msgspec.Meta(ge=0)] | None = MAX_COST
    system: str = ""
    summary_model: str | None = None
    offline: bool = False
    unmasked: list[str] = msgspec.field(default_factory=list)
    mcp: dict[str, Any] = msgspec.field(default_factory=dict)
    tools: list[str] | None = None


def plain_settings(values: dict[str, Any]) -> PlainSettings:
    try:
        settings = msgspec.convert(values, PlainSettings)
    except msgspec.ValidationError as error:
        raise ChatError(f"Bad setting: {error}.") from None
    if settings.history not in HISTORY_STRATEGIES:
        raise ChatError(f"history is one of {HISTORY_STRATEGIES}, not {settings.history!r}.")
    return settings


# In place of a line, for a selection that came from the `model` setting.
DEFAULT = "setting"


class Selector:
    """Holds the selection, which any thread may change at any moment."""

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
