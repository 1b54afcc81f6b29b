"""Asking one route its rows, many at a time."""

import random
import threading
import time
from collections import deque
from collections.abc import Generator
from contextlib import suppress

from notebook_chat.agent.conversation import Conversation
from notebook_chat.agent.rows.pace import Pace, pause_after, usual_concurrency
from notebook_chat.agent.rows.sheet import Row, Sheet, added
from notebook_chat.agent.spending import Spending
from notebook_chat.client import calls
from notebook_chat.client.failures import ProviderError, Unusable
from notebook_chat.client.request import Reply, Request, Tick
from notebook_chat.conversation.events import ModelLearn
from notebook_chat.conversation.messages import Message, Usage
from notebook_chat.errors import ChatError
from notebook_chat.prompt.tokens import estimate
from notebook_chat.values.schemas import InvalidReply, repair_prompt

_MOST_TRIES = 5
_FIRST_GUESS = 1000  # tokens in a reply, until one has come
_SWEEP_SECONDS = 1.0  # a call ends a silent stream only when it is polled
_UNFINISHED = {"length": "The reply reached the output limit.", "refusal": "The model refused."}


class _TooLong(ChatError):
    """The row does not fit the model's window."""


class _Call:
    """A row in flight. The client sets it when there is news."""

    events: Generator[calls.Event, None, None]

    def __init__(self, row: Row, price: float, news: "deque[_Call]", wake: threading.Event) -> None:
        self.row, self.price, self._news, self._wake = row, price, news, wake

    def set(self) -> None:
        self._news.append(self)
        if not self._wake.is_set():
            self._wake.set()


