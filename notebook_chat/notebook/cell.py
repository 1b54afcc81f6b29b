"""A cell as the notebook shows it, and one run of a cell."""

from collections.abc import Callable, Mapping, Sequence, Set
from functools import cached_property
from typing import Any

from msgspec import Struct

from notebook_chat.conversation.events import EntryId, Role
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Attachment
from notebook_chat.notebook.records import BadRecord, LineRecord, OutputRecord, parse_record
from notebook_chat.notebook.syntax import (
    ChatCell,
    MagicLine,
    is_lasting,
    magic_lines,
    parse_chat_cell,
    prompt_in,
    source_digest,
)
from notebook_chat.text.plain import text_digest

Outputs = Sequence[Mapping[str, Any]]  # as in a notebook file


class Cell(Struct, eq=False, dict=True):
    """A cell's text, and the records in its outputs."""

    id: str
    type: str = "code"
    source: str = ""
    raw_records: Sequence[
        bytes | str | OutputRecord
    ] = ()  # its outputs' records, perhaps still JSON
    shows: Set[str] = frozenset()  # its outputs' types and media types
    count: int | None = None
    pending: bool = False  # it is queued or running, and this is what it showed before
    run: "Run | None" = None  # set where the outputs are those that this kernel knows of

    @cached_property
    def digest(self) -> str:
        return (self.run and self.run.assumed) or source_digest(self.source)

    @cached_property
    def _question(self) -> ChatCell | None:
        parts = parse_chat_cell(self.source) if self.type == "code" else None
        return parts if parts and parts.is_turn else None

    @cached_property
    def prompt(self) -> str | None:
        """The prompt of a chat cell that asks one. None for any other cell."""
        return prompt_in(self._question.body) if self._question else None

    @cached_property
    def role(self) -> Role:
        return self._question.role if self._question else ""

    @cached_property
    def prompt_digest(self) -> str:
        return text_digest(self.prompt or "")

    @cached_property
    def lines(self) -> list[MagicLine]:
        return magic_lines(self.source) if self.type == "code" else []

    @cached_property
    def _read(self) -> tuple[list[OutputRecord], str]:
        records, problem = [], ""
        for raw in self.raw_records:
            try:
                records.append(raw if isinstance(raw, OutputRecord) else parse_record(raw))
            except BadRecord as error:
                problem = str(error)
        return records, problem

    @property
    def records(self) -> list[OutputRecord]:
        return self._read[0]

    @property
    def recorded_lines(self) -> list[LineRecord]:
        """What its `%chat` lines stood for when it last ran, as its outputs tell."""
        return [line for record in self.records for line in record.lines]

    @property
    def recorded_attachments(self) -> tuple[Attachment, ...]:
        """What its system prompt attached, without the content."""
        return tuple(each for line in self.recorded_lines for each in line.attachments)

    @property
    def problem(self) -> str:
        """What is wrong with a record that could not be read."""
        return self._read[1]

    @cached_property
    def reply(self) -> OutputRecord | None:
        """The record of the reply that a chat cell shows."""
        replies = (record for record in reversed(self.records) if record.is_reply)
        return next(replies, None) if self.prompt is not None else None


class Run(Struct, eq=False, dict=True, weakref=True):
    """One run of one cell in this kernel."""

    sent_id: str  # as the front end named the cell
    source: str
    deleted: tuple[str, ...] = ()  # cells that the front end reports as deleted
    batch: bool = False  # it was started together with the cell before it, as by Run All
    is_cell: bool = True  # and not code that the front end runs by itself
    after: "Run | None" = None  # what ran last before this cell first did
    assumed: str = ""  # for a run of an earlier kernel, the digest of its text, which is not known
    index: int | None = None  # the cell's position when VS Code opened the notebook
    id: str = ""  # as the notebook names the cell
    claimed: dict[tuple[Log, EntryId], None] = {}
    records: list[OutputRecord] = []
    failed: bool = False
    count: int | None = None
    serial: int = 0  # of its end, among this kernel's runs
    save: int = 0  # the time of the save that was on disk when its outputs last changed
    revision: int = 0  # of the last change to its outputs that a page was told of

    def __post_init__(self) -> None:
        self.id = self.id or self.sent_id

    @cached_property
    def cell(self) -> Cell:
        """The cell as this run left it."""
        shows = frozenset(["error"] * self.failed)
        return Cell(self.id, "code", self.source, self.records, shows, self.count, run=self)

    def forget_cell(self) -> None:
        """Drops the cached `cell`, after a change to the run."""
        vars(self).pop("cell", None)


class Page(Struct, eq=False, dict=True):
    """The cells of a notebook at one moment."""

    cells: list[Cell]
    outputs: Callable[[Cell], Outputs] = lambda cell: ()  # read only when they are needed
    live: bool = False
    save: int = 0  # for a saved notebook, its modification time in nanoseconds
    seen: int = 0  # for a live one, the last of the kernel's revisions that it shows
    since: int | None = None  # for one that was asked for, the last run that had ended by then
    guessed: Set[str] = frozenset()  # the cells whose place is not known

    @cached_property
    def positions(self) -> dict[str, int]:
        return {cell.id: position for position, cell in enumerate(self.cells)}

    @cached_property
    def has_ids(self) -> bool:
        return not self.cells or any(map(is_lasting, self.positions))

    @property
    def replies(self) -> list[OutputRecord]:
        """The records of the replies that the chat cells show."""
        return [cell.reply for cell in self.cells if cell.reply]

    def cell(self, cell_id: str) -> Cell | None:
        position = self.positions.get(cell_id)
        return None if position is None else self.cells[position]
