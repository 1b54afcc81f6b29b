"""The events of a log, one to a line. docs/log-format.md describes them."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, structs

from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.messages import Attachment, Message, ToolSpec, Usage
from notebook_chat.conversation.params import Params
from notebook_chat.conversation.routes import Selection

FORMAT = 2

# A turn is known by its number, and a line magic by a random name.
EntryId = int | str
CommandName = Literal["model", "system", "forget", "compact", "new", "open"]
# The kind of entry that `%chat new` and `%chat open` make. It outlives its cell.
LINK = "session"
Removal = Literal["deleted", "replaced"]
Status = Literal["done", "stopped", "failed", "rejected", "crashed"]
Digests = tuple[Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")], ...]
Role = Literal["", "pin", "aside"]
# A message's position in a header's history, 0 for its text or an attachment's number, and a span.
Recalled = tuple[int, int, int, int]
Fingerprint = Annotated[int, Meta(ge=0, lt=2**53)]


class Event(Struct, tag_field="type", kw_only=True, omit_defaults=True, gc=False):
    """One line of a log."""

    seq: int = 0  # the position in the log, from 0
    time: float = 0.0

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class SessionStart(Event, tag="session/start"):
    """The first event of every log."""

    format: int
    id: str
    origin: str  # the first log's id, which every fork keeps


class SessionUpgrade(Event, tag="session/upgrade"):
    """The events from here on are of a later format than line 1 names."""

    format: int
    entries: list[EntryId]  # the conversation that the earlier events add up to


class SessionOpen(Event, tag="session/open"):
    """A kernel or script took up the log."""

    owner: str = ""  # the origin of the main log of the notebook that did
    headless: bool = False


class SessionBind(Event, tag="session/bind"):
    """This is the main log of a notebook. An empty path: one that has no file."""

    notebook: str
    cells: tuple[str, ...] = ()  # ids of ordinary cells, to know an unsaved notebook by


class SessionFork(Event, tag="session/fork"):
    """The events above were copied from a log in another folder."""

    parent: str


class Erasure(Struct, frozen=True, omit_defaults=True, cache_hash=True):
    """What a purged turn is known by, wherever it turns up again."""

    origin: str
    turn: Annotated[int, Meta(ge=0, le=10**9)]
    time: float
    versions: Digests = ()
    prompts: Digests = ()
    cells: tuple[str, ...] = ()
    images: Digests = ()
    # Each history that had the turn, and that history without it.
    contexts: tuple[tuple[Fingerprint, Fingerprint], ...] = ()


class SessionErase(Event, tag="session/erase"):
    """A turn was erased, here or in another log of the notebook."""

    erasure: Erasure


class ModelSelect(Event, tag="model/select"):
    """The route and effort of the next turns were set."""

    selection: Selection
    line: str = ""  # the `%chat model` line that it came from


class ModelLearn(Event, tag="model/learn"):
    """A request was answered once it went by these facts about its model."""

    route: str
    facts: dict[str, Any]
    guessed: bool = False  # no refusal stated them, so they hold until the log is next opened


class ProviderConsent(Event, tag="provider/consent"):
    """The user let turns that only local models had seen go to a remote provider."""

    provider: str
    versions: tuple[int, ...] = ()  # those that were listed, as far as they had got
    always: bool = False


class CellRun(Event, tag="cell/run"):
    """Creates an entry, or says that it is now this cell's."""

    entry: EntryId
    cell: str = ""
    kind: str = "turn"
    index: int = 0  # among the entries of the cell
    text: str = ""  # digest of the prompt or the line
    source: str = ""  # digest of the whole cell
    magic: bool = False  # written as a magic, and not as a Python call


class CellCommand(Event, tag="cell/command"):
    """What a line magic stands for."""

    entry: str
    name: CommandName
    text: str = ""  # a system prompt, the path of another log, or the note on a switch
    context: int = 0  # fingerprint of the turns that the note is about
    selection: Selection | None = None
    line: str = ""  # for a model line with no route, the line that its route came from
    turn: int = 0
    summary: int = 0
    after: tuple[str, ...] | None = None  # for `new` and `open`, the cells just above the line
    owners: tuple[str, ...] | None = None  # for `open`, this notebook's other names in that log
    assumed: bool = False  # the line has not run here
    erasure: Erasure | None = None  # for `forget --purge`
    attachments: tuple[Attachment, ...] = ()  # what a system prompt mentions


