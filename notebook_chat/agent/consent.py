"""Asking before data that has stayed on this machine first leaves it."""

from collections.abc import Iterable, Iterator

from notebook_chat.agent.channel import Channel
from notebook_chat.conversation.events import MessageEvent, ProviderConsent, RequestHeader
from notebook_chat.conversation.history import listings
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.record import Record
from notebook_chat.conversation.routes import provider_of
from notebook_chat.errors import Reject

_Item = tuple[str, str, object]  # its name, then its content
_MOST_LISTED = 20


def check_consent(channel: Channel, route: str, going: Iterable[Message]) -> None:
    """For a remote route. Raises `Reject` if the user says no."""
    log, audience, provider = channel.log, channel.audience, provider_of(route)
    if not audience.guards_local_data or any(
        e.provider == provider for _, e in log.record.consents
    ):
        return
    # Models that are compared see the prompt together, whichever is sent it first.
    group = channel.live.version.start.group if channel.live.version else 0
    headers = [header for header in log.record.headers if not 0 < group <= header.version]
    copied = [
        event.seq
        for version in log.record.versions.values()
        if version.start.copied and version.start.copied.local
        for event in version.events
        if isinstance(event, MessageEvent)
    ]
    if not copied and all(header.remote for header in headers):
        return
    items = [item for message in going for item in _items(message)]
    local = _seen_only_locally(log.record, headers, copied) if items else {}
    names = [f"{item[0]}, turn {local[item]}" for item in dict.fromkeys(items) if item in local]
    if not names:
        return
    channel.workspace.providers.provider(provider).endpoint()  # with no key there is no question
    if len(names) > _MOST_LISTED:
        names[_MOST_LISTED:] = [f"and {len(names) - _MOST_LISTED} more"]
    question = f"So far only local models have seen these. Send them to {provider}?"
    if not audience.approve(question, "\n".join(names)):
        raise Reject(
            f"Nothing was sent to {provider}, as you chose.\n"
            "Pick a local model, or run %chat forget N for those turns in a cell above this one."
        )
    log.append(ProviderConsent(provider))


def _items(message: Message) -> Iterator[_Item]:
    if message.role == "tool":
        yield f"result of {message.tool}", message.text, message.images
        return
    for attachment in message.attachments:
        if not attachment.missing:
            yield attachment.name, attachment.text, attachment.image
    for image in message.images:
        yield image.name, "", image


def _seen_only_locally(
    record: Record, headers: list[RequestHeader], copied: list[int]
) -> dict[_Item, int]:
    """Each with the number of the last turn that held it.

    `copied` are messages from replies' records that say so of themselves.
    """
    local = set(copied)
    remote: set[int] = set()
    marked = 0  # how much of `listed` is in `remote` already
    for header, listed in listings(headers):
        marked = min(marked, header.keep)
        if not header.remote:
            local.update(header.add)
        elif header.until:
            remote.update(listed[header.skip : header.until])
        else:
            remote.update(listed[marked:])
            marked = len(listed)
    for version in record.versions.values():
        for step in version.steps.values():
            if step.header and not step.header.remote:
                local.update(result.seq for result in step.results)

    def turns_of(seqs: set[int]) -> dict[_Item, int]:
        events = (record.event(seq, MessageEvent) for seq in sorted(seqs))
        return {
            item: record.versions[event.version].start.turn
            for event in events
            for item in _items(event.message)
        }

    gone = turns_of(remote)
    return {item: turn for item, turn in turns_of(local).items() if item not in gone}
