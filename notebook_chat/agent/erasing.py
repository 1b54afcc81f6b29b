"""Purging a turn from all the logs of a kernel or script."""

from notebook_chat.agent.workspace import Workspace
from notebook_chat.conversation.blanking import erasure_of
from notebook_chat.conversation.events import Erasure
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.purge import purge
from notebook_chat.errors import ChatError


def _open_logs(workspace: Workspace, log: Log) -> list[Log]:
    return list(dict.fromkeys([log, *workspace.placement.open_logs()]))


def erasure_for_turn(workspace: Workspace, log: Log, number: int) -> Erasure | None:
    """The erasure of a turn: a new one, unless it is erased already."""
    turn, erasures = log.contents.turns.get(number), log.contents.erasures
    if turn is None or erasures.has_emptied(turn):
        return erasures.of_turn(turn) if turn else erasures.by_turn.get(number)
    if workspace.settings.offline:
        raise ChatError("Offline, nothing is written, so nothing can be purged.")
    readings = {
        each: workspace.placement.sync_history(each).readings for each in _open_logs(workspace, log)
    }
    return erasure_of(turn, log.start.origin, {each.contents: readings[each] for each in readings})


def purge_turn(workspace: Workspace, log: Log, erasure: Erasure) -> str:
    """Erases a turn from every file, names the other places, and returns what went wrong."""
    logs = _open_logs(workspace, log)
    report = purge(logs, erasure)
    alike = dict.fromkeys(
        f"Turn {version.start.turn} was asked apart with the same prompt, and is not erased."
        for log in logs
        for version in log.contents.versions.values()
        if version.start.key and version.prompt in erasure.prompts
    )
    for note in (*report.notes(erasure.turn), *alike):
        workspace.host.tell(note)
    return report.failure() if report.left else ""


def finish_purges(workspace: Workspace, log: Log) -> None:
    """Finishes the purges that a kill cut short, or that could not reach every file."""
    for erasure in () if workspace.turn_lock.busy else log.ledger.unfinished():
        if erasure in log.contents.erasures and (failure := purge_turn(workspace, log, erasure)):
            workspace.host.tell(f"The purge of turn {erasure.turn} is not finished.\n{failure}")
