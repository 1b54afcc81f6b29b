"""The notebook that an IPython shell is running."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from IPython.core.interactiveshell import ExecutionResult, InteractiveShell

from notebook_chat.agent.audience import Audience
from notebook_chat.agent.tools import Tool
from notebook_chat.kernel.identity import Identity
from notebook_chat.notebook.cell import Cell
from notebook_chat.notebook.notebook import Notebook

if TYPE_CHECKING:
    from notebook_chat.kernel.magics import ChatMagics


class ShellNotebook(Notebook):
    def __init__(
        self, shell: InteractiveShell, settings: "ChatMagics", audience: Callable[[], Audience]
    ) -> None:
        super().__init__(settings, Path.cwd())
        self.shell, self.identity = shell, Identity(shell)
        self._magics, self._audience = settings, audience

    def running(self) -> Cell | None:
        cell = self.identity.running()
        if cell and not self.opened:
            path = None if self.file else self.identity.notebook_path(self.started_in)
            self.identify(self.identity.mode(), path)
        return cell

    def after_cell(self, result: ExecutionResult | None) -> None:
        if result and result.info and self.running():
            cell = self.identity.finish(result.info.raw_cell)
            if cell:
                self.note_end(cell, succeeded=result.success)

    def audience(self) -> Audience:
        return self._audience()

    def tell(self, note: str) -> None:
        print(note, file=sys.stderr)

    def variables(self) -> Mapping[str, object]:
        namespace: dict[str, object] = self.shell.user_ns
        return namespace

    def tools(self) -> list[Tool]:
        from notebook_chat.kernel.builtin_tools import builtin_tools

        built_in = builtin_tools(self.shell, self._magics.run_code, self.secrets())
        return list({tool.spec.name: tool for tool in (*built_in, *super().tools())}.values())
