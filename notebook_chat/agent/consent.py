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
    if not audience.guards_local_data or provider in log.record.consented:
        return
    # Models that are compared see the prompt together, whichever is sent it first.
    group = channel.live.version.start.group if channel.live.version else 0
    headers = [header for header in log.record.headers if not 0 < group <= header.version]
    if all(header.remote for header in headers):
        return
    items = [item for message in going for item in _items(message)]
    local = _seen_only_locally(log.record, headers) if items else set()
    names = list(dict.fromkeys(item[0] for item in items if item in local))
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
        yield attachment.name, attachment.text, attachment.image
    for image in message.images:
        yield image.name, "", image


def _seen_only_locally(record: Record, headers: list[RequestHeader]) -> set[_Item]:
    local: set[int] = set()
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

    def items(seqs: set[int]) -> set[_Item]:
        return {item for seq in seqs for item in _items(record.event(seq, MessageEvent).message)}

    return items(local) - items(remote)