class Asker:
    """The calls of one route. `collect` and `start_next` never wait."""

    def __init__(
        self,
        conversation: Conversation,
        sheet: Sheet,
        rows: list[Row],
        concurrency: int | None,
        spending: Spending,
        tick: Tick,
        wake: threading.Event,
    ) -> None:
        self._log, self._client = conversation.log, conversation.workspace.client
        self.sheet, self._spending, self._tick, self._wake = sheet, spending, tick, wake
        self._queue = deque(rows)
        self._flying: dict[_Call, None] = {}
        self._news: deque[_Call] = deque()
        self._resting: list[tuple[float, Row]] = []  # with the time of their next try
        self._model = self._resolve()
        self._pace = Pace(concurrency or usual_concurrency(self._model.endpoint))
        self._system_tokens = estimate(
            sheet.system + (sheet.params.schema or ""), self._model.facts
        )
        self._longest, self._dearest = 0, 0.0  # of the replies so far
        self._last_error: ChatError | None = None
        self.began = self._swept = time.monotonic()
        self._total = len(rows)

    @property
    def left(self) -> int:
        return len(self._queue) + len(self._flying) + len(self._resting)

    @property
    def done(self) -> int:
        return self._total - self.left

    @property
    def is_held_up(self) -> bool:
        return bool(self._resting) and not self._flying

    @property
    def committed(self) -> float:
        """What the rows in flight may cost."""
        return sum(call.price for call in self._flying)

    def next_price(self) -> float | None:
        """What the next row may cost, if one can start now."""
        pace, facts = self._pace, self._model.facts
        is_full = len(self._flying) + len(self._resting) >= pace.places
        if is_full or pace.is_hopeless or not self._queue:
            return None
        if not (facts.input_price or facts.output_price):
            return self._dearest  # the server may report costs itself
        output = self._longest or self.sheet.params.max_output or _FIRST_GUESS
        return facts.cost(Usage(self._tokens(self._queue[0], self._model), output)) or self._dearest

    def start_next(self, price: float) -> None:
        row, sheet = self._queue.popleft(), self.sheet
        call = _Call(row, price, self._news, self._wake)
        call.events = self._client.stream(
            sheet.route,
            lambda model: self._request(row, model),
            sheet.params,
            learned=self._log.contents.learned.get(sheet.route),
            patient=False,
            tick=self._tick,
            wake=call,
            model=self._model,
        )
        self._flying[call] = None
        self._advance(call)

    def collect(self) -> None:
        """Takes in the replies that have come, and writes them to the cache."""
        now = time.monotonic()
        if now > self._swept + _SWEEP_SECONDS:
            self._swept = now
            self._news.extend(self._flying)
        while self._news:
            if (call := self._news.popleft()) in self._flying:
                self._advance(call)
        self.sheet.cache.write()
        self._queue.extendleft(row for due, row in self._resting if due <= now)
        self._resting = [each for each in self._resting if each[0] > now]
        self.sheet.tally.seconds = round(now - self.began, 3)
        if self._pace.is_hopeless and not self._flying and self.left:
            self._give_up()

    def close(self) -> None:
        """Cancels the calls, but first takes the replies that have come, which are paid for."""
        for call in self._flying:
            with suppress(ChatError):
                passed = calls.Text | calls.Learned
                event = next((each for each in call.events if not isinstance(each, passed)), None)
                if isinstance(event, Reply):
                    self._replied(call.row, event)
            call.events.close()

    def _resolve(self) -> calls.Model:
        learned = self._log.contents.learned.get(self.sheet.route, {})
        return self._client.resolve(self.sheet.route, self.sheet.params, learned, self._tick)

    def _tokens(self, row: Row, model: calls.Model) -> int:
        texts = (row.prompt, *(message.text for message in row.repair))
        return self._system_tokens + sum(estimate(text, model.facts) for text in texts)

    def _request(self, row: Row, model: calls.Model) -> calls.Work[Request]:
        yield from ()  # it never waits
        sheet = self.sheet
        room = model.budget(sheet.params.max_output).input
        if room and (tokens := self._tokens(row, model)) > room:
            raise _TooLong(
                f"The row is too long: about {tokens:,} tokens, and {sheet.route} "
                f"has room for {room:,}."
            )
        messages = [Message("user", row.prompt), *row.repair]
        return calls.plain_request(model, sheet.system, messages, sheet.params)

    def _advance(self, call: _Call) -> None:
        """Runs a call until it waits or ends."""
        try:
            while not isinstance(event := next(call.events), Reply):
                if event is None:
                    return
                if isinstance(event, calls.Sending):
                    self.sheet.tally.requests += 1
                elif isinstance(event, calls.Learned):
                    self._learn(event)
        except _TooLong as error:
            self.sheet.fail(call.row, str(error))
        except ProviderError as error:
            self._refused(call.row, error)
        else:
            self._replied(call.row, event)
        del self._flying[call]
        call.events.close()

    def _learn(self, lesson: calls.Learned) -> None:
        known = self._log.contents.learned.get(self.sheet.route, {})
        if known | lesson.facts != known:
            self._log.append(ModelLearn(self.sheet.route, lesson.facts, lesson.guessed))
            self._model = self._resolve()

    def _replied(self, row: Row, reply: Reply) -> None:
        self._pace.replied()
        self._count(row, reply)
        if reply.ending != "end" or not reply.text.strip():
            why = _UNFINISHED.get(reply.ending, "The reply is empty.")
            self.sheet.fail(row, why, reply.text, reply.ending)
            return
        try:
            self.sheet.answer(row, reply.text)
        except InvalidReply as error:
            if row.repair:
                self.sheet.fail(row, f"The reply was not valid, twice. {error}.", reply.text)
            else:
                row.repair = Message("assistant", reply.text), Message("user", repair_prompt(error))
                self._queue.appendleft(row)

    def _count(self, row: Row, reply: Reply) -> None:
        tally, cost = self.sheet.tally, reply.priced(self._model.facts)
        tally.replies += 1
        if usage := reply.usage:
            tally.counted += 1
            tally.usage, row.usage = added(tally.usage, usage) or usage, added(row.usage, usage)
            self._longest = max(self._longest, usage.output)
        if cost is not None:
            tally.priced += 1
            tally.cost, row.cost = tally.cost + cost, (row.cost or 0) + cost
            self._dearest = max(self._dearest, cost)
            self._spending.add(cost)

    def _refused(self, row: Row, error: ProviderError) -> None:
        if isinstance(error, Unusable) or error.status in (402, 404):
            raise error
        self._last_error, now = error, time.monotonic()
        if error.kind == "transient" and error.status == 429:
            self._pace.limited(row.refused_at)
            self._resting.append((now + pause_after(error, row.refusals), row))
            row.refusals, row.refused_at = row.refusals + 1, self._pace.replies
        elif error.kind == "transient" and row.failures + 1 < _MOST_TRIES:
            self._resting.append((now + pause_after(error, row.failures), row))
            row.failures += 1
        else:
            self.sheet.fail(row, str(error))
            self._pace.failed()
            # On from elsewhere, so that a stretch of bad rows is not taken for a bad server.
            self._queue.rotate(random.randrange(len(self._queue) + 1))

    def _give_up(self) -> None:
        """Fails the rows that are left, or the whole run if there is nothing to return."""
        why = f"Gave up, as one request after another failed. {self._last_error}"
        if not self.sheet.tally.answered:
            raise ChatError(why)
        for row in (*self._queue, *(row for _, row in self._resting)):
            self.sheet.fail(row, why)
        self._queue.clear()
        self._resting.clear()
