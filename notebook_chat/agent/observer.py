"""Whoever watches a turn, and what they see of it."""

import sys
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from notebook_chat.conversation.interrupts import interruptible
from notebook_chat.conversation.turns import Version


class LiveTurn(Struct, eq=False):
    """A version under way. Finished steps are in `version`; the rest is the step in progress."""

    version: Version | None  # none for `%chat compact`
    route: str
    step: int = 0
    text: list[str] = []  # new lists for each request
    reasoning: list[str] = []
    status: str = ""  # loading a model, summarising, retrying, running a tool
    progress: float | None = None


Answer = Literal["yes", "always", "no"]


class Permission(Struct, frozen=True):
    """Something that needs the user's yes, and the labels of the answers other than Deny."""

    question: str
    detail: str
    yes: str = "Approve"
    always: str = ""  # none if it is not offered


class TurnObserver:
    """Shows a turn and asks its user. This one is a script's.

    Every method is called on the thread that asked.
    """

    # Whether to ask before a turn that only local models have seen goes to a remote one.
    guards_local_data = False

    def begin(self, live_turns: Sequence[LiveTurn]) -> None:
        """Called as a turn starts, with one `LiveTurn`, or several in a comparison."""

    def poll(self) -> None:
        """Called when there is news, and at least every 50 ms while waiting on a model."""

    def before_blocking(self) -> None:
        """Called before a tool runs. Unless it is async, there is no `poll` until it ends."""

    def end(self) -> None:
        """Called when nothing more will arrive."""

    def ask(self, permission: Permission) -> Answer:
        return typed_answer(permission) if sys.stdin and sys.stdin.isatty() else "no"


def visible(text: str) -> str:
    """Spells out control characters, which could hide part of what is being approved."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def typed_answer(permission: Permission) -> Answer:
    choices = f"[y/N, or a: {permission.always.lower()}]" if permission.always else "[y/N]"
    try:
        with interruptible():
            typed = input(f"{visible(permission.detail)}\n{permission.question} {choices} ")
    except EOFError:
        return "no"
    if permission.always and typed.strip().lower() in ("a", "always"):
        return "always"
    return "yes" if typed.strip().lower() in ("y", "yes") else "no"
