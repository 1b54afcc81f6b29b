"""An IPython shell as the `Host` and the `Placement` of its conversations."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from notebook_chat.agent.host import Host, Toolbox
from notebook_chat.agent.observer import TurnObserver
from notebook_chat.agent.settings import Settings
from notebook_chat.conversation.events import Footer
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.turns import Directive, Entry, Turn, Version
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell, Outputs, Page, Run
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.notebook.parts import links_in
from notebook_chat.notebook.records import hides_nothing, lines_record, reply_record
from notebook_chat.notebook.syntax import split_chat_cell
from notebook_chat.shell.activity import Activity
from notebook_chat.shell.comms import CommInterceptor
from notebook_chat.shell.erasures import OutputEraser
from notebook_chat.shell.identity import Colab, Identity
from notebook_chat.shell.plugin import Plugin
from notebook_chat.shell.screen import Screen
from notebook_chat.shell.tools import RAN_IN_CHAT

if TYPE_CHECKING:
    from notebook_chat.shell.tools.tracker import CodeTracker

_MOST_RECORDS = 200  # of `ask` in one cell


class ShellSettings(Settings, Protocol):
    """The settings that only a shell has."""

    run_code: Literal["ask", "always", "never"]
    controls: bool


class ShellHost(Host):
    """An IPython shell as the program that asks."""

    def __init__(
        self,
        shell: InteractiveShell,
        settings: ShellSettings,
        tracker: Callable[[], "CodeTracker"],
        observer: Callable[[], TurnObserver],
    ) -> None:
        self._shell, self._settings = shell, settings
        self._tracker, self._observer = tracker, observer
        self._last_told: tuple[int, str] | None = None
        self._cells_read = 0

    def observer(self) -> TurnObserver:
        return self._observer()

    def tell(self, note: str) -> None:
        print(note, file=sys.stderr)

    def tell_once(self, note: str) -> None:
        if self._last_told != (told := (self._shell.execution_count, note)):
            self._last_told = told
            self.tell(note)

    def variables(self) -> Mapping[str, object]:
        namespace: dict[str, object] = self._shell.user_ns
        return namespace

    def take_new_code(self) -> str:
        history = self._shell.history_manager
        cells = history.input_hist_raw if history else []
        new, self._cells_read = cells[max(self._cells_read - 1, 0) :], len(cells)
        return "\n".join(cell for cell in new if not split_chat_cell(cell))

    def toolbox(self, log: Log, version: Version) -> Toolbox:
        turn = log.contents.turns[version.start.turn]
        return self._tracker().toolbox(turn, self._settings.run_code)

    def may_replay(self, log: Log, version: Version) -> bool:
        touched = version.end.touched if version.end else None
        turn = log.contents.turns[version.start.turn]
        return touched is None or self._tracker().may_replay(turn, version, touched)


class ShellNotebook(Notebook):
    """The notebook that an IPython shell runs. It turns the shell's events into runs."""

    def __init__(
        self, shell: InteractiveShell, settings: ShellSettings, observer: Callable[[], TurnObserver]
    ) -> None:
        host = ShellHost(shell, settings, self.load_tracker, observer)
        super().__init__(settings, host, Path.cwd())
        self.shell, self.identity = shell, Identity(shell)
        self.plugin = Plugin(self.identity.kernel, self.open_comms, self._saved_outputs)
        self.screen = Screen(shell, self, self.plugin, self.identity)
        self._eraser = OutputEraser(self, self.screen, self.plugin)
        self.listeners.append(self._eraser.clear_erased)
        self.activity = Activity(shell, self.runs)
        self._comms: CommInterceptor | None = None
        self._colab = Colab()
        self._tracker: CodeTracker | None = None

    def open_comms(self) -> CommInterceptor:
        """Starts intercepting messages, on first need. Call it while a cell runs."""
        self._comms = self._comms or CommInterceptor(self.shell, self._on_report)
        return self._comms

    def close_comms(self) -> None:
        if self._comms:
            self._comms.close()
        self._comms = None

    def running(self) -> Run | None:
        return self.runs.current if self.identity.can_see_request else None

    def take_request(self) -> None:
        """Begins the run of the kernel's execute request, unless that has been done."""
        identity = self.identity
        if identity.can_see_request and (run := identity.take_run()):
            if not self.logs.opened:
                path = None if self.file else identity.notebook_path(self.started_in)
                self.identify(identity.mode(), path)
            report = self.plugin.take(identity.request, queued=True)
            self.plugin.name, run.batch = (report.page, report.batch) if report else ("", False)
            run.deleted = () if report else run.deleted  # the page shows what is gone
            self.screen.begin(identity.request)
            self.begin(run)

    def before_cell(self, info: ExecutionInfo) -> None:
        if self.identity.kernel:
            self.take_request()
        elif info.store_history:
            self.begin(self.identity.make_unnamed_run(info.raw_cell or ""))
        run = self.runs.current
        is_own = run is not None and run.source == info.raw_cell
        if run and is_own and (self._tracker or run.source.startswith(RAN_IN_CHAT)):
            self.load_tracker().before_cell(run)

    def after_cell(self, result: ExecutionResult | None, on_kept: Callable[[], None]) -> None:
        """Ends the run. Calls `on_kept` if its `%chat model` line gave way to a later choice."""
        self.take_request()
        run = self.runs.current
        # Only the cell's own end counts. Code that it runs, as `%%capture` does, fires this too.
        if not (run and result and result.info and result.info.raw_cell == run.source):
            return
        run.failed, run.count = not result.success, result.execution_count
        if self._tracker:
            self._tracker.after_cell(run)
        if run.claimed and self.logs.main:
            self._add_records(run, self.logs.main.log)
        if self.settle_selection(run) and not run.batch:
            on_kept()
        payloads = self.shell.payload_manager.read_payload() if self.shell.payload_manager else ()
        inserted = [each["text"] for each in payloads if each.get("source") == "set_next_input"]
        self._eraser.record_erased_calls(run)
        self.screen.end(run, result.error_before_exec or result.error_in_exec, inserted)
        self.end(run)

    def _add_records(self, run: Run, main: Log) -> None:
        """Adds records of what the cell's lines and Python calls did, which have no output."""
        entries = [(log, log.contents.entries[name]) for log, name in run.claimed]
        lines = [entry for _, entry in entries if isinstance(entry, Directive)]
        if lines and (record := lines_record(lines, links_in(main), self.logs.relative(main.path))):
            self.screen.add({}, record)
        carried = {record.turn for record in run.records}
        asked = [
            (log, turn.chosen)
            for log, turn in entries
            if isinstance(turn, Turn) and turn.chosen and turn.number not in carried
        ]
        if (shown := self.activity.shown.get(run)) and 0 < len(asked) <= _MOST_RECORDS:
            text = shown.transcript.text()
            for log, version in asked:
                record = reply_record(log, version, self.footer_of, "")
                if hides_nothing(record, text):
                    self.screen.add({}, record)

    @contextmanager
    def revisiting(self, run: Run) -> Iterator[Cell]:
        """Lets a button do what running the cell would, with the text that the cell has now."""
        cell = self.chat_cell_of(run)
        run.source, self.runs.current = cell.source, run
        run.claimed.clear()
        self.runs.revise(run, run.save)
        try:
            yield cell
        finally:
            self.runs.current = None
            self.runs.revise(run, run.save)

    def chat_cell_of(self, run: Run) -> Cell:
        cell = self.page().cell(run.id)
        if cell is None or cell.prompt is None:
            raise ChatError("This is no longer a chat cell.")
        return cell

    def place(self, log: Log, kind: str, text: str) -> tuple[Entry, bool]:
        # Nothing is sent in a shutdown: ipykernel 7 runs the next queued cell, and nobody sees it.
        if kind in ("turn", "compact") and self.shell.exit_now:
            raise ChatError("The kernel is shutting down, so nothing was sent.")
        return super().place(log, kind, text)

    def read_live_page(self) -> Page | None:
        if page := self.plugin.page:
            return page.read()
        return (
            self._colab.read(self.runs, self.identity.can_see_request) if self._is_colab else None
        )

    @property
    def _is_colab(self) -> bool:
        # A local runtime has Colab's page without the module that asks it.
        return self.identity.from_colab and "google.colab" in sys.modules

    def footer_of(self, version: Version) -> Footer:
        from notebook_chat.views.reply import footer_of

        return footer_of(version)

    def redraw(self, cell: Cell, log: Log, version: Version, opens: str) -> None:
        self.screen.redraw(cell, log, version, opens)

    def load_tracker(self) -> "CodeTracker":
        """Makes the code tracker on first need, so a notebook without tools does not load it."""
        from notebook_chat.shell.tools.tracker import CodeTracker

        self._tracker = self._tracker or CodeTracker(self, self.shell)
        return self._tracker

    def _saved_outputs(self, cell: Cell) -> Outputs:
        saved = self.read_saved()
        return saved.outputs(cell) if saved else ()

    def _on_report(self, message: dict[str, Any]) -> None:
        """Handles a report from outside the queue: a page connected, changed or was clicked."""
        report = self.plugin.take(message, queued=False)
        if report is None:
            return
        if report.hello:
            with suppress(ChatError):
                self.screen.restore(report, message["header"]["date"])
        if self.runs.current is None:
            self.plugin.name = report.page
            if (conversation := self.active) and not report.hello:
                with suppress(ChatError):  # a reply that was pasted or moved may have to be redrawn
                    self.follow(conversation.log)
            self.changed()
