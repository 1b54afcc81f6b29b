"""Messages to and from the JupyterLab plugin. docs/architecture.md describes them.

A page's report comes in the metadata of a cell's execute request, so that it is there even for
the cell that loads the extension. At other times it comes in a `comm_info_request`, which a
kernel without the extension answers harmlessly.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

import msgspec
from msgspec import Struct

from notebook_chat.conversation.interrupts import raise_if_interrupted
from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell, Outputs, Page
from notebook_chat.notebook.records import METADATA_KEY
from notebook_chat.shell.comms import CommInterceptor
from notebook_chat.text.plain import clean

_MOST_STATES = 32
_TIMEOUT_SECONDS = 10
_MOST_PAGES = 8


class ReportedCell(Struct):
    """A cell as the plugin sends it. `stamps` are its outputs' records, as JSON."""

    id: str
    type: str = ""  # none for a cell that was too large to send unasked
    source: str = ""
    stamps: list[str] = []
    shows: frozenset[str] = frozenset()
    count: int | None = None
    pending: bool = False
    outputs: list[dict[str, Any]] = []  # only when they were asked for

    def cell(self) -> Cell:
        return Cell(
            self.id, self.type, self.source, self.stamps, self.shows, self.count, self.pending
        )


class Report(Struct):
    """What has changed on a page since its report number `base`."""

    page: str
    serial: int = 0
    base: int = 0
    seen: int = 0
    order: list[str] | None = None
    cells: list[ReportedCell] = []
    batch: bool = False
    hello: bool = False  # the page has just connected
    missed: list[str] = []  # or else: these cells were cut as they ran, and lost their outputs
    ticket: int = 0  # set on a piece of an answer to the kernel, which is no report
    piece: str = ""
    last: bool = False


_State = dict[str, Cell]  # in the notebook's order

# Asks the page for these cells, with or without their outputs. None if it does not answer.
Fetch = Callable[[Sequence[str], bool], list[ReportedCell] | None]


class LivePage:
    """The notebook as one browser page shows it, built up from that page's reports."""

    def __init__(self, fetch: Fetch, saved_outputs: Callable[[Cell], Outputs]) -> None:
        self._fetch, self._saved_outputs = fetch, saved_outputs
        self._states: dict[int, _State] = {}  # those that a later report may build on
        self._newest: _State | None = None
        self._serial = self._seen = 0
        self._page: Page | None = None

    def take(self, report: Report, *, keep: bool) -> bool:
        """Applies a report. False if it builds on one that this kernel does not have."""
        state = self._states.pop(report.base, None) if report.base else {}
        if state is not None:
            self._states[report.base] = state
            state = state | {each.id: each.cell() for each in report.cells}
            if report.order is not None:
                state = {name: state[name] for name in report.order if name in state}
            if keep:
                self._states[report.serial] = state
            while len(self._states) > _MOST_STATES:
                del self._states[next(iter(self._states))]
        # A report that came outside the kernel's queue can be newer than a queued cell's own.
        if self._newest is None or report.serial > self._serial:
            self._newest, self._page = state, None
            self._serial, self._seen = report.serial, report.seen
        return state is not None

    def read(self) -> Page:
        """Gives the newest state, after fetching the cells that were too large to send."""
        if self._page is None:
            state = self._newest
            if state is None or not self._complete(state):
                raise ChatError(
                    "The kernel has lost track of the notebook's page, so nothing was sent.\n"
                    "Run the cell again."
                )
            self._page = Page(list(state.values()), self._outputs, live=True, seen=self._seen)
        return self._page

    def _complete(self, state: _State) -> bool:
        omitted = [name for name, cell in state.items() if not cell.type]
        fetched = self._fetch(omitted, False) if omitted else []
        for each in fetched or ():
            # In place, as other states hold the same cell.
            cell, whole = state.get(each.id), each.cell()
            for field in whole.__struct_fields__ if cell else ():
                setattr(cell, field, getattr(whole, field))
        return fetched is not None

    def _outputs(self, cell: Cell) -> Outputs:
        fetched = self._fetch([cell.id], True)
        return fetched[0].outputs if fetched else self._saved_outputs(cell)


class Plugin:
    """The kernel's end of the link to the plugin, with a `LivePage` for each browser page."""

    def __init__(
        self,
        kernel: Any,
        comms: Callable[[], CommInterceptor],
        saved_outputs: Callable[[Cell], Outputs],
    ) -> None:
        self._kernel, self._comms, self._saved_outputs = kernel, comms, saved_outputs
        self._pages: dict[str, LivePage] = {}
        self._serials = count(1)
        self._answers: dict[int, list[Report]] = {}  # the pieces so far, by ticket
        self.name = ""  # of the page that is in use; none without the plugin

    @property
    def page(self) -> LivePage | None:
        return self._pages.get(self.name)

    def named(self, name: str) -> LivePage:
        return self._pages[name]

    def take(self, message: dict[str, Any], *, queued: bool) -> Report | None:
        """Takes in the report that a message has, if it has one. `queued`: it runs a cell."""
        try:
            report = msgspec.convert(message["metadata"][METADATA_KEY], Report)
        except (KeyError, msgspec.ValidationError):
            return None
        if report.ticket:
            self._answers.get(report.ticket, []).append(report)
            return None
        page = self._pages.get(report.page) or LivePage(
            partial(self._fetch, report.page), self._saved_outputs
        )
        self._pages.pop(report.page, None)
        self._pages[report.page] = page  # the one that has been silent longest is first
        if len(self._pages) > _MOST_PAGES:
            del self._pages[next(iter(self._pages))]
        keep = queued or report.hello
        if not page.take(report, keep=keep):
            self.send("have", report.page, report=0)
        elif keep:
            self.send("have", report.page, report=report.serial)
        return report

    def send(self, action: str, page: str, **fields: Any) -> int:
        """Sends a message, and returns its serial. It has no comm, so other clients drop it."""
        serial = next(self._serials)
        data = {"action": action, "page": page, "serial": serial, **fields}
        content = {"comm_id": METADATA_KEY, "data": data}
        self._kernel.session.send(self._kernel.iopub_socket, "comm_msg", content)
        return serial

    def _fetch(self, page: str, cells: Sequence[str], outputs: bool) -> list[ReportedCell] | None:
        comms = self._comms()
        if not comms.can_wait:
            return None
        ticket = self.send("fetch", page, cells=list(cells), outputs=outputs)
        pieces = self._answers[ticket] = []
        try:
            received, deadline = 0, time.monotonic() + _TIMEOUT_SECONDS
            while not (pieces and pieces[-1].last):
                if len(pieces) > received:
                    received, deadline = len(pieces), time.monotonic() + _TIMEOUT_SECONDS
                if time.monotonic() > deadline:
                    return None
                time.sleep(0.002)
                comms.pump()
                raise_if_interrupted()
        finally:
            del self._answers[ticket]
        with suppress(ValueError, RecursionError):
            whole = clean("".join(each.piece for each in pieces))
            return msgspec.json.decode(whole, type=list[ReportedCell])
        return None
