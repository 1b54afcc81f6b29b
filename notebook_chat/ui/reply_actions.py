"""What the toolbar can do to the newest reply: regenerate it, or choose a version.

Each of those changes the output, the `--to` variable and history together, or none of them.
"""

from collections.abc import Callable

from msgspec.structs import replace

from notebook_chat.agent.question import value_of
from notebook_chat.agent.replay import selection_for
from notebook_chat.agent.turn import Outcome, PreparedTurn, run_turn
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell
from notebook_chat.notebook.grammar import read_options
from notebook_chat.notebook.syntax import parse_chat_cell
from notebook_chat.shell.delivery import bind, check_finished
from notebook_chat.shell.screen import Output, reply_output
from notebook_chat.ui.notebook_ui import NotebookUI
from notebook_chat.ui.observers import WidgetObserver
from notebook_chat.ui.toolbar import ReplyButtons, ToolbarState

_GIVEN_UP = "The new attempt did not finish, so the earlier reply stays."


class ReplyActions:
    """Shows the toolbar under a reply, and carries out what its buttons ask for."""

    def __init__(
        self,
        ui: NotebookUI,
        prepare: Callable[[str, str], PreparedTurn],
        prepared: PreparedTurn,
        outcome: Outcome,
        output: Output,
    ) -> None:
        assert output.run
        self._ui, self._notebook, self._prepare = ui, ui.notebook, prepare
        self._conversation, self._options = prepared.conversation, prepared.question.options
        self._outcome, self._output, self._run = outcome, output, output.run
        self._context, self._front_end = ui.open_context(), ui.comms.front_end
        self._opens, self._schema, self._acting = prepared.opens, prepared.question.schema, False
        self._state = self._new_state()
        self._state.transient_notes = [_GIVEN_UP] if outcome.given_up and not outcome.error else []
        ui.show_toolbar(self._state)
        ui.actions = self
        self._context.refreshers.append(self._close_if_gone)

    def note(self, text: str) -> None:
        self._state.transient_notes = text.splitlines()
        self._ui.open_toolbar().update(self._state)

    def close(self) -> None:
        self._context.refreshers.remove(self._close_if_gone)
        if self._state.buttons:
            self._state.buttons.close()

    def _close_if_gone(self) -> bool:
        """Hides the toolbar if the turn was purged or deleted. Returns whether it is gone."""
        turn, conversation = self._outcome.turn, self._conversation
        there = conversation.log.contents.turns.get(turn.number) is turn
        if self._ui.actions is self and not (there and conversation in self._notebook.logs.opened):
            self._ui.hide_toolbar()
        return self._ui.actions is not self

    def _new_state(self) -> ToolbarState:
        outcome, options, version = self._outcome, self._options, self._outcome.version
        state = ToolbarState(
            route="" if options.models else version.route, next_route=self._next_route
        )
        if outcome.replayed:
            state.notes.append("Replayed; nothing was sent.")
        is_cell = parse_chat_cell(self._run.source)
        if version.replies and is_cell and not (options.tools or options.code):
            regenerate = None if self._notebook.settings.offline else self._regenerate
            state.buttons = ReplyButtons(
                self._context, outcome.turn, version, self._choose, regenerate
            )
        return state

    def _next_route(self) -> str:
        selection, _ = selection_for(self._notebook.workspace, self._outcome.turn, self._options)
        return selection.route if selection else ""

    def _choose(self, version: Version) -> None:
        def choose() -> str:
            self._notebook.workspace.turn_lock.refuse_if_busy()
            self._options, _ = read_options(
                _line_and_body(self._notebook.chat_cell_of(self._run))[0]
            )
            check_finished(replace(self._options, code=False), version)
            if self._options.to and self._schema:
                value_of(version, self._schema)
            self._conversation.choose(version)
            self._show(Outcome(self._outcome.turn, version))
            return ""

        self._act(choose)

    def _regenerate(self) -> None:
        ui = self._ui
        observer = WidgetObserver(
            ui, lambda running: ui.open_toolbar().update(ToolbarState(), running), can_ask=False
        )

        def ask_again() -> str:
            if ui.comms.kernel_is_busy:
                return "A cell was running. Press Regenerate again when the kernel is idle."
            with self._notebook.revisiting(self._run) as cell:
                prepared = self._prepare(*_line_and_body(cell))
                question = replace(prepared.question, fresh=True, regenerate=True)
                if question.options.tools or question.options.code:
                    return "This cell now has --tools or --code. Run it to ask it."
                outcome = run_turn(replace(prepared, question=question), observer)
                if outcome.version is prepared.turn.chosen and not outcome.given_up:
                    self._conversation, self._options = prepared.conversation, question.options
                    self._opens, self._schema = prepared.opens, question.schema
                    self._show(outcome)
                    if not outcome.error:
                        check_finished(question.options, outcome.version)
            return str(outcome.error or "") or (_GIVEN_UP if outcome.given_up else "")

        if not self._acting:
            try:
                self._act(ask_again)
            finally:
                observer.close()

    def _act(self, action: Callable[[], str]) -> None:
        """Runs a button's action unless one is running, and shows the note that it returns."""
        if self._acting or self._close_if_gone():
            return
        self._acting, note = True, ""
        try:
            if self._notebook.plugin.page or self._ui.comms.front_end == self._front_end:
                note = action()
            else:  # only the plugin can find an output on a page that has been reloaded
                note = "The page was reloaded. Run the cell again, and then press this."
        except ChatError as refusal:
            note = str(refusal)
        finally:
            self._acting = False
            if self._ui.actions is self:
                self.note(note)

    def _show(self, outcome: Outcome) -> None:
        log, version, earlier = self._conversation.log, outcome.version, self._state.buttons
        self._outcome = outcome
        self._notebook.screen.replace_reply(self._output, *reply_output(log, version, self._opens))
        if not version.shortfall:  # else the cell had no finished reply before it either
            bind(self._notebook, self._options, version, self._schema)
        self._state = self._new_state()
        self._ui.open_toolbar().update(self._state)
        self._context.changed()
        if earlier:
            earlier.close()


def _line_and_body(cell: Cell) -> tuple[str, str]:
    parts = parse_chat_cell(cell.source)
    assert parts
    return parts.options, parts.body
