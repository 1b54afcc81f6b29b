"""One run of a chat cell: a replay if the log has one, else a new version or a comparison."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec import Struct

from notebook_chat.agent.audience import Audience
from notebook_chat.agent.channel import drive
from notebook_chat.agent.loop import StepLoop, standing
from notebook_chat.agent.question import Question
from notebook_chat.agent.replay import recorded, selection_for, selection_on
from notebook_chat.agent.workspace import Workspace
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.history import history_of
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.record import Record
from notebook_chat.conversation.repair import end_open_turns
from notebook_chat.conversation.turns import Line, Turn, Version
from notebook_chat.errors import ChatError
from notebook_chat.prompt.fit import Fitter


class NothingSelected(ChatError):
    pass


class Outcome(Struct, frozen=True):
    """A turn that got as far as the log. Show it, then raise `error` if there is one."""

    turn: Turn
    version: Version  # in a comparison, the one that is the turn
    replayed: bool = False
    error: BaseException | None = None


def refuse_if_busy(workspace: Workspace) -> None:
    if workspace.busy:
        raise ChatError("A turn is under way, and this has to wait until it has ended.")


@contextmanager
def occupied(workspace: Workspace) -> Iterator[None]:
    refuse_if_busy(workspace)
    workspace.busy, workspace.stopping = True, False
    try:
        yield
    finally:
        workspace.busy = False


def answer(
    workspace: Workspace, log: Log, fitter: Fitter, turn: Turn, asked: Question, audience: Audience
) -> Outcome:
    record, options = log.record, asked.options
    selection, line = selection_for(workspace, turn, options)
    if selection is None:
        raise nothing_selected(workspace)
    history = history_of(record, above=turn)
    key, context = asked.key(history.system), history.fingerprints()[-1]

    version = None if asked.fresh else recorded(record, turn, selection, key, context)
    if version:
        workspace.selector.use()
        if version is not turn.chosen or version is not turn.latest:
            log.append(ev.TurnChoose(version=version.id))
        return Outcome(turn, version, replayed=True)
    if workspace.settings.offline:
        raise ChatError(
            f"Offline, and {log.path.name} has no recorded reply of {selection.route} that fits "
            "this cell: its text, options, attachments or the turns above it are new.\n"
            "Run it once with %config ChatMagics.offline = False."
        )

    comparing = len(options.models) > 1
    compared = [selection_on(workspace, route) for route in options.models]
    selections = compared if comparing else [selection]
    for each in selections:
        workspace.providers.canonical(each.route)
    workspace.selector.use()
    notes = (*_departures(record), *_if_forgotten(record, turn), *asked.notes)
    group = len(record.versions) + 1 if comparing else 0
    wake = threading.Event()
    versions: list[Version] = []
    loops: list[StepLoop] = []
    error: BaseException | None = None
    try:
        for each in selections:
            number = len(record.versions) + 1
            log.append(
                ev.TurnStart(turn.number, each, key, context, options, line, group, version=number)
            )
            versions.append(record.versions[number])
            loops.append(StepLoop(workspace, log, audience, wake, fitter, versions[-1]))
        audience.begin([loop.live for loop in loops])
        drive([loop.run(asked.prompt, history, notes) for loop in loops], wake, audience)
    except KeyboardInterrupt as interrupt:
        if not versions:
            raise
        error = interrupt
    finally:
        if any(version.end is None for version in versions):
            end_open_turns(log, "stopped")

    version = min(versions, key=lambda each: (not each.replies, each.status != "done"))
    if comparing:
        log.append(ev.TurnChoose(version=version.id))
    errors = [loop.error for loop in loops if loop.error]
    if error is None and errors and version.status != "done":
        error = _joined(errors, standing(turn, version)) if comparing else errors[0]
    return Outcome(turn, version, error=error)


def _joined(errors: list[ChatError], last_line: str) -> ChatError:
    """Advice that several errors share comes once, after the last of them."""
    lines = [line for error in errors for line in str(error).splitlines()]
    return ChatError("\n".join([*reversed(dict.fromkeys(reversed(lines))), last_line]))


def nothing_selected(workspace: Workspace) -> NothingSelected:
    found = ", ".join(workspace.providers.available())
    return NothingSelected(
        f"No model is selected, so nothing was sent. Providers found: {found}.\n"
        "Pick a model in the dropdown, or run %chat model PROVIDER/MODEL.\n"
        "%chat model local runs a small model on this machine, and needs no key."
    )


def _if_forgotten(record: Record, turn: Turn) -> list[str]:
    lines = (entry for entry in record.present() if isinstance(entry, Line))
    if turn.versions and any(line.command and line.command.turn == turn.number for line in lines):
        return [f"A %chat forget line keeps turn {turn.number} out of the conversation."]
    return []


def _departures(record: Record) -> list[str]:
    """What has left the conversation since the last reply, which is where the user is told."""
    since = next((each.start.seq for each in reversed(record.versions.values()) if each.replies), 0)
    turns: list[str] = []
    notes: list[str] = []
    for event in record.events[since:]:
        if isinstance(event, ev.CellRemove) and record.entries[event.entry].removed is event:
            entry = record.entries[event.entry]
            if isinstance(entry, Turn) and entry.chosen:
                turns.append(str(entry.number))
            elif isinstance(entry, Line) and entry.command and entry.command.name != "model":
                notes.append(f"A %chat {entry.command.name} line is gone, and no longer holds.")
    if len(turns) == 1:
        notes.append(f"Turn {turns[0]} left the conversation: its chat cell is gone.")
    elif turns:
        named = ", ".join(turns) if len(turns) <= 10 else f"{turns[0]} and {len(turns) - 1} others"
        notes.append(f"Turns {named} left the conversation: their chat cells are gone.")
    return list(dict.fromkeys(notes))
