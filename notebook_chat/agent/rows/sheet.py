"""One route's rows: what is to be sent for each, and the answers so far."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import astuple, replace

from notebook_chat.agent.answer import Answer
from notebook_chat.agent.conversation import Conversation
from notebook_chat.agent.question import check_size
from notebook_chat.agent.rows.cache import Cached, RowCache, key_of
from notebook_chat.client.request import Tick
from notebook_chat.conversation.events import RowsTally
from notebook_chat.conversation.messages import Ending, Message, Usage
from notebook_chat.conversation.params import Params
from notebook_chat.conversation.routes import provider_of
from notebook_chat.errors import ChatError, Reject
from notebook_chat.text.plain import clean
from notebook_chat.text.secrets import labels_in, mask, mask_known
from notebook_chat.values.schemas import InvalidReply, Schema

_ROWS_A_TICK = 64


class Row(Struct, gc=False):
    """A prompt to ask, for one row or several equal ones."""

    prompt: str
    positions: list[int]
    repair: tuple[Message, ...] = ()  # an invalid reply, and what was wrong with it
    usage: Usage | None = None
    cost: float | None = None
    failures: int = 0
    refusals: int = 0  # for the rate limit
    refused_at: int = -1  # the replies that the server had given by the last of those


def added(first: Usage | None, second: Usage | None) -> Usage | None:
    if first is None or second is None:
        return first or second
    return Usage(*map(int.__add__, astuple(first), astuple(second)))


class Sheet:
    """Answers what it can from the cache, and takes the other answers as they come."""

    def __init__(
        self,
        conversation: Conversation,
        route: str,
        params: Params,
        system: str,
        schema: Schema | None,
    ) -> None:
        self.route, self.params, self.system, self._schema = route, params, system, schema
        self._workspace, extra_body = conversation.workspace, {}
        with suppress(ChatError):  # offline, the provider need not be known
            extra_body = self._workspace.providers.provider(provider_of(route)).extra_body
        self.cache = RowCache(conversation.log, route, params, system, extra_body)
        self.tally = RowsTally(route)
        self.answers: list[Answer] = []
        self.masked: dict[str, None] = {}  # labels, in the rows that are to be sent

    def fill(self, prompts: Sequence[str], tick: Tick, *, fresh: bool) -> list[Row]:
        """Gives the rows that have to be asked, masked and hooked."""
        cached, secrets = {} if fresh else self.cache.read(), self._workspace.secrets.found
        self.tally.rows, self.answers = len(prompts), [Answer("assistant")] * len(prompts)
        known, is_hooked = secrets.count, bool(self._workspace.hooks.functions)
        unanswered: list[tuple[int, str]] = []
        for position, prompt in enumerate(prompts):
            if not position % _ROWS_A_TICK:
                tick("Reading the rows", position / len(prompts))
            # A prompt that is in the cache was sent as it is, so masking has nothing to do.
            if cached and not is_hooked and self._take(cached.get(key_of(prompt)), position):
                continue
            if sent := self._outgoing(prompt, position):
                unanswered.append((position, sent))
        rows: dict[str, Row] = {}
        for position, prompt in unanswered:
            if secrets.count > known:  # a later row may show what an earlier one holds
                prompt = mask_known(prompt, secrets)
            if not (cached and self._take(cached.get(key_of(prompt)), position)):
                rows.setdefault(prompt, Row(prompt, [])).positions.append(position)
        texts = (self.system, *rows) if rows else ()
        self.masked = dict.fromkeys(label for text in texts for label in labels_in(text))
        return list(rows.values())

    def answer(self, row: Row, text: str) -> None:
        """Settles a row, or raises `InvalidReply`."""
        reply = Cached(key_of(row.prompt), text, row.usage, row.cost)
        self._set(row.positions, self._answer(reply))
        self.cache.add(reply)

    def fail(self, row: Row, error: str, text: str = "", ending: Ending = "end") -> None:
        """Only an error's first line is kept, as the rest is advice for a conversation."""
        error = mask_known(error, self._workspace.secrets.found).partition("\n")[0]
        failed = Answer("assistant", text, route=self.route, ending=ending, error=error)
        self._set(row.positions, replace(failed, usage=row.usage, cost=row.cost))

    def _outgoing(self, prompt: str, position: int) -> str:
        """What masking and hooks leave of a prompt. If that is nothing, the row has failed."""
        hooks, row = self._workspace.hooks, Row("", [position])
        try:
            check_size(prompt, "row")
        except ChatError as error:
            self.fail(row, str(error))
            return ""
        if not prompt.strip():
            self.fail(row, "The row is empty, so it was not asked.")
            return ""
        text, labels = mask(clean(prompt), self._workspace.secrets.found)
        if not hooks.functions:
            return text
        offered = [Message("user", text, masked=labels, source="prompt")]
        try:
            messages = hooks.run(1, self.route, offered, search=False)
        except Reject as error:
            self.fail(row, str(error))
            return ""
        if not messages:
            self.fail(row, "A hook removed the prompt, so nothing was sent.")
        return "\n\n".join(message.text for message in messages)

    def _take(self, reply: Cached | None, position: int) -> bool:
        if reply is None:
            return False
        try:
            self._set([position], self._answer(reply))
        except InvalidReply:  # the type's own checks have changed since
            return False
        self.tally.cached += 1
        return True

    def _answer(self, reply: Cached) -> Answer:
        value = self._schema.parse(reply.text) if self._schema else None
        return Answer(
            "assistant",
            reply.text,
            route=self.route,
            value=value,
            usage=reply.usage,
            cost=reply.cost,
        )

    def _set(self, positions: list[int], answer: Answer) -> None:
        for position in positions:
            self.answers[position] = answer
        if answer.error:
            self.tally.failed += len(positions)
        else:
            self.tally.answered += len(positions)
