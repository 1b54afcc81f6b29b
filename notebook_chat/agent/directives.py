"""Directives: the commands that hold for the turns below their cell, such as `%chat system`.

Run again unchanged, one means what it meant.
"""

import threading
from itertools import takewhile

from msgspec.structs import replace

from notebook_chat.agent.conversation import Conversation, nothing_selected
from notebook_chat.agent.erasing import erasure_for_turn, purge_turn
from notebook_chat.agent.logged_client import LoggedClient, Stopped, drive
from notebook_chat.agent.masking import masked
from notebook_chat.agent.observer import LiveTurn
from notebook_chat.agent.preview import preview_for
from notebook_chat.agent.question import system_text
from notebook_chat.agent.settings import DEFAULT
from notebook_chat.agent.summarising import write_summary
from notebook_chat.agent.turn import Attach
from notebook_chat.client.calls import Work
from notebook_chat.conversation.events import CellCommand, HistorySummary
from notebook_chat.conversation.history import History, last_turn
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.routes import Selection, check_effort
from notebook_chat.conversation.turns import Directive, Turn
from notebook_chat.errors import ChatError
from notebook_chat.prompt.fit import LONGEST_SUMMARY, recent_cut

NOT_ERASED = (
    "Its cell's own text, variables, later replies that quote it, and IPython's history "
    "(history.sqlite) are as they were."
)
_NOT_SUMMARISED = "Nothing was summarised. %config ChatMagics.summary_model names another writer."


class NothingToSummarise(ChatError):
    """`%chat compact` has no turns above it."""


def place_directive(
    conversation: Conversation, kind: str, text: str
) -> tuple[Directive, CellCommand | None]:
    """Logs a directive's entry. Gives it, and its last command if its text is unchanged."""
    conversation.workspace.turn_lock.refuse_if_busy()
    conversation.catch_up()
    directive, unchanged = conversation.workspace.placement.place(conversation.log, kind, text)
    assert isinstance(directive, Directive)
    return directive, directive.command if unchanged else None


def settle(log: Log, directive: Directive, command: CellCommand) -> bool:
    """Logs what the directive stands for, and tells whether that is new."""
    changed = directive.command is None or replace(directive.command, seq=0, time=0.0) != command
    if changed:
        log.append(command)
    return changed


def select(conversation: Conversation, route: str | None, effort: str | None) -> CellCommand:
    """Runs a `%chat model` line. Without a route it sets the effort alone."""
    check_effort(effort)
    workspace, current = conversation.workspace, conversation.selection
    if workspace.selector.selection is None:
        conversation.take_default()
    route = None if route is None else conversation.full_route(route)
    directive, repeated = place_directive(conversation, "model", f"{route} {effort}")
    earlier, origin = directive.command, ""
    if route is None:
        basis, origin = current, workspace.selector.line
        if earlier:  # it follows the line that it first took its route from, and no other
            origin = earlier.line
            basis = (
                workspace.placement.line_selection(origin) if origin else None
            ) or earlier.selection
        if basis is None:
            raise nothing_selected(workspace)
        route, origin = basis.route, "" if origin == DEFAULT else origin
    selection = Selection(route, effort)

    # The note is recorded, so that the line shows the same with no server to ask.
    history = conversation.sync_history(above=directive)
    context, name = history.contexts[-1], str(directive.run.entry)
    if repeated and (repeated.context, repeated.selection) == (context, selection):
        command = repeated
    else:
        note = _switch_note(conversation, history, route)
        command = conversation.log.append(
            CellCommand(name, "model", note, context, selection, origin)
        )
    if repeated and repeated.selection == selection:
        workspace.placement.repeat_line(workspace.selector, selection, name)
    else:
        # In a headless run nobody is there to make a fresh choice.
        pick = earlier is None and not workspace.placement.headless
        workspace.selector.set(selection, line=name, pick=pick)
    conversation.save(changed=not repeated)
    return command


def _switch_note(conversation: Conversation, history: History, route: str) -> str:
    workspace = conversation.workspace
    if history.route in ("", route):
        return ""
    try:
        if not workspace.settings.offline:
            workspace.providers.facts(route, {}, lambda status, progress: None)
        preview = preview_for(
            workspace, conversation.log.contents, conversation.fitter, history, route
        )
    except ChatError as error:
        return str(error)
    return preview.switch_note()


def set_system(conversation: Conversation, text: str, attach: Attach | None = None) -> list[str]:
    """Sets the system prompt, with what `attach` gives for its mentions. Returns notes on it."""
    secrets = conversation.workspace.secrets.search()
    typed, (text, labels) = text, system_text(text, secrets)
    directive, _ = place_directive(conversation, "system", text)
    earlier = directive.command.attachments if directive.command else ()
    attachments, notes = attach(typed, secrets, earlier) if attach else ((), [])
    if images := [each.name for each in attachments if each.image]:
        raise ChatError(f"A system prompt holds only text, and {images[0]} is an image.")
    message = masked(Message("user", masked=labels, attachments=attachments), secrets)
    command = CellCommand(str(directive.run.entry), "system", text, attachments=message.attachments)
    conversation.save(changed=settle(conversation.log, directive, command))
    found = [each.name for each in attachments if not each.missing]
    return [
        *([f"Attached: {', '.join(found)}."] if found else []),
        *([f"Masked in it: {', '.join(message.masked)}."] if message.masked else []),
        *notes,
    ]


