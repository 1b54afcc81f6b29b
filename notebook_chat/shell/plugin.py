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

from notebook_chat.conversation.interrupts import raise_if_interrupted
from notebook_chat.notebook.cell import Cell, Outputs
from notebook_chat.notebook.live import LivePage, Report, ReportedCell
from notebook_chat.notebook.records import METADATA_KEY
from notebook_chat.shell.comms import CommInterceptor
from notebook_chat.text.plain import clean

_PATIENCE_SECONDS = 10
_MOST_PAGES = 8


class Plugin:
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
        elif keep and report.serial != report.base:
            self.send("have", report.page, report=report.serial)
        return report

    def send(self, action: str, page: str, **fields: Any) -> int:
        """Returns the message's serial number. No comm is open for it, so other clients drop it."""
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
            received, deadline = 0, time.monotonic() + _PATIENCE_SECONDS
            while not (pieces and pieces[-1].last):
                if len(pieces) > received:
                    received, deadline = len(pieces), time.monotonic() + _PATIENCE_SECONDS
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
