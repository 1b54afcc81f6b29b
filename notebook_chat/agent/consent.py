"""Asking before data that has stayed on this machine first leaves it."""

from collections.abc import Iterable, Iterator

from notebook_chat.agent.audience import Audience
from notebook_chat.conversation.events import MessageEvent, ProviderConsent
from notebook_chat.conversation.log import Log
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.record import Record
from notebook_chat.conversation.routes import provider_of
from notebook_chat.errors import Reject

_Item = tuple[str, str, object]  # its name, then its content
_MOST_LISTED = 20


def check_consent(log: Log, audience: Audience, route: str, going: Iterable[Message]) -> None:
    """For a remote route. Raises `Reject` if the user says no."""
    provider = provider_of(route)
    if not audience.guards_local_data or provider in log.record.consented:
        return
    if all(header.remote for header in log.record.headers):
        return
    items = [item for message in going for item in _items(message)]
    local = _seen_only_locally(log.record) if items else set()
    names = list(dict.fromkeys(item[0] for item in items if item in local))
    if not names:
        return
    if len(names) > _MOST_LISTED:
        names[_MOST_LISTED:] = [f"and {len(names) - _MOST_LISTED} more"]
    question = f"So far only local models have seen these. Send them to {provider}?"
    if not audience.approve(question, "\n".join(names)):
        raise Reject(
            f"Nothing was sent to {provider}, as you chose.\n"
            "Pick a local model, or take those turns out with %chat forget."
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


def _seen_only_locally(record: Record) -> set[_Item]:
    local: set[int] = set()
    remote: set[int] = set()
    listed: list[int] = []
    marked = 0  # how much of `listed` is in `remote` already
    for header in record.headers:
        listed[header.keep :] = header.add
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
