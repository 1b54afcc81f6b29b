"""From a logged header to its request: the same code serves sending and looking back."""

import hashlib
import zlib
from collections.abc import Callable, Sequence
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from notebook_chat.client.protocols import encode
from notebook_chat.client.request import Request, place_system
from notebook_chat.conversation import events as ev
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.facts import ModelFacts
from notebook_chat.conversation.history import covered_versions, fingerprints, listed_by
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Message
from notebook_chat.errors import ChatError
from notebook_chat.prompt.rebind import Clipping, images_left_out, rebind
from notebook_chat.prompt.summary import (
    MISSING_TURNS,
    pinned_section,
    summary_prompt,
    summary_section,
)


def body_hash(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:32]


class Selected(Struct, frozen=True):
    """What a request holds of a history."""

    events: Sequence[ev.MessageEvent]  # the whole history
    skip: int  # how many of them, from the start, do not go unless they are pinned
    clipping: Clipping
    summary: ev.HistorySummary | None = None
    recalled: Sequence[ev.Recalled] = ()

    @classmethod
    def by(
        cls, contents: LogContents, header: ev.RequestHeader, events: Sequence[ev.MessageEvent]
    ) -> "Selected":
        summary = contents.event(header.summary, ev.HistorySummary) if header.summary else None
        ranked = contents.versions[header.version].format > 1
        clipping = Clipping(header.clip, header.pinned, ranked)
        return cls(events, header.skip, clipping, summary, header.recalled)

    def pinned(self) -> list[ev.MessageEvent]:
        """The messages that go only because they are pinned."""
        pinned = self.clipping.pinned
        return [e for e in self.events[: self.skip] if e.version in pinned] if pinned else []

    def sent(self) -> list[ev.MessageEvent]:
        return [*self.pinned(), *self.events[self.skip :]]


def assemble(
    contents: LogContents,
    model: tuple[str, ModelFacts],
    system: str,
    selected: Selected,
    state_holds: Callable[[int], bool] = lambda position: False,
) -> tuple[str, list[Message], str]:
    """The system prompt and the messages as a model gets them, and the recalled text in those."""
    (route, facts), sections = model, [system, MISSING_TURNS if selected.skip else ""]
    if summary := selected.summary:
        covered = (contents.versions[version] for version in covered_versions(summary))
        sections[1] = summary_section(summary.text, covered)
    if pinned := dict.fromkeys(event.version for event in selected.pinned()):
        sections.append(pinned_section(contents.versions[version] for version in pinned))
    sent, recalled = selected.sent(), ""
    if selected.recalled:
        from notebook_chat.prompt.recall import recalled_text

        prompt = prompt_of(sent[_last_of_user(sent)].version, sent)
        recalled = recalled_text(contents, selected.events, selected.recalled, prompt)
    after = (_last_of_user(sent), recalled) if recalled else (-1, "")
    messages = rebind(sent, route, facts, selected.clipping, state_holds, after)
    return *place_system("\n\n".join(filter(None, sections)), messages, facts), recalled


def prompt_of(version: int, events: Sequence[ev.MessageEvent]) -> str:
    """What the user asks in a version whose messages end `events`."""
    own = takewhile(lambda event: event.version == version, reversed(events))
    asked = [e.message.text for e in own if e.message.source in ("prompt", "hook")]
    return "\n\n".join(reversed(asked))


def _last_of_user(sent: Sequence[ev.MessageEvent]) -> int:
    """Where recalled passages go. They stay there through a tool loop, so that its cache holds."""
    return next(n for n in reversed(range(len(sent))) if sent[n].message.role == "user")


def build_request(
    log: Log, header: ev.RequestHeader, history: Sequence[ev.MessageEvent]
) -> tuple[Request, int]:
    """A header's request, and the fingerprint that its reply's reasoning state is bound to."""
    contents = log.contents
    if header.until:
        system, recalled, prefix, params = "", "", 0, {}
        messages = [_summary_request(contents, header, history)]
    else:
        system, messages, recalled, prefix = _step_request(contents, header, history)
        params = contents.versions[header.version].start.options.params()
    request = Request(
        protocol=header.protocol,
        dialect=header.dialect,
        model=header.model,
        facts=header.facts,
        system=system,
        messages=messages,
        tools=contents.event(header.tools, ev.RequestTools).tools if header.tools else (),
        recalled=recalled,
        extra_body=header.extra_body,
        cache_key=header.cache_key,
        read_image=log.blobs.read,
        estimate=header.estimate,
        serial=len(contents.events),
        **params | {name: getattr(header, name) for name in ev.HEADER_PARAMS},
    )
    return request, prefix


def _summary_request(
    contents: LogContents, header: ev.RequestHeader, history: Sequence[ev.MessageEvent]
) -> Message:
    earlier = contents.events[header.summary]
    so_far = earlier.text if isinstance(earlier, ev.HistorySummary | ev.SummaryReply) else ""
    piece = history[header.skip : header.until]
    return Message(
        "user", summary_prompt(so_far, piece, header.clip, header.budget or 0, header.facts)
    )


def _step_request(
    contents: LogContents, header: ev.RequestHeader, history: Sequence[ev.MessageEvent]
) -> tuple[str, list[Message], str, int]:
    facts = replace(header.facts, tools=False) if header.calls_as_text else header.facts
    own = contents.event(header.system, ev.RequestSystem).text if header.system else ""
    selected = Selected.by(contents, header, history)
    sent = selected.sent()

    # A signature holds only under the very prefix that it was made under.
    shape = (
        (header.protocol, header.dialect, header.system, header.summary, header.tools),
        (header.clip, facts.token_ratio, facts.tools, facts.system_role),
        len(images_left_out(sent, facts)),
    )
    numbers = [event.seq for event in sent]
    if header.pinned:
        numbers = [-e.seq if e.version in header.pinned else e.seq for e in sent]
    if header.recalled:
        numbers[_last_of_user(sent)] += zlib.crc32(repr(header.recalled).encode())
    if schema := contents.versions[header.version].start.options.schema:
        numbers[_last_of_user(sent)] += zlib.crc32(schema.encode())  # its words go there too
    prefixes = fingerprints(numbers, zlib.crc32(repr(shape).encode()))

    def state_holds(position: int) -> bool:
        reply = sent[position]
        asked = contents.versions[reply.version].steps[reply.step].header
        return asked is not None and asked.prefix == prefixes[position]

    return *assemble(contents, (header.route, facts), own, selected, state_holds), prefixes[-1]


def rebuild(log: Log, number: int) -> bytes:
    """The body of request `number` as it was sent, checked against the logged hash."""
    headers = log.contents.headers
    if not 1 <= number <= len(headers):
        known = f"requests 1 to {len(headers)}" if headers else "no requests yet"
        raise ChatError(f"There is no request {number}: this conversation has {known}.")
    header = headers[number - 1]
    if not header.hash:
        raise ChatError(f"Request {number} held a turn that has been purged.")
    try:
        body = encode(build_request(log, header, listed_by(log.contents, header))[0])
    except (LookupError, ValueError, OverflowError):
        body = b""
    if body_hash(body) != header.hash:
        raise ChatError(
            f"Request {number} cannot be shown: what the log gives now does not match its hash.\n"
            "The log was edited, or another version of notebook_chat sent that request."
        )
    return body
