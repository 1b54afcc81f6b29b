"""Hooks for what they have not seen in a history.

That is the system prompt, edited and copied turns, and local turns that go to a remote route.
"""

from contextlib import suppress

from msgspec.structs import replace

from notebook_chat.agent.hooks import result_in, run_hooks
from notebook_chat.agent.masking import masked
from notebook_chat.agent.workspace import Workspace
from notebook_chat.conversation.events import MessageEvent
from notebook_chat.conversation.history import History, Reading
from notebook_chat.conversation.messages import Message
from notebook_chat.conversation.turns import Version
from notebook_chat.errors import Reject

_REMOVED = Message("user", "[this prompt is left out]", source="hook")


def hooked_history(workspace: Workspace, history: History, route: str) -> History:
    if not workspace.hooks:
        return history
    passages, previous = list(history.passages), ""
    is_remote = workspace.providers.is_remote(route)
    for index, version in enumerate(history.versions):
        reading = history.readings.get(version, Reading())
        leaves = is_remote and not version.went_remote
        if version.start.copied or reading.prompt or leaves:
            try:
                passages[index] = _passage(workspace, version, reading, route, previous)
            except Reject as error:
                raise Reject(f"{error}\nThat is in turn {version.start.turn}.") from None
        previous = version.route
    return replace(history, passages=passages, system=_system(workspace, history.system, route))


def _passage(
    workspace: Workspace, version: Version, reading: Reading, route: str, previous: str
) -> list[MessageEvent]:
    def again(recorded: list[Message], step: int = 1) -> list[Message]:
        if version.start.copied:
            return _hooked(workspace, recorded, route, step)
        if version.went_remote or route == version.route:
            return recorded
        # Hooks have had these once. Only what they do differently for this route is new.
        returned = _hooked(workspace, recorded, route, step)
        with suppress(Reject):
            return (
                recorded
                if returned == _hooked(workspace, recorded, version.route, step)
                else returned
            )
        return returned

    def result(event: MessageEvent) -> MessageEvent:
        returned = again([event.message], event.step + 1)
        return version.event_as(event, result_in(returned, event.message))

    recorded = [event.message for event in version.opening]
    if reading.prompt:
        opening = _hooked(workspace, [reading.prompt], route)
    elif reading.typed and _texts(_hooked(workspace, [reading.typed], route)) == _texts(recorded):
        opening = recorded  # these are the hooks that it was first sent under
    else:
        opening = again(recorded)
    if opening == recorded:
        passage = version.passage(previous)
    else:
        passage = version.passage_with(opening or [_REMOVED], previous)
    return [result(event) if event.message.role == "tool" else event for event in passage]


def _system(workspace: Workspace, text: str, route: str) -> str:
    offered = [Message("user", text, source="system")]
    returned = _hooked(workspace, offered, route) if text else []
    return "\n\n".join(message.text for message in returned if message.source == "system")


def _texts(messages: list[Message]) -> list[str]:
    return [message.text for message in messages]


def _hooked(
    workspace: Workspace, offered: list[Message], route: str, step: int = 1
) -> list[Message]:
    """Hooks see a message once, and not again with every later request."""
    key = (*offered, route, *map(id, workspace.hooks))
    if key not in workspace.hooked:
        with workspace.one_at_a_time.calling_out():
            returned = run_hooks(workspace.hooks, step, route, offered)
        secrets = workspace.secrets()
        messages = [masked(each, secrets) for each in returned]
        # The hooks are held with it, so that no new function can take the id of one of them.
        workspace.hooked[key] = messages, tuple(workspace.hooks)
    return workspace.hooked[key][0]
