"""Writing a summary of the oldest turns: by a model if one can, else as a digest."""

import time
from functools import partial
from itertools import chain, takewhile
from typing import Any

from msgspec.structs import replace

from notebook_chat.agent.consent import check_consent
from notebook_chat.agent.logged_client import LoggedClient
from notebook_chat.agent.secret_finder import remasked_summary
from notebook_chat.agent.spending import OverBound
from notebook_chat.client.calls import Model, Work
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.events import (
    HistorySummary,
    MessageEvent,
    RequestHeader,
    SummaryReply,
)
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.history import History, as_runs, listings
from notebook_chat.conversation.params import Params
from notebook_chat.errors import ChatError, Reject
from notebook_chat.prompt.fit import Fit
from notebook_chat.prompt.summary import digest, piece_ends, summary_prompt
from notebook_chat.prompt.tokens import clip_to_tokens, estimate
from notebook_chat.text.secrets import mask_known

_MOST_REQUESTS = 8


class _NoWriter(ChatError):
    """No model may write the summary, or none can in few enough requests."""


def summary_for(
    client: LoggedClient, history: History, fit: Fit, reader: ModelFacts
) -> Work[HistorySummary | None]:
    """The summary that a step sends: the one it has, a new one, or a digest if that fails."""
    summary, size = fit.summary, fit.to_write
    if size:
        writer = _Writer(client, history, fit.cut, size, reader)
        summary = (yield from writer.try_to_write()) or writer.log_digest()
    elif summary and summary.awaits and _is_due_again(client, summary):
        size = estimate(summary.text, reader)  # what there is room for
        writer = _Writer(client, history, fit.cut, size, reader, replacing=summary)
        summary = (yield from writer.try_to_write()) or summary
    return summary and remasked_summary(client.log, summary, client.workspace.secrets.found)


def write_summary(
    client: LoggedClient, history: History, cut: int, size: int
) -> Work[HistorySummary]:
    """Has a model summarise the first `cut` turns. Raises ChatError if none does."""
    return _Writer(client, history, cut, size, ModelFacts()).write()


def _is_due_again(client: LoggedClient, digest: HistorySummary) -> bool:
    """Whether to try a digest's writer again: once a turn at first, then every fourth turn."""
    headers = takewhile(lambda h: h.seq > digest.seq, reversed(client.log.contents.headers))
    used = {header.version for header in headers if header.summary == digest.seq}
    return client.version_id not in used and (len(used) < 4 or len(used) % 4 == 0)


def _earlier_summaries(
    contents: LogContents, history: History, cut: int
) -> list[tuple[int, HistorySummary]]:
    """Recent summaries that a new one can build on, those that cover most first."""
    found = [(history.covered_by(summary), summary) for summary in contents.summaries[:-17:-1]]
    return sorted((each for each in found if 0 < each[0] <= cut), key=lambda each: -each[0])


