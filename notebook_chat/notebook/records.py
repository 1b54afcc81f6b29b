"""The record in an output's metadata. docs/log-format.md describes it.

A record may come from anybody, so reading one checks and bounds it.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.erasures import is_erased
from notebook_chat.conversation.history import as_ranges
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Attachment, Message
from notebook_chat.conversation.portable import (
    began,
    id_of,
    outlined,
    portable_events,
    portable_messages,
)
from notebook_chat.conversation.routes import EFFORTS, Selection
from notebook_chat.conversation.turns import Directive, Version, is_answer
from notebook_chat.notebook.syntax import is_lasting

FIRST_PART = "0"  # in place of a link, for the cells above the first one
METADATA_KEY = "notebook_chat"
MAX_RECORD_BYTES = 20_000_000
# The `turn` of a summary or a view. The plugin replaces only an output whose record has one.
SEVERAL_TURNS = 10**9

Name = Annotated[str, Meta(pattern=r"\A[0-9a-f]{0,64}\Z|\Asetting\Z")]
Number = Annotated[int, Meta(ge=0, le=10**9)]
_ROUTE = re.compile(r"[^\s/]{1,100}/[^\n]{1,400}")


class Answer(Struct, frozen=True, omit_defaults=True):
    """One version of a turn."""

    id: Name
    began: float
    mark: ev.Fingerprint
    selection: Selection
    footer: ev.Footer
    messages: Annotated[list[Message], Meta(max_length=20_000)] = []
    status: ev.Status = "done"
    error: str = ""
    notes: tuple[str, ...] = ()
    seconds: tuple[float, ...] = ()  # of each tool that ran
    local: bool = False  # only local models had seen it
    format: Literal[1, 2] = 2  # of the log that it was first written in
    touched: ev.Touched | None = None


class LineRecord(Struct, frozen=True, omit_defaults=True):
    """What a `%chat` line stood for."""

    id: Name
    kind: Literal["model", "forget", "compact", "session", "system"]
    digest: Name
    selection: Selection | None = None
    line: Name = ""  # for `open`, the earlier link that it goes back to
    text: Annotated[str, Meta(max_length=100_000)] = ""  # the note on a switch, or a summary
    context: ev.Fingerprint = 0
    route: str = ""  # the summary's writer
    turn: Number = 0  # the one that is forgotten
    erasure: ev.Erasure | None = None
    attachments: tuple[Attachment, ...] = ()  # of a system prompt, without their content


class OutputRecord(Struct, frozen=True, omit_defaults=True):
    """What an output's metadata holds. Format 1 has only `log`, `origin` and `turn`."""

    format: int = 1
    log: Name = ""
    origin: Name = ""
    turn: Number = 0
    prompt: Name = ""
    key: Name = ""
    context: ev.Fingerprint = 0
    options: ev.Options = ev.Options()
    line: Name = ""
    opens: Name = ""
    cell: str = ""  # with `opens`, the id of the cell, which a pasted copy of it does not have
    answers: Annotated[list[Answer], Meta(max_length=100)] = []
    called: bool = False  # Python code asked it, and not a chat cell
    kept: Number = 0  # which of the answers is the turn
    lines: Annotated[list[LineRecord], Meta(max_length=10_000)] = []
    erasure: ev.Erasure | None = None  # the output stands in place of that turn's text
    shows: list[tuple[Number, Number]] = []  # for a view, the turns that it may show, as runs

    @property
    def id(self) -> str:
        return self.answers[self.kept].id if self.answers else ""

    @property
    def is_reply(self) -> bool:
        return bool(self.answers or (self.format == 1 and self.turn))


class BadRecord(Exception):
    """A record cannot be used. The message says why, as the end of a sentence."""


class _Format(Struct):
    format: int = 1


def parse_record(data: bytes | str) -> OutputRecord:
    """Reads and checks a record. Raises BadRecord."""
    if len(data) > MAX_RECORD_BYTES:
        raise BadRecord("is over the limit of 20 MB")
    try:
        if msgspec.json.decode(data, type=_Format).format > ev.FORMAT:
            raise BadRecord("was written by a newer notebook_chat")
        record = msgspec.json.decode(data, type=OutputRecord)
        if record.answers and not record.answers[record.kept].messages:
            raise ValueError
        for answer in record.answers:
            _check_answer(record, answer)
        for line in record.lines:
            _check_routes(line.selection, *filter(None, [line.route]))
            if not all(map(_is_outline, line.attachments)):
                raise ValueError
    except (ValueError, LookupError, OverflowError, RecursionError):
        raise BadRecord("is damaged, or was edited by hand") from None
    return record


