"""From a logged header to its request: the same code serves sending and looking back."""

import hashlib
import zlib
from collections.abc import Sequence

from notebook_chat.conversation import events as ev
from notebook_chat.conversation.history import covered_versions, fingerprints, listed_by
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Message, ToolSpec
from notebook_chat.conversation.record import Record
from notebook_chat.errors import ChatError
from notebook_chat.prompt.rebind import images_left_out, place_system, rebind
from notebook_chat.prompt.summary import MISSING_TURNS, summary_prompt, summary_section
from notebook_chat.providers.protocols import encode
from notebook_chat.providers.request import Request


def body_hash(body: bytes) -> str:
    return hashlib.sha256(body).hexdigest()[:32]


def system_prompt(record: Record, own: str, summary: ev.HistorySummary | None, cut: bool) -> str:
    """The user's system prompt, then what stands for the turns that were left out."""
    section = MISSING_TURNS if cut else ""
    if summary:
        covered = (record.versions[version] for version in covered_versions(summary))
        section = summary_section(summary.text, covered)
    return "\n\n".join(filter(None, (own, section)))


def build_body(
    log: Log, header: ev.RequestHeader, history: Sequence[ev.MessageEvent]
) -> tuple[bytes, int]:
    """The body of a request, and the fingerprint that its reply's reasoning state is bound to."""
    record = log.record
    tools: Sequence[ToolSpec] = ()
    if header.until:
        system, messages, prefix = "", [_summary_request(record, header, history)], 0
    else:
        system, messages, prefix = _step_request(record, header, history[header.skip :])
        if header.tools:
            tools = record.event(header.tools, ev.RequestTools).tools
    request = Request(
        protocol=header.protocol,
        dialect=header.dialect,
        model=header.model,
        facts=header.facts,
        system=system,
        messages=messages,
        tools=tools,
        max_output=header.max_output,
        effort=header.effort,
        temperature=header.temperature,
        cache_key=header.cache_key,
        read_image=log.blobs.read,
    )
    return encode(request), prefix


def _summary_request(
    record: Record, header: ev.RequestHeader, history: Sequence[ev.MessageEvent]
) -> Message:
    earlier = record.events[header.summary]
    so_far = earlier.text if isinstance(earlier, ev.HistorySummary | ev.SummaryReply) else ""
    piece = history[header.skip : header.until]
    return Message(
        "user", summary_prompt(so_far, piece, header.clip, header.budget or 0, header.facts)
    )


def _step_request(
    record: Record, header: ev.RequestHeader, sent: Sequence[ev.MessageEvent]
) -> tuple[str, list[Message], int]:
    facts = header.facts
    own = record.event(header.system, ev.RequestSystem).text if header.system else ""
    summary = record.event(header.summary, ev.HistorySummary) if header.summary else None
    system = system_prompt(record, own, summary, header.skip > 0)

    # A signature holds only under the very prefix that it was made under.
    shape = (
        (header.protocol, header.dialect, header.system, header.summary, header.tools),
        (header.clip, facts.token_ratio, facts.tools, facts.system_role),
        len(images_left_out(sent, facts)),
    )
    prefixes = fingerprints([event.seq for event in sent], zlib.crc32(repr(shape).encode()))

    def state_holds(position: int) -> bool:
        reply = sent[position]
        asked = record.versions[reply.version].steps[reply.step].header
        return asked is not None and asked.prefix == prefixes[position]

    messages = rebind(sent, header.route, facts, header.clip, state_holds)
    return *place_system(system, messages, facts), prefixes[-1]


def rebuild(log: Log, number: int) -> bytes:
    """The body of request `number` as it was sent, checked against the logged hash."""
    headers = log.record.headers
    if not 1 <= number <= len(headers):
        known = f"requests 1 to {len(headers)}" if headers else "no requests yet"
        raise ChatError(f"There is no request {number}: this session has {known}.")
    header = headers[number - 1]
    if not header.hash:
        raise ChatError(f"Request {number} held a turn that has been purged.")
    try:
        body, _ = build_body(log, header, listed_by(log.record, header))
    except (LookupError, ValueError, OverflowError):
        body = b""
    if body_hash(body) != header.hash:
        raise ChatError(
            f"Request {number} cannot be shown: what the log gives now does not match its hash.\n"
            "The log was edited, or another version of notebook_chat sent that request."
        )
    return body
