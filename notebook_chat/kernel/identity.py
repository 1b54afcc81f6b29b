"""What the front end says about the notebook, and about the cell that is running."""

import os
import threading
from pathlib import Path
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from notebook_chat.notebook.cell import FLEETING, Cell
from notebook_chat.notebook.notebook import Mode
from notebook_chat.text.plain import text_digest


class Identity:
    """Reads the execute request itself, since the cell that loads the extension fires no event."""

    def __init__(self, shell: InteractiveShell) -> None:
        self._shell = shell
        self._kernel = getattr(shell, "kernel", None)
        self._this_kernel = os.urandom(4).hex()
        self._request: dict[str, Any] = {}
        self._cell: Cell | None = None

    def running(self) -> Cell | None:
        if self._kernel is None or threading.current_thread() is not threading.main_thread():
            return None
        request = self._kernel.get_parent()
        if request is not self._request and request.get("msg_type") == "execute_request":
            self._request = request
            content, metadata = request["content"], request["metadata"]
            deleted = tuple(map(str, metadata.get("deletedCells") or ()))
            cell = Cell(self._cell_id(metadata), content["code"], deleted)
            self._cell = None if content.get("silent") else cell
        return self._cell

    def finish(self, source: str | None) -> Cell | None:
        """The cell that has just ended. Code that a cell runs, as `%%capture` does, is not one."""
        cell = self.running()
        if cell is None or cell.source != source:
            return None
        self._cell = None
        return cell

    def _cell_id(self, metadata: dict[str, Any]) -> str:
        cell_id = str(metadata.get("cellId") or (metadata.get("colab") or {}).get("cell_id") or "")
        if ":" in cell_id:  # VS Code sends a URI, which names another cell after reopening
            return f"{FLEETING}{self._this_kernel}-{text_digest(cell_id)}"
        return cell_id

    @property
    def can_ask(self) -> bool:
        """Whether somebody can answer `input()`."""
        return bool(self._request.get("content", {}).get("allow_stdin"))

    def mode(self) -> Mode:
        if self._kernel is None:
            return "terminal"
        if self._cell_id(self._request.get("metadata", {})):
            return "notebook"
        if not self.can_ask:
            return "headless"
        return "notebook" if self._session_name() else "terminal"

    def _session_name(self) -> str:
        named = self._shell.user_ns.get("__vsc_ipynb_file__")
        return named if isinstance(named, str) else os.environ.get("JPY_SESSION_NAME", "")

    def notebook_path(self, cwd: Path) -> Path | None:
        path = Path(self._session_name())
        if path.suffix != ".ipynb":
            return None
        # A remote kernel is told a path on the user's machine.
        return path if path.is_absolute() and path.parent.is_dir() else cwd / path.name
