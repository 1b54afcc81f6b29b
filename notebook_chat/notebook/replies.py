"""Which version of which turn a chat cell shows, and copying one from its record into a log."""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from notebook_chat.agent.masking import masked, with_earlier
from notebook_chat.agent.workspace import Workspace
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.history import Reading
from notebook_chat.conversation.interrupts import uninterrupted
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Attachment, Image, Message
from notebook_chat.conversation.portable import portable_events
from notebook_chat.conversation.turns import Entry, Turn, Version
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell, Outputs, Page
from notebook_chat.notebook.erasures import erasure_for
from notebook_chat.notebook.records import Answer, OutputRecord, reply_record
from notebook_chat.notebook.runs import Runs
from notebook_chat.text.plain import text_digest
from notebook_chat.text.secrets import Secrets

# What makes a mention part of a longer one. A call or an index, as in @df.head(), does not.
_GOES_ON = r"(?!\w|[./]\w+(?![\w(\[]))"
_MOST_TURNS = 1_000_000  # a record with a larger number is renumbered
_FIGURE = re.compile(r'"data:image/(?:png|jpeg);base64,([A-Za-z0-9+/=]+)"')


class NotebookServices(Protocol):
    """What is needed of a notebook besides its cells."""

    workspace: Workspace
    runs: Runs

    def open_logs(self) -> Sequence[Log]: ...
    def footer_of(self, version: Version) -> ev.Footer: ...
    def report_left_out(self, cell: Cell, why: str) -> None: ...
    def redraw(self, cell: Cell, log: Log, version: Version, opens: str) -> None: ...


class _Stored(NamedTuple):
    log: Log
    version: Version


def next_number(page: Page, logs: Sequence[Log]) -> int:
    """A number for a new turn, which no reply on the page has in any conversation."""
    records = [record for cell in page.cells if cell.raw_records for record in cell.records]
    # A `%chat forget` line may name a turn whose cell is gone.
    numbers = [*(each.turn for each in records), *(line.turn for r in records for line in r.lines)]
    shown = (number for number in numbers if number <= _MOST_TURNS)
    number = 1 + max([0, *shown, *(max(log.contents.turns, default=0) for log in logs)])
    # Erased numbers are skipped, or a `%chat forget --purge` run again would take the new turn.
    while any(number in log.contents.erasures.by_turn for log in logs):
        number += 1
    return number


