"""A conversation that any model can take over."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from notebook_chat.agent import lines
from notebook_chat.agent.asking import Outcome, answer, nothing_selected, occupied, refuse_if_busy
from notebook_chat.agent.audience import Audience
from notebook_chat.agent.hooks import Hook, add_hook
from notebook_chat.agent.masking import masked
from notebook_chat.agent.outlook import Outlook, outlook_for
from notebook_chat.agent.question import Question, check_question
from notebook_chat.agent.selector import DEFAULT
from notebook_chat.agent.settings import plain_settings
from notebook_chat.agent.workspace import Workspace
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.history import History
from notebook_chat.conversation.interrupts import interrupts_deferred
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.repair import end_open_turns
from notebook_chat.conversation.routes import Selection, check_effort
from notebook_chat.conversation.turns import Entry, Turn, Version
from notebook_chat.errors import ChatError
from notebook_chat.prompt.fit import Fitter


class Asking(Struct, frozen=True):
    """A prompt that is ready to be asked."""

    session: "Session"
    turn: Turn
    question: Question
    edited: bool = False  # its cell has changed since it last ran
    opens: str = ""  # the `%chat new` or `open` entry, if this is the first turn after it


class Session:
    """The conversation in the log at `path`, which is made when there is something to write.

    `settings` are those of `ChatMagics`: `model`, `providers`, `models`, `history`,
    `keep_recent`, `summary_model`, `unmasked` and `offline`.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, workspace: Workspace | None = None, **settings: Any
    ) -> None:
        self.workspace = workspace or Workspace(plain_settings(settings))
        self.log = Log(Path(os.path.realpath(os.path.expanduser(path))))
        self.fitter = Fitter()
        self.listeners: list[Callable[[], None]] = []  # called when the conversation has changed
        end_open_turns(self.log)
        owner = self.workspace.owner or self.log.start.origin
        self.log.append(ev.SessionOpen(owner, self.workspace.headless))
        if self.workspace.selector.selection is None:
            self.resume_selection()

    def __repr__(self) -> str:
        return f"Session({str(self.path)!r})"

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def path(self) -> Path:
        return self.log.path

    @property
    def events(self) -> list[ev.Event]:
        """Everything that has happened, failed steps included."""
        return list(self.log.record.events)

    @property
    def messages(self) -> list[Message]:
        """The conversation as the next model would get it, before fitting to its window."""
        return self.history().messages()

    @property
    def selection(self) -> Selection | None:
        if self.workspace.selector.selection is None:
            self.take_default()
        return self.workspace.selector.selection

    @property
    def hooks(self) -> list[Hook]:
        return self.workspace.hooks

    def history(self, above: Entry | None = None) -> History:
        if above is None:
            self.catch_up()
        return self.workspace.history(self.log, above)

    def ask(
        self,
        prompt: str,
        *,
        model: str | Sequence[str] | None = None,
        effort: str | None = None,
        temperature: float | None = None,
        max_output: int | None = None,
        tools: bool = False,
        fresh: bool = False,
        images: Sequence[bytes] = (),
    ) -> Message:
        """Runs one turn and returns its last reply. Several models make it a comparison."""
        models = (model,) if isinstance(model, str) else tuple(model or ())
        options = ev.Options(models, effort, temperature, max_output, tools)
        self.log.refuse_if_forked()
        with interrupts_deferred(), self.workspace.one_at_a_time:
            options = self.checked(prompt, options)
            added = [self.log.blobs.add(data, f"image {n}") for n, data in enumerate(images, 1)]
            message = Message("user", prompt, tuple(added), source="prompt")
            question = Question(masked(message, self.workspace.secrets()), options, fresh)
            outcome = self.run(self.place(prompt), question, self.workspace.audience())
            is_stopped = self.workspace.stop_pressed and outcome.version.status == "stopped"
        if not outcome.replayed:
            self._tell_of_masking(outcome.version)
        if outcome.erasure and self.workspace.in_cell():  # so that Run All goes on
            self.workspace.tell_once(str(outcome.error))
        elif outcome.error:
            raise outcome.error
        elif is_stopped:  # the code would go on with half a reply, and a loop with its next row
            raise ChatError("Stopped, so there is no reply to return.")
        elif outcome.version.status == "done" and not max_output and outcome.version.shortfall:
            self.workspace.tell_once(f"A reply {outcome.version.shortfall}, and is not finished.")
        return outcome.version.answer or Message("assistant")

    def _tell_of_masking(self, version: Version) -> None:
        messages = (each.message for each in version.events if isinstance(each, ev.MessageEvent))
        labels = dict.fromkeys(label for message in messages for label in message.masked)
        if labels:
            self.workspace.tell_once(f"Masked before sending: {', '.join(labels)}.")

    def checked(self, prompt: str, options: ev.Options) -> ev.Options:
        """Refuses what cannot be asked, and gives the options with their routes in full."""
        refuse_if_busy(self.workspace)
        check_question(prompt, options)
        self.catch_up()
        self.log.blobs.drop_staged()
        try:
            return replace(options, models=tuple(map(self.full_route, options.models)))
        except ChatError:
            if self.log.record.erasures.of_prompt(prompt):
                return options  # it goes nowhere, so its route need not be known here
            raise

    def catch_up(self) -> None:
        """Takes in what other kernels have erased."""
        if not self.workspace.busy:
            self.log.catch_up()

    def place(self, prompt: str) -> Turn:
        turn, _ = self.workspace.place(self.log, "turn", prompt)
        assert isinstance(turn, Turn)
        return turn

    def run(self, turn: Turn, question: Question, audience: Audience) -> Outcome:
        self._log_selection()
        with occupied(self.workspace):
            try:
                outcome = answer(self.workspace, self.log, self.fitter, turn, question, audience)
            except BaseException:
                self.save_if_possible()
                raise
        try:
            self.save(sync=not outcome.replayed)
        except ChatError as error:
            outcome = replace(outcome, error=outcome.error or error)
        record = self.log.record  # a new one, if another kernel has erased a turn meanwhile
        version = record.versions.get(outcome.version.id, outcome.version)
        return replace(outcome, turn=record.turns[turn.number], version=version)

    def select(self, route: str, effort: str | None = None) -> None:
        """Sets the model for the steps to come. A reply that is streaming is interrupted."""
        if self.workspace.in_cell() and not self.workspace.busy:
            lines.select(self, route, effort)
        else:
            self.pick(route, effort)

    def pick(self, route: str, effort: str | None = None) -> None:
        """A selection that belongs to no cell, as from the dropdown."""
        check_effort(effort)
        selection = Selection(self.workspace.providers.canonical(route), effort)
        self.workspace.selector.set(selection, pick=True)
        if not self.workspace.busy and threading.current_thread() is threading.main_thread():
            self.save(changed=True)

    def resume_selection(self) -> None:
        selected = self.log.record.selected
        if selected and (selected.line != DEFAULT or self.is_answered()):
            self.workspace.selector.resume(selected.selection, selected.line)

    def take_default(self) -> None:
        """Selects the `model` setting. A bad one is reported when a turn would use it."""
        if route := self.workspace.settings.model:
            with suppress(ChatError):
                route = self.full_route(route)
            self.workspace.selector.resume(Selection(route), DEFAULT)

    def is_answered(self) -> bool:
        return any(turn.chosen for turn in self.log.record.turns.values())

    def stop(self) -> None:
        """Ends the turn under way and keeps what has arrived. Any thread may call it."""
        self.workspace.stopping = True

    def before_step(self, hook: Hook) -> Hook:
        """Adds a pre-step hook. Also works as a decorator."""
        add_hook(self.workspace.hooks, hook)
        return hook

    def connect(
        self, name: str, url: str, protocol: str = "openai-chat", key_env: str | None = None
    ) -> None:
        self.workspace.providers.connect(name, url, protocol, key_env)

    def set_system(self, text: str) -> None:
        """Sets the system prompt of the turns to come. An empty one clears it."""
        lines.set_system(self, text)

    def forget(self, turn: int | None = None, *, purge: bool = False) -> int:
        """Takes a turn, by default the last, out of history, and returns its number."""
        number = lines.forget(self, turn, purge)
        if purge and self.workspace.in_cell():
            self.workspace.tell_once(lines.NOT_ERASED)
        return number

    def compact(self) -> ev.HistorySummary:
        """Summarises the older turns now, whether or not they fit."""
        return lines.compact(self, self.workspace.audience())

    def choose(self, version: Version) -> None:
        """Makes this version of its turn the one in history."""
        refuse_if_busy(self.workspace)
        self.log.append(ev.TurnChoose(version=version.id))
        self.save(sync=True)

    def outlook(self, route: str | None = None) -> Outlook:
        selection = Selection(route) if route else self.selection
        if selection is None:
            raise nothing_selected(self.workspace)
        route = self.workspace.providers.canonical(selection.route)
        return outlook_for(self.workspace, self.log.record, self.fitter, self.history(), route)

    def save(self, *, sync: bool = False, changed: bool = False) -> None:
        """Writes what is new.

        A headless run writes only with `sync`, and a committed log also when it has `changed`,
        so that a run that only replays leaves them as they were.
        """
        self.catch_up()
        self._log_selection()
        workspace = self.workspace
        due = sync or not (workspace.headless or (workspace.is_committed(self.log) and not changed))
        try:
            if due and not workspace.settings.offline:
                self.log.flush(sync=sync)
                lines.finish_purges(self)
        finally:
            while self.log.notes:
                self.workspace.tell(self.log.notes.pop(0))
            for listener in list(self.listeners):
                listener()

    def save_if_possible(self) -> None:
        """For bookkeeping. A log that cannot be written is reported when it next matters."""
        with suppress(ChatError):
            self.save()

    def close(self) -> None:
        """Lets go of the log, so that another writer can have it."""
        self.log.close()

    def _log_selection(self) -> None:
        selection, line = self.selection, self.workspace.selector.line
        logged = self.log.record.selected
        if selection and not (logged and (logged.selection, logged.line) == (selection, line)):
            self.log.append(ev.ModelSelect(selection, line))

    def full_route(self, route: str) -> str:
        """A route in full. To replay, it need not be one that could be reached."""
        try:
            return self.workspace.providers.canonical(route)
        except ChatError:
            if self.workspace.settings.offline or route in self.log.record.routes:
                return route
            raise
