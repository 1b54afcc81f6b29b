"""Running a `%%chat` cell."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from notebook_chat.agent.conversation import Conversation, NothingSelected
from notebook_chat.agent.directives import set_system
from notebook_chat.agent.turn import Outcome, PreparedTurn, prepare_turn, run_turn
from notebook_chat.conversation.events import Options
from notebook_chat.conversation.interrupts import interruptible
from notebook_chat.conversation.messages import Attachment
from notebook_chat.conversation.turns import Turn
from notebook_chat.errors import ChatError
from notebook_chat.notebook.conversations import Conversations
from notebook_chat.notebook.grammar import flags_in, move_prompt, read_options, sets_system
from notebook_chat.notebook.syntax import prompt_in
from notebook_chat.shell.delivery import bind, check_finished, insert_code
from notebook_chat.shell.notebook import ShellNotebook
from notebook_chat.text.secrets import Secrets

if TYPE_CHECKING:
    from notebook_chat.ui.presenter import Presenter


class ChatCells:
    """Runs chat cells."""

    def __init__(
        self,
        conversations: Conversations,
        notebook: ShellNotebook,
        presenter: Callable[[], "Presenter"],
    ) -> None:
        self._conversations, self._notebook, self._presenter = conversations, notebook, presenter

    def run(self, line: str, body: str) -> None:
        """Asks a cell's prompt or replays it, shows the reply, and delivers it."""
        line, body = move_prompt(line, body)  # under a wrapper, IPython has split the cell
        if sets_system(line):
            self.set_system(prompt_in(body))
            return
        if "--each" in flags_in(line):
            from notebook_chat.kernel.rows_cell import run_rows_cell

            conversation, names = self._conversations.open_current(), self._notebook.shell.user_ns
            run_rows_cell(conversation, names, line, prompt_in(body), self._attach)
            return
        presenter, conversation = self._presenter(), self._conversations.open_current()
        # Running the cell has cleared its reply, which so far only the page may have had.
        self._notebook.follow(conversation.log)
        try:
            prepared = self.prepare(line, body)
        except ChatError:
            conversation.save_if_possible()
            raise
        try:
            with presenter.observing() as observer:
                outcome = run_turn(prepared, observer)
                output = presenter.reply(prepared, outcome)
        except NothingSelected:
            presenter.selector()
            raise
        presenter.actions(prepared, outcome, output, self.prepare)
        self._deliver(prepared, outcome)

    def prepare(self, line: str, body: str) -> PreparedTurn:
        """Reads a cell's options and prompt, and attaches what it mentions."""

        options, fresh = read_options(line)
        prompt, conversation = prompt_in(body), self._conversations.open_current()

        former: dict[str, Callable[[], str]] = {}
        attach = partial(self._attach, former=former)
        prepared = prepare_turn(
            conversation, prompt, options, fresh=fresh, attach=attach, schema=self._type(options)
        )
        notes = (*prepared.question.notes, *self._place_note(conversation, prepared.turn))
        on_page = self._notebook.follow(conversation.log)
        question = replace(prepared.question, notes=notes)
        question = question.knowing(former, prepared.turn, self._notebook.workspace.secrets.search)
        return replace(prepared, question=question, opens=on_page.opens if on_page else "")

    def _type(self, options: Options) -> object:
        """The type that --schema names, if any."""
        if options.schema is None:
            return None
        from notebook_chat.context.variables import type_named

        return type_named(options.schema, self._notebook.shell.user_ns)

    def set_system(self, text: str) -> None:
        """Runs `%%chat --system` or `%chat system`."""
        notes = set_system(self._conversations.open_current(), text, self._attach)
        done = f"System prompt {'set' if text.strip() else 'cleared'} for the turns below."
        print(" ".join([done, *notes]))

    def _place_note(self, conversation: Conversation, turn: Turn) -> list[str]:
        notebook = self._notebook
        run = notebook.running()
        page = notebook.page() if run and notebook.mode == "notebook" else None
        if not (run and page and (page.save or page.live) and run.id in page.guessed):
            return []
        return [
            f"Asked before its cell was saved, so it was put after turn {version.start.turn}."
            for version in conversation.sync_history(above=turn).versions[-1:]
        ]

    def _attach(
        self,
        prompt: str,
        secrets: Secrets,
        earlier: Sequence[Attachment],
        former: dict[str, Callable[[], str]] | None = None,
    ) -> tuple[tuple[Attachment, ...], list[str]]:
        if "@" not in prompt:
            return (), []
        from notebook_chat.context.cells import CellsAbove
        from notebook_chat.context.mentions import Scope, attach

        notebook, activity = self._notebook, self._notebook.activity
        scope = Scope(
            namespace=notebook.workspace.host.variables(),
            add_image=self._conversations.open_current().log.blobs.add,
            secrets=secrets,
            keywords=CellsAbove(notebook, activity.shown, activity.earlier_error).keywords(),
            former={} if former is None else former,
        )
        with interruptible():  # a value's own code may run
            return attach(prompt, scope, earlier)

    def _deliver(self, prepared: PreparedTurn, outcome: Outcome) -> None:
        """Raises the turn's error, once the code that its tools ran has its cell."""
        notebook, options = self._notebook, prepared.question.options
        if outcome.erasure and notebook.mode != "terminal":
            if options.to:  # otherwise Run All goes on
                raise ChatError(
                    f"This turn was erased, so there is nothing to bind to {options.to}."
                )
            return
        try:
            if outcome.error:
                raise outcome.error
            if outcome.given_up:
                check_finished(options, outcome.turn.versions[-1])
            check_finished(options, outcome.version)
        except BaseException:
            insert_code(notebook, outcome.turn, options, "", failed=True)
            raise
        bind(notebook, options, outcome.version, prepared.question.schema)
        insert_code(notebook, outcome.turn, options, self._suggested_code(prepared, outcome))

    def _suggested_code(self, prepared: PreparedTurn, outcome: Outcome) -> str:
        """For --code. A replay gives it only when that option has just been added."""
        version = outcome.version
        is_new = not outcome.replayed or (prepared.edited and not version.start.options.code)
        if not (prepared.question.options.code and is_new and version.answer):
            return ""
        from notebook_chat.context.code_blocks import python_blocks

        code = python_blocks(version.answer.text)
        if not code:
            self._presenter().note("The reply has no Python block, so no cell was added.")
        return code
