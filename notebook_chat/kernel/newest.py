"""The newest reply, and what its bar can still do to it: regenerate it, or choose a version.

Each of those changes the output, the `--to` variable and history together, or none of them.
"""

from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from notebook_chat.agent.asking import Outcome, refuse_if_busy
from notebook_chat.agent.replay import selection_for
from notebook_chat.agent.session import Asking
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import ChatError
from notebook_chat.kernel.audiences import Watch
from notebook_chat.kernel.delivery import bind, check_finished
from notebook_chat.kernel.grammar import read_options
from notebook_chat.kernel.outputs import reply_output
from notebook_chat.kernel.screen import Output
from notebook_chat.kernel.stage import Stage
from notebook_chat.notebook.cell import Cell
from notebook_chat.notebook.syntax import split_wrapped_chat_cell
from notebook_chat.views.widgets.bar import Offer, ReplyButtons

_GIVEN_UP = "The new attempt did not finish, so the earlier reply stays."


class Cells(Protocol):
    def prepare(self, line: str, body: str) -> Asking: ...


class NewestReply:
    def __init__(
        self, stage: Stage, cells: Cells, asking: Asking, outcome: Outcome, output: Output
    ) -> None:
        assert output.run
        self._stage, self._notebook, self._cells = stage, stage.notebook, cells
        self._session, self._options = asking.session, asking.question.options
        self._outcome, self._output, self._run = outcome, output, output.run
        self._front_end = stage.tap.front_end
        self._opens, self._acting = asking.opens, False
        self._offer = self._new_offer()
        self._offer.remarks = [_GIVEN_UP] if outcome.given_up and not outcome.error else []
        stage.show_bar(self._offer)
        stage.newest = self
        stage.desk.views.append(self._leave_if_gone)

    def remark(self, text: str) -> None:
        self._offer.remarks = text.splitlines()
        self._stage.bar.update(self._offer)

    def close(self) -> None:
        self._stage.desk.views.remove(self._leave_if_gone)
        if self._offer.buttons:
            self._offer.buttons.close()

    def _leave_if_gone(self) -> bool:
        """A turn that was purged, or whose log was deleted, must not be asked again."""
        turn, session = self._outcome.turn, self._session
        there = session.log.record.turns.get(turn.number) is turn
        if self._stage.newest is self and not (there and session in self._notebook.opened):
            self._stage.hide_bar()
        return self._stage.newest is not self

    def _new_offer(self) -> Offer:
        outcome, options, version = self._outcome, self._options, self._outcome.version
        offer = Offer(route="" if options.models else version.route, next_route=self._next_route)
        if outcome.replayed:
            offer.notes.append("Replayed; nothing was sent.")
        is_cell = split_wrapped_chat_cell(self._run.source)
        if version.replies and is_cell and not (options.tools or options.code):
            regenerate = None if self._notebook.settings.offline else self._regenerate
            offer.buttons = ReplyButtons(
                self._stage.desk, outcome.turn, version, self._choose, regenerate
            )
        return offer

    def _next_route(self) -> str:
        selection, _ = selection_for(self._notebook, self._outcome.turn, self._options)
        return selection.route if selection else ""

    def _choose(self, version: Version) -> None:
        def choose() -> str:
            refuse_if_busy(self._notebook)
            self._options, _ = read_options(_parts(self._notebook.chat_cell_of(self._run))[0])
            check_finished(replace(self._options, code=False), version)
            self._session.choose(version)
            self._show(Outcome(self._outcome.turn, version))
            return ""

        self._act(choose)

    def _regenerate(self) -> None:
        stage = self._stage
        watch = Watch(stage, lambda running: stage.bar.update(Offer(), running), can_ask=False)

        def ask_again() -> str:
            if stage.tap.kernel_is_busy:
                return "A cell was running. Press Regenerate again when the kernel is idle."
            with self._notebook.revisiting(self._run) as cell:
                asking = self._cells.prepare(*_parts(cell))
                question = replace(asking.question, fresh=True, regenerate=True)
                if question.options.tools or question.options.code:
                    return "This cell now has --tools or --code. Run it to ask it."
                outcome = asking.session.run(asking.turn, question, watch)
                if outcome.version is asking.turn.chosen and not outcome.given_up:
                    self._session, self._options = asking.session, question.options
                    self._opens = asking.opens
                    self._show(outcome)
                    if not outcome.error:
                        check_finished(question.options, outcome.version)
            return str(outcome.error or "") or (_GIVEN_UP if outcome.given_up else "")

        if not self._acting:
            try:
                self._act(ask_again)
            finally:
                watch.close()

    def _act(self, action: Callable[[], str]) -> None:
        """`action` returns what there is to tell."""
        if self._acting or self._leave_if_gone():
            return
        self._acting, remark = True, ""
        try:
            if self._notebook.plugin.page or self._stage.tap.front_end == self._front_end:
                remark = action()
            else:  # only the plugin can find an output on a page that has been reloaded
                remark = "The page was reloaded. Run the cell again, and then press this."
        except ChatError as refusal:
            remark = str(refusal)
        finally:
            self._acting = False
            if self._stage.newest is self:
                self.remark(remark)

    def _show(self, outcome: Outcome) -> None:
        log, version, earlier = self._session.log, outcome.version, self._offer.buttons
        self._outcome = outcome
        self._notebook.screen.replace_reply(self._output, *reply_output(log, version, self._opens))
        if not version.shortfall:  # else the cell had no finished reply before it either
            bind(self._notebook, self._options, version)
        self._offer = self._new_offer()
        self._stage.bar.update(self._offer)
        self._stage.desk.changed()
        if earlier:
            earlier.close()


def _parts(cell: Cell) -> tuple[str, str]:
    parts = split_wrapped_chat_cell(cell.source)
    assert parts
    return parts
