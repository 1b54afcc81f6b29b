"""The notebook as a browser page reports it, through the JupyterLab plugin."""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from notebook_chat.errors import ChatError
from notebook_chat.notebook.cell import Cell, Outputs, Page

_MOST_STATES = 32


class ReportedCell(Struct):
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
    def __init__(self, fetch: Fetch, saved_outputs: Callable[[Cell], Outputs]) -> None:
        self._fetch, self._saved_outputs = fetch, saved_outputs
        self._states: dict[int, _State] = {}  # those that a later report may build on
        self._newest: _State | None = None
        self._serial = self._seen = 0
        self._page: Page | None = None

    def take(self, report: Report, *, keep: bool) -> bool:
        """False if it builds on a report that this kernel does not have."""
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
