"""Writing a summary of the oldest turns: by a model if one can, else as a digest."""

import time
from functools import partial
from itertools import chain
from typing import Any

from notebook_chat.agent.consent import check_consent
from notebook_chat.agent.logged_client import LoggedClient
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
from notebook_chat.errors import ChatError
from notebook_chat.prompt.summary import digest, piece_ends, summary_prompt
from notebook_chat.prompt.tokens import clip_to_tokens, estimate
from notebook_chat.text.secrets import mask_known

_MOST_REQUESTS = 8


class _TooLong(Exception):
    """The turns would take more requests than are left."""


def write_summary(
    client: LoggedClient, history: History, cut: int, size: int, reader: ModelFacts
) -> Work[HistorySummary]:
    """Logs a summary of the first `cut` turns that takes `reader` at most `size` tokens."""
    contents = client.log.contents
    secrets, earlier = client.workspace.secrets.found, _earlier_summaries(contents, history, cut)
    earlier = [(n, each) for n, each in earlier if mask_known(each.text, secrets) == each.text]
    writer = _Writer(client, history, cut, size)
    try:
        text, route = (yield from writer.write(earlier)), writer.route
    except _TooLong:
        text = route = ""
    except ChatError as error:
        client.log_error(error, retry=False)
        text = route = ""
    finally:
        client.live.status = ""
    if not text.strip():
        start, so_far = next(((n, each.text) for n, each in earlier if each.route), (0, ""))
        text, route = digest(so_far, history.passages[start:cut], size, reader), ""
    text = clip_to_tokens(text.strip(), size, reader)
    covers = as_runs(history.versions[:cut])
    return client.log.append(HistorySummary(text, covers, route, history.contexts[cut]))


def _earlier_summaries(
    contents: LogContents, history: History, cut: int
) -> list[tuple[int, HistorySummary]]:
    """Recent summaries that a new one can build on, those that cover most first."""
    found = [(history.covered_by(summary), summary) for summary in contents.summaries[:-17:-1]]
    return sorted((each for each in found if 0 < each[0] <= cut), key=lambda each: -each[0])


class _Writer:
    """Has a model write a summary, in as many requests as its window needs."""

    def __init__(self, client: LoggedClient, history: History, cut: int, size: int) -> None:
        self._client, self._history, self._cut, self._size = client, history, cut, size
        self._events = list(chain.from_iterable(history.passages))
        self._requests_left = _MOST_REQUESTS
        self.route = history.route

    def write(self, earlier: list[tuple[int, HistorySummary]]) -> Work[str]:
        """The summary, or nothing if no model may or can write it."""
        client, history = self._client, self._history
        end = history.messages_in(self._cut)
        seen = None
        if chosen := client.workspace.settings.summary_model:
            self.route = client.workspace.providers.canonical(chosen)
            if client.workspace.providers.is_remote(self.route):
                check_consent(client, self.route, self._events[:end])
        else:
            seen = self._known_to_writer()

        for turns, summary in [*earlier, (0, None)]:
            # A summary that is only too long is shortened, with its last turn for company.
            start = history.messages_in(min(turns, self._cut - 1))
            needed = [e.seq for e in self._events[start:end] if e.message.source != "notice"]
            if seen is None or seen.issuperset([*needed, summary.seq] if summary else needed):
                return (yield from self._in_pieces(summary, start, end))
        return ""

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
                return ""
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
            raise _TooLong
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
