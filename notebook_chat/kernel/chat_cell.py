"""Running a `%%chat` cell."""

import textwrap
from typing import TYPE_CHECKING

from notebook_chat.agent.asking import NothingSelected, Outcome
from notebook_chat.agent.calling import RUN_PYTHON, readable_arguments
from notebook_chat.agent.masking import masked, with_earlier
from notebook_chat.agent.question import Question
from notebook_chat.agent.session import Asking, Session
from notebook_chat.conversation.events import Options, UserMessage
from notebook_chat.conversation.messages import Attachment, Message
from notebook_chat.conversation.turns import Turn, Version
from notebook_chat.errors import ChatError
from notebook_chat.kernel.grammar import read_options
from notebook_chat.notebook.syntax import prompt_in
from notebook_chat.text.secrets import Secrets

if TYPE_CHECKING:
    from notebook_chat.kernel.magics import ChatMagics


class ChatCells:
    def __init__(self, magics: "ChatMagics") -> None:
        self._magics = magics
        self._code_that_ran: list[str] = []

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
        if outcome.error:
            raise outcome.error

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

    def bind(self, options: Options, version: Version) -> None:
        if options.to:
            text = version.answer.text if version.answer else ""
            self._magics.notebook.shell.user_ns[options.to] = _to_bind(options.to, text)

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
        return attach(prompt, scope, _earlier_attachments(turn))

    def _deliver(self, asking: Asking, outcome: Outcome) -> None:
        """What a turn leaves in the notebook besides its output."""
        version, shell = outcome.version, self._magics.notebook.shell
        options, is_new = asking.question.options, not (outcome.replayed or outcome.given_up)
        if is_new:
            self._code_that_ran += _code_run_by(version)
        # A front end inserts no cell after a failure, so that code waits for the next turn.
        if outcome.error:
            return
        self.bind(options, version)
        code_added = options.code and asking.edited and not version.start.options.code
        if not (is_new or code_added) or self._magics.notebook.running() is None:
            return
        blocks, self._code_that_ran = self._code_that_ran, []
        if options.code:
            from notebook_chat.context.code_blocks import python_blocks

            if code := python_blocks(version.answer.text if version.answer else ""):
                blocks.append(code)
            else:
                self._magics.presenter.remark(
                    "The reply has no Python block, so no cell was added."
                )
        if blocks:
            blocks = [textwrap.dedent(block).strip("\n") for block in blocks]
            if len(blocks) > 1:  # a cell magic would take in the blocks after it
                blocks = [shell.transform_cell(b).rstrip() if b[:2] == "%%" else b for b in blocks]
            shell.set_next_input("\n\n".join(blocks))


def _to_bind(name: str, text: str) -> str:
    if not text.strip():
        # The cells below would go on with whatever the variable held before.
        raise ChatError(f"There is no reply to bind, so {name} is as it was.")
    # Models open with a stray space or line. More than that is a line's indentation.
    return text.rstrip() if text.startswith("  ") else text.strip()


def _earlier_attachments(turn: Turn) -> list[Attachment]:
    """What each mention of the turn held when it last resolved."""
    versions = [*turn.versions, turn.chosen] if turn.chosen else turn.versions
    held = {
        attachment.name: attachment
        for version in versions
        for event in version.events
        if isinstance(event, UserMessage)
        for attachment in event.message.attachments
    }
    return list(held.values())


def _code_run_by(version: Version) -> list[str]:
    return [
        readable_arguments(call)
        for reply in version.replies
        for call, result in zip(reply.message.calls, version.steps[reply.step].results, strict=True)
        if call.name == RUN_PYTHON and not result.message.is_error
    ]
