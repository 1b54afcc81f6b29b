"""Getting one step's reply: fitting, sending, streaming into the log, and trying again."""

import hashlib
import random
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from notebook_chat.agent.channel import Channel, Stopped, Work
from notebook_chat.agent.remasking import remasked_summary
from notebook_chat.agent.summarising import write_summary
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.history import History
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Ending, Message, ToolSpec
from notebook_chat.errors import ChatError
from notebook_chat.prompt.budget import budget_for
from notebook_chat.prompt.fit import Demand, Fitter
from notebook_chat.prompt.remarks import remarks_on
from notebook_chat.providers.endpoint import Endpoint
from notebook_chat.providers.failures import ProviderError
from notebook_chat.providers.protocols.think_tags import opened_by_template
from notebook_chat.providers.request import Reply

_CHECKPOINT_SECONDS = 0.8
_MOST_RETRIES = {"transient": 2, "overflow": 4, "lesson": 4, "fatal": 0}


class Switched(Exception):
    """The user picked another model."""


class Asked(Struct, frozen=True):
    route: str
    effort: str | None
    options: ev.Options
    history: History
    current: Sequence[ev.MessageEvent]
    tools: tuple[ToolSpec, ...]


def get_reply(
    channel: Channel, fitter: Fitter, asked: Asked, remarks: dict[str, str]
) -> Work[Message]:
    """Logs the reply, or as much of it as came. `remarks` gets what the request left out."""
    retries: Counter[str] = Counter()
    while True:
        endpoint, header, body = yield from _prepare(channel, fitter, asked, remarks)
        stream = _Stream(channel, header)
        try:
            return stream.finish((yield from channel.receive(endpoint, body, stream.arrived)))
        except ProviderError as error:
            retries[error.kind] += 1
            wait = error.retry_after or 0.5 * 2 ** retries[error.kind] * random.uniform(0.4, 0.6)
            if (
                stream.shown()
                or retries[error.kind] > _MOST_RETRIES[error.kind]
                or not (
                    error.kind == "transient"
                    or channel.learn(header, error, asked.options.max_output)
                )
            ):
                stream.cut_short("broken")
                raise
            channel.log_error(error, retry=True)
            if error.kind == "transient":
                yield from channel.pause(wait, str(error).partition("\n")[0])
        except Switched:
            stream.cut_short("switch")
            raise
        except (Stopped, KeyboardInterrupt, GeneratorExit):
            stream.cut_short("stopped")
            raise


def _prepare(
    channel: Channel, fitter: Fitter, asked: Asked, remarks: dict[str, str]
) -> Work[tuple[Endpoint, ev.RequestHeader, bytes]]:
    log, settings, history = channel.log, channel.workspace.settings, asked.history
    endpoint, facts = channel.reach(asked.route)
    room, output = budget_for(asked.route, facts, asked.options.max_output)
    tools = () if facts.tools is False else asked.tools
    demand = Demand(asked.route, facts, room, history, asked.current, tools)
    fit = fitter.fit(log.record, demand, settings.history, settings.keep_recent)
    if fit.to_write:
        summary = yield from write_summary(channel, history, fit.cut, fit.to_write, facts)
        fit = replace(fit, summary=summary)
        endpoint, _ = channel.reach(asked.route)  # the writer may have displaced an embedded model

    summary_sent = fit.summary and remasked_summary(
        log, fit.summary, channel.workspace.known_secrets
    )
    header, body = channel.announce(
        asked.route,
        endpoint,
        [*chain.from_iterable(history.passages), *asked.current],
        facts=facts,
        max_output=output,
        effort=asked.effort,
        temperature=asked.options.temperature,
        cache_key=hashlib.sha256(f"{log.start.origin} {asked.route}".encode()).hexdigest()[:32],
        system=_logged_system(log, history.system),
        tools=_logged_tools(log, tools),
        skip=history.messages_in(fit.cut),
        summary=summary_sent.seq if summary_sent else 0,
        clip=fit.clip,
        estimate=fit.estimate,
        budget=room,
    )
    remarks.update(remarks_on(demand, fit, tools_withheld=tools != asked.tools))
    return endpoint, header, body


def _logged_system(log: Log, text: str) -> int:
    if not text:
        return 0
    return log.record.systems.get(text) or log.append(ev.RequestSystem(text)).seq


def _logged_tools(log: Log, tools: tuple[ToolSpec, ...]) -> int:
    if not tools:
        return 0
    known = (event.seq for event in log.record.tool_lists if event.tools == tools)
    return next(known, 0) or log.append(ev.RequestTools(tools)).seq


class _Stream:
    """A reply on its way into the log."""

    def __init__(self, channel: Channel, header: ev.RequestHeader) -> None:
        self._log, self._live, self._header = channel.log, channel.live, header
        self._live.text, self._live.reasoning = [], []
        self._began = self._checkpointed = time.monotonic()
        self._first_token: float | None = None
        self._text_saved = self._reasoning_saved = 0
        self._logged = False

    def shown(self) -> bool:
        return any(not piece.isspace() for piece in chain(self._live.text, self._live.reasoning))

    def arrived(self, text: str, reasoning: str) -> None:
        now = time.monotonic()
        if text:
            self._live.text.append(text)
        if reasoning:
            self._live.reasoning.append(reasoning)
        if self._first_token is None:
            self._checkpointed = now
            if text or reasoning:
                self._first_token = round(now - self._began, 3)
        elif now - self._checkpointed >= _CHECKPOINT_SECONDS:
            self._checkpointed = now
            self._checkpoint()

    def _checkpoint(self) -> None:
        live, header = self._live, self._header
        text = "".join(live.text[self._text_saved :])
        reasoning = "".join(live.reasoning[self._reasoning_saved :])
        self._text_saved, self._reasoning_saved = len(live.text), len(live.reasoning)
        if text or reasoning:
            self._log.append(
                ev.AssistantCheckpoint(text, reasoning, version=header.version, step=header.step)
            )
            with suppress(ChatError):  # let the reply finish; the sync at its end reports this
                self._log.flush()

    def cut_short(self, ending: Ending) -> None:
        if self.shown() and not self._logged:
            text, reasoning = "".join(self._live.text), "".join(self._live.reasoning)
            if not reasoning:
                reasoning, text = opened_by_template(text)
            self.finish(Reply(text=text, reasoning=reasoning, ending=ending))

    def finish(self, reply: Reply) -> Message:
        header = self._header
        message = Message(
            "assistant",
            reply.text,
            route=header.route,
            reasoning=reply.reasoning,
            calls=reply.calls,
            state=reply.state,
            ending=reply.ending,
        )
        event = ev.AssistantMessage(
            reply.usage,
            reply.priced(header.facts),
            self._first_token,
            round(time.monotonic() - self._began, 3),
            message=message,
            version=header.version,
            step=header.step,
        )
        self._logged = True
        self._log.append(event)
        self._live.text, self._live.reasoning = [], []
        return message
