"""Calling the client for a turn or a summary: each request is logged first, and Stop is obeyed."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from itertools import chain
from typing import Any

from notebook_chat.agent.masking import masked_json
from notebook_chat.agent.observer import LiveTurn, TurnObserver
from notebook_chat.agent.spending import Spending
from notebook_chat.agent.workspace import Workspace
from notebook_chat.client import calls
from notebook_chat.client.calls import Model, Work
from notebook_chat.client.request import Reply, Request
from notebook_chat.conversation.events import MessageEvent, ModelLearn, RequestError, RequestHeader
from notebook_chat.conversation.history import History
from notebook_chat.conversation.interrupts import raise_if_interrupted
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Usage
from notebook_chat.conversation.params import Params
from notebook_chat.errors import ChatError
from notebook_chat.prompt.build import body_hash, build_request

_FIRST_POLL_SECONDS = 0.005


class Stopped(Exception):
    """The user pressed Stop."""


def drive(works: Sequence[Work[None]], wake: threading.Event, observer: TurnObserver) -> None:
    """Runs one turn, or those of a comparison in rotation, on the caller's thread."""
    began = time.monotonic()
    with ExitStack() as stack:
        stack.callback(observer.end)
        waiting = [stack.enter_context(closing(work)) for work in works]
        while waiting := [work for work in waiting if next(work, "done") is None]:
            observer.poll()
            # Often at first, so that what an observer has put off for a moment is not late.
            pause = _FIRST_POLL_SECONDS + (time.monotonic() - began) / 10
            wake.wait(min(pause, calls.POLL_SECONDS))
            wake.clear()


class LoggedClient:
    """The client as one version of a turn uses it, with the log and the user's controls."""

    def __init__(
        self,
        workspace: Workspace,
        log: Log,
        observer: TurnObserver,
        wake: threading.Event,
        live: LiveTurn,
        spending: Spending,
    ) -> None:
        self.workspace, self.log, self.observer, self.live = workspace, log, observer, live
        self._wake, self._spending = wake, spending
        self.version_id = live.version.id if live.version else 0
        self.check_switch: Callable[[], None] = lambda: None  # a step loop sets it

    def check(self) -> None:
        """Raises if the work in hand is no longer wanted."""
        self.check_stop()
        self.check_switch()

    def check_stop(self) -> None:
        raise_if_interrupted()
        if self.workspace.turn_lock.stopping:
            raise Stopped

    def ready_history(self, history: History) -> History:
        """Masks secrets that were found late, and logs the edits and notices that are not yet."""
        history = self.workspace.secrets.remasked(self.log, history)
        for event in chain.from_iterable(history.passages):
            if not event.seq:
                self.log.append(event)
        return history

    def call(
        self,
        route: str,
        params: Params,
        messages: Sequence[MessageEvent],
        plan: Callable[[Model], Work[dict[str, Any]]],
        on_send: Callable[[RequestHeader, str], None],
        on_text: Callable[[str, str], None] | None = None,
    ) -> Work[Reply]:
        """Gets one reply, and logs each try's header, error and lesson.

        `plan` fits the messages to the model for each try, and gives the header's other fields.
        `on_send` gets each header, and a note on how its request differs from what was asked for.
        A call that nobody watches, with no `on_text`, does not wait for a busy server.
        """
        headers: list[RequestHeader] = []
        retrying = ""
        planned = ""  # the status that `plan` left, which loading a model may replace

        def build(model: Model) -> Work[Request]:
            nonlocal planned
            self.live.status, self.live.progress = "", None
            headers.append(header := self._header(model, messages, (yield from plan(model))))
            self._spending.check(self.observer, model.facts.cost(Usage(header.estimate)))
            self.check_stop()
            request, header.prefix = build_request(self.log, header, messages)
            planned = self.live.status
            return request

        events = self.workspace.client.stream(
            route,
            build,
            params,
            learned=self.log.contents.learned.get(route),
            patient=on_text is not None,
            tick=self._tick,
            wake=self._wake,
        )
        with closing(events):
            while not isinstance(event := next(events), Reply):
                match event:
                    case calls.Text(text, reasoning) if on_text:
                        if retrying and (text or reasoning):
                            self.live.status = retrying = ""
                        on_text(text, reasoning)
                    case calls.Sending(body, note):
                        self.live.status, self.live.progress = planned or retrying, None
                        headers[-1].hash = body_hash(body)
                        self.log.append(headers[-1])
                        self.log.flush(sync=True)
                        on_send(headers[-1], note)
                        self.check()
                    case calls.Learned(facts, guessed):
                        self.log.append(ModelLearn(route, facts, guessed))
                    case calls.Retrying(error, retrying):
                        self.log_error(error, retry=True)
                    case calls.Waiting(status):
                        self.live.status = status
                    case None:
                        self.check()
                        yield
        if retrying:
            self.live.status = ""
        self._spending.add(event.priced(headers[-1].facts))
        return event

    def log_error(self, error: ChatError, *, retry: bool) -> None:
        self.log.append(
            RequestError(str(error), retry, version=self.version_id, step=self.live.step)
        )

    def _tick(self, status: str, progress: float | None) -> None:
        self.live.status, self.live.progress = status, progress
        self.observer.poll()
        self.check()

    def _header(
        self, model: Model, messages: Sequence[MessageEvent], fields: dict[str, Any]
    ) -> RequestHeader:
        contents, endpoint = self.log.contents, model.endpoint
        extra_body = masked_json(
            endpoint.extra_body, self.workspace.secrets.found, endpoint.secrets
        )
        listed = [event.seq for event in messages]
        keep = len(contents.listed)
        if listed[:keep] != contents.listed:
            pairs = enumerate(zip(listed, contents.listed, strict=False))
            keep = next((index for index, (new, old) in pairs if new != old), len(listed))
        return RequestHeader(
            version=self.version_id,
            step=self.live.step,
            request=len(contents.headers) + 1,
            route=model.route,
            protocol=endpoint.protocol,
            dialect=endpoint.dialect,
            model=endpoint.model,
            remote=endpoint.remote,
            facts=model.facts,
            extra_body=extra_body,
            keep=keep,
            add=listed[keep:],
            **fields,
        )