class CellRole(Event, tag="cell/role"):
    """A turn always goes word for word, stays out of history, or is an ordinary one again."""

    turn: int
    role: Role = ""


class CellShown(Event, tag="cell/shown"):
    """The notebook shows these entries in place of those from `start` up to `stop`."""

    start: int
    stop: int
    entries: list[EntryId]


class CellOrder(Event, tag="cell/order"):
    """The entries in the notebook's order. Format 1 only."""

    entries: list[EntryId]


class CellSaved(Event, tag="cell/saved"):
    """The saved notebook has these entries. Format 1 only."""

    entries: list[EntryId]


class CellRemove(Event, tag="cell/remove"):
    """The entry's cell ran again, and did not make it."""

    entry: EntryId
    reason: Removal
    save: int = 0  # format 1 only


class RequestSystem(Event, tag="request/system"):
    """A system prompt, logged the first time that it is used."""

    text: str


class RequestTools(Event, tag="request/tools"):
    """A list of tools, logged the first time that it is used."""

    tools: tuple[ToolSpec, ...]


class HistorySummary(Event, tag="history/summary"):
    """A text that stands for the oldest turns in a request."""

    text: str
    covers: list[tuple[int, int]]  # turn versions in order, as runs of (first, last)
    route: str = ""  # its writer; none for a digest
    context: int = 0  # fingerprint of those turns as they read; none in format 1
    awaits: str = ""  # for a digest, the writer that failed and may come back

    @property
    def turns(self) -> int:
        return sum(last - first + 1 for first, last in self.covers)

    @property
    def credit(self) -> str:
        return f"by {self.route}" if self.route else "as excerpts"


class Options(Params, frozen=True, omit_defaults=True, kw_only=True):
    """The options of a chat cell."""

    models: tuple[str, ...] = ()
    tools: bool = False
    to: str = ""
    code: bool = False
    pin: bool = False
    aside: bool = False

    @property
    def role(self) -> Role:
        return "aside" if self.aside else "pin" if self.pin else ""

    def for_request(self) -> "Options":
        """Without those that do not shape the turn's own request."""
        return structs.replace(self, to="", code=False, pin=False, aside=False)


class Footer(Struct, frozen=True):
    """What a reply's output says about the run that made it."""

    figures: str
    trajectory: str
    colours: dict[str, int]  # by route


class Copied(Struct, frozen=True, omit_defaults=True):
    """What a version that was taken from a reply's record has in place of its requests."""

    began: float
    mark: int
    footer: Footer
    typed: str  # digest of the prompt that its first message was taken from
    opening: str = ""  # the text of the record's first message
    local: bool = False
    format: int = FORMAT  # of the log that it was first written in


class Touched(Struct, frozen=True, omit_defaults=True):
    """What the tools of a version had to do with the notebook's variables."""

    read: dict[str, str] = {}  # digests of their descriptions, by name
    listed: tuple[str, ...] | None = None  # digests of the lines that list_variables gave
    tag: str = ""  # in the first line of the cell that holds the code which ran
    changed: bool = False
    inserted: bool = False  # whether there was a front end to add that cell


class TurnEvent(Event, kw_only=True):
    """An event of one version of a turn. Versions are numbered through the whole log."""

    version: int


class TurnStart(TurnEvent, tag="turn/start"):
    """A version begins."""

    turn: int
    selection: Selection
    key: str  # digest of prompt, attachments, options and system prompt
    context: int  # fingerprint of the versions above it
    options: Options = Options()
    line: str = ""
    group: int = 0  # in a comparison, its first version
    prompt: str = ""  # digest of the prompt as typed
    tentative: bool = False  # the turn keeps its finished reply unless this one finishes
    copied: Copied | None = None


class TurnEnd(TurnEvent, tag="turn/end"):
    """A version is over, finished or not."""

    status: Status
    error: str = ""
    notes: tuple[str, ...] = ()
    id: str = ""  # made from the version's content
    touched: Touched | None = None


class TurnChoose(TurnEvent, tag="turn/choose"):
    """This version is now the turn."""


class StepEvent(TurnEvent, kw_only=True):
    """An event of one request of a version, or of the tools that its reply called."""

    step: int