class Replies:
    """Makes one log hold, as the chosen version of a turn of its own, what each cell shows."""

    def __init__(
        self, log: Log, page: Page, notebook: NotebookServices, taken: Callable[[Entry], bool]
    ) -> None:
        self._log, self._contents, self._page = log, log.contents, page
        self._notebook, self._taken = notebook, taken
        self.readings: dict[Version, Reading] = {}

    def sync_turn(self, cell: Cell, opens: str) -> Turn | None:
        """Makes what the cell shows the chosen version of a turn, and gives that turn.

        None if the cell adds nothing. `opens` is the link whose break its reply should show.
        """
        if not cell.prompt or cell.prompt.isspace():
            return None
        if cell.reply:
            version = self.take_version(cell, cell.reply, cell.prompt)
        elif cell.problem:
            self._notebook.report_left_out(cell, f"its record {cell.problem}")
            return None
        else:
            version = self._recall_unshown(cell, cell.prompt)
        if version is None:
            return None
        turn = self._contents.turns[version.start.turn]
        if turn.chosen is not version:
            self._log.append(ev.TurnChoose(version=version.id))
        if turn.role != cell.role:
            self._log.append(ev.CellRole(turn.number, cell.role))
        if shown := cell.reply:
            renumbered = shown.turn != turn.number
            # A format 1 record has no answers. It is replaced, so that the reply can travel.
            if renumbered or shown.opens != opens or not shown.answers:
                self._notebook.redraw(cell, self._log, version, opens)
        copied, digest = version.start.copied, cell.prompt_digest
        if digest != version.prompt or (copied and digest != copied.typed):
            edit = "" if digest == version.prompt else digest
            self.readings[version] = Reading(self._edited(cell.prompt, version), edit)
        elif copied and (copied.opening or version.opening[1:]):
            self.readings[version] = Reading(typed=self._edited(cell.prompt, version))
        return turn

    def take_version(self, cell: Cell, shown: OutputRecord, prompt: str) -> Version | None:
        """Finds the version of a record in that cell, or copies it into the log."""
        if shown.answers and erasure_for(shown, self._contents.erasures):
            return None
        stored = None
        if not (content := shown.id):
            if (stored := self._find_format1(cell, shown)) is None:
                return None
            content = stored.version.end.id if stored.version.end else ""
        versions = self._contents.by_content.get(content, ())
        for version in versions:
            turn = self._contents.turns[version.start.turn]
            if turn.run.cell == cell.id and version.replies and not self._taken(turn):
                return version
        copies = [
            _Stored(log, version)
            for log in (self._log, *self._notebook.open_logs())
            for version in log.contents.by_content.get(content, ())
        ]
        if not all(each.version.replies for each in copies):
            return None  # it was purged
        for version in versions:
            turn = self._contents.turns[version.start.turn]
            owner = self._page.cell(turn.run.cell)
            if not self._taken(turn) and not (owner and owner.prompt):
                self._log.append(self._cell_run(cell, turn.number, version.prompt))
                return version
        if stored:
            shown = reply_record(stored.log, stored.version, self._notebook.footer_of, "")
        return self._copy(cell, shown, prompt, copies)

    def _find_format1(self, cell: Cell, record: OutputRecord) -> _Stored | None:
        """Finds a format 1 record's version by the cell's text, as it names only the turn."""
        logs = (
            [self._log] if self._log.start.origin == record.origin else self._notebook.open_logs()
        )
        for log in logs:
            if log.start.origin == record.origin and (turn := log.contents.turns.get(record.turn)):
                version = _answer_to(turn, cell.prompt_digest, format=1) or turn.chosen
                return _Stored(log, version) if version else None
        self._notebook.report_left_out(
            cell, "an earlier notebook_chat wrote it, and its log is not here"
        )
        return None

    def _recall_unshown(self, cell: Cell, prompt: str) -> Version | None:
        """Finds the last answer to this cell and text, where the output has no record."""
        entries = reversed(self._contents.cells.get(cell.id, {}).values())
        turns = (each for each in entries if isinstance(each, Turn) and not self._taken(each))
        version = next(filter(None, (_answer_to(each, cell.prompt_digest) for each in turns)), None)
        before = None if version else self._notebook.runs.last_reply(cell)
        if before and before.reply and before.reply.prompt == cell.prompt_digest:
            version = self.take_version(cell, before.reply, prompt)
        has_text = "text/plain" in cell.shows and not cell.records
        if version:
            self.readings[version] = Reading(hidden=not has_text)
        elif has_text:
            self._notebook.report_left_out(cell, "its output has lost its record")
        return version

    def _copy(self, cell: Cell, shown: OutputRecord, prompt: str, copies: list[_Stored]) -> Version:
        number = self._pick_number(cell, shown, copies)
        typed = Typed(masked(Message("user", prompt), self._secrets).text, text_digest(prompt))
        return copy_turn(
            self._log,
            self._cell_run(cell, number, shown.prompt),
            shown,
            typed,
            partial(self._page.outputs, cell),
            copies[0].log if copies else None,
        )

    def _pick_number(self, cell: Cell, shown: OutputRecord, copies: list[_Stored]) -> int:
        """Picks the number that the reply shows, unless another turn has it."""
        number, logs = shown.turn, self._notebook.open_logs()
        if turn := self._contents.turns.get(number):
            free = turn.run.cell == cell.id and not self._taken(turn)
            free = free and not self._contents.erasures.has_emptied(turn)
        else:
            others = {log for log in logs if number in log.contents.turns}
            free = self._first_cells.get(number, cell) is cell and number <= _MOST_TURNS
            free = free and others <= {each.log for each in copies}
        return number if free else next_number(self._page, [self._log, *logs])

    def _cell_run(self, cell: Cell, number: int, prompt: str) -> ev.CellRun:
        return ev.CellRun(number, cell.id, "turn", 0, prompt, cell.digest, cell.prompt is not None)

    def _edited(self, prompt: str, version: Version) -> Message:
        """The cell's prompt as a message, with the attachments that it still mentions."""
        secrets = with_earlier(self._secrets, version, prompt)
        kept = still_mentioned(version.attachments, prompt)
        return masked(Message("user", prompt, source="prompt", attachments=kept), secrets)

    @cached_property
    def _secrets(self) -> Secrets:
        return self._notebook.workspace.secrets.search()

    @cached_property
    def _first_cells(self) -> dict[int, Cell]:
        """For each turn number on the page, the first cell that shows it."""
        return {cell.reply.turn: cell for cell in reversed(self._page.cells) if cell.reply}


