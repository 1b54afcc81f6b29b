"""Our outputs in cells, kept on the page through reloads and later changes."""

import os
import time
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from notebook_chat.conversation.digests import plain
from notebook_chat.conversation.erasures import Erasures
from notebook_chat.conversation.events import Erasure
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell, Run
from notebook_chat.notebook.live import Report
from notebook_chat.notebook.notebook import Notebook
from notebook_chat.notebook.records import METADATA_KEY, OutputRecord, erasure_for
from notebook_chat.notebook.syntax import shows_conversation
from notebook_chat.shell.comms import on_main_thread
from notebook_chat.shell.outputs import Bundle, erased_output, reply_output
from notebook_chat.shell.plugin import Plugin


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
    def __init__(self, shell: Any, notebook: Notebook, plugin: Plugin) -> None:
        self._shell, self._notebook, self._plugin = shell, notebook, plugin
        self._outputs: WeakKeyDictionary[Run, list[Output]] = WeakKeyDictionary()
        self._reloaded: tuple[str, Any] | None = None  # the newest page, and when it connected
        self._mirror = ""  # a page that shows the running cell, and did not start it
        self._missed: dict[str, Any] = {}  # cells that lost their request, and when that was told
        self._since = time.time()
        self._cleared: tuple[object, ...] = ()  # what `clear_erased` last looked at
        self._named: set[tuple[str, Erasure]] = set()  # the cells that the user was told of
        notebook.listeners.append(self.clear_erased)

    def add(self, bundle: Bundle, record: OutputRecord | None = None) -> Output:
        """Shows it in the running cell."""
        output = Output(self._notebook.running(), bundle, record)
        self._shell.display_pub.publish(bundle, output.metadata, transient=output.transient)
        if run := output.run:
            self._outputs.setdefault(run, []).append(output)
            run.records += filter(None, [record])
            self._follow(run)
        return output

    def update(self, output: Output, bundle: Bundle, record: OutputRecord | None = None) -> None:
        output.bundle = bundle
        if record:
            earlier, output.record = output.record, record
            if run := output.run:
                run.records = [record if each is earlier else each for each in run.records]
                self._notebook.runs.revise(run, run.save)
        publisher = self._shell.display_pub
        publisher.publish(bundle, output.metadata, transient=output.transient, update=True)
        if output.run:
            self._follow(output.run)

    def replace_reply(self, output: Output, bundle: Bundle, record: OutputRecord) -> None:
        """Puts another reply in a cell that has ended."""
        run, earlier = output.run, output.record
        assert run
        run.records = [record if each is earlier else each for each in run.records]
        output.record = record
        if self._plugin.page:
            # The page finds the output by its cell, which lasts through a reload or a move.
            output.bundle = bundle
            run.revision = self._replace(run.id, earlier.id if earlier else "", output)
        else:
            self.update(output, bundle)
        self._notebook.runs.revise(run, self._notebook.last_save())

    def redraw(self, cell: Cell, log: Log, version: Version, opens: str) -> None:
        """Draws again the reply of a cell that is not running. Only the plugin can."""
        running = self._notebook.runs.current
        if self._plugin.page and not (
            cell.pending or cell.run or (running and running.id == cell.id)
        ):
            key = cell.reply.key if cell.reply else ""
            bundle, record = reply_output(log, version, opens, key)
            self._replace(cell.id, record.id, Output(None, bundle, record))

    def clear_erased(self) -> None:
        """Replaces the outputs that have erased text, and names the cells where it cannot."""
        notebook = self._notebook
        known = [
            each for conversation in notebook.opened for each in conversation.log.contents.erasures
        ]
        if (
            not known
            or notebook.workspace.turns.busy
            or notebook.mode == "terminal"
            or not on_main_thread()
        ):
            return
        with suppress(ChatError):
            page = self._plugin.page.read() if self._plugin.page else notebook.page()
            if self._cleared != (basis := (page, len(known))):
                self._cleared, erasures = basis, Erasures(known)
                updated = self._clear_own(erasures)
                for number, cell in enumerate(page.cells, 1):
                    left = self._clear_in(cell, erasures, updated)
                    if left and not notebook.headless:
                        self._name(cell, number, left)

    def _clear_own(self, erasures: Erasures) -> set[str]:
        """Updates what this kernel displayed, and returns the ids of those cells."""
        updated = set()
        for run, outputs in list(self._outputs.items()):
            for output in outputs:
                if (record := output.record) and (erasure := erasure_for(record, erasures)):
                    visible = bool(output.bundle)
                    self.update(output, *erased_output(erasure, record.turn, visible=visible))
                    updated.add(run.id)
        return updated

    def _clear_in(self, cell: Cell, erasures: Erasures, updated: set[str]) -> Erasure | None:
        """Returns an erasure whose text the cell may show even so."""
        running, left = self._notebook.runs.current, None
        if cell.pending or (running and running.id == cell.id):
            return None
        first = next((record for record in cell.records if record.turn), None)
        for record in cell.records:
            if erasure := erasure_for(record, erasures):
                output = Output(
                    None, *erased_output(erasure, record.turn, visible=not record.called)
                )
                if self._plugin.page and record.id:
                    # Sent to no page in particular, it reaches that reply on every one.
                    self._replace(cell.id, record.id, output, page="")
                elif self._plugin.page and record is first:
                    self._replace(cell.id, "", output)
                elif cell.id not in updated:
                    left = erasure
        # What code has printed of a reply has no record, and nor has a view of format 1.
        is_view = cell.shows and not cell.records and shows_conversation(cell.source)
        for erasure in erasures if cell.prompt is None else ():
            if erasure.time >= self._since and (is_view or cell.id in erasure.cells):
                left = erasure
        return left

    def _name(self, cell: Cell, number: int, erasure: Erasure) -> None:
        if self._notebook.runs.current and (cell.id, erasure) not in self._named:
            self._named.add((cell.id, erasure))
            self._notebook.tell(
                f"Cell {number} may still show erased turn {erasure.turn}. "
                "Run it again, which does not send that turn, or delete it."
            )

    def begin(self, request: dict[str, Any]) -> None:
        """A cell that was queued before a reload, or before it was cut, is still shown."""
        self._mirror = ""
        with suppress(TypeError, KeyError):
            page, sent = self._plugin.name, request["header"]["date"]
            if self._reloaded and page != self._reloaded[0] and sent < self._reloaded[1]:
                self._mirror = self._reloaded[0]
            elif sent < self._missed.pop(request["metadata"]["cellId"]):
                self._mirror = page

    def end(self, run: Run, error: BaseException | None, inserted: list[str]) -> None:
        """`inserted` is the code that the cell puts below itself."""
        carried = {record.turn for record in run.records}
        for log, name in run.claimed if self._notebook.mode != "terminal" else ():
            # A turn that Python code asked has no output to say that it is erased.
            turn = log.contents.turns.get(name) if isinstance(name, int) else None
            if turn and name not in carried and (erasure := log.contents.erasures.of_turn(turn)):
                self.add(*erased_output(erasure, turn.number, visible=False))
        if self._mirror and run in self._outputs:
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
                if shown != replies[-1] and not (running and running.id == run.id):
                    self._show(name, run)
        if running and (running.id in missed if missed else self._plugin.name != name):
            self._mirror = name
            self._follow(running)

    def _follow(self, run: Run) -> None:
        if self._mirror and run is self._notebook.runs.current and run in self._outputs:
            self._show(self._mirror, run, running=True)

    def _replace(self, cell_id: str, earlier: str, output: Output, page: str | None = None) -> int:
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
        held = self._outputs.get(run, ())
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
