"""The conversations of a folder, as `%chat sessions` lists them."""

from pathlib import Path
from typing import NamedTuple

from notebook_chat.conversation.history import history_of
from notebook_chat.conversation.log import Log
from notebook_chat.errors import ChatError
from notebook_chat.notebook.shelf import Glance, glances


class Overview(NamedTuple):
    path: Path
    modified: float
    notebook: str
    turns: int | None  # in its history; unknown if the log cannot be read
    opening: str  # the first prompt of those


def overviews(folder: Path, current: Log) -> list[Overview]:
    """Newest first, without the logs in which nothing was ever asked."""
    found = glances(folder)
    notebooks = {seen.origin: Path(seen.bound.notebook).name for seen in found if seen.bound}

    def overview(seen: Glance) -> Overview:
        try:
            record = (current if seen.path.resolve() == current.path else Log(seen.path)).record
        except ChatError:
            return Overview(seen.path, seen.modified, "", None, "")
        history = history_of(record)
        opening = history.passages[0][0].message.text if history.passages else ""
        bound = seen.bound  # a log that `%chat new` made knows only its notebook's main log
        name = Path(bound.notebook).name if bound else notebooks.get(record.opened.owner, "")
        return Overview(seen.path, seen.modified, name, len(history.versions), opening)

    return [overview(seen) for seen in found if seen.turns or seen.path.resolve() == current.path]
