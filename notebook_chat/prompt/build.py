"""From a logged header to its request: the same code serves sending and looking back."""

import hashlib
import zlib
from collections.abc import Callable, Sequence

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
from notebook_chat.prompt.rebind import images_left_out, rebind
from notebook_chat.prompt.summary import MISSING_TURNS, summary_prompt, summary_section


def body_hash(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:32]


def assemble(
    contents: LogContents,
    model: tuple[str, ModelFacts],
    system: str,
    summary: ev.HistorySummary | None,
    cut: bool,
    sent: Sequence[ev.MessageEvent],
    clip: int,
    state_holds: Callable[[int], bool] = lambda position: False,
) -> tuple[str, list[Message]]:
    """The system prompt and the messages as a model gets them. `cut`: turns were left out."""
    (route, facts), section = model, MISSING_TURNS if cut else ""
    if summary:
        covered = (contents.versions[version] for version in covered_versions(summary))
        section = summary_section(summary.text, covered)
    system = "\n\n".join(filter(None, (system, section)))
    return place_system(system, rebind(sent, route, facts, clip, state_holds), facts)


def build_request(
    log: Log, header: ev.RequestHeader, history: Sequence[ev.MessageEvent]
) -> tuple[Request, int]:
    """A header's request, and the fingerprint that its reply's reasoning state is bound to."""
    contents = log.contents
    if header.until:
        system, messages, prefix = "", [_summary_request(contents, header, history)], 0
        params = {}
    else:
        system, messages, prefix = _step_request(contents, header, history[header.skip :])
        params = contents.versions[header.version].start.options.params()
    request = Request(
        protocol=header.protocol,
        dialect=header.dialect,
        model=header.model,
        facts=header.facts,
        system=system,
        messages=messages,
        tools=contents.event(header.tools, ev.RequestTools).tools if header.tools else (),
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
    contents: LogContents, header: ev.RequestHeader, sent: Sequence[ev.MessageEvent]
) -> tuple[str, list[Message], int]:
    facts = replace(header.facts, tools=False) if header.calls_as_text else header.facts
    own = contents.event(header.system, ev.RequestSystem).text if header.system else ""
    summary = contents.event(header.summary, ev.HistorySummary) if header.summary else None

    # A signature holds only under the very prefix that it was made under.
    shape = (
        (header.protocol, header.dialect, header.system, header.summary, header.tools),
        (header.clip, facts.token_ratio, facts.tools, facts.system_role),
        len(images_left_out(sent, facts)),
    )
    prefixes = fingerprints([event.seq for event in sent], zlib.crc32(repr(shape).encode()))

    def state_holds(position: int) -> bool:
        reply = sent[position]
        asked = contents.versions[reply.version].steps[reply.step].header
        return asked is not None and asked.prefix == prefixes[position]

    model, cut = (header.route, facts), header.skip > 0
    return *assemble(contents, model, own, summary, cut, sent, header.clip, state_holds), prefixes[
        -1
    ]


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
