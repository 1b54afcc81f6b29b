"""Sending one request and following its reply.

Work that waits is a generator, which yields whenever it has nothing to do. `drive` runs one such
generator for a turn, or several for a comparison, all on the caller's thread.
"""

import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing, suppress
from itertools import chain
from typing import Any, TypeVar

from notebook_chat.agent.audience import Audience, Live
from notebook_chat.agent.workspace import Workspace
from notebook_chat.conversation.events import MessageEvent, ModelLearn, RequestError, RequestHeader
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.history import History
from notebook_chat.conversation.interrupts import raise_if_interrupted
from notebook_chat.conversation.log import Log
from notebook_chat.errors import ChatError
from notebook_chat.prompt.budget import budget_for, ratio_lesson, window_lesson
from notebook_chat.prompt.build import body_hash, build_body
from notebook_chat.providers.endpoint import Endpoint
from notebook_chat.providers.exchange import Exchange
from notebook_chat.providers.failures import ProviderError
from notebook_chat.providers.request import Reply

T = TypeVar("T")
Work = Generator[None, None, T]
_FIRST_POLL_SECONDS = 0.005
_POLL_SECONDS = 0.03


class Stopped(Exception):
    """The user pressed Stop."""


def drive(works: Sequence[Work[None]], wake: threading.Event, audience: Audience) -> None:
    began = time.monotonic()
    with ExitStack() as stack:
        stack.callback(audience.end)
        waiting = [stack.enter_context(closing(work)) for work in works]
        while waiting := [work for work in waiting if next(work, "done") is None]:
            audience.poll()
            # Often at first, so that what an audience has put off for a moment is not late.
            wake.wait(min(_FIRST_POLL_SECONDS + (time.monotonic() - began) / 10, _POLL_SECONDS))
            wake.clear()


class Channel:
    def __init__(
        self, workspace: Workspace, log: Log, audience: Audience, wake: threading.Event, live: Live
    ) -> None:
        self.workspace, self.log, self.audience, self.live = workspace, log, audience, live
        self._wake = wake
        self.version = live.version.id if live.version else 0

    def check(self) -> None:
        """Raises if the work in hand is no longer wanted."""
        self.check_stop()

    def check_stop(self) -> None:
        raise_if_interrupted()
        if self.workspace.stopping:
            raise Stopped

    def tick(self, status: str, progress: float | None) -> None:
        self.live.status, self.live.progress = status, progress
        self.audience.poll()
        self.check()

    def pause(self, seconds: float, status: str) -> Work[None]:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self.live.status = f"{status} Trying again in {left + 0.5:.0f} s."
            self.check()
            yield

    def reach(self, route: str) -> tuple[Endpoint, ModelFacts]:
        endpoint = self.workspace.providers.endpoint(route, self.tick)
        learned = self.log.record.learned.get(route, {})
        facts = self.workspace.providers.facts(route, learned, self.tick)
        self.live.status, self.live.progress = "", None
        return endpoint, facts

    def log_implied_messages(self, history: History) -> None:
        """Logs edited prompts, and the notices that a change of the notebook has made true."""
        for event in chain.from_iterable(history.passages):
            if not event.seq:
                self.log.append(event)

    def announce(
        self, route: str, endpoint: Endpoint, history: Sequence[MessageEvent], **fields: Any
    ) -> tuple[RequestHeader, bytes]:
        """Logs a request's header and syncs, so that the request may be sent."""
        record = self.log.record
        listed = [event.seq for event in history]
        keep = len(record.listed)
        if listed[:keep] != record.listed:
            pairs = enumerate(zip(listed, record.listed, strict=False))
            keep = next((index for index, (new, old) in pairs if new != old), len(listed))
        header = RequestHeader(
            version=self.version,
            step=self.live.step,
            request=len(record.headers) + 1,
            route=route,
            protocol=endpoint.protocol,
            dialect=endpoint.dialect,
            model=endpoint.model,
            remote=endpoint.remote,
            keep=keep,
            add=listed[keep:],
            **fields,
        )
        body, header.prefix = build_body(self.log, header, history)
        header.hash = body_hash(body)
        self.log.append(header)
        self.log.flush(sync=True)
        return header, body

    def receive(
        self, endpoint: Endpoint, body: bytes, arrived: Callable[[str, str], None]
    ) -> Work[Reply]:
        """`arrived(text, reasoning)` is called on every poll, with what is new if anything."""
        self.check()
        exchange = Exchange(endpoint, body, self._wake)
        try:
            while True:
                arrived(*exchange.read())
                if exchange.done:
                    return exchange.reply()
                self.check()
                yield
        finally:
            exchange.cancel()

    def log_error(self, error: ChatError, *, retry: bool) -> None:
        self.log.append(RequestError(str(error), retry, version=self.version, step=self.live.step))

    def learn(self, header: RequestHeader, error: ProviderError, max_output: int | None) -> bool:
        """Logs what a refusal teaches, and tells whether the next request would differ for it."""
        route, before = header.route, header.facts
        if error.kind == "overflow":
            facts = self._apply(route, window_lesson(before, header.estimate, error.limit))
            with suppress(ChatError):  # no room at all: the next attempt says so
                room, output = budget_for(route, facts, max_output)
                if room and room >= header.estimate and output >= header.max_output:
                    lesson = ratio_lesson(facts, header.estimate, room, error.limit)
                    facts = self._apply(route, lesson)
            return facts != before
        lesson = dict(error.lesson)
        if "state_from" in lesson:
            lesson["state_from"] = header.seq
        return self._apply(route, lesson) != before

    def _apply(self, route: str, lesson: dict[str, Any]) -> ModelFacts:
        if lesson:
            self.log.append(ModelLearn(route, lesson))
        return self.workspace.providers.facts(route, self.log.record.learned.get(route, {}))
