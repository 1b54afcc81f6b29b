"""What the protocols' decoders share: gathering a reply, its limits, and how it ends."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import suppress
from typing import Any, ClassVar

from notebook_chat.client.failures import ProviderError, quote
from notebook_chat.client.protocols.encoding import as_object
from notebook_chat.client.protocols.framing import (
    MAX_EVENT_BYTES,
    EventTooLarge,
    Lines,
    ServerSentEvents,
)
from notebook_chat.client.protocols.parts import Kind, Part, state_of
from notebook_chat.client.protocols.think_tags import ThinkTags
from notebook_chat.client.request import MALFORMED, Endpoint, Json, Reply
from notebook_chat.conversation.messages import Ending, ToolCall, Usage
from notebook_chat.text.plain import clean
from notebook_chat.text.secrets import is_distinctive, marker

MAX_REPLY_BYTES = 8_000_000
PART_BYTES = 100  # what a part counts for even when empty
_KEY_LEAD = 3  # so much of a key is let through, or each "s" would wait for the next chunk

# Unlike msgspec, this reads half of a surrogate pair, which servers do send.
_parse = json.JSONDecoder(strict=False).decode


def within(value: Any, *path: str) -> Any:
    """What nested objects hold at `path`, or None."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def count(counts: Any, *path: str) -> int:
    found = within(counts, *path)
    return int(found) if isinstance(found, int | float) and 0 <= found < 2**40 else 0


class Feed:
    """Text that one thread adds to and another takes from, without the key if a server says it."""

    def __init__(self, key: str) -> None:
        self.pieces: list[str] = []
        self._key = key if len(key) > 2 * _KEY_LEAD and is_distinctive(key) else ""
        self._taken = 0
        self._given = self._held = ""  # the end of what was taken, and what must wait for more

    def take(self, last: bool) -> str:
        pieces = self.pieces[self._taken :]
        self._taken += len(pieces)
        text = self.without_key(self._held + "".join(pieces))
        whole = len(text) if last else len(text) - self._unfinished(text)
        text, self._held = text[:whole], text[whole:]
        self._given = (self._given + text)[-_KEY_LEAD:]
        return clean(text)

    def without_key(self, text: str) -> str:
        return text.replace(self._key[_KEY_LEAD:], marker("key")) if self._key else text

    def _unfinished(self, text: str) -> int:
        """How much of its end may be half of a surrogate pair, or of the key."""
        seen = self._given + text
        start = seen.rfind(self._key[: _KEY_LEAD + 1]) if self._key else -1
        if start >= 0 and self._key.startswith(seen[start:]):
            return len(seen) - start - _KEY_LEAD
        return int("\ud800" <= text[-1:] <= "\udbff")


