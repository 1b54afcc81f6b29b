"""The commands that belong to their cell: run again unchanged, they mean what they meant."""

import threading
from typing import TYPE_CHECKING

from msgspec.structs import replace

from notebook_chat.agent.asking import nothing_selected, occupied, refuse_if_busy
from notebook_chat.agent.audience import Audience, Live
from notebook_chat.agent.channel import Channel, Stopped, Work, drive
from notebook_chat.agent.earlier_prompts import hooked_history
from notebook_chat.agent.outlook import outlook_for
from notebook_chat.agent.question import check_size
from notebook_chat.agent.selector import DEFAULT
from notebook_chat.agent.summarising import write_summary
from notebook_chat.conversation.events import CellCommand, HistorySummary
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.history import History
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.purge import purge_everywhere
from notebook_chat.conversation.routes import Selection, check_effort
from notebook_chat.conversation.turns import Line
from notebook_chat.errors import ChatError
from notebook_chat.prompt.fit import LONGEST_SUMMARY, recent_cut
from notebook_chat.text.plain import clean
from notebook_chat.text.secrets import Secrets, mask

if TYPE_CHECKING:
    from notebook_chat.agent.session import Session


def place_line(session: "Session", kind: str, text: str) -> tuple[Line, CellCommand | None]:
    """The line's entry, and what it stood for if it is unchanged since it last ran."""
    refuse_if_busy(session.workspace)
    line, unchanged = session.workspace.place(session.log, kind, text)
    assert isinstance(line, Line)
    return line, line.command if unchanged else None


def settle(log: Log, line: Line, command: CellCommand) -> bool:
    """Logs what the line stands for, and tells whether that is new."""
    changed = line.command is None or replace(line.command, seq=0, time=0.0) != command
    if changed:
        log.append(command)
    return changed


def select(session: "Session", route: str | None, effort: str | None) -> CellCommand:
    """A `%chat model` line. Without a route it sets the effort alone."""
    check_effort(effort)
    workspace, current = session.workspace, session.selection
    route = None if route is None else session.full_route(route)
    line, unchanged = place_line(session, "model", f"{route} {effort}")
    earlier, origin = line.command, ""
    if route is None:
        basis, origin = current, workspace.selector.line
        if earlier:  # it follows the line that it first took its route from, and no other
            origin = earlier.line
            basis = (workspace.line_selection(origin) if origin else None) or earlier.selection
        if basis is None:
            raise nothing_selected(workspace)
        route, origin = basis.route, "" if origin == DEFAULT else origin
    selection = Selection(route, effort)

    # The note is recorded, so that the line shows the same with no server to ask.
    history = session.history(above=line)
    context, name = history.contexts[-1], str(line.run.entry)
    if unchanged and (unchanged.context, unchanged.selection) == (context, selection):
        command = unchanged
    else:
        note = _switch_note(session, history, route)
        command = session.log.append(CellCommand(name, "model", note, context, selection, origin))
    if unchanged and unchanged.selection == selection:
        workspace.repeat_line(selection, name)
    else:
        # In a headless run nobody is there to make a fresh choice.
        pick = earlier is None and not workspace.headless
        workspace.selector.set(selection, line=name, pick=pick)
    session.save(changed=not unchanged)
    return command


def _switch_note(session: "Session", history: History, route: str) -> str:
    workspace = session.workspace
    if history.route in ("", route):
        return ""
    try:
        if not workspace.settings.offline:
            workspace.providers.facts(route, {}, lambda status, progress: None)
        outlook = outlook_for(workspace, session.log.record, session.fitter, history, route)
    except ChatError as error:
        return str(error)
    return outlook.switch_note()


def system_text(text: str, secrets: Secrets) -> tuple[str, tuple[str, ...]]:
    """A system prompt as it is logged and sent, and the labels of the secrets masked in it."""
    check_size(text, "system prompt")
    return mask(clean(text.strip()), secrets)


