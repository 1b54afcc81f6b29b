"""Chat with any model in a Jupyter notebook, and switch models at any moment."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from notebook_chat.errors import ChatError, Reject

if TYPE_CHECKING:
    from notebook_chat.agent.session import Session
    from notebook_chat.kernel.extension import (
        load_ipython_extension,
        session,
        unload_ipython_extension,
    )
    from notebook_chat.tools.functions import tool

__all__ = [
    "ChatError",
    "Reject",
    "Session",
    "load_ipython_extension",
    "session",
    "tool",
    "unload_ipython_extension",
]

_HOMES = {"Session": "agent.session", "tool": "tools.functions"}


def __getattr__(name: str) -> Any:
    # A script that wants a Session should not pay for IPython.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES.get(name, 'kernel.extension')}"), name)
