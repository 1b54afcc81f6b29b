"""The newest reply, and what its bar can still do to it: regenerate it, or choose a version."""

from collections.abc import Callable

from ipywidgets import HTMLMath
from msgspec.structs import replace

from notebook_chat.agent.asking import Outcome
from notebook_chat.agent.question import Question
from notebook_chat.agent.replay import selection_for
from notebook_chat.agent.session import Session
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import ChatError
from notebook_chat.kernel.audiences import Watch
from notebook_chat.kernel.outputs import Output, ahead_of_widget
from notebook_chat.kernel.stage import Stage
from notebook_chat.views.reply import reply_bundle
from notebook_chat.views.widgets.bar import Choices, Offer
from notebook_chat.views.widgets.desk import Part


class NewestReply:
    def __init__(
        self,
        stage: Stage,
        session: Session,
        question: Question,
        outcome: Outcome,
        output: Output,
        deliver: Callable[[Outcome], None],
    ) -> None:
        self._stage, self._session, self._question = stage, session, question
        self._outcome, self._output, self._deliver = outcome, output, deliver
        self._front_end = stage.tap.front_end
        self._regenerating = False
        self._parts: list[Part] = []
        self._offer = self._new_offer()
        stage.show_bar(self._offer)
        stage.newest = self
        stage.desk.views.append(self._leave_if_gone)

    def remark(self, text: str) -> None:
        self._offer.remarks = text.splitlines()
        self._stage.bar.update(self._offer)

    def close(self) -> None:
        self._stage.desk.views.remove(self._leave_if_gone)
        self._close_parts()

    def _close_parts(self) -> None:
        while self._parts:
            self._parts.pop().close()

    def _leave_if_gone(self) -> bool:
        """A turn that was purged or deleted must not be asked again."""
        turn, session = self._outcome.turn, self._session
        there = session.log.record.turns.get(turn.number) is turn and not turn.removed
        if self._stage.newest is self and not (
            there and session in self._stage.desk.notebook.opened
        ):
            self._stage.hide_bar()
        return self._stage.newest is not self

    def _new_offer(self) -> Offer:
        stage, outcome, options = self._stage, self._outcome, self._question.options
        version = outcome.version
        offer = Offer(route="" if options.models else version.route, next_route=self._next_route)
        if outcome.replayed:
            offer.notes.append("Replayed from the log; nothing was sent.")
        if not version.replies or options.tools or options.code:
            return offer
        if not stage.desk.notebook.settings.offline:
            offer.regenerate = self._regenerate
        if len(outcome.turn.versions) > 1:
            offer.choices = Choices(stage.desk, outcome.turn, version, self._choose)
            self._parts.append(offer.choices)
        return offer

    def _next_route(self) -> str:
        workspace, options = self._session.workspace, self._question.options
        selection, _ = selection_for(workspace, self._outcome.turn, options)
        return selection.route if selection else ""

    def _choose(self, version: Version) -> None:
        if self._regenerating or self._leave_if_gone():
            return
        try:
            self._session.choose(version)
        except ChatError as error:
            self.remark(str(error))
            return
        self._show(Outcome(self._outcome.turn, version))
        self._deliver(replace(self._outcome, replayed=True))

    def _regenerate(self) -> None:
        stage = self._stage
        if self._regenerating:
            return
        if stage.tap.kernel_is_busy:
            self.remark("A cell was running. Press Regenerate again when the kernel is idle.")
            return
        watch = Watch(stage, lambda running: stage.bar.update(Offer(), running), can_ask=False)
        self._regenerating, error = True, None
        try:
            stage.sessions.current()  # takes in cells that have moved or gone
            if not self._leave_if_gone():
                error = self._ask_again(watch)
        except ChatError as refusal:
            error = refusal
        finally:
            self._regenerating = False
            if stage.newest is self:
                self.remark(str(error or ""))
            watch.close()

    def _ask_again(self, watch: Watch) -> BaseException | None:
        outcome = self._session.run(self._outcome.turn, replace(self._question, fresh=True), watch)
        if outcome.version.replies:
            self._show(outcome)
        self._deliver(outcome)
        return outcome.error

    def _show(self, outcome: Outcome) -> None:
        self._close_parts()
        self._outcome = outcome
        self._offer = self._new_offer()
        bundle = reply_bundle(self._session.log.blobs, outcome.turn, outcome.version)
        self._output.update(ahead_of_widget(bundle))
        if self._stage.tap.front_end != self._front_end:
            # A page that has been reloaded no longer knows which output that is.
            self._parts.append(copy := Part(self._stage.desk))
            self._offer.below = [copy.make(HTMLMath, "nbc-newer", value=bundle["text/html"])]
            self._offer.notes.append("Run the cell again to put this version in its output.")
        self._stage.bar.update(self._offer)