class MessageEvent(StepEvent, kw_only=True):
    """An event that holds a message of the history."""

    message: Message


class UserMessage(MessageEvent, tag="user/message"):
    """A prompt, a hook's message or a notice."""

    previous: str = ""  # for a notice, the route that it says wrote the turns above
    # Logged after the turn: the prompt as its cell now reads, or with attachments that it lacked.
    later: Literal["", "edited", "restored"] = ""


class AssistantMessage(MessageEvent, tag="assistant/message"):
    """A reply, whole or partial."""

    usage: Usage | None = None
    cost: float | None = None
    first_token: float | None = None  # seconds
    seconds: float = 0.0
    later: bool = False  # logged after its turn, with a secret masked that was found since


class ToolResult(MessageEvent, tag="tool/result"):
    """What a tool returned or raised."""

    seconds: float = 0.0
    later: bool = False  # logged after its turn: as hooks left it, or with a secret masked


class ToolStart(StepEvent, tag="tool/start"):
    """A tool is about to run."""

    call_id: str
    tool: str


class AssistantCheckpoint(StepEvent, tag="assistant/checkpoint"):
    """What has streamed in since the last checkpoint."""

    text: str = ""
    reasoning: str = ""


class RequestHeader(StepEvent, tag="request/header"):
    """All that is needed to build a request's body again. Version 0: `%chat compact`."""

    request: int
    route: str
    protocol: str
    dialect: str
    model: str
    facts: ModelFacts
    max_output: int  # 0: none was sent
    # History is the first `keep` message events of the header before this one, then `add`.
    keep: int
    add: list[int]
    skip: int = 0  # how many of them, from the start, were summarised or dropped
    until: int = 0  # set on a summary request: it asks about the messages from `skip` to here
    summary: int = 0  # this and the next two name events
    system: int = 0
    tools: int = 0
    clip: int = 0  # the most tokens that one attachment or tool result may take
    pinned: tuple[int, ...] = ()  # versions that go whole, even from among those left out
    recalled: tuple[Recalled, ...] = ()
    calls_as_text: bool = False
    effort: str | None = None
    temperature: float | None = None
    extra_body: dict[str, Any] = {}  # with its secrets masked
    cache_key: str = ""
    remote: bool = False
    estimate: int = 0
    budget: int | None = None
    prefix: int = 0  # fingerprint that the reply's reasoning state is bound to
    hash: str = ""


# A header repeats these, as they were resolved. Any other is read from its turn's options.
HEADER_PARAMS = ("effort", "temperature", "max_output")


class RequestError(StepEvent, tag="request/error"):
    """A refusal that was retried, or a failed summary."""

    text: str
    retry: bool = False


class SummaryReply(StepEvent, tag="summary/reply"):
    """The answer to one summary request: the summary so far."""

    route: str
    text: str
    usage: Usage | None = None
    cost: float | None = None
    seconds: float = 0.0


class RowsTally(Struct, omit_defaults=True):
    """What one route did in a run over rows. Usage and cost are of this run's requests."""

    route: str
    rows: int = 0
    answered: int = 0  # those from the cache included
    cached: int = 0
    failed: int = 0
    requests: int = 0
    replies: int = 0
    counted: int = 0  # the replies that `usage` is the sum of
    priced: int = 0  # and `cost`
    usage: Usage = Usage()
    cost: float = 0.0
    seconds: float = 0.0


class RowsRun(Event, tag="rows/run"):
    """Requests were sent for many rows, each asked alone. It holds no text of theirs."""

    tallies: tuple[RowsTally, ...]
    status: Status


AnyEvent = (
    SessionStart
    | SessionUpgrade
    | SessionOpen
    | SessionBind
    | SessionFork
    | SessionErase
    | ModelSelect
    | ModelLearn
    | ProviderConsent
    | CellRun
    | CellCommand
    | CellRole
    | CellShown
    | CellOrder
    | CellSaved
    | CellRemove
    | RequestSystem
    | RequestTools
    | HistorySummary
    | TurnStart
    | TurnEnd
    | TurnChoose
    | UserMessage
    | AssistantMessage
    | ToolResult
    | ToolStart
    | AssistantCheckpoint
    | RequestHeader
    | RequestError
    | SummaryReply
    | RowsRun
)
