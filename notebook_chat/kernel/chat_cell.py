"""Running a `%%chat` cell."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from notebook_chat.agent.asking import NothingSelected, Outcome
from notebook_chat.agent.masking import masked, with_earlier
from notebook_chat.agent.question import Question
from notebook_chat.agent.session import Asking, Session
from notebook_chat.conversation.events import UserMessage
from notebook_chat.conversation.interrupts import interruptible
from notebook_chat.conversation.messages import Attachment, Message
from notebook_chat.conversation.turns import Turn
from notebook_chat.errors import ChatError
from notebook_chat.kernel.delivery import bind, check_finished, insert_code
from notebook_chat.kernel.grammar import read_options
from notebook_chat.notebook.syntax import prompt_in
from notebook_chat.text.secrets import Secrets

if TYPE_CHECKING:
    from notebook_chat.kernel.magics import ChatMagics


class ChatCells:
    def __init__(self, magics: "ChatMagics") -> None:
        self._magics = magics

    def run(self, line: str, body: str) -> None:
        presenter, session = self._magics.presenter, self._magics.sessions.current()
        # Running the cell has cleared its reply, which so far only the page may have had.
        self._magics.notebook.follow(session.log)
        try:
            asking = self.prepare(line, body)
        except ChatError:
            session.save_if_possible()
            raise
        try:
            outcome = presenter.turn(asking, self)
        except NothingSelected:
            presenter.selector()
            raise
        self._deliver(asking, outcome)

    def prepare(self, line: str, body: str) -> Asking:
        sessions, notebook = self._magics.sessions, self._magics.notebook
        options, fresh = read_options(line)
        prompt, session = prompt_in(body), sessions.current()
        options = session.checked(prompt, options)
        seq = len(session.log.record.events)
        turn = session.place(prompt)
        secrets = with_earlier(notebook.secrets(), turn.chosen, prompt)
        attachments, notes = self._attach(session, turn, prompt, secrets)
        message = masked(Message("user", prompt, source="prompt", attachments=attachments), secrets)
        notes += self._place_note(session, turn)
        question = Question(message, options, fresh, tuple(notes))
        edited = turn.run.seq >= seq and not any(v.start.seq >= seq for v in turn.versions)
        conversation = notebook.follow(session.log)
        return Asking(session, turn, question, edited, conversation.opens if conversation else "")

    def _place_note(self, session: Session, turn: Turn) -> list[str]:
        notebook = self._magics.notebook
        run = notebook.running()
        page = notebook.page() if run and notebook.mode == "notebook" else None
        if not (run and page and (page.save or page.live) and run.id in page.guessed):
            return []
        return [
            f"Asked before its cell was saved, so it was put after turn {version.start.turn}."
            for version in session.history(above=turn).versions[-1:]
        ]

    def _attach(
        self, session: Session, turn: Turn, prompt: str, secrets: Secrets
    ) -> tuple[tuple[Attachment, ...], list[str]]:
        if "@" not in prompt:
            return (), []
        from notebook_chat.context.cells import CellsAbove
        from notebook_chat.context.mentions import Scope, attach

        notebook, activity = self._magics.notebook, self._magics.activity
        scope = Scope(
            namespace=notebook.variables(),
            add_image=session.log.blobs.add,
            secrets=secrets,
            keywords=CellsAbove(notebook, activity.shown, activity.earlier_error).keywords(),
        )
        with interruptible():  # a value's own code may run
            return attach(prompt, scope, _earlier_attachments(turn))

    def _deliver(self, asking: Asking, outcome: Outcome) -> None:
        """Raises the turn's error, once the code that its tools ran has its cell."""
        notebook, options = self._magics.notebook, asking.question.options
        try:
            if outcome.error:
                raise outcome.error
            if outcome.erasure:
                return
            if outcome.given_up:
                check_finished(options, outcome.turn.versions[-1])
            check_finished(options, outcome.version)
        except BaseException:
            insert_code(notebook, outcome.turn, options, "", failed=True)
            raise
        bind(notebook, options, outcome.version)
        insert_code(notebook, outcome.turn, options, self._suggested_code(asking, outcome))

    def _suggested_code(self, asking: Asking, outcome: Outcome) -> str:
        """For --code. A replay gives it only when that option has just been added."""
        version = outcome.version
        is_new = not outcome.replayed or (asking.edited and not version.start.options.code)
        if not (asking.question.options.code and is_new and version.answer):
            return ""
        from notebook_chat.context.code_blocks import python_blocks

        code = python_blocks(version.answer.text)
        if not code:
            self._magics.presenter.remark("The reply has no Python block, so no cell was added.")
        return code


def _earlier_attachments(turn: Turn) -> list[Attachment]:
    """What each mention of the turn held when it last resolved."""
    versions = [*turn.versions, turn.chosen] if turn.chosen else turn.versions
    held = {
        attachment.identity[0]: replace(attachment, name=attachment.identity[0])
        for version in versions
        for event in version.events
        if isinstance(event, UserMessage)
        for attachment in event.message.attachments
    }
    return list(held.values())
