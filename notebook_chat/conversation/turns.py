"""What the fold of a log is made of: entries, turns, their versions, and steps."""

from collections.abc import Mapping

from msgspec import Struct

from notebook_chat.conversation.events import (
    AssistantCheckpoint,
    AssistantMessage,
    CellCommand,
    CellRemove,
    CellRun,
    MessageEvent,
    RequestHeader,
    ToolResult,
    TurnEnd,
    TurnEvent,
    TurnStart,
    UserMessage,
)
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.notice import route_notice


class Step(Struct, eq=False):
    """One request and the tools that its reply called."""

    number: int
    offered: list[UserMessage] = []
    notices: dict[str, UserMessage] = {}  # by previous route
    header: RequestHeader | None = None
    checkpoints: list[AssistantCheckpoint] = []
    reply: AssistantMessage | None = None
    results: list[ToolResult] = []


def is_answer(message: Message) -> bool:
    return bool(message.calls) or (message.text != "" and not message.text.isspace())


class Version(Struct, eq=False):
    """One run of a turn."""

    start: TurnStart
    events: list[TurnEvent]
    routes: Mapping[str, int]  # the record's
    steps: dict[int, Step] = {}
    end: TurnEnd | None = None
    # The replies of the steps that got one. Only those steps are history.
    replies: list[AssistantMessage] = []
    cached: tuple[str, list[MessageEvent]] | None = None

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

    def passage(self, previous: str) -> list[MessageEvent]:
        """Its messages as history has them after a turn by the route `previous`.

        Notices follow from the authors. One that has not been logged yet has `seq` 0.
        """
        if self.cached is None or self.cached[0] != previous:
            self.cached = previous, self._passage(previous)
        return self.cached[1]

    def _passage(self, previous: str) -> list[MessageEvent]:
        events: list[MessageEvent] = []
        for reply in self.replies:
            step = self.steps[reply.step]
            events += step.offered
            if notice := route_notice(previous, reply.message.route):
                events.append(
                    step.notices.get(previous)
                    or UserMessage(previous, message=notice, version=self.id, step=step.number)
                )
            events.append(reply)
            events += step.results
            previous = reply.message.route
        return events


class Entry(Struct, eq=False):
    """Something that a cell put in the conversation."""

    run: CellRun
    kernel: int = 0  # the `session/open` under which it last ran
    owner: str = ""
    saved: bool = False
    removed: CellRemove | None = None


class Turn(Entry, eq=False):
    versions: list[Version] = []
    chosen: Version | None = None  # the one in history
    latest: Version | None = None  # the one last asked or chosen, whose route the cell keeps

    @property
    def number(self) -> int:
        return int(self.run.entry)

    def answered_runs(self) -> list[list[Version]]:
        """The versions that got a reply, with those of one comparison together."""
        runs: dict[int, list[Version]] = {}
        for version in self.versions:
            if version.replies:
                runs.setdefault(version.start.group or version.id, []).append(version)
        return list(runs.values())

    def compared_with(self, version: Version) -> list[Version]:
        """The versions asked together with this one, itself included."""
        group = version.start.group
        return [each for each in self.versions if each.start.group == group] if group else [version]


class Line(Entry, eq=False):
    """A line magic that holds for the turns below it."""

    command: CellCommand | None = None
