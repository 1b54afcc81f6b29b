"""The commands that belong to their cell: run again unchanged, they mean what they meant."""

import threading
from itertools import takewhile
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
from notebook_chat.conversation.blanking import erasure_of
from notebook_chat.conversation.events import CellCommand, Erasure, HistorySummary
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.history import History
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.purge import purge as purge_files
from notebook_chat.conversation.routes import Selection, check_effort
from notebook_chat.conversation.turns import Line, Turn
from notebook_chat.errors import ChatError
from notebook_chat.prompt.fit import LONGEST_SUMMARY, recent_cut
from notebook_chat.text.plain import clean
from notebook_chat.text.secrets import Secrets, mask

if TYPE_CHECKING:
    from notebook_chat.agent.session import Session

NOT_ERASED = (
    "Its cell's own text, variables, later replies that quote it, and IPython's history "
    "(history.sqlite) are as they were."
)


class NothingToSummarise(ChatError):
    pass


def place_line(session: "Session", kind: str, text: str) -> tuple[Line, CellCommand | None]:
    """The line's entry, and what it stood for if it is unchanged since it last ran."""
    refuse_if_busy(session.workspace)
    session.catch_up()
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
    line, earlier = place_line(session, "forget", forget_text(number, purge))
    log, name = session.log, str(line.run.entry)
    earlier = earlier if earlier and earlier.turn else None  # with no turn, it had failed
    if number is None and earlier:
        number = _meant_again(log, line, earlier.turn, purge)
    if number is None:
        number = _last_turn(session, line, purge)
    elif not (number in log.record.turns or number in log.record.erasures.by_turn or earlier):
        settle(log, line, CellCommand(name, "forget"))
        raise ChatError(f"There is no turn {number}. %chat trajectory shows the turns' numbers.")
    erasure = _erasure(session, number) if purge else None
    changed = settle(log, line, CellCommand(name, "forget", turn=number, erasure=erasure))
    failure = ""
    try:
        if erasure and not session.workspace.settings.offline:
            failure = _purge(session, erasure)
    finally:
        session.save(changed=changed)
    if failure:
        raise ChatError(f"Turn {number} is erased from {log.path.name}.\n{failure}")
    return number


def _meant_again(log: Log, line: Line, number: int, purge: bool) -> int | None:
    """The turn of a line with no number, which last meant that one. None: the last above it."""
    turn, erasures = log.record.turns.get(number), log.record.erasures
    if turn is None:
        return number
    # After a turn of its own cell, as in a loop, it means whichever that is this time.
    in_loop = turn.run.cell == line.run.cell
    if not purge:
        return None if in_loop else number
    if not erasures.has_emptied(turn):
        return None  # the earlier run was refused, and so settles nothing
    above = takewhile(lambda entry: entry is not line, log.record.shown)
    last = [entry for entry in above if isinstance(entry, Turn)][-1:]
    return last[0].number if in_loop and last and last[0].run.cell == line.run.cell else number


def _open_logs(session: "Session") -> list[Log]:
    return list(dict.fromkeys([session.log, *session.workspace.logs()]))


def _erasure(session: "Session", number: int) -> Erasure | None:
    """That of the turn: a new one, unless it is erased already."""
    log, workspace = session.log, session.workspace
    turn, erasures = log.record.turns.get(number), log.record.erasures
    if turn is None or erasures.has_emptied(turn):
        return erasures.of_turn(turn) if turn else erasures.by_turn.get(number)
    if workspace.settings.offline:
        raise ChatError("Offline, nothing is written, so nothing can be purged.")
    readings = {each: workspace.history(each).readings for each in _open_logs(session)}
    return erasure_of(turn, log.start.origin, {each.record: readings[each] for each in readings})


def _purge(session: "Session", erasure: Erasure) -> str:
    """Tells of the other places that have or had the text. Returns what went wrong."""
    logs = _open_logs(session)
    report = purge_files(logs, erasure)
    alike = dict.fromkeys(
        f"Turn {version.start.turn} was asked apart with the same prompt, and is not erased."
        for log in logs
        for version in log.record.versions.values()
        if version.start.key and version.prompt in erasure.prompts
    )
    for note in (*report.notes(erasure.turn), *alike):
        session.workspace.tell(note)
    return report.failure() if report.left else ""


def finish_purges(session: "Session") -> None:
    """Goes on with those that a kill cut short, or that could not reach every file."""
    log = session.log
    for erasure in () if session.workspace.busy else log.ledger.unfinished():
        if erasure in log.record.erasures and (failure := _purge(session, erasure)):
            session.workspace.tell(f"The purge of turn {erasure.turn} is not finished.\n{failure}")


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
    line, earlier = place_line(session, "compact", "")
    record, workspace = session.log.record, session.workspace
    history = session.history(above=line)
    if not history.versions:
        raise NothingToSummarise("There is nothing to summarise yet.")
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
        session.workspace.secrets()
        hooked = session.workspace.remasked(session.log, hooked)
        channel.log_implied_messages(hooked)
        yield from write_summary(channel, hooked, cut, LONGEST_SUMMARY // 2, ModelFacts())

    with occupied(session.workspace):
        audience.begin([live])
        try:
            drive([work()], wake, audience)
        except Stopped:
            raise ChatError("Stopped, so the conversation was not summarised.") from None
    return session.log.record.summaries[-1]
