"""Whoever watches a turn, and what they see of it."""

import sys
from collections.abc import Sequence

from msgspec import Struct

from notebook_chat.conversation.turns import Version


class Live(Struct, eq=False):
    """A version under way. Finished steps are in `version`; the rest is the step in progress."""

    version: Version | None  # none for `%chat compact`
    route: str
    step: int = 0
    text: list[str] = []  # new lists for each request
    reasoning: list[str] = []
    status: str = ""  # loading a model, summarising, retrying, running a tool
    progress: float | None = None


class Audience:
    """A script's audience. Every method is called on the thread that asked."""

    # Whether to ask before data that only local models have seen goes to a remote one.
    guards_local_data = False

    def begin(self, lives: Sequence[Live]) -> None:
        """A turn starts, with one `Live`, or several in a comparison."""

    def poll(self) -> None:
        """Called when there is news, and at least every 50 ms while waiting on a model."""

    def before_blocking(self) -> None:
        """A tool is about to run, and there will be no `poll` until it ends."""

    def end(self) -> None:
        """Nothing more will arrive."""

    def approve(self, question: str, detail: str) -> bool:
        return bool(sys.stdin and sys.stdin.isatty()) and typed_approval(question, detail)


def visible(text: str) -> str:
    """Control characters could hide part of what is being approved."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def typed_approval(question: str, detail: str) -> bool:
    try:
        return input(f"{visible(detail)}\n{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
