"""The settings of a session. They are read when needed, so they can change at any time."""

from typing import Any, Protocol

import msgspec

from notebook_chat.errors import ChatError

HISTORY_STRATEGIES = ("summary", "truncate", "full")


class Settings(Protocol):
    model: str | None
    providers: dict[str, dict[str, Any]]
    models: dict[str, dict[str, Any]]
    history: str
    keep_recent: int
    summary_model: str | None
    offline: bool
    unmasked: list[str]


class PlainSettings(msgspec.Struct, forbid_unknown_fields=True):
    model: str | None = None
    providers: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)
    models: dict[str, dict[str, Any]] = msgspec.field(default_factory=dict)
    history: str = "summary"
    keep_recent: int = 6
    summary_model: str | None = None
    offline: bool = False
    unmasked: list[str] = msgspec.field(default_factory=list)


def plain_settings(values: dict[str, Any]) -> PlainSettings:
    try:
        settings = msgspec.convert(values, PlainSettings)
    except msgspec.ValidationError as error:
        raise ChatError(f"Bad setting: {error}.") from None
    if settings.history not in HISTORY_STRATEGIES:
        raise ChatError(f"history is one of {HISTORY_STRATEGIES}, not {settings.history!r}.")
    return settings