def set_system(session: "Session", text: str) -> tuple[str, ...]:
    """Returns the labels of the secrets that were masked in it."""
    text, labels = system_text(text, session.workspace.secrets())
    line, _ = place_line(session, "system", text)
    changed = settle(session.log, line, CellCommand(str(line.run.entry), "system", text))
    session.save(changed=changed)
    return labels


def forget_text(number: int | None, purge: bool) -> str:
    """What tells one `%chat forget` line from another."""
    return f"{number} {purge}"


def forget(session: "Session", number: int | None, purge: bool) -> int:
    log = session.log
    if purge and session.workspace.settings.offline:
        raise ChatError("Offline, nothing is written, so nothing can be purged.")
    line, earlier = place_line(session, "forget", forget_text(number, purge))
    earlier = earlier if earlier and earlier.turn else None  # with no turn, it had failed
    if number is None and earlier:
        turn = log.record.turns.get(earlier.turn)
        # An earlier run that was refused has erased nothing, and so settles nothing.
        refused = turn and purge and all(each.start.key for each in turn.versions)
        # After a turn of its own cell, as in a loop, it means whichever that is this time.
        in_loop = turn and not purge and turn.run.cell == line.run.cell
        number = None if refused or in_loop else earlier.turn
    if number is None:
        number = _last_turn(session, line, purge)
    elif number not in log.record.turns and not earlier:
        settle(log, line, CellCommand(str(line.run.entry), "forget"))
        raise ChatError(f"There is no turn {number}. %chat trajectory shows the turns' numbers.")
    changed = settle(log, line, CellCommand(str(line.run.entry), "forget", turn=number))
    if purge and number in log.record.turns:
        purge_everywhere([log, *session.workspace.logs()], log.record.turns[number])
    session.save(changed=changed)
    if purge and (others := log.paths - {log.path}):
        raise ChatError(
            f"Turn {number} is erased from {log.path.name}, but that is a copy: "
            f"{', '.join(map(str, sorted(others)))} could not be written.\n"
            "Purge it there too, or delete that file."
        )
    return number


def _last_turn(session: "Session", line: Line, purge: bool) -> int:
    above = session.history(above=line).versions
    if not above:
        raise ChatError("There is no turn to forget.")
    number = above[-1].start.turn
    if purge and (below := set(session.history().versions) - set(above)):
        last = max(version.start.turn for version in below)
        raise ChatError(
            f"Turn {number} is the last above this cell, but turn {last} comes after it.\n"
            "Erasing cannot be undone, so name the turn: %chat forget N --purge"
        )
    return number


def compact(session: "Session", audience: Audience) -> HistorySummary:
    record, workspace = session.log.record, session.workspace
    line, earlier = place_line(session, "compact", "")
    history = session.history(above=line)
    if not history.versions:
        raise ChatError("There is nothing to summarise yet.")
    cut = recent_cut(history, workspace.settings.keep_recent) or len(history.versions)
    made = record.event(earlier.summary, HistorySummary) if earlier else None
    summary = made if made and history.covered_by(made) == cut else None
    written = summary is None
    if summary is None:
        if workspace.settings.offline:
            raise ChatError("Offline, and the log has no summary of these turns.")
        summary = _write(session, audience, history, cut)
    settle(session.log, line, CellCommand(str(line.run.entry), "compact", summary=summary.seq))
    session.save(sync=written)
    return summary


def _write(session: "Session", audience: Audience, history: History, cut: int) -> HistorySummary:
    wake, live = threading.Event(), Live(None, history.route)
    channel = Channel(session.workspace, session.log, audience, wake, live)

    def work() -> Work[None]:
        writer = session.workspace.settings.summary_model or history.route
        hooked = hooked_history(session.workspace, history, writer)
        channel.log_implied_messages(hooked)
        yield from write_summary(channel, hooked, cut, LONGEST_SUMMARY // 2, ModelFacts())

    with occupied(session.workspace):
        audience.begin([live])
        try:
            drive([work()], wake, audience)
        except Stopped:
            raise ChatError("Stopped, so the conversation was not summarised.") from None
    return session.log.record.summaries[-1]
