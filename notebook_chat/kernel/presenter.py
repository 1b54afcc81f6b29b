"""Everything that the magics show: in a notebook, in a terminal, and in a headless run."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from IPython.core.displaypub import CapturingDisplayPublisher
from msgspec.structs import replace

from notebook_chat.agent.asking import Outcome
from notebook_chat.agent.audience import Audience
from notebook_chat.agent.outlook import Outlook
from notebook_chat.agent.session import Asking, Session
from notebook_chat.conversation.events import HistorySummary, RequestHeader
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.interrupts import uninterrupted
from notebook_chat.conversation.record import Record
from notebook_chat.errors import ChatError
from notebook_chat.kernel.audiences import QuietWatch, Unseen, Watch
from notebook_chat.kernel.outputs import (
    Bundle,
    ahead_of_widget,
    erased_output,
    reply_output,
    widget_view,
)
from notebook_chat.kernel.screen import Output
from notebook_chat.kernel.stage import Stage
from notebook_chat.kernel.tap import on_main_thread
from notebook_chat.notebook.overview import Overview
from notebook_chat.notebook.records import OutputRecord, summary_record, view_record

if TYPE_CHECKING:
    from notebook_chat.kernel.magics import ChatMagics
    from notebook_chat.kernel.newest import Cells
    from notebook_chat.kernel.terminal import Teletype
    from notebook_chat.views.widgets.running import Running


class Presenter:
    def __init__(self, magics: "ChatMagics") -> None:
        self._magics, self._notebook, self._shell = magics, magics.notebook, magics.notebook.shell
        self._stage: Stage | None = None

    def close(self) -> None:
        """Closes every widget."""
        if self._stage:
            self._stage.close()
        self._stage = None

    def turn(self, asking: Asking, cells: "Cells") -> Outcome:
        """Runs a chat cell's turn and shows it."""
        session, turn, question = asking.session, asking.turn, asking.question
        if self._notebook.mode == "terminal":
            # Each run in a terminal is a new turn, so there is never one to replay.
            return session.run(turn, question, self._teletype(replies=True))
        if stage := self._live_stage():
            outcome = self._watched_turn(stage, asking, cells)
        else:
            outcome = session.run(turn, question, self.audience())
            self._show_reply(asking, outcome)
        if outcome.erasure:  # Run All goes on, unless the cells below need the reply
            name = question.options.to
            error = ChatError(f"This turn was erased, so there is nothing to bind to {name}.")
            return replace(outcome, error=error if name else None)
        return outcome

    def audience(self) -> Audience:
        """For `session().ask` and `%chat compact`."""
        notebook = self._notebook
        if notebook.mode == "terminal":
            return self._teletype(replies=False)
        can_ask = notebook.identity.can_ask and notebook.running() is not None
        if stage := self._live_stage():
            return QuietWatch(stage, can_ask=can_ask)
        return Unseen(can_ask=can_ask, guards_local_data=not notebook.headless)

    def remark(self, text: str) -> None:
        """A passing word about the turn just shown, which is no part of its static output."""
        if self._notebook.mode == "terminal":
            self._notebook.tell(text)
        elif self._stage and self._stage.newest:
            self._stage.newest.remark(text)

    def selector(self) -> None:
        self._show_panel(dict, None)

    def kept_selection(self) -> None:
        """Until the next cell runs, shows the selection that a `%chat model` line gave way to."""
        if (stage := self._live_stage()) is None:
            return
        from notebook_chat.views.widgets.panel import Panel

        route = stage.desk.selection_route()
        panel = Panel(stage.desk, None, f"{route} stays selected, as you chose it after this line.")
        screen, events = stage.screen, self._shell.events
        for output in screen.add(ahead_of_widget({})), screen.add(widget_view(panel.widget)):
            panel.on_close(partial(screen.update, output, {}))

        def close(*_: object) -> None:
            with suppress(KeyboardInterrupt), uninterrupted():
                panel.close()

        events.register("pre_run_cell", close)
        panel.on_close(lambda: events.unregister("pre_run_cell", close))
        stage.keep_panel(panel.close)

    def summary(self, session: Session, summary: HistorySummary) -> None:
        """The summary goes in the output, so that a copy of the notebook has it too."""
        from notebook_chat.views.chat import summary_bundle

        notebook, run = self._notebook, self._notebook.running()
        cell = notebook.page().cell(run.id) if run and notebook.mode != "terminal" else None
        # Format 1 showed none, and strict nbval compares with what was saved.
        if cell and (summary.context or cell.records or not notebook.headless):
            line = next(reversed(run.claimed))[1] if run else ""
            above = session.history(above=session.log.record.entries[line])
            context = above.contexts[summary.turns]
            bundle = summary_bundle(summary) if summary.route else {}
            notebook.screen.add(bundle, summary_record(summary, context))

    def panel(self, session: Session) -> None:
        from notebook_chat.kernel.stills import chat_still

        whole = self._notebook.mode == "terminal"
        self._show_panel(lambda: chat_still(session, whole=whole), "Chat")

    def trajectory(self, session: Session) -> None:
        from notebook_chat.kernel.stills import trajectory_still

        whole = self._notebook.mode != "notebook"
        self._show_panel(lambda: trajectory_still(session.log.record, whole=whole), "Trajectory")

    def usage(self, session: Session) -> None:
        from notebook_chat.views.tables import usage_bundle

        self._show(usage_bundle(session.log.record))

    def models(self, listing: Mapping[str, ModelFacts], problems: Sequence[str]) -> None:
        from notebook_chat.views.tables import models_bundle

        self._show(models_bundle(listing, problems))
        self._notebook.changed()  # the dropdowns can offer them too

    def preview(self, outlook: Outlook) -> None:
        from notebook_chat.views.tables import preview_bundle

        self._show_view(preview_bundle(outlook))

    def request(self, record: Record, header: RequestHeader, body: bytes) -> None:
        from notebook_chat.views.tables import request_bundle

        self._show_view(request_bundle(record, header, body))

    def sessions(self, logs: Sequence[Overview], current: Path) -> None:
        from notebook_chat.views.tables import sessions_bundle

        self._show_view(sessions_bundle(logs, current))

    def _show(self, bundle: Bundle) -> None:
        self._shell.display_pub.publish(dict(bundle))

    def _show_view(self, bundle: Bundle) -> None:
        """For an output that quotes turns, which a purge must be able to clear."""
        if self._notebook.mode == "terminal":
            self._show(bundle)
        else:
            self._notebook.screen.add(dict(bundle), self._view_record())

    def _view_record(self) -> OutputRecord | None:
        return view_record(session.log for session in self._notebook.opened)

    def _live_stage(self) -> Stage | None:
        """None where nobody would see a widget: outside a cell, and under `%%capture`."""
        captured = isinstance(self._shell.display_pub, CapturingDisplayPublisher)
        if self._notebook.headless or captured or self._notebook.running() is None:
            return None
        self._stage = self._stage or Stage(self._notebook, self._magics.sessions)
        return self._stage

    def _teletype(self, *, replies: bool) -> "Teletype":
        from notebook_chat.kernel.terminal import Teletype

        if hasattr(self._shell, "kernel"):
            can_ask = self._notebook.identity.can_ask and on_main_thread()
        else:
            can_ask = bool(sys.stdin and sys.stdin.isatty())
        pump = self._stage.tap.pump if self._stage else lambda: None
        return Teletype(pump, can_ask=can_ask, replies=replies)

    def _watched_turn(self, stage: Stage, asking: Asking, cells: "Cells") -> Outcome:
        session = asking.session

        def host(running: "Running") -> None:
            from notebook_chat.views.widgets.bar import Offer

            stage.show_bar(Offer(), running)

        watch = Watch(stage, host, can_ask=self._notebook.identity.can_ask)
        try:
            outcome = session.run(asking.turn, asking.question, watch)
            output = self._show_reply(asking, outcome, before=stage.hide_bar)
        except BaseException:
            if watch.running:
                stage.hide_bar()
            raise
        finally:
            watch.close()
        if outcome.replayed:
            stage.replayed[session].add(outcome.version.id)
        if self._magics.controls and not outcome.erasure:
            from notebook_chat.kernel.newest import NewestReply

            output = output or stage.screen.add(ahead_of_widget({}))
            NewestReply(stage, cells, asking, outcome, output)
        return outcome

    def _show_reply(
        self, asking: Asking, outcome: Outcome, before: Callable[[], None] = lambda: None
    ) -> Output | None:
        if outcome.erasure:
            bundle, record = erased_output(outcome.erasure, outcome.turn.number)
        else:
            log = asking.session.log
            bundle, record = reply_output(log, outcome.version, asking.opens, outcome.key)
        before()
        return self._notebook.screen.add(bundle, record) if bundle else None

    def _show_panel(self, still: Callable[[], Bundle], tab: str | None) -> None:
        """The still stands in wherever the widget is not alive."""
        stage, terminal = self._live_stage(), self._notebook.mode == "terminal"
        if stage is None:
            if bundle := still() if terminal else ahead_of_widget(still()):
                (self._show_view if tab else self._show)(bundle)
            return
        from notebook_chat.views.widgets.panel import Panel

        stage.desk.changed()  # settings may have changed, of which nobody is told
        panel = Panel(stage.desk, tab)
        view = widget_view(panel.widget)
        if terminal:  # or a front end that has not made itself known, and can show a widget
            self._show({"text/plain": "", **still(), **view})
        else:
            screen, record = stage.screen, self._view_record() if tab else None
            above, below = screen.add(ahead_of_widget(still()), record), screen.add(view)
            panel.on_close(lambda: screen.update(below, {}))
            if record:
                panel.on_purge(
                    lambda: screen.update(above, ahead_of_widget(still()), self._view_record())
                )
        stage.keep_panel(panel.close)
