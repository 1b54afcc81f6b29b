"""Everything that the magics show."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from notebook_chat.agent.asking import Outcome
from notebook_chat.agent.audience import Audience
from notebook_chat.agent.outlook import Outlook
from notebook_chat.agent.question import Question
from notebook_chat.agent.session import Session
from notebook_chat.conversation.events import RequestHeader
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.turns import Turn
from notebook_chat.notebook.shelf import Glance

if TYPE_CHECKING:
    from notebook_chat.kernel.magics import ChatMagics


class Presenter:
    def __init__(self, magics: "ChatMagics") -> None:
        self._magics = magics

    def turn(
        self, session: Session, turn: Turn, question: Question, deliver: Callable[[Outcome], None]
    ) -> None:
        """Runs a chat cell's turn and shows it. Raises what it failed with."""
        outcome = session.run(turn, question, self.audience())
        if outcome.version.answer:
            print(outcome.version.answer.text)
        deliver(outcome)
        if outcome.error:
            raise outcome.error

    def audience(self) -> Audience:
        """For `session().ask` and `%chat compact`."""
        return Audience()

    def remark(self, text: str) -> None:
        """A passing word about the turn just shown, which is no part of its static output."""

    def selector(self) -> None: ...
    def panel(self, session: Session) -> None: ...
    def trajectory(self, session: Session) -> None: ...
    def usage(self, session: Session) -> None: ...
    def models(self, listing: Mapping[str, ModelFacts], problems: Sequence[str]) -> None: ...
    def preview(self, outlook: Outlook) -> None: ...
    def request(self, header: RequestHeader, body: bytes) -> None: ...
    def sessions(self, logs: Sequence[Glance], current: Path) -> None: ...
