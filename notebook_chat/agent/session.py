"""The Python interface to a conversation."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from notebook_chat.agent import directives
from notebook_chat.agent.answer import Answer, answer_of
from notebook_chat.agent.conversation import Conversation
from notebook_chat.agent.hooks import Hook
from notebook_chat.agent.question import Question, value_of
from notebook_chat.agent.settings import plain_settings
from notebook_chat.agent.turn import Outcome, prepare_turn, run_turn
from notebook_chat.agent.workspace import Workspace
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.interrupts import interrupts_deferred
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.params import Params
from notebook_chat.conversation.routes import Selection
from notebook_chat.errors import ChatError

if TYPE_CHECKING:
    from notebook_chat.agent.answer import Answer


class Session:
    """The conversation in the log at `path`, which is made when there is something to write.

    `settings` are those of `ChatMagics`: `model`, `providers`, `models`, `history`,
    `keep_recent`, `recall`, `summary_model`, `system`, `unmasked`, `mcp`, `tools` and `offline`.
    """

    _owns_workspace = False  # a notebook's lasts as long as its kernel

    def __init__(self, path: str | os.PathLike[str], **settings: Any) -> None:
        self._conversation = Conversation(path, Workspace(plain_settings(settings)))
        self._owns_workspace = True

    def __repr__(self) -> str:
        return f"Session({str(self.path)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Session) and other._conversation is self._conversation

    def __hash__(self) -> int:
        return id(self._conversation)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def path(self) -> Path:
        return self._conversation.path

    @property
    def events(self) -> list[ev.Event]:
        """Everything that has happened, failed steps included."""
        return list(self._conversation.log.contents.events)

    @property
    def messages(self) -> list[Message]:
        """The conversation as the next model would get it, before fitting to its window."""
        return self._conversation.sync_history().messages()

    @property
    def selection(self) -> Selection | None:
        return self._conversation.selection

    @property
    def hooks(self) -> list[Hook]:
        return self._conversation.workspace.hooks.functions

    def ask(
        self,
        prompt: str,
        *,
        model: str | Sequence[str] | None = None,
        tools: bool = False,
        fresh: bool = False,
        pin: bool = False,
        aside: bool = False,
        images: Sequence[bytes] = (),
        schema: object = None,
        **params: Any,
    ) -> Answer:
        """Runs one turn and returns its last reply. Several models make it a comparison.

        `params` are the request's, named like the options of `%%chat`, such as `max_output`.
        """
        conversation, workspace = self._conversation, self._conversation.workspace
        models = (model,) if isinstance(model, str) else tuple(model or ())
        options = ev.Options(
            models=models, tools=tools, pin=pin, aside=aside, **Params(**params).params()
        )
        conversation.log.refuse_if_forked()
        with interrupts_deferred(), workspace.turn_lock:
            prepared = prepare_turn(
                conversation, prompt, options, fresh=fresh, images=images, schema=schema
            )
            outcome = run_turn(prepared, workspace.host.observer())
            return _reply_in(outcome, prepared.question, workspace)

    def map(
        self,
        prompts: Iterable[str | None],
        *,
        schema: Any = None,
        model: str | None = None,
        concurrency: int | None = None,
        fresh: bool = False,
        **params: Any,
    ) -> "list[Answer]":
        """Asks each prompt alone, and returns their replies in order. A failed one has `error`.

        Replies are cached, so only prompts that have none are sent, unless `fresh`.
        """
        from notebook_chat.agent.rows import run_rows
        from notebook_chat.values.schemas import schema_for

        if not isinstance(model, str | None):
            raise ChatError("map takes one model. To compare several, call it for each.")
        host = self._conversation.workspace.host
        outcome = run_rows(
            self._conversation,
            prompts,
            models=[model] if model else [],
            params=Params(**params),
            schema=None if schema is None else schema_for(schema),
            concurrency=concurrency,
            fresh=fresh,
            spending=self._conversation.workspace.spending(),
            observer=host.observer(),
        )
        for note in outcome.notes:
            host.tell_once(note)
        return outcome.answers[outcome.tallies[0].route]

    def select(self, route: str, effort: str | None = None) -> None:
        """Sets the model for the steps to come. A reply that is streaming is interrupted."""
        workspace = self._conversation.workspace
        if workspace.placement.in_cell() and not workspace.turn_lock.busy:
            directives.select(self._conversation, route, effort)
        else:
            self._conversation.pick(route, effort)

    def stop(self) -> None:
        """Ends the turn under way and keeps what has arrived. Any thread may call it."""
        self._conversation.workspace.turn_lock.stop()

    def before_step(self, hook: Hook) -> Hook:
        """Adds a pre-step hook. Also works as a decorator."""
        self._conversation.workspace.hooks.add(hook)
        return hook

    def connect(
        self, name: str, url: str, protocol: str = "openai-chat", key_env: str | None = None
    ) -> None:
        self._conversation.workspace.providers.connect(name, url, protocol, key_env)

    def set_system(self, text: str) -> None:
        """Sets the system prompt of the turns to come. An empty one clears it."""
        directives.set_system(self._conversation, text)

    def forget(self, turn: int | None = None, *, purge: bool = False) -> int:
        """Takes a turn, by default the last, out of history, and returns its number."""
        number = directives.forget(self._conversation, turn, purge)
        workspace = self._conversation.workspace
        if purge and workspace.placement.in_cell():
            workspace.host.tell_once(directives.NOT_ERASED)
        return number

    def compact(self) -> ev.HistorySummary:
        """Summarises the older turns now, whether or not they fit."""
        return directives.compact(self._conversation)

    def close(self) -> None:
        """Lets go of the log, so that another writer can have it, and ends its MCP servers."""
        self._conversation.log.close()
        if self._owns_workspace and (servers := self._conversation.workspace.mcp):
            servers.close()


def session_of(conversation: Conversation) -> Session:
    """The session of a conversation that a notebook has opened."""
    session = Session.__new__(Session)
    session._conversation = conversation
    return session


def _reply_in(outcome: Outcome, question: Question, workspace: Workspace) -> Answer:
    """What `ask` returns. It tells what a cell's output would show."""
    options, schema = question.options, question.schema
    version, tell = outcome.version, workspace.host.tell_once
    messages = (each.message for each in version.events if isinstance(each, ev.MessageEvent))
    labels = dict.fromkeys(label for message in messages for label in message.masked)
    if labels and not outcome.replayed:
        tell(f"Masked before sending: {', '.join(labels)}.")
    if outcome.erasure and workspace.placement.in_cell():  # so that Run All goes on
        tell(str(outcome.error))
    elif outcome.error:
        raise outcome.error
    elif version.status == "stopped" and workspace.turn_lock.stop_pressed and not outcome.replayed:
        # The code would go on with half a reply, and a loop with its next row.
        raise ChatError("Stopped, so there is no reply to return.")
    elif version.status == "done" and not (options.max_output or schema) and version.shortfall:
        tell(f"A reply {version.shortfall}, and is not finished.")
    value = value_of(version, schema) if schema and not outcome.erasure else None
    return answer_of(version, value)
