"""What the front end says about the notebook, and about the cell that is running."""

import os
import re
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
from IPython.core.interactiveshell import InteractiveShell

from notebook_chat.conversation.log import Forked
from notebook_chat.notebook.cell import Page, Run
from notebook_chat.notebook.notebook import Mode
from notebook_chat.notebook.runs import Runs
from notebook_chat.notebook.saved import parse_notebook
from notebook_chat.notebook.syntax import TEMPORARY_ID
from notebook_chat.shell.comms import on_main_thread
from notebook_chat.shell.compat import colab_notebook
from notebook_chat.text.plain import text_digest

Message = dict[str, Any]
_VS_CODE_HANDLE = re.compile(r"#[W-Za-f]([0-6]{1,10})s")  # cells are numbered at opening, in base 7


class Identity:
    """Tells the mode, the notebook's path and the running cell from the execute request.

    It reads the request itself, since the cell that loads the extension fires no event.
    """

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell, self._process = shell, os.getpid()
        self.kernel = getattr(shell, "kernel", None)
        self._this_kernel, self._unnamed = os.urandom(4).hex(), count()
        self.request: Message = {}  # the last one to run code

    @property
    def can_see_request(self) -> bool:
        """Whether the caller is on the kernel's main thread. Raises `Forked` in a child.

        Every magic and `session()` asks this first, so it is where a fork is turned away.
        """
        process = os.getpid()
        if process != self._process:
            raise Forked
        # A forked child that loads the extension finds its parent's kernel.
        is_ours = getattr(getattr(self.kernel, "session", None), "pid", process) == process
        return self.kernel is not None and is_ours and on_main_thread()

    def take_run(self) -> Run | None:
        """Makes the run of the request in hand. None if that was taken already."""
        request = self.kernel.get_parent() if self.kernel else {}
        if request is self.request or request.get("msg_type") != "execute_request":
            return None
        content, metadata = request["content"], request["metadata"]
        if content.get("silent"):
            return None
        self.request, cell_id = request, self._cell_id(metadata)
        run = (
            self.make_unnamed_run(content["code"]) if not cell_id else Run(cell_id, content["code"])
        )
        run.deleted = tuple(map(str, metadata.get("deletedCells") or ()))
        if handle := _VS_CODE_HANDLE.search(str(metadata.get("cellId"))):
            run.index = int(handle[1], 7)
        run.is_cell = bool(cell_id or content.get("store_history", True))
        return run

    def make_unnamed_run(self, source: str) -> Run:
        """Makes a run with a temporary id, for a front end that names no cells."""
        return Run(f"{TEMPORARY_ID}{self._this_kernel}-{next(self._unnamed)}", source)

    def _cell_id(self, metadata: Message) -> str:
        cell_id = str(metadata.get("cellId") or (metadata.get("colab") or {}).get("cell_id") or "")
        if ":" in cell_id:  # VS Code sends a URI, which names another cell after reopening
            return f"{TEMPORARY_ID}{self._this_kernel}-{text_digest(cell_id)}"
        return cell_id

    @property
    def can_ask(self) -> bool:
        """Whether somebody can answer `input()`."""
        return bool(self.request.get("content", {}).get("allow_stdin"))

    @property
    def from_colab(self) -> bool:
        """Whether Colab's page sent the request. Other front ends can use a Colab kernel too."""
        return "colab" in self.request.get("metadata", {})

    def mode(self) -> Mode:
        if self._cell_id(self.request.get("metadata", {})):
            return "notebook"
        if not self.can_ask:
            return "headless"
        return "notebook" if self._session_name() else "terminal"

    def _session_name(self) -> str:
        named = self._shell.user_ns.get("__vsc_ipynb_file__")
        return named if isinstance(named, str) else os.environ.get("JPY_SESSION_NAME", "")

    def notebook_path(self, cwd: Path) -> Path | None:
        """The notebook's file, as far as the front end tells it."""
        names = [self._session_name()]
        if self.mode() == "headless":
            # nbval and papermill inherit the session name of whatever started them.
            tested = os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[0]
            names[:0] = [Path(tested).name, str(self._shell.user_ns.get("PAPERMILL_INPUT_PATH"))]
        path = next((Path(name) for name in names if name.endswith(".ipynb")), None)
        if path is None:
            return None
        if path.is_absolute():  # a remote kernel is told a path on the user's machine
            return path if path.parent.is_dir() else cwd / path.name
        return cwd / path if (cwd / path).is_file() else cwd / path.name


class Colab:
    """The notebook as Colab shows it, asked for once in each cell."""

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
