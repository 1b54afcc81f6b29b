"""Getting one step's reply: fitting its request, and streaming what comes into the log."""

import hashlib
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from notebook_chat.agent.logged_client import LoggedClient, Stopped
from notebook_chat.agent.summarising import summary_for
from notebook_chat.client.calls import Model, Work
from notebook_chat.client.failures import ProviderError
from notebook_chat.client.protocols.think_tags import opened_by_template
from notebook_chat.client.request import Reply
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.history import History
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Ending, Message, ToolSpec
from notebook_chat.conversation.params import Params
from notebook_chat.errors import ChatError
from notebook_chat.prompt.fit import Draft, Fitter, notes_on

_CHECKPOINT_SECONDS = 0.8


class Switched(Exception):
    """The user picked another model."""


def get_reply(
    client: LoggedClient,
    fitter: Fitter,
    route: str,
    params: Params,
    history: History,
    current: Sequence[ev.MessageEvent],
    offered: tuple[ToolSpec, ...],
    notes: dict[str, str],
) -> Work[Message]:
    """Logs the reply, or as much of it as came. `notes` gets what the request left out."""
    log, workspace, stream = client.log, client.workspace, _Stream(client)

    def plan(model: Model) -> Work[dict[str, Any]]:
        facts, settings = model.facts, workspace.settings
        room, output = model.budget(params.max_output)
        tools = () if facts.tools is False else offered
        version = client.live.version
        pin = version is not None and log.contents.turns[version.start.turn].role == "pin"
        draft = Draft(route, facts, room, history, current, tools, pin, params.schema)
        # No summary is paid for while it is only a guess that the request was too long.
        is_trial = model.on_trial and settings.history == "summary"
        strategy = "truncate" if is_trial else settings.history
        recall = settings.recall if settings.history == "summary" else 0
        fit = fitter.fit(log.contents, draft, strategy, settings.keep_recent, recall)
        summary = yield from summary_for(client, history, fit, facts)
        if summary is not fit.summary and summary:
            fit = fitter.with_summary(draft, fit, summary)
        fit = fitter.with_recall(log.contents, draft, fit, recall)
        notes.update(notes_on(log.contents, draft, fit, tools_withheld=tools != offered))
        return {name: getattr(params, name) for name in ev.HEADER_PARAMS} | {
            "max_output": output,
            "cache_key": hashlib.sha256(f"{log.start.origin} {route}".encode()).hexdigest()[:32],
            "system": _logged_system(log, history.system),
            "tools": _logged_tools(log, tools),
            "skip": history.messages_in(fit.cut),
            "summary": summary.seq if summary else 0,
            "clip": fit.clip,
            "pinned": fit.pinned,
            "recalled": fit.recalled,
            "calls_as_text": draft.calls_as_text,
            "estimate": fit.estimate,
            "budget": room,
        }

    earlier_note = notes.get("request", "")  # of an earlier step

    def on_send(header: ev.RequestHeader, note: str) -> None:
        notes["request"] = note or earlier_note
        stream.begin(header)

    messages = [*chain.from_iterable(history.passages), *current]
    try:
        reply = yield from client.call(route, params, messages, plan, on_send, stream.arrived)
        return stream.finish(reply)
    except ProviderError:
        stream.cut_short("broken")
        raise
    except Switched:
        stream.cut_short("switch")
        raise
    except (Stopped, KeyboardInterrupt, GeneratorExit):
        stream.cut_short("stopped")
        raise


def _logged_system(log: Log, text: str) -> int:
    if not text:
        return 0
    return log.contents.systems.get(text) or log.append(ev.RequestSystem(text)).seq


def _logged_tools(log: Log, tools: tuple[ToolSpec, ...]) -> int:
    if not tools:
        return 0
    known = (event.seq for event in log.contents.tool_lists if event.tools == tools)
    return next(known, 0) or log.append(ev.RequestTools(tools)).seq


class _Stream:
    """A reply on its way into the log."""

    def __init__(self, client: LoggedClient) -> None:
        self._log, self._live = client.log, client.live
        self._is_open = False  # a request has been sent, and its reply is not logged yet

    def begin(self, header: ev.RequestHeader) -> None:
        self._header, self._is_open = header, True
        self._live.text, self._live.reasoning = [], []
        self._began = self._checkpointed = time.monotonic()
        self._first_token: float | None = None
        self._text_saved = self._reasoning_saved = 0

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
        pieces = chain(self._live.text, self._live.reasoning)
        if self._is_open and any(not piece.isspace() for piece in pieces):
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
        self._is_open = False
        self._log.append(event)
        self._live.text, self._live.reasoning = [], []
        return message
