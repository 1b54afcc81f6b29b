"""The fold: the state that a log's events add up to."""

from collections.abc import Callable
from typing import Any, TypeVar

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.turns import Entry, Line, Step, Turn, Version, is_answer

E = TypeVar("E", bound=ev.Event)
_FOLDS: dict[type, Callable[[Any, Any], None]] = {}


def _folds(kind: type[E]) -> Callable[[Callable[[Any, E], None]], Callable[[Any, E], None]]:
    def register(fold: Callable[[Any, E], None]) -> Callable[[Any, E], None]:
        _FOLDS[kind] = fold
        return fold

    return register


class Record:
    """Changed by `apply` alone, so the same events always give the same record."""

    def __init__(self) -> None:
        self.events: list[ev.Event] = []
        self.entries: dict[ev.EntryId, Entry] = {}  # in notebook order
        self.cells: set[str] = set()  # every cell that has had an entry
        self.turns: dict[int, Turn] = {}
        self.versions: dict[int, Version] = {}
        self.routes: dict[str, int] = {}  # those that have been asked, numbered in that order
        self.opened = ev.SessionOpen()
        self.bound: ev.SessionBind | None = None
        self.selected: ev.ModelSelect | None = None
        self.learned: dict[str, dict[str, Any]] = {}
        self.consented: set[str] = set()
        self.summaries: list[ev.HistorySummary] = []
        self.headers: list[ev.RequestHeader] = []
        self.listed: list[int] = []  # the history of the last header
        self.systems: dict[str, int] = {}
        self.tool_lists: list[ev.RequestTools] = []
        self._headless_runs: list[int] = []

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, ev.MessageEvent) and not event.type.startswith(event.message.role):
            raise LookupError(f"{event.type} holds a message of the role {event.message.role}")
        if fold := _FOLDS.get(type(event)):
            fold(self, event)
        if isinstance(event, ev.TurnEvent) and event.version:
            version = self.versions[event.version]
            version.events.append(event)
            version.cached = None
        self.events.append(event)

    def event(self, seq: int, kind: type[E]) -> E:
        event = self.events[seq]
        if seq < 0 or not isinstance(event, kind):
            raise LookupError(f"event {seq} is not of the kind that is needed here")
        return event

    def present(self) -> list[Entry]:
        """The entries that the notebook shows, in its order."""
        if self.opened.headless:
            kernel = self.opened.seq
            return [e for e in self.entries.values() if e.kernel == kernel and not e.removed]
        outdated = set(self._headless_runs[:-1])  # each such run is the whole notebook anew
        return [e for e in self.entries.values() if not e.removed and e.kernel not in outdated]

    def _step(self, event: ev.StepEvent) -> Step:
        steps = self.versions[event.version].steps
        if event.step not in steps:
            steps[event.step] = Step(event.step)
        return steps[event.step]

    @_folds(ev.SessionOpen)
    def _open(self, event: ev.SessionOpen) -> None:
        self.opened = event
        if event.headless:
            self._headless_runs.append(event.seq)

    @_folds(ev.SessionBind)
    def _bind(self, event: ev.SessionBind) -> None:
        self.bound = event

    @_folds(ev.ModelSelect)
    def _select(self, event: ev.ModelSelect) -> None:
        self.selected = event

    @_folds(ev.ModelLearn)
    def _learn(self, event: ev.ModelLearn) -> None:
        self.learned[event.route] = self.learned.get(event.route, {}) | event.facts

    @_folds(ev.ProviderConsent)
    def _consent(self, event: ev.ProviderConsent) -> None:
        self.consented.add(event.provider)

    @_folds(ev.CellRun)
    def _run(self, event: ev.CellRun) -> None:
        entry = self.entries.get(event.entry)
        if entry is None:
            if isinstance(event.entry, int):
                if event.entry != len(self.turns) + 1:
                    raise LookupError("turns are numbered out of order")
                entry = self.turns[event.entry] = Turn(event)
            else:
                entry = Line(event)
        elif self.opened.headless and entry.kernel != self.opened.seq:
            del self.entries[event.entry]  # a headless run's order is the order it runs in
        self.entries[event.entry] = entry
        self.cells.add(event.cell)
        entry.saved = entry.saved and not entry.removed and entry.run.cell == event.cell
        entry.run, entry.removed = event, None
        entry.kernel, entry.owner = self.opened.seq, self.opened.owner

    @_folds(ev.CellCommand)
    def _command(self, event: ev.CellCommand) -> None:
        line = self.entries[event.entry]
        if not isinstance(line, Line):
            raise LookupError("a command is given for a turn")
        if event.summary:
            self.event(event.summary, ev.HistorySummary)
        line.command = event

    @_folds(ev.CellOrder)
    def _order(self, event: ev.CellOrder) -> None:
        self.entries = {name: self.entries[name] for name in event.entries} | self.entries

    @_folds(ev.CellSaved)
    def _saved(self, event: ev.CellSaved) -> None:
        for name in event.entries:
            entry = self.entries[name]
            entry.saved, entry.removed, entry.owner = True, None, self.opened.owner

    @_folds(ev.CellRemove)
    def _remove(self, event: ev.CellRemove) -> None:
        self.entries[event.entry].removed = event

    @_folds(ev.RequestSystem)
    def _system(self, event: ev.RequestSystem) -> None:
        self.systems[event.text] = event.seq

    @_folds(ev.RequestTools)
    def _tools(self, event: ev.RequestTools) -> None:
        self.tool_lists.append(event)

    @_folds(ev.HistorySummary)
    def _summary(self, event: ev.HistorySummary) -> None:
        if not all(0 < first <= last <= len(self.versions) for first, last in event.covers):
            raise LookupError("a summary covers turns that are not in the log")
        self.summaries.append(event)

    @_folds(ev.TurnStart)
    def _start(self, event: ev.TurnStart) -> None:
        if event.version != len(self.versions) + 1:
            raise LookupError("versions are numbered out of order")
        turn = self.turns[event.turn]
        turn.latest = self.versions[event.version] = Version(event, [], self.routes)
        self.routes.setdefault(event.selection.route, len(self.routes))
        turn.versions.append(turn.latest)

    @_folds(ev.TurnEnd)
    def _end(self, event: ev.TurnEnd) -> None:
        self.versions[event.version].end = event

    @_folds(ev.TurnChoose)
    def _choose(self, event: ev.TurnChoose) -> None:
        version = self.versions[event.version]
        turn = self.turns[version.start.turn]
        turn.latest = version
        if version.replies:
            turn.chosen = version

    @_folds(ev.UserMessage)
    def _user(self, event: ev.UserMessage) -> None:
        if event.message.source == "notice":
            self._step(event).notices[event.previous] = event
        else:
            self._step(event).offered.append(event)

    @_folds(ev.RequestHeader)
    def _header(self, event: ev.RequestHeader) -> None:
        self.listed[event.keep :] = event.add
        self.headers.append(event)
        self.routes.setdefault(event.route, len(self.routes))
        if not event.until:
            self._step(event).header = event

    @_folds(ev.AssistantCheckpoint)
    def _checkpoint(self, event: ev.AssistantCheckpoint) -> None:
        self._step(event).checkpoints.append(event)

    @_folds(ev.AssistantMessage)
    def _reply(self, event: ev.AssistantMessage) -> None:
        step = self._step(event)
        if step.reply:
            raise LookupError("a step has two replies")
        step.reply = event
        if is_answer(event.message):
            version = self.versions[event.version]
            version.replies.append(event)
            self.turns[version.start.turn].chosen = version

    @_folds(ev.ToolResult)
    def _result(self, event: ev.ToolResult) -> None:
        step = self._step(event)
        calls = step.reply.message.calls if step.reply else ()
        # A purged reply has lost its calls, and is no longer history.
        if len(step.results) >= len(calls) and (
            step.reply is None or is_answer(step.reply.message)
        ):
            raise LookupError("a tool's result answers no call")
        step.results.append(event)