class Draft:
    """A part of the reply as it arrives. `pieces` are its text, or a call's arguments."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        self.pieces: list[str] = []
        self.id = ""
        self.name = ""
        self.data: Json = {}


class StreamDecoder(ABC):
    """Takes bytes through `feed` and `end`, and raises nothing but ProviderError."""

    framer: ClassVar[type[Lines]] = ServerSentEvents

    def __init__(self, endpoint: Endpoint, sent: bytes) -> None:
        self.text = Feed(endpoint.key)
        self.reasoning = Feed(endpoint.key)
        self.shown = 0  # pieces in the two feeds
        self.ending: Ending | None = None  # set by the finish marker
        self.closed = False  # nothing can follow
        self.usage: Usage | None = None
        self.cost: float | None = None
        self.drafts: dict[Hashable, Draft] = {}
        self._endpoint = endpoint
        self.sent = sent
        self._framer = self.framer()
        self._room = MAX_REPLY_BYTES
        self._events = 0
        self._tags: ThinkTags | None = None
        self._reasons_apart = False
        self.begin()

    @property
    def progress(self) -> object:
        """Changes when some of the reply arrives, and not with a keep-alive."""
        return self._room, self.ending

    def begin(self) -> None:  # noqa: B027
        """Sets up a protocol's own fields."""

    @abstractmethod
    def on_event(self, event: Json) -> None: ...

    def attached(self, draft: Draft) -> Json:
        """What must go back to the server with this part."""
        return draft.data

    def feed(self, chunk: bytes) -> None:
        if not self.closed:
            self._read(chunk)

    def end(self) -> None:
        if not self.closed:
            self._read(None)

    def reply(self) -> Reply:
        if self.ending is None:
            raise ProviderError(
                f"The stream from {self._endpoint.route} ended before the reply was finished.\n"
                "Try again, or pick another model.",
                "transient",
            )
        try:
            return self._assemble(self.ending)
        except MALFORMED:
            raise self._unreadable("a reply of the wrong shape") from None

    def draft(self, key: Hashable, kind: Kind) -> Draft:
        found = self.drafts.get((kind, key))
        if found is None:
            self.spend(PART_BYTES)
            self._reasons_apart |= kind == "reasoning"
            found = self.drafts[kind, key] = Draft(kind)
        return found

    def add(self, draft: Draft, piece: str | None) -> None:
        if piece:
            self.spend(_size(piece))
            draft.pieces.append(piece)
            if draft.kind != "call":
                (self.text if draft.kind == "text" else self.reasoning).pieces.append(piece)
                self.shown += 1

    def add_piece(self, kind: Kind, piece: str | None, key: Hashable = None) -> None:
        if piece:
            self.add(self.draft(key, kind), piece)

    def add_tagged_text(self, piece: str | None, draft: Draft | None = None) -> None:
        """Adds text that may open with reasoning, unless the server has sent that by itself."""
        if not piece:
            return
        draft = draft or self.draft(None, "text")
        if not (self._tags or self._reasons_apart):
            self._tags = ThinkTags()
        if self._tags:
            reasoning, piece = self._tags.feed(piece)
            self.add_piece("reasoning", reasoning)
        self.add(draft, piece)

    def attach(self, draft: Draft, data: Json) -> None:
        data = {name: value for name, value in data.items() if value is not None}
        if data:
            self.spend(len(json.dumps(data)))
            draft.data.update(data)

    def add_call(self, key: Hashable, id: str | None, name: str | None, arguments: Any) -> Draft:
        """Adds to a call. `arguments` are a further piece of JSON text, or the whole object."""
        call = self.draft(key, "call")
        self.name_call(call, id, name)
        if arguments is not None and not isinstance(arguments, str):
            arguments = json.dumps(arguments, ensure_ascii=False)
        self.add(call, arguments)
        return call

    def name_call(self, call: Draft, id: str | None, name: str | None) -> None:
        if id and not call.id:
            self.spend(_size(id))
            call.id = id
        if name and not call.name:
            self.spend(_size(name))
            call.name = name

    def failure(self, event: Any) -> ProviderError:
        from notebook_chat.client.refusals import from_event

        return from_event(self._endpoint, self.sent, event)

    def on_done(self) -> None:
        """Handles `[DONE]`, which ends a stream. Some protocols take it for a finish marker."""
        self.closed = True

    def _read(self, chunk: bytes | None) -> None:
        try:
            events = self._framer.end() if chunk is None else self._framer.feed(chunk)
        except EventTooLarge:
            raise self._too_large("an event", MAX_EVENT_BYTES) from None
        for data in events:
            text = data.decode(errors="replace").strip()
            if not text or self.closed:
                continue
            try:
                self._dispatch(text)
            except MALFORMED:
                # At the end, this is an event that was cut short, unless there has been none.
                if chunk is not None or not (self._events or text.startswith("{")):
                    raise self._unreadable(text) from None

    def _dispatch(self, text: str) -> None:
        if text == "[DONE]":
            self.on_done()
            return
        parsed = _parse(text)
        for event in parsed if isinstance(parsed, list) else (parsed,):
            failed = event.get("error") or "error" in (event.get("type"), event.get("object"))
            # OpenRouter reports the output limit again as an error, and the usage with that.
            if failed and self.ending != "length":
                raise self.failure(event)
            self._events += 1
            self.on_event(event)

    def spend(self, size: int) -> None:
        self._room -= size
        if self._room < 0:
            raise self._too_large("a reply", MAX_REPLY_BYTES)

    def _too_large(self, what: str, limit: int) -> ProviderError:
        return ProviderError(
            f"{self._endpoint.route} sent {what} of over {limit // 10**6} MB, so the stream was "
            "closed.\nSet a lower --max-output, or pick another model."
        )

    def _unreadable(self, text: str) -> ProviderError:
        endpoint = self._endpoint
        return ProviderError(
            f"{endpoint.route} sent something unreadable: {quote(text, endpoint)}\n"
            f"Check that {endpoint.url} is the base URL of a server for {endpoint.protocol}."
        )

    def _assemble(self, ending: Ending) -> Reply:
        parts: list[Part] = []
        calls: dict[str, ToolCall] = {}
        texts, drafts = [], list(self.drafts.values())

        def safe(text: str) -> str:
            return clean(self.text.without_key(text))

        for draft in drafts:
            content, data = "".join(draft.pieces), self.attached(draft)
            content = safe(_encoded_once(content) if draft.kind == "call" else content)
            if draft.kind == "text":
                texts.append(content)
            elif draft.kind == "call":
                if content.strip() in ("", "null") and (ending == "end" or draft is not drafts[-1]):
                    content = "{}"
                if not draft.name or (ending != "end" and as_object(content) is None):
                    continue
                id = clean(draft.id)
                if not id or id in calls:
                    id = os.urandom(5).hex()[:9]
                calls[id] = ToolCall(id, clean(draft.name), content)
            elif not data:
                continue
            data = json.loads(safe(json.dumps(data, ensure_ascii=False)))
            parts.append(Part(draft.kind, data, len(content) if draft.kind == "text" else 0))
        text, reasoning = "".join(texts), safe("".join(self.reasoning.pieces))
        if self._tags:
            whole = ending == "end" and not calls
            reasoning, text = map(clean, self._tags.settle(reasoning, text, whole=whole))
        return Reply(
            text=text,
            reasoning=reasoning,
            calls=tuple(calls.values()),
            state=state_of(self._endpoint.protocol, parts),
            ending=ending,
            usage=self.usage,
            cost=self.cost,
        )


def _encoded_once(arguments: str) -> str:
    """Some servers send a call's JSON inside a JSON string."""
    if arguments.lstrip().startswith('"'):
        with suppress(ValueError):
            return str(_parse(arguments))
    return arguments


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))
