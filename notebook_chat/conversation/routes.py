"""A route is `provider/model`, split at the first slash."""

from msgspec import Struct

from notebook_chat.errors import ChatError

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class Selection(Struct, frozen=True, omit_defaults=True):
    route: str
    effort: str | None = None


def provider_of(route: str) -> str:
    return route.partition("/")[0]


def model_of(route: str) -> str:
    return route.partition("/")[2]


def check_effort(effort: str | None) -> None:
    if effort is not None and effort not in EFFORTS:
        raise ChatError(f"{effort!r} is not an effort level. Use one of: {', '.join(EFFORTS)}.")