def still_mentioned(held: Sequence[Attachment], text: str) -> tuple[Attachment, ...]:
    """Of what a cell attached when it ran, that which its text mentions now."""
    return tuple(a for a in held if re.search(rf"(?a){re.escape(a.identity[0])}{_GOES_ON}", text))


def _answer_to(turn: Turn, prompt: str, format: int = ev.FORMAT) -> Version | None:
    """The chosen version, or else the newest, that answers that prompt."""
    if turn.chosen and turn.chosen.prompt == prompt and turn.chosen.format <= format:
        return turn.chosen
    runs = reversed(turn.answered_runs())
    versions = (turn.kept.get(run[0].start.group) if run[1:] else run[0] for run in runs)
    return next((v for v in versions if v and v.prompt == prompt and v.format <= format), None)


class Typed(NamedTuple):
    """The prompt that a cell has, which a record leaves out if it was sent as typed."""

    masked: str
    digest: str


def copy_turn(
    log: Log,
    run: ev.CellRun,
    record: OutputRecord,
    typed: Typed,
    outputs: Callable[[], Outputs],
    original: Log | None = None,
) -> Version:
    """Logs the record's answers as versions of the turn of `run`, and returns the one kept.

    `original` is a log that has them with their attachments. Else figures come from `outputs`.
    """
    has_figures = any(message.images for each in record.answers for message in each.messages)
    figures = list(figures_in(outputs())) if has_figures and original is None else []
    whole = [_restore_messages(log, answer, figures, original) for answer in record.answers]
    context = log.contents.erasures.context_now(record.context)
    first = len(log.contents.versions) + 1
    with uninterrupted():
        log.append(run)
        for number, (answer, messages) in enumerate(zip(record.answers, whole, strict=True), first):
            opening = answer.messages[0].text if answer.messages else ""
            if messages and not opening:
                messages[0] = messages[0].with_text(typed.masked)
            source = record.prompt if opening else typed.digest
            start = ev.TurnStart(
                int(run.entry), answer.selection, record.key, context, version=number
            )
            start.options, start.line, start.prompt = record.options, record.line, record.prompt
            start.group = first if len(record.answers) > 1 else 0
            about = answer.began, answer.mark, answer.footer, source, opening
            start.copied = ev.Copied(*about, answer.local, answer.format)
            for event in (start, *_copied_events(number, messages, answer)):
                log.append(event)
        log.append(ev.TurnChoose(version=first + record.kept))
    return log.contents.versions[first + record.kept]


def _copied_events(version: int, messages: list[Message], answer: Answer) -> Iterator[ev.Event]:
    step, seconds = 1, iter(answer.seconds)
    for message in messages:
        if message.role == "user":
            yield ev.UserMessage(message=message, version=version, step=step)
        elif message.role == "assistant":
            yield ev.AssistantMessage(message=message, version=version, step=step)
            step += 1
        else:
            yield ev.ToolResult(next(seconds, 0.0), message=message, version=version, step=step - 1)
    yield ev.TurnEnd(
        answer.status, answer.error, answer.notes, answer.id, answer.touched, version=version
    )


def _restore_messages(
    log: Log, answer: Answer, figures: list[bytes], original: Log | None
) -> list[Message]:
    messages = answer.messages
    versions = original.contents.by_content.get(answer.id) if original else None
    if versions:
        messages = [replace(event.message, state=None) for event in portable_events(versions[0])]

    def restored(image: Image) -> bool:
        with suppress(ChatError):
            found = [original.blobs.read(image)] if original and versions else figures
            return any(log.blobs.restore(image, data) for data in found)
        return False

    def attachment(each: Attachment) -> Attachment:
        if each.image is None or restored(each.image):
            return each
        return replace(each, text="", image=None, missing=each.outline)

    return [
        replace(
            message,
            images=tuple(replace(image, missing=not restored(image)) for image in message.images),
            attachments=tuple(map(attachment, message.attachments)),
        )
        for message in messages
    ]


def figures_in(outputs: Outputs) -> Iterator[bytes]:
    """The images that a reply shows."""
    for output in outputs:
        with suppress(TypeError, KeyError, ValueError):
            yield from map(base64.b64decode, _FIGURE.findall("".join(output["data"]["text/html"])))
