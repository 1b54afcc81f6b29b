"""The notebook that an IPython shell is running."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult, InteractiveShell

from notebook_chat.agent.audience import Audience
from notebook_chat.agent.tools import Toolbox
from notebook_chat.conversation.events import Footer
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.turns import Entry, Line, Turn, Version
from notebook_chat.errors import ChatError
from notebook_chat.kernel.colab import Colab
from notebook_chat.kernel.identity import Identity
from notebook_chat.kernel.plugin import Plugin
from notebook_chat.kernel.screen import Screen
from notebook_chat.kernel.tap import Tap
from notebook_chat.kernel.tools import RAN_IN_CHAT
from notebook_chat.notebook.cell import Cell, Outputs, Page, Run
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.notebook.parts import links_in
from notebook_chat.notebook.records import hides_nothing, lines_record, reply_record

if TYPE_CHECKING:
    from notebook_chat.kernel.magics import ChatMagics
    from notebook_chat.kernel.tools.tracker import CodeTracker

_MOST_RECORDS = 200  # of `ask` in one cell


class ShellNotebook(Notebook):
    def __init__(
        self, shell: InteractiveShell, settings: "ChatMagics", audience: Callable[[], Audience]
    ) -> None:
        super().__init__(settings, Path.cwd())
        self.shell, self.identity = shell, Identity(shell)
        self.plugin = Plugin(self.identity.kernel, self.tap, self._saved_outputs)
        self.screen = Screen(shell, self, self.plugin)
        self._magics, self._audience = settings, audience
        self._tap: Tap | None = None
        self._colab = Colab()
        self._tracker: CodeTracker | None = None
        self._last_told: tuple[Run | None, str] | None = None

    def tap(self) -> Tap:
        """Made on first need, while a cell runs."""
        self._tap = self._tap or Tap(self.shell, self._on_report)
        return self._tap

    def close_tap(self) -> None:
        if self._tap:
            self._tap.close()
        self._tap = None

    def running(self) -> Run | None:
        identity = self.identity
        if not identity.can_see_request:
            return None
        if run := identity.new_run():
            if not self.opened:
                path = None if self.file else identity.notebook_path(self.started_in)
                self.identify(identity.mode(), path)
            report = self.plugin.take(identity.request, queued=True)
            self.plugin.name, run.batch = (report.page, report.batch) if report else ("", False)
            run.deleted = () if report else run.deleted  # the page shows what is gone
            self.screen.begin(identity.request)
            self.begin(run)
        return self.runs.current

    def before_cell(self, info: ExecutionInfo) -> None:
        if self.identity.kernel:
            self.running()
        elif info.store_history:
            self.begin(self.identity.unnamed_run(info.raw_cell or ""))
        run = self.runs.current
        is_own = run is not None and run.source == info.raw_cell
        if run and is_own and (self._tracker or run.source.startswith(RAN_IN_CHAT)):
            self.tracker.before_cell(run)

    def after_cell(self, result: ExecutionResult | None) -> None:
        run = self.running() or self.runs.current
        # Code that a cell runs, as `%%capture` does, ends with this event too.
        if not (run and result and result.info and result.info.raw_cell == run.source):
            return
        run.failed, run.count = not result.success, result.execution_count
        if self._tracker:
            self._tracker.after_cell(run)
        if run.claimed and self.main:
            self._add_records(run, self.main.log)
        if self.settle_selection(run) and not run.batch:
            self._magics.presenter.kept_selection()
        payloads = self.shell.payload_manager.read_payload() if self.shell.payload_manager else ()
        inserted = [each["text"] for each in payloads if each.get("source") == "set_next_input"]
        self.screen.end(run, result.error_before_exec or result.error_in_exec, inserted)
        self.end(run)

    def _add_records(self, run: Run, main: Log) -> None:
        """For what the cell's lines and Python calls did, which has no output to carry a record."""
        entries = [(log, log.record.entries[name]) for log, name in run.claimed]
        lines = [entry for _, entry in entries if isinstance(entry, Line)]
        if lines and (record := lines_record(lines, links_in(main), self.relative(main.path))):
            self.screen.add({}, record)
        carried = {record.turn for record in run.records}
        asked = [
            (log, turn.chosen)
            for log, turn in entries
            if isinstance(turn, Turn) and turn.chosen and turn.number not in carried
        ]
        if (shown := self._magics.activity.shown.get(run)) and 0 < len(asked) <= _MOST_RECORDS:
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
        # ipykernel 7 runs the next queued cell while it shuts down, with nobody to see the reply.
        if kind in ("turn", "compact") and self.shell.exit_now:
            raise ChatError("The kernel is shutting down, so nothing was sent.")
        return super().place(log, kind, text)

    def live_page(self) -> Page | None:
        if page := self.plugin.page:
            return page.read()
        return (
            self._colab.read(self.runs, self.identity.can_see_request) if self._is_colab else None
        )

    @property
    def _is_colab(self) -> bool:
        return self.mode == "notebook" and "google.colab" in sys.modules

    def footer_of(self, version: Version) -> Footer:
        from notebook_chat.views.reply import footer_of

        return footer_of(version)

    def redraw(self, cell: Cell, log: Log, version: Version, opens: str) -> None:
        self.screen.redraw(cell, log, version, opens)

    def audience(self) -> Audience:
        return self._audience()

    def tell(self, note: str) -> None:
        print(note, file=sys.stderr)

    def tell_once(self, note: str) -> None:
        if self._last_told != (told := (self.runs.current, note)):
            self._last_told = told
            self.tell(note)

    def variables(self) -> Mapping[str, object]:
        namespace: dict[str, object] = self.shell.user_ns
        return namespace

    @property
    def tracker(self) -> "CodeTracker":
        """Made on first need, so that a notebook without tools does not pay for it."""
        from notebook_chat.kernel.tools.tracker import CodeTracker

        self._tracker = self._tracker or CodeTracker(self, self.shell)
        return self._tracker

    def toolbox(self, log: Log, version: Version) -> Toolbox:
        return self.tracker.toolbox(log.record.turns[version.start.turn], self._magics.run_code)

    def may_replay(self, log: Log, version: Version) -> bool:
        touched = version.end.touched if version.end else None
        turn = log.record.turns[version.start.turn]
        return touched is None or self.tracker.may_replay(turn, version, touched)

    def _saved_outputs(self, cell: Cell) -> Outputs:
        saved = self.saved()
        return saved.outputs(cell) if saved else ()

    def _on_report(self, message: dict[str, Any]) -> None:
        """A page speaks outside the queue of cells: it has connected, changed or been clicked."""
        report = self.plugin.take(message, queued=False)
        if report is None:
            return
        if report.hello:
            with suppress(ChatError):
                self.screen.restore(report, message["header"]["date"])
        if self.runs.current is None:
            self.plugin.name = report.page
            if (session := self._magics.sessions.active) and not report.hello:
                with suppress(ChatError):  # a reply that was pasted or moved may have to be redrawn
                    self.follow(session.log)
            self.changed()