class _Writer:
    """Makes a summary of the first `cut` turns that takes `reader` at most `size` tokens."""

    def __init__(
        self,
        client: LoggedClient,
        history: History,
        cut: int,
        size: int,
        reader: ModelFacts,
        replacing: HistorySummary | None = None,
    ) -> None:
        self._client, self._history, self._cut = client, history, cut
        self._size, self._reader = size, reader
        self._events = list(chain.from_iterable(history.passages))
        self._requests_left = _MOST_REQUESTS
        self._has_failed = False
        self.route = replacing.awaits if replacing else history.route
        secrets = client.workspace.secrets.found
        self._earlier = [
            (turns, each)
            for turns, each in _earlier_summaries(client.log.contents, history, cut)
            if mask_known(each.text, secrets) == each.text
            and (each.route or turns < cut or not each.awaits)
        ]

    def try_to_write(self) -> Work[HistorySummary | None]:
        try:
            return (yield from self.write())
        except _NoWriter:
            pass
        except OverBound:
            raise
        except ChatError as error:
            self._client.log_error(error, retry=False)
            self._has_failed = not isinstance(error, Reject)
        return None

    def write(self) -> Work[HistorySummary]:
        """Logs what a model writes, in as many requests as its window needs."""
        try:
            return self._log((yield from self._text()), self.route)
        finally:
            self._client.live.status = ""

    def log_digest(self) -> HistorySummary:
        """Logs excerpts in place of a summary."""
        start, so_far = next(((n, each.text) for n, each in self._earlier if each.route), (0, ""))
        passages = self._history.passages[start : self._cut]
        return self._log(digest(so_far, passages, self._size, self._reader), "")

    def _log(self, text: str, route: str) -> HistorySummary:
        history, text = self._history, clip_to_tokens(text.strip(), self._size, self._reader)
        covers, context = as_runs(history.versions[: self._cut]), history.contexts[self._cut]
        awaits = self.route if self._has_failed else ""
        return self._client.log.append(HistorySummary(text, covers, route, context, awaits))

    def _text(self) -> Work[str]:
        client, history = self._client, self._history
        end = history.messages_in(self._cut)
        seen = None
        if chosen := client.workspace.settings.summary_model:
            self.route = client.workspace.providers.canonical(chosen)
            turns_alone = replace(history, system="", system_set_by=None)
            history = client.ready_history(client.workspace.hooks.history(turns_alone, self.route))
            self._events = list(chain.from_iterable(history.passages))
            end = history.messages_in(self._cut)
            if client.workspace.providers.is_remote(self.route):
                check_consent(client, self.route, self._events[:end])
        else:
            seen = self._known_to_writer()

        for turns, summary in [*self._earlier, (0, None)]:
            # A summary that is only too long is shortened, with its last turn for company.
            start = history.messages_in(min(turns, self._cut - 1))
            needed = [e.seq for e in self._events[start:end] if e.message.source != "notice"]
            if seen is None or seen.issuperset([*needed, summary.seq] if summary else needed):
                return (yield from self._in_pieces(summary, start, end))
        raise _NoWriter(f"{self.route} answered last, and has not been sent all of these turns.")

    def _known_to_writer(self) -> set[int]:
        """The messages that the writer has been sent. A local one also reads edits and copies."""
        seen = _sent_to(self._client.log.contents, self.route)
        history, readings = self._history, self._history.readings
        for version in history.versions:  # hooks and masking only rewrite what it has been sent
            if version.edits and version not in readings and version.replies[-1].seq in seen:
                seen.update(event.seq for event in version.edits.values())
        unsent = [
            event.seq
            for version, passage in zip(history.versions, history.passages, strict=True)
            if version.start.copied or version in readings
            for event in passage
        ]
        try:
            is_local = unsent and not self._client.workspace.providers.is_remote(self.route)
        except ChatError:  # a provider that only the notebook's author had
            is_local = False
        return seen | set(unsent) if is_local else seen

    def _in_pieces(
        self, so_far: HistorySummary | SummaryReply | None, start: int, end: int
    ) -> Work[str]:
        client = self._client
        while start < end:
            plan = partial(self._plan, so_far, start, end)
            reply = yield from client.call(self.route, Params(), self._events, plan, self._on_send)
            seconds, header = round(time.monotonic() - self._began, 3), self._header
            about = self.route, reply.text, reply.usage, reply.priced(header.facts), seconds
            so_far = client.log.append(
                SummaryReply(*about, version=header.version, step=header.step)
            )
            if not reply.text.strip() or reply.ending == "refusal":
                raise ChatError(f"{self.route} wrote no summary.")
            start = header.until
        return so_far.text if so_far else ""

    def _plan(
        self, so_far: HistorySummary | SummaryReply | None, start: int, end: int, model: Model
    ) -> Work[dict[str, Any]]:
        """Plans a request with as many messages from `start` on as fit."""
        yield from ()  # it never waits
        room, output = model.budget()
        rest, size = self._events[start:end], self._size
        ends = piece_ends(rest, size, room or 0, model.facts, self._requests_left)
        if ends is None:
            raise _NoWriter(
                f"These turns would take {self.route} more than {_MOST_REQUESTS} requests."
            )
        self._requests_left -= 1
        self._client.live.status = f"Summarising earlier turns with {self.route}"
        text = so_far.text if so_far else ""
        asked = summary_prompt(text, rest[: ends[0]], size, room or 0, model.facts)
        return {
            "max_output": output,
            "skip": start,
            "until": start + ends[0],
            "summary": so_far.seq if so_far else 0,
            "clip": size,
            "budget": room,
            "estimate": estimate(asked, model.facts),
        }

    def _on_send(self, header: RequestHeader, note: str) -> None:
        self._header, self._began = header, time.monotonic()


def _sent_to(contents: LogContents, route: str) -> set[int]:
    """The messages and summaries that a route has been sent, or wrote."""
    seen = {summary.seq for summary in contents.summaries if summary.route == route}
    start = end = 0  # this much of the list is in `seen` already
    for header, listed in listings(contents.headers):
        end = min(end, header.keep)
        if header.route == route and not header.until:
            seen.update(listed[end if start <= header.skip <= end else header.skip :])
            seen.add(header.summary)
            start, end = header.skip, len(listed)
    return seen | {
        event.seq
        for event in contents.events
        if isinstance(event, MessageEvent) and event.message.route == route
    }
