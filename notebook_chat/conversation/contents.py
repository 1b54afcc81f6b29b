"""The state that a log's events add up to, updated one event at a time."""

from collections.abc import Callable
from typing import Any, TypeVar

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.erasures import Erasures
from notebook_chat.conversation.portable import content_id, mark_of
from notebook_chat.conversation.turns import Directive, Entry, Step, Turn, Version, is_answer

E = TypeVar("E", bound=ev.Event)
_HANDLERS: dict[type, Callable[[Any, Any], None]] = {}


def _applies(kind: type[E]) -> Callable[[Callable[[Any, E], None]], Callable[[Any, E], None]]:
    """Registers a method as the one that applies events of this kind."""

    def register(handler: Callable[[Any, E], None]) -> Callable[[Any, E], None]:
        _HANDLERS[kind] = handler
        return handler

    return register


class LogContents:
    """A log's events, with the entries, turns and indexes that they add up to.

    Only `apply` changes it, so the same events always give the same contents.
    """

    def __init__(self) -> None:
        self.events: list[ev.Event] = []
        self.format = ev.FORMAT
        self.entries: dict[ev.EntryId, Entry] = {}
        self.shown: list[Entry] = []  # the conversation, as its notebook last showed it
        self.cells: dict[str, dict[ev.EntryId, Entry]] = {}  # the entries of each cell
        self.links: dict[ev.EntryId, Directive] = {}
        self.turns: dict[int, Turn] = {}
        self.versions: dict[int, Version] = {}
        self.by_content: dict[str, list[Version]] = {}  # by the id that a reply's record has
        self.routes: dict[str, int] = {}  # those that have been asked, numbered in that order
        self.opened = ev.SessionOpen()
        self.bound: ev.SessionBind | None = None
        self.selected: ev.ModelSelect | None = None
        self.learned: dict[str, dict[str, Any]] = {}
        self._stated: dict[str, dict[str, Any]] = {}  # the lessons that were not guessed
        self.consents: list[tuple[str, ev.ProviderConsent]] = []  # with the notebook that gave it
        self.summaries: list[ev.HistorySummary] = []
        self.headers: list[ev.RequestHeader] = []
        self.listed: list[int] = []  # the history of the last header
        self.systems: dict[str, int] = {}
        self.tool_lists: list[ev.RequestTools] = []
        self.erasures = Erasures()

    def apply(self, event: ev.Event) -> None:
        """Adds the next event. Raises LookupError if it does not fit those before it."""
        if isinstance(event, ev.MessageEvent) and not event.type.startswith(event.message.role):
            raise LookupError(f"{event.type} holds a message of the role {event.message.role}")
        if handler := _HANDLERS.get(type(event)):
            handler(self, event)
        if isinstance(event, ev.TurnEvent) and event.version:
            version = self.versions[event.version]
            version.events.append(event)
            version.cached = None
        self.events.append(event)

    def event(self, seq: int, kind: type[E]) -> E:
        """The event at `seq`. Raises LookupError unless it is of that kind."""
        event = self.events[seq]
        if seq < 0 or not isinstance(event, kind):
            raise LookupError(f"event {seq} is not of the kind that is needed here")
        return event

    def _ensure_step(self, event: ev.StepEvent) -> Step:
        steps = self.versions[event.version].steps
        if event.step not in steps:
            steps[event.step] = Step(event.step)
        return steps[event.step]

    def _edit(self, event: ev.MessageEvent) -> None:
        if event.message.state is not None:
            raise LookupError("an edited message holds a reply's state")
        self.versions[event.version].edits[event.message] = event

    @_applies(ev.SessionStart)
    def _begin(self, event: ev.SessionStart) -> None:
        self.format = event.format

    @_applies(ev.SessionUpgrade)
    def _upgrade(self, event: ev.SessionUpgrade) -> None:
        self.format, self.shown = event.format, [self.entries[name] for name in event.entries]

    @_applies(ev.SessionOpen)
    def _open(self, event: ev.SessionOpen) -> None:
        self.opened, self.learned = event, dict(self._stated)

    @_applies(ev.SessionBind)
    def _bind(self, event: ev.SessionBind) -> None:
        self.bound = event

    @_applies(ev.SessionErase)
    def _erase(self, event: ev.SessionErase) -> None:
        self.erasures.add(event.erasure)

    @_applies(ev.ModelSelect)
    def _select(self, event: ev.ModelSelect) -> None:
        self.selected = event

    @_applies(ev.ModelLearn)
    def _learn(self, event: ev.ModelLearn) -> None:
        if self.format == 1:
            return  # it kept lessons whether or not they worked
        for lessons in (self.learned,) if event.guessed else (self.learned, self._stated):
            lessons[event.route] = lessons.get(event.route, {}) | event.facts

    @_applies(ev.ProviderConsent)
    def _consent(self, event: ev.ProviderConsent) -> None:
        self.consents.append((self.opened.owner, event))

    @_applies(ev.CellRun)
    def _run(self, event: ev.CellRun) -> None:
        name = event.entry
        if entry := self.entries.get(name):
            del self.cells[entry.run.cell][name]
        else:
            if isinstance(name, int):
                entry = self.turns[name] = Turn(event, event.time)
            else:
                entry = Directive(event, event.time)
            self.entries[name] = entry
            if event.kind == ev.LINK and isinstance(entry, Directive):
                self.links[name] = entry
            else:
                self.shown.append(entry)
        self.cells.setdefault(event.cell, {})[name] = entry
        entry.run, entry.removed, entry.owner = event, False, self.opened.owner

    @_applies(ev.CellCommand)
    def _command(self, event: ev.CellCommand) -> None:
        line = self.entries[event.entry]
        if not isinstance(line, Directive):
            raise LookupError("a command is given for a turn")
        if event.summary:
            self.event(event.summary, ev.HistorySummary)
        line.command = event

    @_applies(ev.CellRole)
    def _role(self, event: ev.CellRole) -> None:
        self.turns[event.turn].role = event.role

    @_applies(ev.CellShown)
    def _show(self, event: ev.CellShown) -> None:
        self.shown[event.start : event.stop] = [self.entries[name] for name in event.entries]

    @_applies(ev.CellRemove)
    def _remove(self, event: ev.CellRemove) -> None:
        entry = self.entries[event.entry]
        entry.removed = entry.removed or event.reason == "replaced"

    @_applies(ev.RequestSystem)
    def _system(self, event: ev.RequestSystem) -> None:
        self.systems[event.text] = event.seq

    @_applies(ev.RequestTools)
    def _tools(self, event: ev.RequestTools) -> None:
        self.tool_lists.append(event)

    @_applies(ev.HistorySummary)
    def _summary(self, event: ev.HistorySummary) -> None:
        if not all(0 < first <= last <= len(self.versions) for first, last in event.covers):
            raise LookupError("a summary covers turns that are not in the log")
        self.summaries.append(event)

    @_applies(ev.TurnStart)
    def _start(self, event: ev.TurnStart) -> None:
        if event.version != len(self.versions) + 1:
            raise LookupError("versions are numbered out of order")
        turn, copied = self.turns[event.turn], event.copied
        routes = copied.footer.colours if copied else self.routes
        prompt = event.prompt or turn.run.text
        written_in = copied.format if copied else self.format
        version = Version(event, [], routes, prompt, written_in, mark=event.version)
        turn.latest = self.versions[event.version] = version
        self.routes.setdefault(event.selection.route, len(self.routes))
        turn.versions.append(version)

    @_applies(ev.TurnEnd)
    def _end(self, event: ev.TurnEnd) -> None:
        version = self.versions[event.version]
        version.end = event
        event.id = event.id or content_id(version)  # format 1 has none
        version.mark = mark_of(version, event.id)
        self.by_content.setdefault(event.id, []).append(version)
        if version.start.tentative and version.replies and not version.shortfall:
            self.turns[version.start.turn].chosen = version

    @_applies(ev.TurnChoose)
    def _choose(self, event: ev.TurnChoose) -> None:
        version = self.versions[event.version]
        turn = self.turns[version.start.turn]
        turn.latest = version
        if version.replies:
            turn.chosen = turn.kept[version.start.group] = version

    @_applies(ev.UserMessage)
    def _user(self, event: ev.UserMessage) -> None:
        if event.message.source == "notice":
            self._ensure_step(event).notices[event.previous] = event
        elif event.later == "edited":
            self._edit(event)
        elif event.later == "restored":
            self._ensure_step(event).offered[:1] = [event]
        else:
            self._ensure_step(event).offered.append(event)

    @_applies(ev.RequestHeader)
    def _header(self, event: ev.RequestHeader) -> None:
        self.listed[event.keep :] = event.add
        self.headers.append(event)
        self.routes.setdefault(event.route, len(self.routes))
        if not event.until:
            step = self._ensure_step(event)
            step.header, step.checkpoints = event, []

    @_applies(ev.AssistantCheckpoint)
    def _checkpoint(self, event: ev.AssistantCheckpoint) -> None:
        self._ensure_step(event).checkpoints.append(event)

    @_applies(ev.AssistantMessage)
    def _reply(self, event: ev.AssistantMessage) -> None:
        if event.later:
            self._edit(event)
            return
        step = self._ensure_step(event)
        if step.reply:
            raise LookupError("a step has two replies")
        step.reply = event
        if is_answer(event.message):
            version = self.versions[event.version]
            version.replies.append(event)
            self.routes.setdefault(event.message.route, len(self.routes))
            # A call makes even a tentative version the turn, so what the tool did stays in sight.
            if event.message.calls or not version.start.tentative:
                self.turns[version.start.turn].chosen = version

    @_applies(ev.ToolResult)
    def _result(self, event: ev.ToolResult) -> None:
        if event.later:
            self._edit(event)
            return
        step = self._ensure_step(event)
        calls = step.reply.message.calls if step.reply else ()
        # A purged reply has lost its calls, and is no longer history.
        if len(step.results) >= len(calls) and (
            step.reply is None or is_answer(step.reply.message)
        ):
            raise LookupError("a tool's result answers no call")
        step.results.append(event)
