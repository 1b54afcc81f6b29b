"""Asking before a turn that only local models have seen goes to a remote provider."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from notebook_chat.agent.logged_client import LoggedClient
from notebook_chat.agent.observer import Permission
from notebook_chat.conversation.contents import LogContents
from notebook_chat.conversation.events import (
    CellCommand,
    MessageEvent,
    ProviderConsent,
    UserMessage,
)
from notebook_chat.conversation.history import listings
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.routes import provider_of
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import Reject
from notebook_chat.text.wording import some

_EXCERPT = 60  # characters of a prompt


def check_consent(
    client: LoggedClient,
    route: str,
    earlier: Iterable[MessageEvent],
    new: Sequence[Message] = (),
    system: CellCommand | None = None,
) -> None:
    """Asks about the local turns in a request to a remote route. Raises `Reject` on a no.

    `earlier` are the request's logged messages, and `new` the prompt that it adds.
    """
    log, provider = client.log, provider_of(route)
    contents, current = log.contents, client.live.version
    if not client.observer.guards_local_data:
        return
    local, files = _local_messages(contents), _local_files(contents, system)
    if not (local or files):
        return
    events = list(earlier)
    versions = {event.version for event in events if event.seq in local}
    going: dict[int, list[Message]] = {}  # by turn
    for event in (event for event in events if event.version in versions):
        going.setdefault(contents.versions[event.version].start.turn, []).append(event.message)
    if current and new and (asked_locally := _asked_locally(contents, current, new, local)):
        versions |= asked_locally
        going.setdefault(current.start.turn, []).extend(new)
    if not (going or files) or _is_always_allowed(client, provider):
        return

    client.workspace.providers.provider(provider).endpoint()  # with no key there is no question
    question = f"So far only local models have seen these turns. Send them to {provider}?"
    lines = [_line(turn, messages) for turn, messages in going.items()]
    listing = "\n".join([f"The system prompt (with {some(files, 20)})"] * bool(files) + lines)
    permission = Permission(question, listing, "Send", "Always for this provider")
    answer = "no" if _was_denied(contents, current, provider) else client.observer.ask(permission)
    client.check_stop()
    if answer == "no":
        raise Reject(
            f"Nothing was sent to {provider}: only local models have seen "
            f"{some([*files, *(f'turn {turn}' for turn in going)])}.\n"
            "Pick a local model, or run %chat forget N for those turns in a cell above this one."
        )
    log.append(ProviderConsent(provider, tuple(sorted(versions)), answer == "always"))


def _local_files(contents: LogContents, system: CellCommand | None) -> list[str]:
    """What a system prompt attaches that has gone to local models, and to no other."""

    def is_local(name: str) -> bool:
        texts = {seq for text, seq in contents.systems.items() if name in text}
        return {header.remote for header in contents.headers if header.system in texts} == {False}

    names = (each.name for each in system.attachments if each.text) if system else ()
    return list(filter(is_local, names))


def _was_denied(contents: LogContents, current: Version | None, provider: str) -> bool:
    """Whether the user has just said no for another of its models in this comparison."""
    compared = contents.turns[current.start.turn].compared_with(current) if current else []
    return any(v.status == "rejected" and provider_of(v.route) == provider for v in compared)


def _is_always_allowed(client: LoggedClient, provider: str) -> bool:
    """Whether Always was answered here. An answer in somebody else's notebook does not count."""
    return any(
        consent.always and consent.provider == provider and owner == log.contents.opened.owner
        for log in (client.log, *client.workspace.placement.open_logs())
        for owner, consent in log.contents.consents
    )


def _asked_locally(
    contents: LogContents, current: Version, new: Sequence[Message], local: set[int]
) -> set[int]:
    """The versions of the running turn, itself included, with such a prompt that stayed local."""
    versions = contents.turns[current.start.turn].versions
    if any(each.start.key == current.start.key and each.went_remote for each in versions):
        return set()
    return {
        event.version
        for version in versions
        # Models that are compared see the prompt together, whichever is sent it first.
        if not 0 < current.start.group == version.start.group
        for event in version.events
        if isinstance(event, UserMessage) and event.seq in local
        if any(_overlaps(event.message, message) for message in new)
    }


def _overlaps(earlier: Message, new: Message) -> bool:
    """Whether the new prompt has one of its attachments, or half of its words."""
    names = {each.name for each in earlier.attachments} & {each.name for each in new.attachments}
    old, now = set(earlier.text.split()), set(new.text.split())
    shared = names or set(earlier.images) & set(new.images)
    return bool(shared) or 2 * len(old & now) >= min(len(old), len(now))


def _local_messages(contents: LogContents) -> set[int]:
    """The messages that a local model has read or written, less those that may leave or have."""
    local: set[int] = set()
    remote: set[int] = set()
    for version in contents.versions.values():
        if version.start.copied and version.start.copied.local:
            local.update(event.seq for event in version.events if isinstance(event, MessageEvent))
        for step in version.steps.values():
            if step.header and step.reply:
                (remote if step.header.remote else local).add(step.reply.seq)
            if step.header and not step.header.remote:
                local.update(result.seq for result in step.results)
    if not local and all(header.remote for header in contents.headers):
        return local

    marked = 0  # how much of `listed` is in `remote` already
    for header, listed in listings(contents.headers):
        marked = min(marked, header.keep)
        if not header.remote:
            local.update(header.add)
        elif header.until:
            remote.update(listed[header.skip : header.until])
        else:
            remote.update(listed[marked:])
            marked = len(listed)
    local.difference_update(remote, _allowed(contents))
    return {seq for seq in local if contents.event(seq, MessageEvent).message.source != "notice"}


def _allowed(contents: LogContents) -> Iterator[int]:
    """The events that the user let go, and those of turns that a remote model was asked too."""
    for _, consent in contents.consents:
        versions = filter(None, map(contents.versions.get, consent.versions))
        events = chain.from_iterable(version.events for version in versions)
        yield from (event.seq for event in events if event.seq < consent.seq)
    compared = [version for version in contents.versions.values() if version.start.group]
    groups = {version.start.group for version in compared if version.went_remote}
    for version in (version for version in compared if version.start.group in groups):
        yield from (event.seq for event in version.events_to_end())


def _line(turn: int, messages: Sequence[Message]) -> str:
    """A turn by its number, the start of its prompt, and what else it holds."""
    prompt = " ".join(messages[0].text[: 10 * _EXCERPT].split())
    held = [
        *(each.name for m in messages for each in m.attachments if not each.missing),
        *(image.name for m in messages if m.role == "user" for image in m.images),
        *(f"result of {m.tool}" for m in messages if m.role == "tool"),
    ]
    line = f"Turn {turn}: {prompt[:_EXCERPT]}{'…' * (len(prompt) > _EXCERPT)}"
    return f"{line} (with {some(dict.fromkeys(held), 20)})" if held else line
