"""A conversation that any model can take over. `Session` is its public face."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from notebook_chat.agent.erasing import finish_purges
from notebook_chat.agent.preview import RequestPreview, preview_for
from notebook_chat.agent.question import system_text
from notebook_chat.agent.settings import DEFAULT
from notebook_chat.agent.workspace import Workspace
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.history import History
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.repair import end_open_turns
from notebook_chat.conversation.routes import Selection, check_effort
from notebook_chat.conversation.turns import Entry, Version
from notebook_chat.errors import ChatError
from notebook_chat.prompt.fit import Fitter


class Conversation:
    """One log with its selection: opening it, reading its history, and saving it."""

    def __init__(self, path: str | os.PathLike[str], workspace: Workspace) -> None:
        self.workspace = workspace
        self.log = Log(Path(os.path.realpath(os.path.expanduser(path))))
        self.fitter = Fitter()
        self.listeners: list[Callable[[], None]] = []  # called when the conversation has changed
        end_open_turns(self.log)
        owner = self.workspace.placement.owner or self.log.start.origin
        self.log.append(ev.SessionOpen(owner, self.workspace.placement.headless))
        if self.workspace.selector.selection is None:
            self.resume_selection()

    @property
    def path(self) -> Path:
        return self.log.path

    @property
    def selection(self) -> Selection | None:
        """The selection of the next turn: the selected one, or else the `model` setting."""
        return self.workspace.selector.selection or self._default()

    def sync_history(self, above: Entry | None = None) -> History:
        """Brings the log in step with the notebook and with purges, and gives its history."""
        if above is None:
            self.catch_up()
        workspace = self.workspace
        history = workspace.placement.sync_history(self.log, above)
        if history.system_set_by is None and workspace.settings.system:
            history.system = system_text(workspace.settings.system, workspace.secrets.search())[0]
        return history

    def catch_up(self) -> None:
        """Takes in what other kernels have erased."""
        if not self.workspace.turn_lock.busy:
            self.log.catch_up()

    def pick(self, route: str, effort: str | None = None) -> None:
        """Sets a selection that belongs to no cell, as the dropdown does."""
        check_effort(effort)
        selection = Selection(self.workspace.providers.canonical(route), effort)
        self.workspace.selector.set(selection, pick=True)
        if (
            not self.workspace.turn_lock.busy
            and threading.current_thread() is threading.main_thread()
        ):
            self.save(changed=True)

    def resume_selection(self) -> None:
        selected = self.log.contents.selected
        if selected and (selected.line != DEFAULT or self.is_answered()):
            self.workspace.selector.resume(selected.selection, selected.line)

    def take_default(self) -> None:
        if selection := self._default():
            self.workspace.selector.resume(selection, DEFAULT)

    def _default(self) -> Selection | None:
        """The `model` setting as a selection. A bad route is reported when a turn would use it."""
        if route := self.workspace.settings.model:
            with suppress(ChatError):
                route = self.full_route(route)
        return Selection(route) if route else None

    def is_answered(self) -> bool:
        return any(turn.chosen for turn in self.log.contents.turns.values())

    def choose(self, version: Version) -> None:
        """Makes this version of its turn the one in history."""
        self.workspace.turn_lock.refuse_if_busy()
        self.log.append(ev.TurnChoose(version=version.id))
        self.save(sync=True)

    def preview(self, route: str | None = None, prompt: str | None = None) -> RequestPreview:
        """The next request. Passages are recalled only for a `prompt`, which may be empty."""
        selection = Selection(route) if route else self.selection
        if selection is None:
            raise nothing_selected(self.workspace)
        route = self.workspace.providers.canonical(selection.route)
        return preview_for(
            self.workspace, self.log.contents, self.fitter, self.sync_history(), route, prompt
        )

    def save(self, *, sync: bool = False, changed: bool = False) -> None:
        """Writes what is new.

        A headless run writes only with `sync`, and a committed log also when it has `changed`,
        so that a run that only replays leaves them as they were.
        """
        self.catch_up()
        self.settle_selection()
        workspace = self.workspace
        due = sync or not (
            workspace.placement.headless
            or (workspace.placement.is_committed(self.log) and not changed)
        )
        try:
            if due and not workspace.settings.offline:
                self.log.flush(sync=sync)
                finish_purges(workspace, self.log)
        finally:
            while self.log.notes:
                self.workspace.host.tell(self.log.notes.pop(0))
            for listener in list(self.listeners):
                listener()

    def save_if_possible(self) -> None:
        """Saves, and ignores a failure, which is reported when it next matters."""
        with suppress(ChatError):
            self.save()

    def settle_selection(self) -> None:
        """Selects the `model` setting if nothing is selected, and logs any change."""
        if self.workspace.selector.selection is None:
            self.take_default()
        selection, line = self.selection, self.workspace.selector.line
        logged = self.log.contents.selected
        if selection and not (logged and (logged.selection, logged.line) == (selection, line)):
            self.log.append(ev.ModelSelect(selection, line))

    def full_route(self, route: str) -> str:
        """A route in full. To replay, it need not be one that could be reached."""
        try:
            return self.workspace.providers.canonical(route)
        except ChatError:
            if self.workspace.settings.offline or route in self.log.contents.routes:
                return route
            raise


class NothingSelected(ChatError):
    """A turn was asked with no model selected."""


def nothing_selected(workspace: Workspace) -> NothingSelected:
    found = ", ".join(workspace.providers.available())
    return NothingSelected(
        f"No model is selected, so nothing was sent. Providers found: {found}.\n"
        "Pick a model in the dropdown, or run %chat model PROVIDER/MODEL.\n"
        "%chat model local runs a small model on this machine, and needs no key."
    )
