"""One call to a model, with its retries and what refusals teach. It keeps and logs nothing.

Work that waits is a generator, which yields None whenever it has nothing to do. So one thread can
run many calls in rotation.
"""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple, TypeVar

from notebook_chat.client.budget import budget_for, ratio_lesson, window_lesson
from notebook_chat.client.exchange import Exchange
from notebook_chat.client.failures import ProviderError
from notebook_chat.client.protocols import encode
from notebook_chat.client.registry import Providers
from notebook_chat.client.request import Endpoint, Reply, Request, Tick, place_system
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.params import Params
from notebook_chat.errors import ChatError

T = TypeVar("T")
Work = Generator[None, None, T]
POLL_SECONDS = 0.03
_MOST_RETRIES = {"transient": 2, "overflow": 4, "lesson": 4, "fatal": 0}
_DEFAULTS = Params()


class Model(NamedTuple):
    """A route as it is known now."""

    route: str
    endpoint: Endpoint
    facts: ModelFacts


class Sending(NamedTuple):
    """A request is about to go. It is sent when the caller asks for the next event."""

    body: bytes


class Text(NamedTuple):
    """What has arrived since the last poll, if anything."""

    text: str
    reasoning: str


class Learned(NamedTuple):
    """Facts about the model that a refusal has taught, for the caller to keep."""

    facts: dict[str, Any]


class Retrying(NamedTuple):
    """A try has failed, and another follows."""

    error: ProviderError


class Waiting(NamedTuple):
    """The call is waiting for a busy server."""

    status: str


Event = Sending | Text | Learned | Retrying | Waiting | Reply | None
# Makes the request for a model. It is called again for each try, so that it can refit.
Build = Callable[[Model], Work[Request]]


class Client:
    """Calls any route. One serves any number of calls at once."""

    def __init__(self, providers: Providers) -> None:
        self._providers = providers

    def reply(
        self, route: str, messages: Sequence[Message], params: Params = _DEFAULTS, system: str = ""
    ) -> Reply:
        """Waits for the whole reply."""
        wake = threading.Event()
        with closing(self.stream(route, messages, params, system=system, wake=wake)) as events:
            while not isinstance(event := next(events), Reply):
                if event is None and wake.wait(POLL_SECONDS):
                    wake.clear()
        return event

    def stream(
        self,
        route: str,
        messages: Sequence[Message] | Build,
        params: Params = _DEFAULTS,
        *,
        system: str = "",
        learned: Mapping[str, Any] | None = None,
        patient: bool = True,
        tick: Tick = lambda status, progress: None,
        wake: threading.Event | None = None,
    ) -> Generator[Event, None, None]:
        """The events of a call, of which the last is the reply. Closing it cancels the call.

        `learned` is what earlier calls have taught. Only a `patient` call waits for a busy server.
        `wake` is set at the first token and at the end.
        """
        providers, known = self._providers, dict(learned or {})
        retries: Counter[str] = Counter()
        while True:
            model = Model(
                route, providers.endpoint(route, tick), providers.facts(route, known, tick)
            )
            if callable(messages):
                request = yield from messages(model)
            else:
                request = _plain_request(model, system, messages, params)
            # Asked for again, since building may have loaded another embedded model in its place.
            endpoint, body = providers.endpoint(route, tick), encode(request)
            yield Sending(body)
            exchange, shown = Exchange(endpoint, body, wake or threading.Event()), False
            try:
                while not exchange.done:
                    yield (news := Text(*exchange.read()))
                    shown = shown or bool("".join(news).strip())
                    if not exchange.done:
                        yield None
                yield exchange.reply()
                return
            except ProviderError as error:
                retries[error.kind] += 1
                if shown or retries[error.kind] > _MOST_RETRIES[error.kind]:
                    raise
                if error.kind == "transient":
                    may_help = patient
                else:
                    size = request.estimate or len(body) // 4
                    may_help = yield from self._learn(route, known, request, size, params, error)
                if not may_help:
                    raise
                yield Retrying(error)
                if error.kind == "transient":
                    yield from _pause(error, retries[error.kind])
            finally:
                exchange.cancel()

    def _learn(
        self,
        route: str,
        known: dict[str, Any],
        request: Request,
        size: int,
        params: Params,
        error: ProviderError,
    ) -> Generator[Event, None, bool]:
        """Adds a refusal's lesson to `known`, and tells whether the next request would differ."""

        def add(lesson: dict[str, Any]) -> Generator[Event, None, ModelFacts]:
            if lesson:
                known.update(lesson)
                yield Learned(lesson)
            return self._providers.facts(route, known)

        if error.kind != "overflow":
            from_here = {"state_from": request.serial} if "state_from" in error.lesson else {}
            return (yield from add(error.lesson | from_here)) != request.facts
        facts = yield from add(window_lesson(request.facts, size, error.limit))
        with suppress(ChatError):  # no room at all: the next try says so
            room, output = budget_for(route, facts, params.max_output)
            if request.estimate and room and room >= size and output >= request.max_output:
                facts = yield from add(ratio_lesson(facts, size, room, error.limit))
        return facts != request.facts


def _plain_request(
    model: Model, system: str, messages: Sequence[Message], params: Params
) -> Request:
    """For messages of plain text, in the order and roles that every protocol takes."""
    params.check()
    route, endpoint, facts = model
    system, placed = place_system(system, list(messages), facts)
    given = params.params()
    given["max_output"] = budget_for(route, facts, params.max_output).output
    return Request(
        protocol=endpoint.protocol,
        dialect=endpoint.dialect,
        model=endpoint.model,
        facts=facts,
        system=system,
        messages=placed,
        **given,
    )


def _pause(error: ProviderError, tries: int) -> Generator[Event, None, None]:
    seconds = error.retry_after or 0.5 * 2**tries * random.uniform(0.4, 0.6)
    until, reason = time.monotonic() + seconds, str(error).partition("\n")[0]
    while (left := until - time.monotonic()) > 0:
        yield Waiting(f"{reason} Trying again in {left + 0.5:.0f} s.")
        yield None
