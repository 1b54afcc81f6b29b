"""What a log's contents are made of: entries, turns, their versions, and steps."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.messages import Attachment, Message
from notebook_chat.conversation.routes import route_notice

MOST_STEPS = 25
STEP_LIMIT_NOTE = f"The turn stopped at its limit of {MOST_STEPS} steps."


class Step(Struct, eq=False):
    """One request and the tools that its reply called."""

    number: int
    offered: list[ev.UserMessage] = []
    notices: dict[str, ev.UserMessage] = {}  # by previous route
    header: ev.RequestHeader | None = None
    checkpoints: list[ev.AssistantCheckpoint] = []
    reply: ev.AssistantMessage | None = None
    results: list[ev.ToolResult] = []


def is_answer(message: Message) -> bool:
    """Whether a reply has text or calls. Only such a reply is history."""
    return bool(message.calls) or (message.text != "" and not message.text.isspace())


class Version(Struct, eq=False):
    """One run of a turn."""

    start: ev.TurnStart
    events: list[ev.TurnEvent]
    routes: Mapping[str, int]  # the numbers that give routes their colours
    prompt: str  # digest of the prompt as typed
    format: int
    steps: dict[int, Step] = {}
    end: ev.TurnEnd | None = None
    # The replies of the steps that got one. Only those steps are history.
    replies: list[ev.AssistantMessage] = []
    edits: dict[Message, ev.MessageEvent] = {}
    cached: tuple[str, list[ev.MessageEvent]] | None = None
    mark: int = 0  # stands for it in the fingerprint of a history

    @property
    def id(self) -> int:
        return self.start.version

    @property
    def route(self) -> str:
        """The route of the last step that got a reply, else the one that was asked."""
        return self.replies[-1].message.route if self.replies else self.start.selection.route

    @property
    def status(self) -> str:
        return self.end.status if self.end else "running"

    @property
    def answer(self) -> Message | None:
        return self.replies[-1].message if self.replies else None

    @property
    def went_remote(self) -> bool:
        return any(step.header.remote for step in self.steps.values() if step.header)

    @property
    def shortfall(self) -> str:
        """Why its answer is not a finished one, as the end of a sentence. Empty if it is."""
        ending = self.answer.ending if self.answer else "end"
        if self.end and STEP_LIMIT_NOTE in self.end.notes:
            return f"reached its limit of {MOST_STEPS} steps"
        if self.status == "stopped":
            return "was stopped"
        if self.status != "done":
            return "broke off"
        if ending == "length":
            return "reached the model's output limit"
        return "was refused or filtered" if ending == "refusal" else ""

    @property
    def opening(self) -> list[ev.UserMessage]:
        """The prompt as hooks left it."""
        return self.steps[self.replies[0].step].offered if self.replies else []

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        return tuple(each for event in self.opening for each in event.message.attachments)

    def events_to_end(self) -> list[ev.TurnEvent]:
        """Its events up to its end. Later turns log notices and choices under it too."""
        last = self.end.seq if self.end else None
        return [event for event in self.events if last is None or event.seq <= last]

    def passage(self, previous: str) -> list[ev.MessageEvent]:
        """Its messages as history has them after a turn by the route `previous`.

        Notices follow from the authors. One that has not been logged yet has `seq` 0.
        """
        if self.cached is None or self.cached[0] != previous:
            self.cached = previous, self._passage(previous)
        return self.cached[1]

    def passage_with(self, opening: Sequence[Message], previous: str) -> list[ev.MessageEvent]:
        """The passage with other messages in place of its prompt."""
        step = self.replies[0].step
        edits = (
            self.edits.get(each)
            or ev.UserMessage(later="edited", message=each, version=self.id, step=step)
            for each in opening
        )
        return [*edits, *self.passage(previous)[len(self.opening) :]]

    def event_as(self, event: ev.MessageEvent, message: Message) -> ev.MessageEvent:
        """The event for another message in place of one of its own."""
        if message == event.message:
            return event
        step = event.step
        edit: ev.MessageEvent
        if message.role == "user":
            edit = ev.UserMessage(later="edited", message=message, version=self.id, step=step)
        else:
            kind = ev.ToolResult if message.role == "tool" else ev.AssistantMessage
            edit = kind(later=True, message=message, version=self.id, step=step)
        return self.edits.get(message, edit)

    def _passage(self, previous: str) -> list[ev.MessageEvent]:
        events: list[ev.MessageEvent] = []
        for reply in self.replies:
            step = self.steps[reply.step]
            events += step.offered
            if notice := route_notice(previous, reply.message.route):
                events.append(
                    step.notices.get(previous)
                    or ev.UserMessage(previous, message=notice, version=self.id, step=step.number)
                )
            events.append(reply)
            events += step.results
            previous = reply.message.route
        return events


class Entry(Struct, eq=False):
    """Something that a cell put in the conversation."""

    run: ev.CellRun
    made: float = 0.0
    owner: str = ""  # the origin of the main log of the notebook whose cell it is
    removed: bool = False  # its cell has run since, and did not make it


class Turn(Entry, eq=False):
    """A prompt's place in the conversation, with every version of it."""

    versions: list[Version] = []
    chosen: Version | None = None  # the one in history
    latest: Version | None = None  # the one last asked or chosen, whose route the cell keeps
    kept: dict[int, Version] = {}  # the one last chosen of each comparison, by its group
    role: ev.Role = ""

    @property
    def number(self) -> int:
        return int(self.run.entry)

    def answered_runs(self) -> list[list[Version]]:
        """The versions that can be the turn, with those of one comparison together."""
        runs: dict[int, list[Version]] = {}
        for version in self.versions:
            given_up = version.start.tentative and version.shortfall
            if version.replies and (version is self.chosen or not given_up):
                runs.setdefault(version.start.group or version.id, []).append(version)
        return list(runs.values())

    def compared_with(self, version: Version) -> list[Version]:
        """The versions asked together with this one, itself included."""
        group = version.start.group
        return [each for each in self.versions if each.start.group == group] if group else [version]


class Directive(Entry, eq=False):
    """A line magic that holds for the turns below it."""

    command: ev.CellCommand | None = None


def answered_in(entries: Iterable[Entry], context: int) -> bool:
    """Whether one of these turns was answered under the history of that fingerprint."""
    versions = (each for turn in entries if isinstance(turn, Turn) for each in turn.versions)
    return any(each.start.context == context and each.replies for each in versions)
