"""Writing a summary of the oldest turns: by a model if one can, else as a digest."""

import time
from itertools import chain

from notebook_chat.agent.channel import Channel, Work
from notebook_chat.agent.consent import check_consent
from notebook_chat.conversation.events import HistorySummary, MessageEvent, SummaryReply
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.history import History, as_runs, listings
from notebook_chat.conversation.record import Record
from notebook_chat.errors import ChatError
from notebook_chat.prompt.budget import budget_for
from notebook_chat.prompt.summary import digest, piece_ends, summary_prompt
from notebook_chat.prompt.tokens import clip_to_tokens, estimate
from notebook_chat.providers.failures import ProviderError
from notebook_chat.text.secrets import mask_known

_MOST_REQUESTS = 8


def write_summary(
    channel: Channel, history: History, cut: int, size: int, reader: ModelFacts
) -> Work[HistorySummary]:
    """Logs a summary of the first `cut` turns that takes `reader` at most `size` tokens."""
    record = channel.log.record
    secrets, earlier = channel.workspace.known_secrets, _earlier_summaries(record, history, cut)
    earlier = [(n, each) for n, each in earlier if mask_known(each.text, secrets) == each.text]
    writer = _Writer(channel, history, cut, size)
    try:
        text, route = (yield from writer.write(earlier)), writer.route
    except ChatError as error:
        channel.log_error(error, retry=False)
        text = route = ""
    finally:
        channel.live.status = ""
    if not text.strip():
        start, so_far = next(((n, each.text) for n, each in earlier if each.route), (0, ""))
        text, route = digest(so_far, history.passages[start:cut], size, reader), ""
    text = clip_to_tokens(text.strip(), size, reader)
    covers = as_runs(history.versions[:cut])
    return channel.log.append(HistorySummary(text, covers, route, history.contexts[cut]))


def _earlier_summaries(
    record: Record, history: History, cut: int
) -> list[tuple[int, HistorySummary]]:
    """Recent summaries that a new one can build on, those that cover most first."""
    found = [(history.covered_by(summary), summary) for summary in record.summaries[:-17:-1]]
    return sorted((each for each in found if 0 < each[0] <= cut), key=lambda each: -each[0])


class _Writer:
    def __init__(self, channel: Channel, history: History, cut: int, size: int) -> None:
        self._channel, self._history, self._cut, self._size = channel, history, cut, size
        self._events = list(chain.from_iterable(history.passages))
        self._requests_left = _MOST_REQUESTS
        self.route = history.route

    def write(self, earlier: list[tuple[int, HistorySummary]]) -> Work[str]:
        """The summary, or nothing if no model may or can write it."""
        channel, history = self._channel, self._history
        end = history.messages_in(self._cut)
        seen = None
        if chosen := channel.workspace.settings.summary_model:
            self.route = channel.workspace.providers.canonical(chosen)
            if channel.workspace.providers.is_remote(self.route):
                check_consent(channel, self.route, self._events[:end])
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
        """What it has been sent. A local one may also read edits, and turns from elsewhere."""
        seen = _sent_to(self._channel.log.record, self.route)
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
            is_local = unsent and not self._channel.workspace.providers.is_remote(self.route)
        except ChatError:  # a provider that only the notebook's author had
            is_local = False
        return seen | set(unsent) if is_local else seen

    def _in_pieces(
        self, so_far: HistorySummary | SummaryReply | None, start: int, end: int
    ) -> Work[str]:
        channel = self._channel
        while start < end:
            endpoint, facts = channel.reach(self.route)
            room, output = budget_for(self.route, facts)
            rest = self._events[start:end]
            ends = piece_ends(rest, self._size, room or 0, facts, self._requests_left)
            if ends is None:
                return ""
            self._requests_left -= 1
            channel.live.status = f"Summarising earlier turns with {self.route}"
            asked = summary_prompt(
                so_far.text if so_far else "", rest[: ends[0]], self._size, room or 0, facts
            )
            header, body = channel.announce(
                self.route,
                endpoint,
                self._events,
                facts=facts,
                max_output=output,
                skip=start,
                until=start + ends[0],
                summary=so_far.seq if so_far else 0,
                clip=self._size,
                budget=room,
                estimate=estimate(asked, facts),
            )
            began = time.monotonic()
            try:
                reply = yield from channel.receive(endpoint, body, lambda text, reasoning: None)
            except ProviderError as error:
                # A server that is down or busy is often why the user switched: do not wait for it.
                if error.kind in ("fatal", "transient") or not channel.learn(header, error, None):
                    raise
                channel.log_error(error, retry=True)
                continue
            so_far = channel.log.append(
                SummaryReply(
                    self.route,
                    reply.text,
                    reply.usage,
                    reply.priced(facts),
                    round(time.monotonic() - began, 3),
                    version=channel.version,
                    step=channel.live.step,
                )
            )
            if not reply.text.strip() or reply.ending == "refusal":
                return ""
            start += ends[0]
        return so_far.text if so_far else ""


def _sent_to(record: Record, route: str) -> set[int]:
    """The messages and summaries that a route has been sent, or wrote."""
    seen = {summary.seq for summary in record.summaries if summary.route == route}
    start = end = 0  # this much of the list is in `seen` already
    for header, listed in listings(record.headers):
        end = min(end, header.keep)
        if header.route == route and not header.until:
            seen.update(listed[end if start <= header.skip <= end else header.skip :])
            seen.add(header.summary)
            start, end = header.skip, len(listed)
    return seen | {
        event.seq
        for event in record.events
        if isinstance(event, MessageEvent) and event.message.route == route
    }
