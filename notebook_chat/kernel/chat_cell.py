"""Running a `%%chat` cell."""

import keyword
import re
import textwrap
from typing import TYPE_CHECKING

from notebook_chat.agent.asking import NothingSelected, Outcome
from notebook_chat.agent.calling import RUN_PYTHON, readable_arguments
from notebook_chat.agent.masking import masked
from notebook_chat.agent.question import Question
from notebook_chat.agent.session import Session
from notebook_chat.conversation.events import Options, UserMessage
from notebook_chat.conversation.messages import Attachment, Message
from notebook_chat.conversation.turns import Turn, Version
from notebook_chat.errors import ChatError
from notebook_chat.kernel.grammar import CELL_OPTIONS, parse
from notebook_chat.notebook.saved import SavedCell
from notebook_chat.text.plain import text_digest

if TYPE_CHECKING:
    from notebook_chat.kernel.magics import ChatMagics


def read_options(line: str) -> tuple[Options, bool]:
    """The options of a cell, and whether it says --fresh."""
    arguments, given = parse(line, CELL_OPTIONS, "%%chat")
    if arguments:
        raise ChatError(
            f"The %%chat line takes options only, not {' '.join(arguments)[:60]!r}.\n"
            "Write the prompt on the lines below it."
        )
    models, fresh = tuple(given.pop("m", ())), bool(given.pop("fresh", None))
    options = Options(models, **{name: values[-1] for name, values in given.items()})
    if options.to and (not options.to.isidentifier() or keyword.iskeyword(options.to)):
        raise ChatError(f"--to takes the name of a variable, not {options.to[:40]!r}.")
    return options, fresh


class ChatCells:
    def __init__(self, magics: "ChatMagics") -> None:
        self._magics = magics
        self._code_that_ran: list[str] = []

    def run(self, line: str, body: str) -> None:
        magics = self._magics
        options, fresh = read_options(line)
        prompt = re.sub(r"\A(?:[ \t]*\n)+", "", body.replace("\r\n", "\n")).rstrip("\n")
        session = magics.sessions.current(text_digest(prompt))
        options = session.checked(prompt, options)
        turn = session.place(prompt)
        secrets = magics.notebook.secrets()
        attachments, notes = self._attach(session, turn, prompt, secrets)
        message = Message("user", prompt, source="prompt", attachments=attachments)
        question = Question(masked(message, secrets), options, fresh, tuple(notes))
        try:
            magics.presenter.turn(session, turn, question, self._deliver)
        except NothingSelected:
            magics.presenter.selector()
            raise

    def _attach(
        self, session: Session, turn: Turn, prompt: str, secrets: dict[str, str]
    ) -> tuple[tuple[Attachment, ...], list[str]]:
        if "@" not in prompt:
            return (), []
        from notebook_chat.context.mentions import Scope, attach

        notebook = self._magics.notebook

        def saved_cells() -> list[SavedCell]:
            saved = notebook.saved()
            return saved.cells if saved else []

        scope = Scope(
            namespace=notebook.variables(),
            add_image=session.log.blobs.add,
            secrets=secrets,
            keywords=self._magics.activity.keywords(saved_cells),
        )
        return attach(prompt, scope, _earlier_attachments(turn))

    def _deliver(self, outcome: Outcome) -> None:
        """What a turn leaves in the notebook besides its output."""
        version, shell = outcome.version, self._magics.notebook.shell
        options = version.start.options
        if not outcome.replayed:
            self._code_that_ran += _code_run_by(version)
        # A front end inserts no cell after a failure, so that code waits for the next turn.
        if outcome.error:
            return
        text = version.answer.text if version.answer else ""
        if options.to:
            shell.user_ns[options.to] = _to_bind(options.to, text)
        if outcome.replayed or self._magics.notebook.running() is None:
            return
        blocks, self._code_that_ran = self._code_that_ran, []
        if options.code:
            from notebook_chat.context.code_blocks import python_blocks

            if code := python_blocks(text):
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
