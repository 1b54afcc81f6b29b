"""Our outputs in cells: making them, and keeping them on the page through reloads and changes.

They are made so that they survive a restart and compare equal under nbval.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from notebook_chat.conversation.log import Log
from notebook_chat.conversation.portable import plain
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell, Run
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.notebook.records import METADATA_KEY, OutputRecord, reply_record
from notebook_chat.shell.identity import Identity
from notebook_chat.shell.plugin import Plugin, Report

Bundle = Mapping[str, Any]

# After a restart, JupyterLab shows "model not found" in place of a widget. It does so only in a
# trusted notebook, which is also where it keeps a style element, so the output above can hide it.
_HIDE_DEAD_WIDGET = (
    '<style class="nbc-mark">.jp-OutputArea-child:has(.nbc-mark)+*>'
    ".lm-Panel:not(:has(*)){display:none}</style>"
)


def ahead_of_widget(bundle: Bundle) -> Bundle:
    """The static output to put right above a widget that outlasts its cell."""
    return {**bundle, "text/html": bundle.get("text/html", "") + _HIDE_DEAD_WIDGET}


def reply_output(
    log: Log, version: Version, opens: str, key: str = ""
) -> tuple[Bundle, OutputRecord]:
    """What a chat cell shows of a version, which may be nothing, and the record of that."""
    from notebook_chat.views.reply import footer_of, reply_bundle

    turn = log.contents.turns[version.start.turn]
    bundle = reply_bundle(log.blobs, turn, version, first=bool(opens))
    return bundle and ahead_of_widget(bundle), reply_record(log, version, footer_of, opens, key)


def widget_view(widget: Any) -> Bundle:
    """The output that shows a widget. It has no text, which nbval would compare."""
    return {"application/vnd.jupyter.widget-view+json": widget.get_view_spec()}


class Output:
    """One output of a cell, which can be changed at any later time."""

    def __init__(self, run: Run | None, bundle: Bundle, record: OutputRecord | None) -> None:
        self.run, self.bundle, self.record = run, bundle, record
        self.transient = {"display_id": os.urandom(8).hex()}

    @property
    def metadata(self) -> dict[str, Any]:
        return {METADATA_KEY: plain(self.record)} if self.record else {}

    def as_saved(self) -> dict[str, Any]:
        return {"output_type": "display_data", "data": self.bundle, "metadata": self.metadata}


class Screen:
    """Displays our outputs, and changes them later through the plugin or by their display id."""

    def __init__(self, shell: Any, notebook: Notebook, plugin: Plugin, identity: Identity) -> None:
        self._shell, self._notebook, self._plugin = shell, notebook, plugin
        self._identity = identity
        self.outputs: WeakKeyDictionary[Run, list[Output]] = WeakKeyDictionary()
        self._reloaded: tuple[str, Any] | None = None  # the newest page, and when it connected
        self._mirror = ""  # a page that shows the running cell, and did not start it
        self._missed: dict[str, Any] = {}  # cells that lost their request, and when that was told

    def publish(self, bundle: Bundle, metadata: Bundle | None = None, **options: Any) -> None:
        """Sends an output. In Colab it takes its styles along, as each cell's are in a frame."""
        data = dict(bundle)
        if self._identity.from_colab and "text/html" in data:
            from notebook_chat.views.style import STYLESHEET

            data["text/html"] += STYLESHEET
        self._shell.display_pub.publish(data, metadata, **options)

    def add(self, bundle: Bundle, record: OutputRecord | None = None) -> Output:
        """Shows an output in the running cell."""
        output = Output(self._notebook.running(), bundle, record)
        self.publish(bundle, output.metadata, transient=output.transient)
        if run := output.run:
            self.outputs.setdefault(run, []).append(output)
            run.records += filter(None, [record])
            self._update_mirror(run)
        return output

    def update(self, output: Output, bundle: Bundle, record: OutputRecord | None = None) -> None:
        output.bundle = bundle
        if record:
            earlier, output.record = output.record, record
            if run := output.run:
                run.records = [record if each is earlier else each for each in run.records]
                self._notebook.runs.revise(run, run.save)
        self.publish(bundle, output.metadata, transient=output.transient, update=True)
        if output.run:
            self._update_mirror(output.run)

    def replace_reply(self, output: Output, bundle: Bundle, record: OutputRecord) -> None:
        """Puts another reply in a cell that has ended."""
        run, earlier = output.run, output.record
        assert run
        run.records = [record if each is earlier else each for each in run.records]
        output.record = record
        if self._plugin.page:
            # The page finds the output by its cell, which lasts through a reload or a move.
            output.bundle = bundle
            run.revision = self.replace(run.id, earlier.id if earlier else "", output)
        else:
            self.update(output, bundle)
        self._notebook.runs.revise(run, self._notebook.last_save())

    def redraw(self, cell: Cell, log: Log, version: Version, opens: str) -> None:
        """Draws again the reply of a cell that is not running. Only the plugin can."""
        is_running = self._notebook.runs.is_running(cell.id)
        if self._plugin.page and not (cell.pending or cell.run or is_running):
            key = cell.reply.key if cell.reply else ""
            bundle, record = reply_output(log, version, opens, key)
            self.replace(cell.id, record.id, Output(None, bundle, record))

    def begin(self, request: dict[str, Any]) -> None:
        """Picks the page to mirror a cell to, if it was queued before a reload or a cut."""
        self._mirror = ""
        with suppress(TypeError, KeyError):
            page, sent = self._plugin.name, request["header"]["date"]
            if self._reloaded and page != self._reloaded[0] and sent < self._reloaded[1]:
                self._mirror = self._reloaded[0]
            elif sent < self._missed.pop(request["metadata"]["cellId"]):
                self._mirror = page

    def end(self, run: Run, error: BaseException | None, inserted: list[str]) -> None:
        """Mirrors the cell's last state. `inserted` is the code that it puts below itself."""
        if self._mirror and run in self.outputs:
            self._show(self._mirror, run, error=error, inserted=inserted)
        self._mirror = ""

    def restore(self, report: Report, date: Any) -> None:
        """Gives a page that has just connected what this kernel has output since the last save.

        A page that names the cells which have missed outputs gets only theirs.
        """
        notebook, name, missed = self._notebook, report.page, report.missed
        page = self._plugin.named(name).read()
        running, saved = notebook.runs.current, notebook.last_save()
        self._missed |= dict.fromkeys(missed, date)
        if not missed:
            self._reloaded = name, date
        for run in notebook.runs.ended.values():
            cell = page.cell(run.id)
            replies = [record.id for record in run.records if record.is_reply]
            wanted = run.id in missed if missed else run.save == saved
            if cell and replies and wanted and cell.source == run.source:
                shown = cell.reply.id if cell.reply else ""
                if shown != replies[-1] and not notebook.runs.is_running(run.id):
                    self._show(name, run)
        if running and (running.id in missed if missed else self._plugin.name != name):
            self._mirror = name
            self._update_mirror(running)

    def _update_mirror(self, run: Run) -> None:
        if self._mirror and run is self._notebook.runs.current and run in self.outputs:
            self._show(self._mirror, run, running=True)

    def replace(self, cell_id: str, earlier: str, output: Output, page: str | None = None) -> int:
        """Has the plugin replace the cell's output whose record has the id `earlier`."""
        fields = {"cell": cell_id, "earlier": earlier, "output": output.as_saved()}
        return self._plugin.send("replace", self._plugin.name if page is None else page, **fields)

    def _show(
        self,
        page: str,
        run: Run,
        *,
        running: bool = False,
        error: BaseException | None = None,
        inserted: list[str] | None = None,
    ) -> None:
        held = self.outputs.get(run, ())
        outputs = [output.as_saved() for output in held if output.bundle or output.record]
        if error is not None:
            name = type(error).__name__
            lines = f"{name}: {error}".removesuffix(": ").splitlines()
            outputs.append(
                {"output_type": "error", "ename": name, "evalue": str(error), "traceback": lines}
            )
        above: list[str] = []
        with suppress(ChatError):
            cells = self._notebook.page()
            above = [cell.id for cell in cells.cells[: cells.positions.get(run.id, 0)]]
        about = {"source": run.source, "above": above, "running": running, "count": run.count}
        run.revision = self._plugin.send(
            "show", page, cell=run.id, outputs=outputs, inserted=inserted or [], **about
        )
