"""One call to a model, with its retries and what refusals teach. It keeps and logs nothing.

Work that waits is a generator, which yields None whenever it has nothing to do. So one thread can
run many calls in rotation.
"""

import random
import threading
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from msgspec.structs import replace

from notebook_chat.client.budget import Budget, budget_for, default_limit_lesson, output_limit
from notebook_chat.client.efforts import effort_note
from notebook_chat.client.exchange import Exchange, Wake
from notebook_chat.client.failures import ProviderError
from notebook_chat.client.protocols import encode
from notebook_chat.client.registry import Providers
from notebook_chat.client.request import Endpoint, Reply, Request, Tick, place_system
from notebook_chat.client.table import EMBEDDED
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.params import Params
from notebook_chat.errors import ChatError

if TYPE_CHECKING:
    from notebook_chat.client.recovery import Recovery

T = TypeVar("T")
Work = Generator[None, None, T]
POLL_SECONDS = 0.03
_MOST_WAITS = 2
_STILL_PLAIN = "{} refused a request earlier, so it gets no optional fields until a restart."
_DEFAULTS = Params()


class Model(NamedTuple):
    """A route as it is known now."""

    route: str
    endpoint: Endpoint
    facts: ModelFacts
    on_trial: bool = False  # its window is a guess that this request tests

    def budget(self, max_output: int | None = None) -> Budget:
        """The tokens that a request may hold, and the output limit that it is sent, or 0."""
        room, reserve = budget_for(self.route, self.facts, max_output)
        return Budget(room, output_limit(self.endpoint.protocol, self.facts, max_output, reserve))


class Sending(NamedTuple):
    """A request is about to go. It is sent when the caller asks for the next event."""

    body: bytes
    note: str  # how it differs from what was asked for, if it does


class Text(NamedTuple):
    """What has arrived since the last poll, if anything."""

    text: str
    reasoning: str


class Learned(NamedTuple):
    """Facts about the model that the answered request has proved, for the caller to keep."""

    facts: dict[str, Any]
    guessed: bool  # no refusal stated them, so keep them only for a while


class Retrying(NamedTuple):
    """A try has failed, and another follows."""

    error: ProviderError
    status: str = ""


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

    def resolve(self, route: str, params: Params, learned: Mapping[str, Any], tick: Tick) -> Model:
        """Finds a route's endpoint and facts, which may load its model or ask for a listing."""
        endpoint = self._providers.endpoint(route, tick)
        facts = self._providers.facts(route, learned, tick)
        return Model(route, endpoint, facts.for_effort(params.effort))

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
        wake: Wake | None = None,
        model: Model | None = None,
    ) -> Generator[Event, None, None]:
        """The events of a call, of which the last is the reply. Closing it cancels the call.

        `learned` is what earlier calls have taught. Only a `patient` call waits for a busy server.
        `wake` is set at the end, and for a patient call at the first token. With `model`, from
        `resolve`, the first try reads no settings.
        """
        providers, known = self._providers, dict(learned or {})
        recovery: Recovery | None = None
        refusal: ProviderError | None = None
        waits = 0
        while True:
            on_trial = recovery is not None and recovery.guesses_window
            if recovery or waits or model is None:
                lessons = known | recovery.facts if recovery else known
                model = self.resolve(route, params, lessons, tick)._replace(on_trial=on_trial)
            try:
                if callable(messages):
                    request = yield from messages(model)
                else:
                    request = plain_request(model, system, messages, params)
            except ChatError as error:
                raise (refusal if on_trial and refusal else error) from None
            endpoint, body = model.endpoint, encode(request)
            if endpoint.provider == EMBEDDED:  # another may have been loaded in its place since
                endpoint = providers.endpoint(route, tick)
            earlier = _STILL_PLAIN.format(route) if known.get("plain") else ""
            notes = (recovery.note() if recovery else earlier, effort_note(route, request, encode))
            yield Sending(body, " ".join(filter(None, notes)))
            wire = body
            if request.extra_body != endpoint.extra_body:
                wire = encode(replace(request, extra_body=endpoint.extra_body))
            exchange = Exchange(endpoint, wire, wake or threading.Event(), watched=patient)
            answered = False
            try:
                while not exchange.done:
                    yield (news := Text(*exchange.read()))
                    answered = answered or bool(news.text.strip())
                    if not exchange.done:
                        yield None
                reply = exchange.reply()
                yield from _lessons(recovery, request, reply)
                yield reply
                return
            except ProviderError as error:
                if answered or (error.kind == "transient" and not patient):
                    raise
                if error.kind == "transient":
                    if (waits := waits + 1) > _MOST_WAITS:
                        raise
                    yield Retrying(error)
                    yield from _pause(error, waits)
                    continue
                refusal, recovery = error, recovery or self._recovery(route, params, known)
                recovery.after(error, request, body)
                yield Retrying(error, recovery.note())
            finally:
                exchange.cancel()

    def _recovery(self, route: str, params: Params, known: dict[str, Any]) -> "Recovery":
        from notebook_chat.client.recovery import Recovery

        return Recovery(route, params, lambda more: self._providers.facts(route, {**known, **more}))


def _lessons(recovery: "Recovery | None", request: Request, reply: Reply) -> Iterator[Learned]:
    stated, guessed = recovery.kept() if recovery else ({}, {})
    if not request.max_output and not request.facts.plain and reply.usage:
        guessed = guessed | default_limit_lesson(reply.ending, reply.usage.output)
    if stated:
        yield Learned(stated, guessed=False)
    if guessed:
        yield Learned(guessed, guessed=True)


def plain_request(
    model: Model, system: str, messages: Sequence[Message], params: Params
) -> Request:
    """For messages of plain text, in the order and roles that every protocol takes."""
    params.check()
    endpoint, facts = model.endpoint, model.facts
    system, placed = place_system(system, list(messages), facts)
    given = params.params()
    given["max_output"] = model.budget(params.max_output).output
    return Request(
        protocol=endpoint.protocol,
        dialect=endpoint.dialect,
        model=endpoint.model,
        facts=facts,
        extra_body=endpoint.extra_body,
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
