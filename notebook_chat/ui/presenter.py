"""Everything that the magics show: in a notebook, in a terminal, and in a headless run."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from IPython.core.displaypub import CapturingDisplayPublisher

from notebook_chat.agent.conversation import Conversation
from notebook_chat.agent.observer import TurnObserver
from notebook_chat.agent.preview import RequestPreview
from notebook_chat.agent.turn import Outcome, PreparedTurn
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.events import HistorySummary, RequestHeader
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.interrupts import uninterrupted
from notebook_chat.notebook.log_index import Overview
from notebook_chat.notebook.records import OutputRecord, summary_record, view_record
from notebook_chat.shell.comms import on_main_thread
from notebook_chat.shell.erasures import erased_output
from notebook_chat.shell.notebook import ShellNotebook, ShellSettings
from notebook_chat.shell.screen import Bundle, Output, ahead_of_widget, reply_output, widget_view
from notebook_chat.ui.notebook_ui import NotebookUI
from notebook_chat.ui.observers import SilentObserver, StatusObserver, WidgetObserver

if TYPE_CHECKING:
    from notebook_chat.ui.terminal import TerminalObserver


class Presenter:
    """Shows each result of the magics in the form that suits the front end.

    It imports a view on first use, so that loading and the first request do not wait for it.
    """

    def __init__(self, notebook: ShellNotebook, settings: ShellSettings) -> None:
        self._notebook, self._settings, self._shell = notebook, settings, notebook.shell
        self._ui: NotebookUI | None = None

    def close(self) -> None:
        """Closes every widget."""
        if self._ui:
            self._ui.close()
        self._ui = None

    @contextmanager
    def observing(self) -> Iterator[TurnObserver]:
        """Yields the observer of a chat cell's turn. Call `reply` inside the block."""
        if self._notebook.mode == "terminal":
            yield self._terminal_observer(replies=True)
            return
        if (ui := self._open_ui()) is None:
            yield self.observer()
            return
        observer = WidgetObserver(ui, ui.show_running, can_ask=self._notebook.identity.can_ask)
        try:
            yield observer
        except BaseException:
            if observer.running:
                ui.hide_toolbar()
            raise
        finally:
            observer.close()

    def reply(self, prepared: PreparedTurn, outcome: Outcome) -> Output | None:
        """Puts the static output in the cell, in place of the running turn."""
        if self._notebook.mode == "terminal":  # the observer has printed it
            return None
        if outcome.erasure:
            bundle, record = erased_output(outcome.erasure, outcome.turn.number)
        else:
            log = prepared.conversation.log
            bundle, record = reply_output(log, outcome.version, prepared.opens, outcome.key)
        if ui := self._open_ui():
            ui.hide_toolbar()
        return self._notebook.screen.add(bundle, record) if bundle else None

    def actions(
        self,
        prepared: PreparedTurn,
        outcome: Outcome,
        output: Output | None,
        prepare: Callable[[str, str], PreparedTurn],
    ) -> None:
        """Puts the toolbar under the reply. Regenerate calls `prepare` with the cell's text."""
        if self._notebook.mode == "terminal" or (ui := self._open_ui()) is None:
            return
        if outcome.replayed:
            ui.replayed[prepared.conversation].add(outcome.version.id)
        if self._settings.controls and not outcome.erasure:
            from notebook_chat.ui.reply_actions import ReplyActions

            output = output or ui.screen.add(ahead_of_widget({}))
            ReplyActions(ui, prepare, prepared, outcome, output)

    def observer(self) -> TurnObserver:
        """Returns the observer for `session().ask` and `%chat compact`, which shows no reply."""
        notebook = self._notebook
        if notebook.mode == "terminal":
            return self._terminal_observer(replies=False)
        can_ask = notebook.identity.can_ask and notebook.running() is not None
        if ui := self._open_ui():
            return StatusObserver(ui, can_ask=can_ask)
        return SilentObserver(can_ask=can_ask, guards_local_data=not notebook.headless)

    def note(self, text: str) -> None:
        """Shows a transient note about the last turn, which is no part of its static output."""
        if self._notebook.mode == "terminal":
            self._notebook.tell(text)
        elif self._ui and self._ui.actions:
            self._ui.actions.note(text)

    def selector(self) -> None:
        self._show_panel(dict, None)

    def kept_selection(self) -> None:
        """Shows, until the next cell runs, the selection that overrode a `%chat model` line."""
        if (ui := self._open_ui()) is None:
            return
        from notebook_chat.ui.panel import Panel

        route = ui.open_context().selection_route()
        panel = Panel(
            ui.open_context(), None, f"{route} stays selected, as you chose it after this line."
        )
        screen, events = ui.screen, self._shell.events
        for output in screen.add(ahead_of_widget({})), screen.add(widget_view(panel.widget)):
            panel.on_close(partial(screen.update, output, {}))

        def close(*_: object) -> None:
            with suppress(KeyboardInterrupt), uninterrupted():
                panel.close()

        events.register("pre_run_cell", close)
        panel.on_close(lambda: events.unregister("pre_run_cell", close))
        ui.register_panel(panel.close)

    def summary(self, conversation: Conversation, summary: HistorySummary) -> None:
        """Puts a summary in the cell's output, so that a copy of the notebook has it too."""
        from notebook_chat.views.chat import summary_bundle

        notebook, run = self._notebook, self._notebook.running()
        cell = notebook.page().cell(run.id) if run and notebook.mode != "terminal" else None
        # A headless run adds none to a cell of format 1, as strict nbval compares saved outputs.
        if cell and (summary.context or cell.records or not notebook.headless):
            line = next(reversed(run.claimed))[1] if run else ""
            above = conversation.sync_history(above=conversation.log.contents.entries[line])
            context = above.contexts[summary.turns]
            bundle = summary_bundle(summary) if summary.route else {}
            notebook.screen.add(bundle, summary_record(summary, context))

    def panel(self, conversation: Conversation) -> None:
        from notebook_chat.views.chat import chat_snapshot

        whole = self._notebook.mode == "terminal"
        self._show_panel(lambda: chat_snapshot(conversation, whole=whole), "Chat")

    def trajectory(self, conversation: Conversation) -> None:
        from notebook_chat.views.trajectory import trajectory_snapshot

        whole = self._notebook.mode != "notebook"
        self._show_panel(
            lambda: trajectory_snapshot(conversation.log.contents, whole=whole), "Trajectory"
        )

    def usage(self, conversation: Conversation) -> None:
        from notebook_chat.views.tables import usage_bundle

        self._show(usage_bundle(conversation.log.contents))

    def models(self, listing: Mapping[str, ModelFacts], problems: Sequence[str]) -> None:
        from notebook_chat.views.tables import models_bundle

        self._show(models_bundle(listing, problems))
        self._notebook.changed()  # the dropdowns can offer them too

    def preview(self, preview: RequestPreview) -> None:
        from notebook_chat.views.inspector import preview_bundle

        self._show_view(preview_bundle(preview))

    def request(self, contents: LogContents, header: RequestHeader, body: bytes) -> None:
        from notebook_chat.views.inspector import request_bundle

        self._show_view(request_bundle(contents, header, body))

    def conversations(self, logs: Sequence[Overview], current: Path) -> None:
        from notebook_chat.views.tables import sessions_bundle

        self._show_view(sessions_bundle(logs, current))

    def _show(self, bundle: Bundle) -> None:
        self._notebook.screen.publish(bundle)

    def _show_view(self, bundle: Bundle) -> None:
        """Shows an output that quotes turns, with a record so that a purge can clear it."""
        if self._notebook.mode == "terminal":
            self._show(bundle)
        else:
            self._notebook.screen.add(dict(bundle), self._view_record())

    def _view_record(self) -> OutputRecord | None:
        return view_record(conversation.log for conversation in self._notebook.logs.opened)

    def _open_ui(self) -> NotebookUI | None:
        """Returns the UI, made on first need, or None where nobody would see a widget."""
        captured = isinstance(self._shell.display_pub, CapturingDisplayPublisher)
        if self._notebook.headless or captured or self._notebook.running() is None:
            return None
        self._ui = self._ui or NotebookUI(self._notebook)
        return self._ui

    def _terminal_observer(self, *, replies: bool) -> "TerminalObserver":
        from notebook_chat.ui.terminal import TerminalObserver

        if hasattr(self._shell, "kernel"):
            can_ask = self._notebook.identity.can_ask and on_main_thread()
        else:
            can_ask = bool(sys.stdin and sys.stdin.isatty())
        pump = self._ui.comms.pump if self._ui else lambda: None
        return TerminalObserver(pump, can_ask=can_ask, replies=replies)

    def _show_panel(self, snapshot: Callable[[], Bundle], tab: str | None) -> None:
        """Shows a panel, and its snapshot for wherever the widget is not alive."""
        ui, terminal = self._open_ui(), self._notebook.mode == "terminal"
        if ui is None:
            if bundle := snapshot() if terminal else ahead_of_widget(snapshot()):
                (self._show_view if tab else self._show)(bundle)
            return
        from notebook_chat.ui.panel import Panel

        ui.open_context().changed()  # redraw, as a change of settings notifies nobody
        panel = Panel(ui.open_context(), tab)
        view = widget_view(panel.widget)
        if terminal:  # or a front end that has not made itself known, and can show a widget
            self._show({"text/plain": "", **snapshot(), **view})
        else:
            screen, record = ui.screen, self._view_record() if tab else None
            above, below = screen.add(ahead_of_widget(snapshot()), record), screen.add(view)
            panel.on_close(lambda: screen.update(below, {}))
            if record:
                panel.on_purge(
                    lambda: screen.update(above, ahead_of_widget(snapshot()), self._view_record())
                )
        ui.register_panel(panel.close)
