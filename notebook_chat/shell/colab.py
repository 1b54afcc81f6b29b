"""The notebook as Colab shows it."""

from contextlib import suppress

import msgspec

from notebook_chat.notebook.cell import Page, Run
from notebook_chat.notebook.runs import Runs
from notebook_chat.notebook.saved import parse_notebook
from notebook_chat.shell.compat import colab_notebook


class Colab:
    def __init__(self) -> None:
        self._asked_by: Run | None = None
        self._page: Page | None = None

    def read(self, runs: Runs, can_ask: bool) -> Page | None:
        """The page's last answer. With none, as when its tab is closed, the one before stands."""
        # Only a running cell can ask, as the answer comes the way of `input()`.
        if can_ask and runs.current and runs.current is not self._asked_by:
            self._asked_by = runs.current
            if page := _ask():
                self._page, page.live, page.since = page, True, runs.serial
        return self._page


def _ask() -> Page | None:
    notebook = colab_notebook()
    with suppress(TypeError, ValueError):
        return (
            parse_notebook(lambda: msgspec.json.encode(notebook), colab=True) if notebook else None
        )
    return None