def _check_answer(record: OutputRecord, answer: Answer) -> None:
    messages = answer.messages
    if not record.turn or answer.id != id_of(answer.began, record.prompt, messages):
        raise ValueError
    _check_routes(answer.selection, *(m.route for m in messages if m.role == "assistant"))
    if messages and not (_is_prompt(messages[0]) and messages[-1].role != "user"):
        raise ValueError
    awaited = 0  # results
    for message in messages:
        sound = (
            (message.role == "tool") == (awaited > 0)
            and message.state is None
            and all(map(_is_outline, message.attachments))
            and (message.role == "user" or not (message.attachments or message.source))
            and (is_answer(message) if message.role == "assistant" else not message.calls)
        )
        if not sound:
            raise ValueError
        awaited += len(message.calls) - (message.role == "tool")
    if awaited:
        raise ValueError


def _is_outline(attachment: Attachment) -> bool:
    return attachment.missing is not None and not (attachment.text or attachment.image)


def _is_prompt(message: Message) -> bool:
    return message.role == "user" and message.source != "notice"


def _check_routes(selection: Selection | None, *routes: str) -> None:
    named = (*routes, selection.route) if selection else routes
    if not all(map(_ROUTE.fullmatch, named)):
        raise ValueError
    if selection and selection.effort not in (None, *EFFORTS):
        raise ValueError


def reply_record(
    log: Log, version: Version, footer_of: Callable[[Version], ev.Footer], opens: str, key: str = ""
) -> OutputRecord:
    """The record of a version and those compared with it. `key` replaces the version's own."""
    start, turn = version.start, log.contents.turns[version.start.turn]
    compared = turn.compared_with(version) if version.replies else []
    local = all(map(_stayed_local, compared))
    return OutputRecord(
        ev.FORMAT,
        log.start.id,
        log.start.origin,
        start.turn,
        version.prompt,
        key or start.key,
        start.context,
        start.options,
        start.line,
        opens if compared else "",
        turn.run.cell if opens and is_lasting(turn.run.cell) else "",
        [_answer(each, footer_of(each), local) for each in compared],
        not turn.run.magic,
        compared.index(version) if compared else 0,
    )


def _stayed_local(version: Version) -> bool:
    if version.start.copied:
        return version.start.copied.local
    # A local model that took over from a remote one has seen more than that did.
    headers = [step.header for step in version.steps.values() if step.header and step.reply]
    return not (headers and headers[-1].remote)


def _answer(version: Version, footer: ev.Footer, local: bool) -> Answer:
    end = version.end
    assert end
    results = (event for event in portable_events(version) if isinstance(event, ev.ToolResult))
    return Answer(
        end.id,
        began(version),
        version.mark,
        version.start.selection,
        footer,
        portable_messages(version),
        end.status,
        end.error,
        end.notes,
        tuple(result.seconds for result in results),
        local,
        1 if version.format == 1 else 2,
        end.touched,
    )


def lines_record(
    lines: Sequence[Directive], links: Sequence[Directive], main: str
) -> OutputRecord | None:
    """The record of a cell's `%chat` lines, if any of them needs one.

    `links` are all of the notebook's, and `main` names its main log.
    """
    records = []
    for line in lines:
        name, digest, command = str(line.run.entry), line.run.text, line.command
        if command and command.name == "model":
            about = command.selection, command.line, command.text, command.context
            records.append(LineRecord(name, "model", digest, *about))
        elif command and command.name == "forget" and command.turn:
            records.append(
                LineRecord(name, "forget", digest, turn=command.turn, erasure=command.erasure)
            )
        elif command and command.attachments:
            records.append(
                LineRecord(name, "system", digest, attachments=outlined(command.attachments))
            )
        elif command and line.run.kind == ev.LINK:
            targets = {
                str(e.run.entry): e.command.text for e in links if e.command and e is not line
            }
            same = (
                link for link, path in {FIRST_PART: main, **targets}.items() if path == command.text
            )
            back_to = next(same, "") if command.name == "open" else ""
            records.append(LineRecord(name, "session", digest, line=back_to))
    return OutputRecord(ev.FORMAT, lines=records) if records else None


def summary_record(summary: ev.HistorySummary, context: int) -> OutputRecord:
    """The record of the output of `%chat compact`."""
    text = summary.text if summary.route else ""  # a digest of format 1 quotes attachments
    line = LineRecord("", "compact", "", None, "", text, context, summary.route)
    return OutputRecord(ev.FORMAT, turn=SEVERAL_TURNS, lines=[line])


def view_record(logs: Iterable[Log]) -> OutputRecord | None:
    """The record of an output that may quote any turn of these logs, for a purge to find."""
    versions = (version for log in logs for version in log.contents.versions.values())
    runs = as_ranges(sorted({each.start.turn for each in versions if not is_erased(each)}))
    return OutputRecord(ev.FORMAT, turn=SEVERAL_TURNS, shows=runs) if runs else None


def hides_nothing(record: OutputRecord, shown: str) -> bool:
    """Whether a record of `ask` holds no text but replies that its cell has shown."""
    messages = [message for answer in record.answers for message in answer.messages]
    return bool(messages) and all(
        message.source == "notice"
        or (
            not (message.reasoning or message.calls or message.images)
            and (message.text.strip() in shown or repr(message.text)[1:-1] in shown)
        )
        for message in messages
    )