def forget_text(number: int | None, purge: bool) -> str:
    """What tells one `%chat forget` line from another."""
    return f"{number} {purge}"


def forget(conversation: Conversation, number: int | None, purge: bool) -> int:
    """Takes a turn out of history, erases it with `purge`, and returns its number."""
    directive, earlier = place_directive(conversation, "forget", forget_text(number, purge))
    log, name = conversation.log, str(directive.run.entry)
    earlier = earlier if earlier and earlier.turn else None  # with no turn, it had failed
    if number is None and earlier:
        number = _meant_again(log, directive, earlier.turn, purge)
    if number is None:
        number = _last_turn(conversation, directive, purge)
    elif not (number in log.contents.turns or number in log.contents.erasures.by_turn or earlier):
        settle(log, directive, CellCommand(name, "forget"))
        raise ChatError(f"There is no turn {number}. %chat trajectory shows the turns' numbers.")
    erasure = erasure_for_turn(conversation.workspace, log, number) if purge else None
    changed = settle(log, directive, CellCommand(name, "forget", turn=number, erasure=erasure))
    failure = ""
    try:
        if erasure and not conversation.workspace.settings.offline:
            failure = purge_turn(conversation.workspace, log, erasure)
    finally:
        conversation.save(changed=changed)
    if failure:
        raise ChatError(f"Turn {number} is erased from {log.path.name}.\n{failure}")
    return number


def _meant_again(log: Log, directive: Directive, number: int, purge: bool) -> int | None:
    """The turn of a line with no number, which last meant that one. None: the last above it."""
    turn, erasures = log.contents.turns.get(number), log.contents.erasures
    if turn is None:
        return number
    # After a turn of its own cell, as in a loop, it means whichever that is this time.
    in_loop = turn.run.cell == directive.run.cell
    if not purge:
        return None if in_loop else number
    if not erasures.has_emptied(turn):
        return None  # the earlier run was refused, and so settles nothing
    above = takewhile(lambda entry: entry is not directive, log.contents.shown)
    last = [entry for entry in above if isinstance(entry, Turn)][-1:]
    return last[0].number if in_loop and last and last[0].run.cell == directive.run.cell else number


def _last_turn(conversation: Conversation, directive: Directive, purge: bool) -> int:
    above = conversation.sync_history(above=directive).versions
    entries = takewhile(lambda entry: entry is not directive, conversation.log.contents.shown)
    if not (number := last_turn(entries)):
        raise ChatError("There is no turn to forget.")
    if purge and (below := set(conversation.sync_history().versions) - set(above)):
        last = max(version.start.turn for version in below)
        raise ChatError(
            f"Turn {number} is the last above this cell, but turn {last} comes after it.\n"
            "Erasing cannot be undone, so name the turn: %chat forget N --purge"
        )
    return number


def compact(conversation: Conversation) -> HistorySummary:
    """Summarises the older turns, or reuses the summary that this line made of them."""
    directive, earlier = place_directive(conversation, "compact", "")
    contents, workspace = conversation.log.contents, conversation.workspace
    history = conversation.sync_history(above=directive)
    if not history.versions:
        raise NothingToSummarise("There is nothing to summarise yet.")
    cut = recent_cut(history, workspace.settings.keep_recent) or len(history.versions)
    made = contents.event(earlier.summary, HistorySummary) if earlier else None
    stands = made and history.covered_by(made) == cut and (made.route or workspace.settings.offline)
    summary = made if stands else None
    written = summary is None
    if summary is None:
        if workspace.settings.offline:
            raise ChatError("Offline, and the log has no summary of these turns.")
        try:
            summary = _write(conversation, history, cut)
        except ChatError:
            if not (made and history.covered_by(made) == cut):
                raise
            summary, written = made, False  # a digest of format 1 stands until a writer is back
    settle(
        conversation.log,
        directive,
        CellCommand(str(directive.run.entry), "compact", summary=summary.seq),
    )
    conversation.save(sync=written)
    return summary


def _write(conversation: Conversation, history: History, cut: int) -> HistorySummary:
    workspace, wake, live = conversation.workspace, threading.Event(), LiveTurn(None, history.route)
    observer = workspace.host.observer()
    client = LoggedClient(workspace, conversation.log, observer, wake, live, workspace.spending())

    def work() -> Work[None]:
        workspace.secrets.search()
        hooked = workspace.hooks.history(history, workspace.settings.summary_model or history.route)
        ready = client.ready_history(hooked)
        yield from write_summary(client, ready, cut, LONGEST_SUMMARY // 2)

    with workspace.turn_lock.occupied():
        observer.begin([live])
        try:
            drive([work()], wake, observer)
        except Stopped:
            raise ChatError("Stopped, so the conversation was not summarised.") from None
        except ChatError as error:
            client.log_error(error, retry=False)
            conversation.save_if_possible()
            error.args = (f"{error}\n{_NOT_SUMMARISED}",)
            raise
    return conversation.log.contents.summaries[-1]
