"""What a cell that has run before gets: its route, and perhaps its recorded reply."""

from collections.abc import Callable

from notebook_chat.agent.settings import DEFAULT
from notebook_chat.agent.workspace import Workspace
from notebook_chat.conversation.events import Options
from notebook_chat.conversation.history import fingerprints
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.routes import Selection
from notebook_chat.conversation.turns import Turn, Version


def _selection_of(version: Version) -> Selection:
    return Selection(version.route, version.start.selection.effort)


def selection_on(workspace: Workspace, route: str) -> Selection:
    """The selection for `-m`. The selected effort goes only with the selected route."""
    selected = workspace.selector.selection
    return selected if selected and selected.route == route else Selection(route)


def selection_for(
    workspace: Workspace, turn: Turn, options: Options
) -> tuple[Selection | None, str]:
    """The selection that a run of the cell starts with, and the line that it came from."""
    selector, last = workspace.selector, turn.latest
    kept = last if last and last.start.options.models == options.models else None
    if options.models:
        if kept and len(options.models) == 1:
            return kept.start.selection, ""
        return selection_on(workspace, options.models[0]), ""
    if kept is None or selector.picked:
        return selector.selection, selector.line
    line, selection = kept.start.line, _selection_of(kept)
    if not line or selection != kept.start.selection:
        return selection, ""
    if line == DEFAULT:
        # A default that never answered may be a typing error, since put right.
        retry = turn.chosen is None and selector.line == DEFAULT
        return selector.selection if retry else selection, line
    return workspace.placement.line_selection(line) or selection, line


def find_replay(
    workspace: Workspace,
    log: Log,
    turn: Turn,
    options: Options,
    selection: Selection,
    context: int,
    same_question: Callable[[Version], bool],
) -> Version | None:
    """The version that answers this very question: the chosen one, or else the newest."""
    newest_first = sorted(
        turn.versions,
        key=lambda each: (
            -(each.start.group or each.id),
            each is not turn.kept.get(each.start.group),
        ),
    )
    for version in [turn.chosen, *newest_first] if turn.chosen else ():
        start = version.start
        # A cell with -m asks that model, whichever took over from it in mid-reply.
        ran_on = start.selection if start.options.models else _selection_of(version)
        if (
            start.context == context
            and version.replies
            and (start.group or ran_on == selection)
            and same_question(version)
            and (version.status == "done" or _keeps_fragment(workspace, log, version, options))
            and workspace.host.may_replay(log, version)
        ):
            return version
    return None


def _keeps_fragment(workspace: Workspace, log: Log, version: Version, options: Options) -> bool:
    """Whether a reply that was cut short replays: later turns build on it, and nothing binds it."""
    following = fingerprints([version.mark], version.start.context)[-1]
    return not (options.to or options.code) and workspace.placement.is_followed(log, following)
